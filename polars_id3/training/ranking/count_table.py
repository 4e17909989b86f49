"""The count table of nominal features, as one streaming query over the source.

The rows of all features flow into a single `group_by`. With one for each feature, Polars would run
them in turn, and hold the whole source for those that wait.
"""

from __future__ import annotations

from dataclasses import dataclass

import polars as pl

from polars_id3 import dtypes
from polars_id3.training.spec.frames import TARGET, WEIGHT
from polars_id3.training.spec.roles import Roles

# Features are counted three at a time, by their first few values, and the counts are then taken apart.
# Their other values and nulls are counted alone, so no table grows with a product of features' values.
# Benchmark: ranking, "gains, 2M text from parquet".
_BUNDLE, _BASE = 3, 16
_LATER = _BASE - 1

_PART, _CODE, _SLOT = pl.col("part"), pl.col("value"), pl.col("slot")


@dataclass(frozen=True)
class CountTable:
    counts: pl.LazyFrame
    """The group columns, `feature`, `value`, `label`, `is_top` and the amounts, with unlabelled rows too.

    A feature is its position in the roles, and a value is a code. The source's first row is there once
    more, marked `is_top`.
    """
    words: dict[int, pl.Series]
    """For each text feature, no values of the dtype that has its codes. They keep its word list alive."""


def count_table(frame: pl.LazyFrame, roles: Roles) -> CountTable:
    schema, groups = frame.collect_schema(), [str(index) for index in range(len(roles.groups))]
    features = range(len(groups), len(roles.features))
    coded = {index: _coded_as(schema[roles.features[index].name]) for index in features}
    columns = {inner: _values(name, schema[name]) for inner, name in roles.columns.items()}
    for index, dtype in coded.items():
        name = roles.features[index].name
        values = dtypes.column(name) if dtype == schema[name] else _spelt(columns[str(index)], schema[name])
        columns[str(index)] = values.cast(dtype).to_physical().cast(pl.UInt32)
    if roles.weight is not None:
        columns[WEIGHT] = dtypes.column(roles.weight).cast(pl.Float64)
    label = pl.col(TARGET)
    if roles.weight is None and dtypes.is_text(schema[roles.target]):
        # Codes wrap only past 65,536 classes, and so many are refused.
        labels = _coded_as(pl.String())
        columns[TARGET] = columns[TARGET].cast(labels).to_physical().cast(pl.UInt16, wrap_numerical=True)
        label = label.cast(pl.UInt32).cat.to(labels).cast(pl.String)
    rows = frame.select(values.alias(inner) for inner, values in columns.items()).cache()
    carried = [*groups, TARGET, *([] if roles.weight is None else [WEIGHT])]

    width = len(roles.features)
    narrow = pl.Int8 if 2 * width < 128 else pl.Int16  # keys of under eight bytes are hashed much faster

    def stream(source: pl.LazyFrame, part: int, code: pl.Expr) -> pl.LazyFrame:
        return source.select(*carried, part=pl.lit(part, narrow), value=code)

    # A part is a feature, or a bundle from the roles' width on. The first row's features are negative.
    top = rows.head(1).unpivot(list(map(str, features)), index=carried, variable_name="part")
    streams = [top.select(*carried, part=-1 - _PART.cast(narrow), value=_CODE)]
    if groups:  # the groups would multiply a bundle's counts
        streams += [stream(rows, index, pl.col(str(index))) for index in features]
    else:
        streams += [stream(rows, width + first, _bundled(features[first:])) for first in features[::_BUNDLE]]
        streams += [stream(rows.remove(pl.col(str(i)) < _LATER), i, pl.col(str(i))) for i in features]
    amounts = _amounts(is_weighted=roles.weight is not None)
    counted = pl.union(streams).group_by(*groups, TARGET, "part", "value").agg(**amounts)
    counts = (
        _taken_apart(counted.cast({"part": pl.Int32}), width)
        .group_by(*groups, "feature", "value", "is_top", label=label)
        .agg(pl.col(name).min() if name == "least" else pl.col(name).sum() for name in amounts)
    )
    if roles.weight is None:
        counts = counts.with_columns(count=pl.col("rows").cast(pl.Float64))
    words = {index: pl.Series(dtype=dtype) for index, dtype in coded.items() if dtypes.is_text(dtype)}
    return CountTable(counts, words)


def _coded_as(dtype: pl.DataType) -> pl.DataType:
    return dtype if isinstance(dtype, pl.Enum | pl.Boolean) else pl.Categorical(pl.Categories.random())


def _values(name: str, dtype: pl.DataType) -> pl.Expr:
    values = dtypes.column(name).cast(dtypes.value_dtype(dtype))
    # The two zeros are one value, and must be spelt alike.
    return (
        pl.when(values == 0).then(values.abs()).otherwise(values.fill_nan(None))
        if dtype.is_float()
        else values
    )


def _spelt(values: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if dtype == pl.Binary:
        return values.bin.encode("hex")
    return values if dtypes.value_dtype(dtype) == pl.String else values.to_physical().cast(pl.String)


def _bundled(features: range) -> pl.Expr:
    first, *others = (pl.min_horizontal(str(i), pl.lit(_LATER, pl.UInt32)) for i in features[:_BUNDLE])
    return sum((code * _BASE**slot for slot, code in enumerate(others, start=1)), first)


def _taken_apart(counted: pl.LazyFrame, width: int) -> pl.LazyFrame:
    is_bundle, is_top = width <= _PART, _PART < 0
    code = _CODE // pl.lit(_BASE, pl.UInt32).pow(_SLOT) % _BASE
    return (
        counted.with_columns(
            slot=pl.int_ranges(pl.when(is_bundle).then(_BUNDLE).otherwise(1), dtype=pl.Int32)
        )
        .explode("slot")
        .filter(~is_bundle | ((code != _LATER) & (2 * width > _PART + _SLOT)))
        .with_columns(
            feature=pl.when(is_bundle)
            .then(_PART - width + _SLOT)
            .when(is_top)
            .then(-1 - _PART)
            .otherwise(_PART),
            value=pl.when(is_bundle).then(code).otherwise(_CODE),
            is_top=is_top,
        )
    )


def _amounts(*, is_weighted: bool) -> dict[str, pl.Expr]:
    """`rows` and their `count`, and what it takes to check weights and to tell their kind."""
    if not is_weighted:
        return {"rows": pl.len().cast(pl.Int64)}
    weight = pl.col(WEIGHT)
    return {
        "rows": (weight > 0).cast(pl.Int64).sum(),
        "count": weight.sum(),
        "squares": (weight * weight).sum(),
        "least": weight.min(),
        "nulls": weight.is_null().cast(pl.Int64).sum(),
        "fractions": (weight != weight.floor()).cast(pl.Int64).sum(),
    }
