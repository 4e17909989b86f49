"""Choosing splits by the trees that they lead to. The candidates are roots, which grow together."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from polars_id3.measures.impurity import TIE
from polars_id3.model.shape import sum_by
from polars_id3.training.counting.counts import Counts
from polars_id3.training.growth.descent import Roots
from polars_id3.training.growth.objective import Objective
from polars_id3.training.routing.levels import Frontier, Record
from polars_id3.training.routing.router import route
from polars_id3.training.spec.frames import ROWS, SPLITS, WEIGHT
from polars_id3.training.splitting.search import SplitSearch
from polars_id3.vectors import filled, number, positions, run_ends, run_index

_WINDOWS = ((0.0, 1 / 3), (1 / 3, 2 / 3), (2 / 3, 1.0))
"""Shares of a node. A feature offers its best cut in each, since its next best cuts would all be alike."""
_SAME_SPLIT = ["node", "feature", "cut", "null_with"]


@dataclass(frozen=True)
class Rollout:
    """Greedy choices down to a depth. The last level prepares for no other, so it goes by errors."""

    search: SplitSearch
    counts_errors: bool

    def choose(self, frontier: Frontier, counts: Counts) -> pl.DataFrame:
        forest = self.search.forest
        is_last = self.counts_errors and frontier.depth + 1 == forest.settings.max_depth
        criterion = forest.criterion.toward_errors() if is_last and not forest.settings.min_gain else None
        if criterion is None:
            return self.search.choose(frontier, counts)
        nodes = criterion.measured(
            frontier.nodes.drop(WEIGHT, "impurity"), forest.tilt(frontier.nodes["root"])
        )
        search = replace(self.search, forest=replace(forest, criterion=criterion), is_averaged=None)
        return search.choose(
            replace(frontier, nodes=nodes.with_columns(pl.col("impurity").clip(1e-9))), counts
        )


@dataclass(frozen=True)
class Lookahead:
    search: SplitSearch
    objective: Objective
    width: int
    """How many candidates each node has."""
    horizon: int
    """The depth to which they are finished. Below it, splits are greedy."""
    finish: Callable[[Roots, Rollout], list[Record]]
    """Grows greedily from a level."""

    def choose(self, frontier: Frontier, counts: Counts) -> pl.DataFrame:
        if frontier.depth >= self.horizon:
            return self.search.choose(frontier, counts)
        is_last, data = frontier.depth + 1 == self.horizon, frontier.forest.data
        found = (self._last_candidates if is_last else self._candidates)(frontier, counts)
        found = found.unique(_SAME_SPLIT, keep="first", maintain_order=True)
        found = found.with_columns(rank=pl.int_range(pl.len()).over("node")).filter(
            pl.col("rank") < self.width
        )
        if found.is_empty():
            return found[:, list(SPLITS.required)]
        cells = number(frontier.nodes[ROWS].sum()) * len(data.searched)
        batches = found.with_columns(batch=pl.col("rank") // max(1, int(data.cells_at_once // cells)))
        judged = pl.concat(
            some.with_columns(loss=self._losses(frontier, some)) for some in batches.partition_by("batch")
        )
        best = judged.filter(pl.col("loss") <= pl.col("loss").min().over("node") * (1 + TIE)).sort(
            "node", "rank"
        )
        return best.unique("node", keep="first", maintain_order=True)[:, list(SPLITS.required)]

    @cached_property
    def _rollout(self) -> Rollout:
        forest = self.search.forest
        limited = replace(forest, settings=replace(forest.settings, max_depth=self.horizon))
        return Rollout(replace(self.search, forest=limited), self.objective.errors > 0)

    def _last_candidates(self, frontier: Frontier, counts: Counts) -> pl.DataFrame:
        found = [self.search.choose(frontier, counts), self._rollout.choose(frontier, frontier.count())]
        return pl.concat(found).sort("node", maintain_order=True)

    def _candidates(self, frontier: Frontier, counts: Counts) -> pl.DataFrame:
        """For each node in turn: the greedy split, the best of a few features, then others by gain."""
        data, is_c45 = frontier.forest.data, self.search.is_averaged is not None
        search = self.search if is_c45 else replace(self.search, contenders=self.width)
        best = pl.concat(search.best_by_feature(frontier, counts))
        by_gain = [-pl.col("gain").round(9), pl.col("feature"), pl.col("cut")]
        is_leading = pl.int_range(pl.len()).over("node") < max(1, self.width // 2)
        found = [
            self.search.best_of(frontier, best).with_columns(tier=0),
            best.sort("node", *by_gain).with_columns(tier=pl.when(is_leading).then(1).otherwise(2)),
        ]
        # A feature's other cuts can't be among the candidates unless its best one could.
        could_lead = pl.col("gain").round(9).rank("min", descending=True).over("node") <= self.width
        features = best.filter(could_lead)["feature"].unique().sort()
        if ordered := [feature for feature in features if not data.codings[feature].feature.nominal]:
            for window in _WINDOWS:
                inside = replace(search, window=window).best_by_feature(frontier, frontier.count(ordered))
                found += [each.drop_nulls("cut").with_columns(tier=2) for each in inside]
        return self.search.worth_making(frontier, pl.concat(found).sort("node", "tier", *by_gain))

    def _losses(self, frontier: Frontier, splits: pl.DataFrame) -> pl.Series:
        """The least loss of the tree that each split leads to."""
        count, forest = len(splits), frontier.forest
        if run_ends(splits["node"]).all():  # a node has one candidate at most, so its parts need no copies
            ids = filled(0, len(frontier.nodes), pl.UInt32).scatter(splits["node"], positions(count))
            forks = replace(frontier, nodes=frontier.nodes.with_columns(node_id=ids))
        else:
            forks, splits = frontier.forked(splits["node"]), splits.with_columns(node=positions(count))
        level = route(forks, splits[:, list(SPLITS.required)], count)
        roots = Roots(level, (), filled(True, len(forest.roots), pl.Boolean))
        records = self.finish(roots, self._rollout)
        loss = pl.concat(
            [
                filled(float("inf"), count, pl.Float64),
                *(self.objective.as_leaves(forest, each.nodes).alias("") for each in records),
            ],
            rechunk=True,
        )
        for record in reversed(records):
            parent = record.nodes["parent_id"]
            ends = run_ends(parent)
            below = sum_by(run_index(ends), loss[record.nodes["node_id"]], int(ends.sum()))
            loss.scatter(parent.filter(ends), below.clip(upper_bound=loss[parent.filter(ends)]))
        return loss.head(count)
