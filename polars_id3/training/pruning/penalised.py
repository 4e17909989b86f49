"""Pruning to the least penalised training loss, with or without a limit on the leaves."""

from __future__ import annotations

import math
from collections.abc import Sequence

import polars as pl

from polars_id3.measures.impurity import TIE
from polars_id3.model.shape import cut_at, from_leaves, sum_by
from polars_id3.vectors import only_where

_Ways = dict[int, tuple[float, tuple[int, ...]]]
"""By number of leaves: the least loss, and how many of them each child has. A leaf has no children."""


def to_least_loss(
    nodes: pl.DataFrame, as_leaves: pl.Series, top: int, max_leaves: int | None
) -> pl.DataFrame:
    """The NODES, with each one's `loss` as a leaf. The limit is on each tree below the depth `top`."""
    forced = as_leaves.set(nodes["is_fixed"], math.inf)
    best = from_leaves(
        nodes, forced, lambda own, below: own.zip_with((below == 0) | (own <= below * (1 + TIE)), below)
    )
    nodes = cut_at(nodes.with_columns(loss=as_leaves), (best == forced) & ~nodes["is_fixed"])
    return nodes if max_leaves is None else cut_at(nodes, _beyond(nodes, top, max_leaves))


def tree_losses(nodes: pl.DataFrame, roots: int) -> pl.Series:
    """For each root, the `loss` of its leaves."""
    return sum_by(nodes["root"], only_where(nodes["is_leaf"], nodes["loss"]), roots)


def _beyond(nodes: pl.DataFrame, top: int, most: int) -> pl.Series:
    """The nodes to make leaves of, by a knapsack over each node's children."""
    children: list[list[int]] = [[] for _ in range(len(nodes))]
    for node, parent in nodes.select("node_id", "parent_id").slice(1).iter_rows():
        children[parent].append(node)
    ways: dict[int, _Ways] = {}
    inside = nodes.filter(pl.col("depth") >= top)
    for node, loss, is_fixed in inside.select("node_id", "loss", "is_fixed").reverse().iter_rows():
        split = (
            _shared([ways[child] for child in children[node]], math.inf if is_fixed else most)
            if children[node]
            else {}
        )
        ways[node] = split if is_fixed else {1: (loss, ())} | split
    is_cut, waiting = [False] * len(nodes), []
    for root in inside.filter(pl.col("depth") == top)["node_id"]:
        allowed = [leaves for leaves in ways[root] if leaves <= max(most, min(ways[root]))]
        waiting.append(
            (root, min(allowed, key=lambda leaves: (float(f"{ways[root][leaves][0]:.9g}"), leaves)))
        )
    while waiting:
        node, leaves = waiting.pop()
        shares = ways[node][leaves][1]
        is_cut[node] = not shares
        waiting += zip(children[node], shares, strict=False)
    return pl.Series(is_cut)


def _shared(children: Sequence[_Ways], most: float) -> _Ways:
    """The best ways to share leaves among children. The first found wins a tie."""
    ways: _Ways = {0: (0.0, ())}
    for child in children:
        wider: _Ways = {}
        for leaves, (loss, shares) in ways.items():
            for more, (added, _) in child.items():
                if (
                    leaves + more <= most
                    and (loss + added) * (1 + TIE) < wider.get(leaves + more, (math.inf,))[0]
                ):
                    wider[leaves + more] = (loss + added, (*shares, more))
        ways = wider
    return ways
