"""The order in which frontiers are visited, and the record of the levels that they lead to."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import polars as pl

from polars_id3.training.counting.counts import Leftovers
from polars_id3.training.encoding.dataset import Dataset
from polars_id3.training.growth.assembly import assembled, with_counts_aside
from polars_id3.training.growth.plans import Plan
from polars_id3.training.routing.levels import Frontier, Level, Record
from polars_id3.training.routing.router import route, splits_on, top_level
from polars_id3.training.spec.frames import ROWS
from polars_id3.training.spec.settings import Settings
from polars_id3.vectors import filled, number, only_where

_PARTS_AN_ENTRY = 2
_MOST_PARTS = 1 << 21
_MOST_PARTS_A_ROW = 1.5


@dataclass(frozen=True)
class Roots:
    """Where growth starts: a node for each group, under the levels that tell the groups apart."""

    level: Level
    above: tuple[Record, ...]
    wanted: pl.Series
    """The roots to grow. The others stay leaves."""

    @classmethod
    def of(cls, data: Dataset, settings: Settings) -> Roots:
        level, above, count = top_level(data, settings), [], 1
        for feature in range(len(data.header.by)):
            above.append(level.record)
            frontier = level.enter(filled(True, len(level.nodes), pl.Boolean))
            level = route(frontier, splits_on(feature, len(frontier.nodes)), count)
            count += len(level.nodes)
        return cls(level, tuple(above), filled(True, len(level.nodes), pl.Boolean))

    def group_values(self) -> list[pl.Series]:
        """For each group column, its value at each root."""
        values: list[pl.Series] = []
        for coding, (above, record) in zip(
            self.level.forest.data.codings, pairwise([*self.above, self.level.record]), strict=False
        ):
            parent = record.nodes["parent_id"] - above.nodes["node_id"][0]
            values = [*(each[parent] for each in values), coding.decode(record.links.sort("child")["branch"])]
        return values

    @property
    def depth(self) -> int:
        return len(self.above)

    def entered(self) -> Frontier:
        return self.level.enter(self.wanted)


@dataclass
class _Waiting:
    level: Level
    above: Leftovers | None
    runs: deque[tuple[pl.Series, bool]] | None = None
    """The nodes of each frontier that is still to be entered, and whether the plan has their splits."""


class Descent:
    """A level is entered whole if its parts fit the budget, and otherwise a run of nodes at a time.

    Each run's subtrees are then finished before the next is entered, unless growth is `level_by_level`.
    The records' nodes are sure to have their `class_counts` only if it `keeps_counts`.
    """

    def __init__(
        self,
        roots: Roots,
        plan: Plan | None = None,
        *,
        level_by_level: bool = False,
        keeps_counts: bool = False,
    ) -> None:
        self._roots, self._plan, self._next = roots, plan, 0 if level_by_level else -1
        level = roots.level if plan is None else plan.at_roots(roots.level)
        self._keeps_counts = keeps_counts
        self.records = [self._kept(each) for each in (*roots.above, level.record)]
        self._count = int(level.nodes["node_id"][-1]) + 1
        self._waiting = deque([_Waiting(level, None)])

    def frontiers(self, may_split: Callable[[Level], pl.Series]) -> Iterator[Frontier]:
        """Each frontier whose splits are to be chosen. The plan's own are taken on the way."""
        return (frontier for frontier, is_planned in self._visits(may_split) if not is_planned)

    def planned_frontiers(self) -> Iterator[Frontier]:
        """Each frontier whose splits the plan has. Each is routed when the next is asked for."""
        return (frontier for frontier, _ in self._visits(None))

    def _visits(self, may_split: Callable[[Level], pl.Series] | None) -> Iterator[tuple[Frontier, bool]]:
        while self._waiting:
            waiting = self._waiting[self._next]
            if waiting.runs is None:
                waiting.runs = deque(self._runs(waiting.level, may_split))
            if len(waiting.runs) <= 1:
                del self._waiting[self._next]
            if not waiting.runs:
                continue
            wanted, is_planned = waiting.runs.popleft()
            frontier = waiting.level.enter(wanted, waiting.above)
            waiting.above = None
            del waiting  # it holds the parts of the level above
            yield frontier, is_planned
            if self._plan is not None and is_planned:
                self.route(frontier, self._plan.splits(frontier))

    def route(self, frontier: Frontier, splits: pl.DataFrame, leftovers: Leftovers | None = None) -> None:
        if splits.is_empty():
            return
        level = route(frontier, splits, self._count, leftovers)
        level = level if self._plan is None else self._plan.below(frontier, level)
        self._count += len(level.nodes)
        self.records.append(self._kept(level.record))
        self._waiting.append(_Waiting(level, leftovers))

    def nodes(self, undone: list[int] | None = None) -> pl.DataFrame:
        """The NODES, without the splits of some. This ends the descent."""
        return assembled(self.records, self._roots.level.forest, undone or [])

    def _kept(self, record: Record) -> Record:
        return record if self._keeps_counts else with_counts_aside(record, self._roots.level.forest)

    def _runs(
        self, level: Level, may_split: Callable[[Level], pl.Series] | None
    ) -> Iterator[tuple[pl.Series, bool]]:
        nodes = level.nodes
        is_open = self._roots.wanted[nodes["root"]]
        if self._plan is not None:
            is_planned = self._plan.has_split(nodes) & is_open
            yield from ((run, True) for run in _within_budget(level, is_planned))
            is_open &= ~is_planned
        if may_split is not None:
            yield from ((run, False) for run in _within_budget(level, is_open & may_split(level)))


def _within_budget(level: Level, wanted: pl.Series) -> Iterator[pl.Series]:
    """The wanted nodes, in runs whose parts, and whose class counts, fit in memory."""
    if not wanted.any():
        return
    data, labels = level.forest.data, level.forest.criterion.labels
    most = max(int(data.rows * _MOST_PARTS_A_ROW), min(data.budget.entries * _PARTS_AN_ENTRY, _MOST_PARTS))
    rows = only_where(wanted, level.nodes[ROWS])
    if number(rows.sum()) <= most and len(rows) * labels <= most:
        yield wanted
        return
    run = only_where(wanted, rows.clip(lower_bound=labels)).cum_sum() // most
    yield from (wanted & (run == each) for each in run.filter(wanted).unique(maintain_order=True))
