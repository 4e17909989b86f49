"""The one grower: ID3, C4.5 and CART differ only in its settings."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass

import polars as pl

from polars_id3.training.growth.descent import Descent, Roots
from polars_id3.training.growth.leaf_budget import LeafBudget
from polars_id3.training.growth.lookahead import Lookahead, Rollout
from polars_id3.training.growth.objective import Objective
from polars_id3.training.growth.plans import Plan
from polars_id3.training.growth.progress import Progress
from polars_id3.training.routing.levels import Level, Record
from polars_id3.training.splitting.search import SplitSearch

Chooser = SplitSearch | Lookahead | Rollout


@dataclass(frozen=True)
class Grower:
    progress: Progress
    plan: Plan | None = None
    """Growth goes on from its leaves."""
    objective: Objective | None = None
    """A node that no split could improve by this measure stays a leaf."""

    def grow(self, roots: Roots, horizon: int = 0) -> pl.DataFrame:
        """The NODES of every root's unpruned tree. Lookahead chooses the splits above `horizon`."""
        settings, search = roots.level.forest.settings, SplitSearch.of(roots.level)
        descent = Descent(roots, self.plan, level_by_level=settings.max_leaves is not None)
        budget = LeafBudget(settings.max_leaves, descent.records)
        chooser: Chooser = search
        if horizon and self.objective is not None:
            chooser = Lookahead(search, self.objective, settings.lookahead or 1, horizon, self._finish)
        self._descend(descent, search, chooser, budget)
        return descent.nodes(budget.unaffordable())

    def _descend(self, descent: Descent, search: SplitSearch, chooser: Chooser, budget: LeafBudget) -> None:
        def may_split(level: Level) -> pl.Series:
            allowed = search.may_split(level) & budget.affords(level)
            return (
                allowed
                if self.objective is None
                else allowed & self.objective.may_improve(level.forest, level.nodes)
            )

        for frontier in descent.frontiers(may_split):
            self.progress.level(frontier.depth, frontier.nodes)
            counts = frontier.count()
            splits = chooser.choose(frontier, counts)
            descent.route(frontier, splits, counts.leftovers)

    def _finish(self, candidates: Roots, rollout: Rollout) -> list[Record]:
        descent = Descent(candidates, keeps_counts=True)
        self._descend(descent, rollout.search, rollout, LeafBudget(None, descent.records))
        return descent.records


def replay(roots: Roots, plan: Plan) -> pl.DataFrame:
    """Send the rows down splits that are already chosen, and count the NODES afresh."""
    descent = Descent(roots, plan)
    deque(descent.planned_frontiers(), maxlen=0)
    return descent.nodes()
