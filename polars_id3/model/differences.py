"""The rules in which two trees differ.

A rule is the set of rows that reach a leaf: for each feature, what all the tests above it let through.
Its key is a sum of hashes over the features, so neither node ids nor the order of tests can change it.
"""

from __future__ import annotations

from collections.abc import Callable

import polars as pl

from polars_id3 import dtypes
from polars_id3.errors import ID3Error
from polars_id3.model.conditions import conditions
from polars_id3.model.shape import along_paths
from polars_id3.model.table import NodeTable
from polars_id3.vectors import positions

_ROUNDING = 1e-9
_CHANGES = ("changed", "added", "removed")


def differences(before: NodeTable, after: NodeTable, rules: Callable[[NodeTable], pl.Series]) -> pl.DataFrame:
    """`rules` words the path to each node."""
    if before.header.is_regression != after.header.is_regression:
        raise ID3Error("a regression tree and a classification tree can't be compared")
    old, new = pl.col("outcome_before"), pl.col("outcome_after")
    differs = old != new
    if before.header.is_regression:
        # Sums in another order move a mean by a trace of the values that went into it.
        differs = (old - new).abs() > _ROUNDING * pl.max_horizontal(
            "spread_before", "spread_after"
        ) + 1e-13 * old.abs()
    change = pl.when(old.is_null()).then(1).when(new.is_null()).then(2).when(differs).then(0)
    found = (
        _leaves(before, "before")
        .join(_leaves(after, "after"), on=["key", "twin"], how="full")
        .with_columns(change=change)
        .drop_nulls("change")
        .sort("change", "node_id_after", "node_id_before")
    )
    rule = found["node_id_after"].clear(len(found)).cast(pl.String)
    for table, node in ((after, found["node_id_after"]), (before, found["node_id_before"])):
        rule = rule.fill_null(rules(table).gather(node)) if rule.has_nulls() else rule
    return found.select(
        pl.col("change").replace_strict(dict(enumerate(_CHANGES)), return_dtype=pl.String),
        rule.alias("rule"),
        *(f"{name}_{side}" for name in ("prediction", "support", "node_id") for side in ("before", "after")),
    )


def _leaves(table: NodeTable, side: str) -> pl.DataFrame:
    prediction = table.nodes["prediction"]
    figures = {
        "node_id": pl.col("node_id"),
        "support": pl.col("n_samples"),
        "spread": pl.col("impurity").sqrt(),
        "prediction": pl.col("prediction").cast(table.header.prediction_dtype),
        "outcome": pl.lit(prediction if table.header.is_regression else _spelt(prediction)),
    }
    leaves = table.nodes.select(
        *(each.alias(f"{name}_{side}") for name, each in figures.items()), key=_keys(table)
    )
    # Leaves that no row can reach may have the same rule.
    return leaves.filter(table.nodes["is_leaf"]).with_columns(twin=pl.int_range(pl.len()).over("key"))


def _keys(table: NodeTable) -> pl.Series:
    nodes = table.nodes
    if len(nodes) == 1:
        return pl.Series([0], dtype=pl.UInt64)
    asked, earlier = _by_value(table), _earlier_tests(table)
    chains = pl.DataFrame(
        {"node_id": positions(len(asked)), "parent_id": earlier, "depth": nodes["depth"].slice(1)}
    )

    def merged(name: str, merge: Callable[..., pl.Expr]) -> pl.Series:
        return along_paths(chains, asked[name], merge)

    def common(own: pl.Expr, above: pl.Expr) -> pl.Expr:
        return pl.coalesce(own.list.set_intersection(above), own, above)

    takes_known = merged("takes_known", pl.all_horizontal)
    parts = (
        merged("values", common).list.sort(),
        merged("above", pl.coalesce),
        merged("at_most", pl.coalesce),
    )
    narrowed = pl.select(
        pl.struct(
            *(pl.when(takes_known).then(part).alias(str(index)) for index, part in enumerate(parts)),
            tested=asked["tested"],
            takes_known=takes_known,
            takes_null=merged("takes_null", pl.all_horizontal),
        ).hash()
    ).to_series()
    # Each branch replaces what the last test of its feature had added. The sums wrap.
    step = pl.Series([0], dtype=pl.UInt64).append(narrowed - narrowed[earlier].fill_null(0))
    return along_paths(nodes, step, pl.Expr.add)


def _earlier_tests(table: NodeTable) -> pl.Series:
    """For each branch, the position of the nearest branch above it on the same feature, or null."""
    above = (table.branches["parent_id"] - 1).cast(pl.UInt32, strict=False)
    feature = table.branches["tested"].rank("dense")
    earlier, climbing = above.clone(), positions(len(above))
    while len(climbing := climbing.filter(feature[earlier[climbing]] != feature[climbing])):
        earlier.scatter(climbing, above[earlier[climbing]])
    return earlier


def _by_value(table: NodeTable) -> pl.DataFrame:
    """The conditions, with values that are equal across dtypes spelt alike."""
    parts = []
    for (name,), asked in conditions(table).partition_by("tested", as_dict=True).items():
        feature = table.header.feature_named[name]
        if feature.order is not None:  # its values say it all
            asked = asked.with_columns(pl.lit(None, pl.String).alias(bound) for bound in ("above", "at_most"))
        stored = (
            pl.concat([asked["values"].explode(), asked["above"], asked["at_most"]]).drop_nulls().unique()
        )
        spelt = _spelt(dtypes.from_stored(stored, feature.dtype))
        parts.append(
            asked.with_columns(
                pl.col("above", "at_most").replace(stored, spelt),
                pl.col("values").list.eval(pl.element().replace(stored, spelt)),
            )
        )
    return pl.concat(parts).sort("node_id")


def _spelt(values: pl.Series) -> pl.Series:
    if isinstance(values.dtype, pl.Datetime) and values.dtype.time_zone is not None:
        values = values.dt.convert_time_zone("UTC")
    if not values.dtype.is_numeric():
        return dtypes.show(values)
    return dtypes.show(values).str.replace(r"(\.\d*[1-9])0+$|\.0+$", "${1}").replace("-0", "0")
