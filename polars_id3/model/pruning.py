"""Prunings that need only the nodes, as `NodeTable.prunable` gives them.

A node's `risk` is its impurity times its share of its tree's weight. A split that `is_fixed` is never pruned.
"""

from __future__ import annotations

import math

import polars as pl

from polars_id3.measures.impurity import TIE
from polars_id3.model.shape import along_paths, cut_at, from_leaves, levels, subtree_sums, sum_children
from polars_id3.vectors import filled, spread


def collapse_alphas(nodes: pl.DataFrame) -> pl.Series:
    """The `ccp_alpha` from which each node is no longer split; 0 for a leaf.

    A split is worth its drop in risk for each leaf that it adds. Weakest-link pruning removes it
    together with every split below it that is worth more, so its alpha is their pooled worth.
    """
    splits = _splits(nodes)
    alpha = pl.col("drop") / pl.col("added")
    pooled = pl.col("drop").cum_sum().over("owner") / pl.col("added").cum_sum().over("owner")
    pools, found = splits.clear().with_columns(alpha=alpha), []
    is_free = ~(nodes["is_fixed"] | nodes["is_leaf"])
    for first, count in reversed(levels(nodes)[:-1]):
        own = splits.slice(first, count).filter(is_free.slice(first, count)).with_columns(alpha=math.inf)
        pools = pools.filter(is_free[pools["owner"]])
        pools = pl.concat([own, pools]).sort("owner", "alpha", descending=[False, True], maintain_order=True)
        is_taken = pl.col("alpha") >= pooled.max().over("owner")
        pools = pools.with_columns(is_taken=is_taken)
        merged = pools.filter("is_taken").group_by("owner", maintain_order=True).agg("drop", "added")
        merged = merged.with_columns(pl.col("drop", "added").list.sum()).with_columns(alpha=alpha)
        found.append(merged)
        pools = pl.concat([merged, pools.filter(~pl.col("is_taken")).drop("is_taken")])
        pools = pools.with_columns(owner=nodes["parent_id"][pools["owner"]])
    alphas = pl.concat([pools.clear(), *found])
    own_alpha = spread(alphas["owner"], alphas["alpha"], len(nodes), 0.0).set(nodes["is_fixed"], math.inf)
    return along_paths(nodes, own_alpha, pl.min_horizontal)


def added_leaves(nodes: pl.DataFrame) -> pl.Series:
    """How many leaves each node's own split adds to the tree."""
    return (sum_children(nodes, filled(1.0, len(nodes), pl.Float64)) - 1).clip(lower_bound=0.0)


def _splits(nodes: pl.DataFrame) -> pl.DataFrame:
    """For each node, the `drop` in risk that its split brings, and the leaves that it has `added`."""
    risk, is_split = nodes["risk"], (~nodes["is_leaf"]).cast(pl.Float64)
    drop = (risk - sum_children(nodes, risk)) * is_split
    return pl.DataFrame(
        {
            "owner": nodes["node_id"],
            "drop": drop.set(drop < risk * 1e-13, 0.0),
            "added": added_leaves(nodes),
        }
    )


def by_cost_complexity(nodes: pl.DataFrame, ccp_alpha: float | pl.Series) -> pl.DataFrame:
    return cut_at(nodes, collapse_alphas(nodes) <= ccp_alpha * (1 + TIE))


def cost_complexity_path(nodes: pl.DataFrame) -> pl.DataFrame:
    """A row for each tree of the sequence, from the largest: `ccp_alpha`, `impurity` and `n_leaves`."""
    alpha = pl.col("ccp_alpha")
    leaves = nodes.filter("is_leaf")
    steps = _splits(nodes).with_columns(ccp_alpha=collapse_alphas(nodes)).filter(~nodes["is_fixed"])
    steps = steps.sort("ccp_alpha", maintain_order=True)
    return steps.select(
        alpha,
        impurity=leaves["risk"].sum() + pl.col("drop").cum_sum(),
        n_leaves=(len(leaves) - pl.col("added").cum_sum()).cast(pl.Int64),
    ).filter((alpha.shift(-1) > alpha * (1 + TIE)).fill_null(True))


def by_reduced_error(nodes: pl.DataFrame, losses: pl.DataFrame) -> pl.DataFrame:
    """Drop each subtree that does no better than a leaf. `losses` comes from `node_losses`."""
    best = from_leaves(nodes, losses["saving"], lambda own, below: (own + below).clip(lower_bound=0.0))
    return cut_at(nodes, (best <= TIE * losses["as_leaf"]) & ~nodes["is_fixed"])


def merged(nodes: pl.DataFrame) -> pl.DataFrame:
    """Make a leaf of each node whose whole subtree predicts what it does."""
    prediction = nodes["prediction"]
    differs = (prediction != prediction.gather(nodes["parent_id"])).fill_null(False).cast(pl.Int64)
    return cut_at(nodes, (subtree_sums(nodes, differs) == differs) & ~nodes["is_fixed"])
