"""How the rows that reach each split divide now, against how they did in training.

A split's outcomes are its branches, stopping there, and (where nulls go down every branch) being null.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain

import polars as pl

from polars_id3.model.examples import Examples
from polars_id3.model.prediction import Predictor
from polars_id3.model.shape import subtree_sums, sum_children
from polars_id3.model.sharing import SharedRows
from polars_id3.model.table import NodeTable
from polars_id3.reports.pooling import pooled, summed
from polars_id3.reports.shifts import compared
from polars_id3.reports.uncertainty import upper_tail
from polars_id3.reports.weighing import Weighing
from polars_id3.threads import parallel_stream
from polars_id3.vectors import named, positions, spread

SCHEMA = {"node_id": pl.Int64(), "rule": pl.String(), "feature": pl.String()} | dict.fromkeys(
    ["rows", "psi", "p_value", "stopped_share"], pl.Float64()
)

_NODES_AT_ONCE = 1 << 19
_MOST_NULL = 0.9


def drift_table(predictor: Predictor, examples: Iterable[Examples], weight_kind: str | None) -> pl.DataFrame:
    """`group` and the columns of `SCHEMA` but for the rule."""
    table, weighing = predictor.table, Weighing(weight_kind)
    counted = pooled(parallel_stream(partial(_counted, predictor), weighing.watching(examples)), _merged)
    groups = counted["group"].unique().sort(nulls_last=True)
    numbered = named(group=groups, index=positions(len(groups)))
    counted = counted.join(numbered, on="group", nulls_equal=True)
    size, index, found = max(1, _NODES_AT_ONCE // len(table.nodes)), pl.col("index"), []
    for first in range(0, len(groups), size):
        count = min(size, len(groups) - first)
        own = counted.filter(index.is_between(first, first + count - 1)).with_columns(index - first)
        splits = compared(_with_sizes(_forest(table, own, count), table.notes.case_weight, weighing))
        found.append(
            splits.with_columns(index=pl.col("split") % count + first, node_id=pl.col("split") // count)
        )
    splits = pl.concat(found).sort("index", -pl.col("score"), -pl.col("psi"), "node_id")
    return splits.with_columns(
        group=groups[splits["index"]],
        feature=table.nodes["feature"][splits["node_id"]],
        p_value=upper_tail(pl.col("score")),
    )


def _counted(predictor: Predictor, batch: Examples) -> pl.DataFrame:
    """The weight that `ended` at each node, the sum of its `squares`, and the weight `divided` there."""
    (place, shared), first_kind = predictor.places(batch.columns), len(predictor.table.nodes)
    rows = named(group=batch.groups, node=place, ended=batch.weight, squares=batch.weight * batch.weight)
    counted, is_kind = _merged([rows]).with_columns(divided=0.0), pl.col("node") >= first_kind
    if shared is None:
        return counted
    kinds = counted.filter(is_kind).select("group", "ended", "squares", kind=pl.col("node") - first_kind)
    return pooled(chain([counted.filter(~is_kind)], _shared_out(kinds, shared)), _merged)


def _shared_out(kinds: pl.DataFrame, shared: SharedRows) -> Iterator[pl.DataFrame]:
    most_groups = kinds["kind"].unique_counts().sort()[-1]
    share = pl.col("share")
    is_divided = pl.col("is_divided")
    for parts in shared.parts(with_divisions=True):
        for some in parts.iter_slices(max(1, _NODES_AT_ONCE // most_groups)):
            yield some.join(kinds, on="kind").select(
                "group",
                "node",
                pl.col("ended", "squares") * share * ~is_divided,
                divided=pl.col("ended") * share * is_divided,
            )


def _merged(parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
    return summed(parts, ("group", "node"))


def _forest(table: NodeTable, counted: pl.DataFrame, groups: int) -> pl.DataFrame:
    """A copy of the nodes for each group, side by side, with the weights `then`, in training, and `now`."""
    place = positions(len(table.nodes) * groups).cast(pl.Int64)
    at = counted["node"] * groups + counted["index"]
    forest = _training(table)[place // groups].with_columns(
        *(spread(at, counted[name], len(place), 0.0).alias(name) for name in ("ended", "divided", "squares")),
        node_id=place,
        parent_id=pl.col("parent_id") * groups + place % groups,
    )
    # A tree saved in format 1 does not know its nulls: take them to be as many as now, up to a point.
    as_now = (pl.col("divided") / pl.col("now")).fill_nan(0.0).clip(upper_bound=_MOST_NULL) * pl.col("then")
    return forest.with_columns(now=subtree_sums(forest, forest["ended"])).with_columns(
        pl.col("divided_then").fill_null(as_now)
    )


def _training(table: NodeTable) -> pl.DataFrame:
    nodes, values = table.nodes, pl.col("values").list.len()
    rows = pl.col("n_samples") / table.notes.case_weight
    return nodes.select(
        *("parent_id", "depth", "is_leaf"),
        pl.col("share").fill_null(0.0),
        then="n_samples",
        ended_then=nodes["n_samples"] - sum_children(nodes, nodes["n_samples"]),
        divided_then=pl.when(table.shares_nulls).then("n_missing").otherwise(0.0),
        # At most this many of a branch's values were seen only once.
        rare=pl.when(values.is_not_null() & ((values > 1) | (rows < 2)))
        .then(pl.min_horizontal(values, rows))
        .otherwise(0.0),
        is_group=pl.col("depth") <= len(table.header.by),
    )


def _with_sizes(forest: pl.DataFrame, case_weight: float, weighing: Weighing) -> pl.DataFrame:
    """With the number of observations that each node's weights are worth."""
    forest = forest.with_columns(size_then=pl.col("then") / case_weight, size_now="now")
    if not weighing.is_importance:
        return forest
    # Uneven weights are worth fewer. A split is as sure as the branch of the heaviest rows allows,
    # and training's weights are taken to be as uneven as these.
    own = (subtree_sums(forest, forest["squares"]) / forest["now"]).fill_nan(None)
    below = named(parent=forest["parent_id"], unit=own).drop_nulls().group_by("parent").max()
    unit = pl.max_horizontal(own, spread(below["parent"], below["unit"], len(forest)))
    unit = unit.fill_null(weighing.mean_weight)
    return forest.with_columns(pl.col("size_then") * weighing.mean_weight / unit, pl.col("size_now") / unit)
