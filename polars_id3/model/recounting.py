"""Counting labelled rows into the nodes of a fitted tree."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

import polars as pl

from polars_id3 import dtypes
from polars_id3.measures.moments import moments, pooled_moments
from polars_id3.model.examples import Examples, labels_of
from polars_id3.model.prediction import Predictor
from polars_id3.model.sharing import PARTS_AT_ONCE, SharedRows
from polars_id3.model.table import NodeTable
from polars_id3.threads import parallel_stream
from polars_id3.vectors import filled, keep, named, spread

_BY_LABEL = {"node": pl.UInt32, "weight": pl.Float64, "label": pl.UInt32}
_MOMENTS = {"node": pl.UInt32, "weight": pl.Float64, "mean": pl.Float64, "squares": pl.Float64}


def count_endings(predictor: Predictor, examples: Iterable[Examples]) -> pl.DataFrame:
    """The rows that end at each `node`: the `weight` of each `label`, which is null for a class that the
    tree lacks; or, for a regression, their `weight`, `mean` and `squares`.
    """
    header = predictor.table.header
    if not header.is_regression:
        examples = (replace(batch, target=labels_of(header, batch.target)) for batch in examples)
    return count_rows(predictor, examples, is_quantity=header.is_regression)[0]


def count_rows(
    predictor: Predictor, examples: Iterable[Examples], *, is_quantity: bool, with_nulls: bool = False
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """As `count_endings`, for a target of UInt32 labels or of quantities; and the nulls, if asked for.

    These are counted by where their rows end too, and `label` is their position in `predictor.names`.
    """

    def count(batch: Examples) -> list[pl.DataFrame]:
        place, shared = predictor.places(batch.columns)
        rows = named(node=place, weight=batch.weight)
        counted = [
            _moments(rows, batch.target)
            if is_quantity
            else add_counts([rows.with_columns(label=batch.target)]),
            _nulls(rows, batch.columns[: len(predictor.names) * with_nulls]),
        ]
        return counted if shared is None else _shared_out(counted, shared, len(predictor.table.nodes))

    totals = [pl.DataFrame(schema=schema) for schema in (_MOMENTS if is_quantity else _BY_LABEL, _BY_LABEL)]
    for counted in parallel_stream(count, examples):
        totals = [add_counts(parts) for parts in zip(totals, counted, strict=True)]
    return totals[0], totals[1]


def missing_weights(table: NodeTable, nulls: pl.DataFrame) -> pl.Series:
    """For each node, the weight that reaches it with a null in its feature, from `count_rows`' nulls."""
    visits = count_visits(table, nulls)
    names = pl.Series([feature.name for feature in table.tested_features], dtype=pl.String)
    own = keep(visits, names[visits["label"]] == table.nodes["feature"][visits["node"]])
    return spread(own["node"], own["weight"], len(table.nodes), 0.0)


def _moments(rows: pl.DataFrame, quantity: pl.Series) -> pl.DataFrame:
    weight = pl.col("weight")
    is_plain = (rows["weight"] == 1).all()
    by_node = rows.with_columns(quantity=quantity).filter(weight > 0).group_by("node")
    return by_node.agg(weight.sum(), *moments(pl.col("quantity"), None if is_plain else weight))


def _nulls(rows: pl.DataFrame, columns: Sequence[pl.Series]) -> pl.DataFrame:
    found = [pl.DataFrame(schema=_BY_LABEL)]
    for label, values in enumerate(map(dtypes.nan_as_null, columns)):
        if values.has_nulls():
            lacking = keep(rows, values.is_null())
            found.append(lacking.hstack([filled(label, len(lacking), pl.UInt32).alias("label")]))
    return add_counts(found)


def _shared_out(counted: list[pl.DataFrame], shared: SharedRows, first_kind: int) -> list[pl.DataFrame]:
    """Each kind of shared row was counted once, as if it were a node. Scale that for each of its parts."""
    is_kind = pl.col("node") >= first_kind
    totals = [each.filter(~is_kind) for each in counted]
    kinds = [
        each.filter(is_kind).with_columns(kind=pl.col("node") - first_kind).drop("node") for each in counted
    ]
    for parts in shared.parts():
        for index, by_kind in enumerate(kinds):
            if by_kind.is_empty():
                continue
            most_labels = by_kind["kind"].unique_counts().sort()[-1]
            for some in parts.iter_slices(max(1, 4 * PARTS_AT_ONCE // most_labels)):
                scaled = some.join(by_kind, on="kind").with_columns(
                    pl.col("^(weight|squares)$") * pl.col("share")
                )
                scaled = scaled.filter(pl.col("weight") > 0).select(totals[index].columns)
                totals[index] = add_counts([totals[index], scaled])
    return totals


def add_counts(parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Frames like that of `count_endings`, as one."""
    stacked, weight = pl.concat(parts), pl.col("weight")
    if "label" in stacked:
        return stacked.group_by("node", "label").agg(weight.sum()).select(stacked.columns)
    return stacked.group_by("node").agg(weight.sum(), *pooled_moments(weight))


def count_visits(table: NodeTable, endings: pl.DataFrame) -> pl.DataFrame:
    """The same figures for all the rows that reach each node."""
    nodes = table.nodes
    parent = nodes["parent_id"].cast(pl.UInt32)
    by_depth = endings.with_columns(depth=nodes["depth"][endings["node"]]).partition_by(
        "depth", as_dict=True, include_key=False
    )
    visits = [endings.clear()]
    for depth in range(nodes["depth"][-1], -1, -1):
        from_below = visits[-1].with_columns(node=parent[visits[-1]["node"]])
        visits.append(add_counts([from_below, by_depth.get((depth,), visits[0])]))
    return pl.concat(visits, rechunk=True)
