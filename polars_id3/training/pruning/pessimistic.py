"""C4.5's pruning: collapse, then replace subtrees by leaves or by their heaviest branch."""

from __future__ import annotations

import math

import polars as pl

from polars_id3.model.shape import along_paths, cut_at, drop, from_leaves, subtree_sums, under
from polars_id3.training.growth.descent import Roots
from polars_id3.training.growth.grower import replay
from polars_id3.training.growth.plans import Plan
from polars_id3.training.routing.levels import Forest
from polars_id3.training.spec import c45
from polars_id3.training.spec.frames import SIZE, TEST, WEIGHT
from polars_id3.vectors import positions, spread

_SPLIT_COLUMNS = ("is_leaf", *TEST)


def collapse(forest: Forest, nodes: pl.DataFrame) -> pl.DataFrame:
    """Drop the subtrees that correct no training error."""
    errors = forest.errors(nodes)
    below = subtree_sums(nodes, errors * nodes["is_leaf"].cast(pl.Float64))
    return cut_at(nodes, (below >= errors - c45.COLLAPSE_SLACK) & ~nodes["is_fixed"])


def estimated_errors(weight: pl.Series, errors: pl.Series, confidence: float) -> pl.Series:
    """The upper confidence limit of the errors of leaves."""
    from statistics import NormalDist

    z = NormalDist().inv_cdf(1 - confidence)
    n, e = pl.col("n"), pl.col("e")

    def added(e: pl.Expr) -> pl.Expr:
        f = (e + 0.5) / n
        limit = (f + z**2 / (2 * n) + z * (f * (1 - f) / n + z**2 / (4 * n**2)).sqrt()) / (1 + z**2 / n)
        return pl.when(e + 0.5 >= n).then((n - e).clip(lower_bound=0.0)).otherwise(n * limit - e)

    if_none = n * (1 - (math.log(confidence) / n).exp())
    extra = pl.when(e < 1).then(if_none + e * (added(pl.lit(1.0)) - if_none)).otherwise(added(e))
    return pl.DataFrame({"n": weight, "e": errors}).select(e + extra).to_series()


def without_raising(forest: Forest, nodes: pl.DataFrame, confidence: float) -> pl.Series:
    """The nodes that would become leaves if no branch were raised: a forecast that needs no rows."""
    as_leaf = _as_leaves(forest, nodes, confidence).fill_nan(0.0)

    def cheaper(own: pl.Series, below: pl.Series) -> pl.Series:
        return own.zip_with((below == 0) | (own <= below + c45.PREFER_SMALLER), below)

    return (from_leaves(nodes, as_leaf, cheaper) == as_leaf) & ~nodes["is_fixed"]


def prune_pessimistically(roots: Roots, nodes: pl.DataFrame) -> pl.DataFrame:
    """Work upward in rounds. Each round settles every node whose children are settled."""
    forest = roots.level.forest
    confidence = forest.settings.confidence or c45.CONFIDENCE

    def with_costs(nodes: pl.DataFrame) -> pl.DataFrame:
        as_leaf = _as_leaves(forest, nodes, confidence)
        return nodes.with_columns(as_leaf=as_leaf, cost=pl.when("is_leaf").then(as_leaf))

    nodes, was_raised = with_costs(nodes.drop("source", strict=False)), False
    while len(ready := _ready(nodes)):
        # Raising a leaf is the same as becoming one, which needs no look at the rows.
        needs_rows = ~nodes["is_leaf"][ready["heaviest"]]
        if not needs_rows.all():
            nodes = _settle(nodes, ready.filter(~needs_rows).with_columns(raised="as_leaf"))
            continue
        trial = with_costs(_try_raising(roots, nodes, ready))
        raised_costs = trial.group_by("origin").agg(raised=pl.col("cost").sum())
        ready = ready.join(raised_costs, left_on="node_id", right_on="origin")
        raised = ready.filter(~_becomes_leaf() & (pl.col("raised") <= pl.col("subtree") + c45.PREFER_SMALLER))
        nodes = _settle(nodes, ready.join(raised, on="node_id", how="anti"))
        if len(raised):
            nodes, was_raised = _graft(nodes, trial, raised["node_id"]), True
    nodes = cut_at(nodes.with_columns(is_leaf=pl.col("feature").is_null()), nodes["is_leaf"]).drop(
        "as_leaf", "cost"
    )
    return replay(roots, Plan(nodes, nodes["node_id"])) if was_raised else nodes


def _as_leaves(forest: Forest, nodes: pl.DataFrame, confidence: float) -> pl.Series:
    return estimated_errors(nodes[WEIGHT] / forest.case_weight(nodes), forest.errors(nodes), confidence)


def _ready(nodes: pl.DataFrame) -> pl.DataFrame:
    """The unsettled nodes whose children are settled, with their `subtree` cost and `heaviest` child."""
    weight, cost = pl.col(SIZE), pl.col("cost")
    is_open = (cost.is_null() & ~pl.col("is_fixed")).gather("parent_id")
    children = nodes.select("node_id", "parent_id", "is_fixed", weight, cost).filter(is_open)
    children = children.with_columns(
        heavy=pl.when(weight >= weight.max().over("parent_id") - c45.SLACK).then("node_id")
    )
    families = children.group_by(node_id="parent_id").agg(
        waiting=cost.null_count(), subtree=cost.sum(), heaviest=pl.col("heavy").max()
    )
    ready = families.filter(pl.col("waiting") == 0)
    return ready.with_columns(as_leaf=nodes["as_leaf"][ready["node_id"]])


def _becomes_leaf() -> pl.Expr:
    return pl.col("as_leaf") <= pl.min_horizontal("subtree", "raised") + c45.PREFER_SMALLER


def _settle(nodes: pl.DataFrame, ready: pl.DataFrame) -> pl.DataFrame:
    """Mark the new leaves, and note each ready node's cost. What hangs under a leaf is cut off at the end."""
    if ready.is_empty():
        return nodes
    ready = ready.with_columns(
        is_leaf=_becomes_leaf(), cost=pl.when(_becomes_leaf()).then("as_leaf").otherwise("subtree")
    )
    return nodes.with_columns(
        nodes[name].clone().scatter(ready["node_id"], ready[name]) for name in ("is_leaf", "cost")
    )


def _try_raising(roots: Roots, nodes: pl.DataFrame, ready: pl.DataFrame) -> pl.DataFrame:
    """Recount with each ready node's heaviest child in its place. `origin` names the ready node above."""
    count = len(nodes)
    is_ready = spread(ready["node_id"], True, count, False, pl.Boolean)
    # The unsettled nodes are the ready ones and their ancestors.
    is_followed = nodes["cost"].is_null() | along_paths(nodes, is_ready, pl.any_horizontal)
    stand_in = nodes["node_id"].set(~is_followed, None).scatter(ready["node_id"], ready["heaviest"])
    trial = replay(roots, Plan(nodes, stand_in))
    origin = trial["source"].set(~is_ready[trial["source"]].fill_null(False), None)
    return trial.with_columns(origin=along_paths(trial, origin, pl.coalesce))


def _graft(nodes: pl.DataFrame, trial: pl.DataFrame, raised: pl.Series) -> pl.DataFrame:
    """Replace the subtrees of the raised nodes by their recounted ones, which are to be pruned again."""
    grafted = trial.filter(pl.col("origin").is_in(raised.implode()))
    is_top = grafted["source"].eq_missing(grafted["origin"])
    tops, below = grafted.filter(is_top), grafted.filter(~is_top)
    new_id = spread(below["node_id"], positions(len(below)) + len(nodes), len(trial)).scatter(
        tops["node_id"], tops["origin"]
    )
    below = below.with_columns(node_id=new_id[below["node_id"]], parent_id=new_id[below["parent_id"]])
    is_raised = spread(raised, True, len(nodes), False, pl.Boolean)
    is_dropped = under(nodes, is_raised).extend_constant(False, len(below))
    source = positions(len(nodes)).scatter(tops["origin"], positions(len(tops)) + len(nodes))
    splits = pl.concat([nodes.select(_SPLIT_COLUMNS), tops.select(_SPLIT_COLUMNS)])[source]
    return drop(
        pl.concat([nodes.with_columns(splits), below.select(nodes.columns)], rechunk=True), is_dropped
    )
