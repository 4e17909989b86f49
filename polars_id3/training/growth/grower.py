"""The one grower: ID3, C4.5 and CART differ only in its settings."""

from __future__ import annotations

from collections import deque

import polars as pl

from polars_id3.training.growth.descent import Descent, Roots
from polars_id3.training.growth.leaf_budget import LeafBudget
from polars_id3.training.growth.plans import Plan
from polars_id3.training.growth.progress import Progress
from polars_id3.training.routing.levels import Level
from polars_id3.training.splitting.search import SplitSearch


def grow(roots: Roots, progress: Progress, plan: Plan | None = None) -> pl.DataFrame:
    """The NODES of every root's unpruned tree. Growth goes on from the leaves of a `plan`."""
    max_leaves = roots.level.forest.settings.max_leaves
    descent = Descent(roots, plan, level_by_level=max_leaves is not None)
    search, budget = SplitSearch.of(roots.level), LeafBudget(max_leaves, descent.records)

    def may_split(level: Level) -> pl.Series:
        return search.may_split(level) & budget.affords(level)

    for frontier in descent.frontiers(may_split):
        progress.level(frontier.depth, frontier.nodes)
        counts = frontier.count()
        splits = search.choose(frontier, counts)
        descent.route(frontier, splits, counts.leftovers)
    return descent.nodes(budget.unaffordable())


def replay(roots: Roots, plan: Plan) -> pl.DataFrame:
    """Send the rows down splits that are already chosen, and count the NODES afresh."""
    descent = Descent(roots, plan)
    deque(descent.planned_frontiers(), maxlen=0)
    return descent.nodes()
