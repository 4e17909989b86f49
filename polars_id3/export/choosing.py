"""Which nodes to show of a tree that is too large: the heaviest that fit."""

from __future__ import annotations

from typing import Literal

import polars as pl

from polars_id3.model.shape import along_paths, subtree_sums

_WHOLE_FAMILY = 3
"""A split with up to this many branches shows them all, or none."""
_LEAST_BRANCHES = 2


def chosen(
    nodes: pl.DataFrame,
    room: int,
    *,
    max_depth: int | None = None,
    max_branches: int | None = None,
    fit_branches: bool = True,
    room_is_for: Literal["lines", "ends"] = "lines",
) -> pl.Series:
    """Whether each node is shown. An end is a node with nothing shown under it.

    Nodes come in turns, in the order of each turn's heaviest node, until the room is used up. A split's
    main branches share a turn, and each further one has its own; without `fit_branches`, all are main.
    Given `max_depth`, the room grows to twice what the main branches need down to that depth.
    """
    node, parent, weight = pl.col("node_id"), pl.col("parent_id"), pl.col("n_samples")
    rank, family, is_main = pl.col("rank"), pl.col("family"), pl.col("is_main")
    deepest = len(nodes) if max_depth is None else max_depth
    is_first = (rank == 1) & parent.is_not_null()
    size = (~is_first).cast(pl.Int64)
    if room_is_for == "lines":  # a split takes one more to tell of the rest, until all are shown
        size = 1 + (is_first & ~is_main.all().over(parent)).cast(pl.Int64) - (~is_main & (rank == family))
    ranked = (
        nodes.with_columns(
            rank=weight.rank("ordinal", descending=True).over(parent), family=pl.len().over(parent)
        )
        .with_columns(is_main=(rank <= _LEAST_BRANCHES) | (family <= _WHOLE_FAMILY) | (not fit_branches))
        .select(
            weight,
            is_main,
            size=size,
            is_allowed=(rank <= (max_branches or len(nodes))) & (pl.col("depth") <= deepest),
            # Numbered so that, among equal weights, a node's turn comes before its children's.
            turn=pl.when(is_main).then(2 * parent + 1).otherwise(2 * node).fill_null(0),
        )
    )
    is_allowed = _reached(nodes, ranked["is_allowed"])
    if max_depth is not None:
        room = max(
            room, 2 * int(ranked["size"].filter(is_allowed & _reached(nodes, ranked["is_main"])).sum())
        )
    turns = (
        ranked.filter(is_allowed)
        .group_by("turn")
        .agg(weight.max(), pl.col("size").sum())
        .sort("n_samples", "turn", descending=[True, False])
    )
    is_roots = pl.col("turn") <= 1
    taken = turns.filter((pl.col("size").cum_sum() <= room) | is_roots)["turn"]
    return _reached(nodes, is_allowed & ranked["turn"].is_in(taken.implode()))


def _reached(nodes: pl.DataFrame, is_open: pl.Series) -> pl.Series:
    return along_paths(nodes, is_open, pl.all_horizontal)


def cuts(nodes: pl.DataFrame, is_shown: pl.Series) -> pl.DataFrame:
    """For each shown node that hides some: `node_id`, and its hidden `branches`, `leaves` and `rows`."""
    leaves = subtree_sums(nodes, nodes["is_leaf"].cast(pl.Int64))
    hidden = nodes.with_columns(leaves=leaves).filter(~is_shown & is_shown.gather(nodes["parent_id"]))
    return hidden.group_by(node_id="parent_id").agg(
        branches=pl.len(), leaves=pl.col("leaves").sum(), rows=pl.col("n_samples").sum()
    )
