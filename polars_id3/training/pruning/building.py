"""Growing trees, and pruning them in the ways that need no other rows."""

from __future__ import annotations

from dataclasses import replace

import polars as pl

from polars_id3.measures.impurity import TIE
from polars_id3.model.pruning import by_cost_complexity
from polars_id3.model.shape import joined, sum_by
from polars_id3.training.growth.descent import Roots
from polars_id3.training.growth.grower import Grower
from polars_id3.training.growth.objective import Objective
from polars_id3.training.growth.plans import plan_of_start
from polars_id3.training.growth.progress import Progress
from polars_id3.training.growth.thresholds import with_thresholds
from polars_id3.training.pruning.penalised import to_least_loss, tree_losses
from polars_id3.training.pruning.pessimistic import collapse, prune_pessimistically
from polars_id3.training.routing.levels import Forest
from polars_id3.training.spec.frames import SIZE, WEIGHT
from polars_id3.training.spec.options import Options
from polars_id3.vectors import filled, only_where

LEAF_PENALTY = 1.5
"""What lookahead charges for a leaf: errors, or a regression's squared error for each case."""
_SPARE_LEVELS = 2


def build(
    roots: Roots,
    options: Options,
    progress: Progress,
    ccp_alpha: pl.Series | None = None,
    objective: Objective | None = None,
) -> pl.DataFrame:
    """The NODES of the roots' trees. `ccp_alpha` is by root. An `objective` prunes too."""
    forest = roots.level.forest
    grower = Grower(
        progress, None if options.start is None else plan_of_start(options.start, forest.data), objective
    )
    nodes = grower.grow(roots)
    if (forest.settings.lookahead or 0) > 1:
        grower = replace(grower, objective=objective or _default_objective(forest, nodes, options))
        nodes = _with_lookahead(grower, roots, nodes)
    elif objective is not None:
        nodes = to_least_loss(nodes, objective.as_leaves(forest, nodes), roots.depth, None).drop("loss")
    if forest.settings.counts_cases and objective is None:
        nodes = collapse(forest, nodes)
    if ccp_alpha is not None:
        nodes = by_cost_complexity(nodes, ccp_alpha[nodes["root"]])
    nodes = with_thresholds(roots, nodes)
    return prune_pessimistically(roots, nodes) if forest.settings.prune == "pessimistic" else nodes


def _default_objective(forest: Forest, greedy: pl.DataFrame, options: Options) -> Objective:
    count = len(forest.roots)
    if options.is_regression:
        left = sum_by(greedy["root"], only_where(greedy["is_leaf"], forest.errors(greedy)), count)
        return Objective((left / forest.roots[SIZE] * LEAF_PENALTY).clip(lower_bound=1e-300))
    penalty = filled(LEAF_PENALTY, count, pl.Float64)
    nodes = greedy.filter(pl.col("depth") == len(forest.data.header.by))
    if forest.data.header.costs is not None:
        # Costs are scaled to the tree's weight, so the penalty must be too.
        penalty *= (nodes["class_counts"] * forest.roots["class_factors"]).arr.sum() / forest.roots[WEIGHT]
    return (
        Objective(penalty, errors=0.0, impurity=1.0) if options.scoring == "log_loss" else Objective(penalty)
    )


def _with_lookahead(grower: Grower, roots: Roots, greedy: pl.DataFrame) -> pl.DataFrame:
    """Each root's tree by lookahead, or its greedy one where that has the lower loss.

    Under `max_leaves`, lookahead fills the levels that so many leaves need. A few more grow greedily, and
    the best subtree of that size is kept.
    """
    forest, objective = roots.level.forest, grower.objective
    assert objective is not None
    most, depth = forest.settings.max_leaves, forest.settings.max_depth
    horizon = depth or 0
    if most is not None:
        needed = (most - 1).bit_length()
        horizon, depth = (
            each if depth is None else min(each, depth) for each in (needed, needed + _SPARE_LEVELS)
        )
    unlimited = replace(forest, settings=replace(forest.settings, max_leaves=None, max_depth=depth))
    ahead = grower.grow(replace(roots, level=replace(roots.level, forest=unlimited)), horizon)
    trees = [
        to_least_loss(each, objective.as_leaves(forest, each), roots.depth, most) for each in (ahead, greedy)
    ]
    ahead_loss, greedy_loss = (tree_losses(each, len(forest.roots)) for each in trees)
    is_better = ahead_loss <= greedy_loss * (1 + TIE)
    return joined(trees, [is_better, ~is_better], roots.depth).drop("loss")
