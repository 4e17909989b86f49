"""How the rows that reach each split divide now, against how they did in training.

A split's outcomes are its branches, stopping there, and (where nulls go down every branch) being null.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import polars as pl

from polars_id3.model.examples import Examples
from polars_id3.model.prediction import Predictor
from polars_id3.model.shape import subtree_sums, sum_children
from polars_id3.model.table import NodeTable
from polars_id3.reports.pooling import pooled
from polars_id3.reports.shifts import compared
from polars_id3.reports.uncertainty import upper_tail
from polars_id3.reports.weighing import Weighing
from polars_id3.vectors import named, positions, spread

SCHEMA = {"node_id": pl.Int64(), "rule": pl.String(), "feature": pl.String()} | dict.fromkeys(
    ["rows", "psi", "p_value", "stopped_share"], pl.Float64()
)

_NODES_AT_ONCE = 1 << 19
_FIGURES = ("ended", "divided", "squares")


def drift_table(predictor: Predictor, examples: Iterable[Examples], weight_kind: str | None) -> pl.DataFrame:
    """`group` and the columns of `SCHEMA` but for the rule."""
    table, weighing = predictor.table, Weighing(weight_kind)
    parts = (part for batch in weighing.watching(examples) for part in _counted(predictor, batch))
    counted = pooled(parts, lambda parts: pl.concat(parts).group_by("group", "node").sum())
    groups = counted["group"].unique().sort(nulls_last=True)
    numbered = named(group=groups, index=positions(len(groups)))
    counted = counted.join(numbered, on="group", nulls_equal=True)
    size, index, found = max(1, _NODES_AT_ONCE // len(table.nodes)), pl.col("index"), []
    for first in range(0, len(groups), size):
        count = min(size, len(groups) - first)
        own = counted.filter(index.is_between(first, first + count - 1)).with_columns(index - first)
        splits = compared(_forest(table, own, count, weighing))
        found.append(
            splits.with_columns(index=pl.col("split") % count + first, node_id=pl.col("split") // count)
        )
    splits = pl.concat(found).sort("index", -pl.col("score"), -pl.col("psi"), "node_id")
    return splits.with_columns(
        group=groups[splits["index"]],
        feature=table.nodes["feature"][splits["node_id"]],
        p_value=upper_tail(pl.col("score")),
    )


def _counted(predictor: Predictor, batch: Examples) -> Iterator[pl.DataFrame]:
    """The weight that `ended` at each node, the sum of its `squares`, and the weight `divided` there."""
    walker, read, node = predictor._walk(batch.columns, "stop")
    moving = named(row=positions(len(node)), node=node).with_columns(share=1.0)
    children = predictor.table.branches.select(
        node=pl.col("parent_id").cast(pl.UInt32), child=pl.col("node_id").cast(pl.UInt32), fraction="share"
    )
    while len(moving):
        is_shared = walker.is_shared(read, moving["row"], moving["node"])
        w = batch.weight[moving["row"]]
        yield (
            moving.select(
                group=batch.groups[moving["row"]],
                node="node",
                ended=w * moving["share"] * ~is_shared,
                divided=w * moving["share"] * is_shared,
                squares=w * w * moving["share"] * ~is_shared,
            )
            .group_by("group", "node")
            .sum()
        )
        moving = moving.filter(is_shared).join(children, on="node")
        if len(moving):
            moving = moving.select(
                "row",
                node=walker._descend(read, moving["row"], moving["child"]),
                share=pl.col("share") * pl.col("fraction"),
            )


def _forest(table: NodeTable, counted: pl.DataFrame, groups: int, weighing: Weighing) -> pl.DataFrame:
    """A copy of the nodes for each group, side by side, with the weights of training and of the frame."""
    place = positions(len(table.nodes) * groups).cast(pl.Int64)
    at = counted["node"] * groups + counted["index"]
    values, rows = pl.col("values").list.len(), pl.col("n_samples") / table.notes.case_weight
    forest = table.nodes.select(
        *("parent_id", "depth", "is_leaf"),
        pl.col("share").fill_null(0.0),
        then="n_samples",
        # A tree saved in format 1 does not know its nulls, so they count in the branches that they take.
        knows_nulls=table.shares_nulls & pl.col("n_missing").is_not_null(),
        null_then="n_missing",
        # At most this many of a branch's values were seen only once.
        rare=pl.when((values > 1) | ((values == 1) & (rows < 2)))
        .then(pl.min_horizontal(values, rows))
        .otherwise(0.0),
        is_group=pl.col("depth") <= len(table.header.by),
    )[place // groups].with_columns(
        *(spread(at, counted[name], len(place), 0.0).alias(name) for name in _FIGURES),
        node_id=place,
        parent_id=pl.col("parent_id") * groups + place % groups,
    )
    now = subtree_sums(forest, forest["ended"])
    forest = forest.with_columns(
        now=now,
        stopped_then=(forest["then"] - sum_children(forest, forest["then"])) * ~forest["is_leaf"],
        null_then=pl.when("knows_nulls").then("null_then").otherwise(0.0),
        null_now=pl.when("knows_nulls").then("divided").otherwise(0.0),
        unit_then=table.notes.case_weight,
        unit_now=1.0,
    )
    if not weighing.is_importance:
        return forest
    # Uneven weights are worth fewer observations. Those of training are taken to be as uneven as these.
    unit = (subtree_sums(forest, forest["squares"]) / now).fill_nan(0.0)
    heaviest = forest.select(pl.lit(unit).max().over("parent_id")).to_series().slice(groups)
    unit = (
        spread(forest["parent_id"].slice(groups), heaviest, len(forest), 0.0)
        .zip_with(~forest["is_leaf"], unit)
        .clip(lower_bound=unit)
    )
    unit = unit.replace(0.0, weighing.mean_weight)
    return forest.with_columns(unit_now=unit, unit_then=pl.col("unit_then") * unit / weighing.mean_weight)
