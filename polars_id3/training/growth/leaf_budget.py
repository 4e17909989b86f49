"""`max_leaves`: the splits that best-first growth would make, found while growing by levels."""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from polars_id3.training.routing.levels import Level, Record
from polars_id3.training.spec.frames import WEIGHT
from polars_id3.vectors import run_ends, run_lengths


@dataclass(frozen=True)
class _Split:
    worth: float
    children: range


class LeafBudget:
    """A split that best-first growth can't afford among those known now stays unaffordable.

    Deeper splits only add rivals. So the children of such a split need never be counted.
    """

    def __init__(self, max_leaves: int | None, records: Sequence[Record]) -> None:
        """`records` ends at the roots, and is to grow a level at a time."""
        self._max_leaves, self._records, self._read = max_leaves, records, len(records)
        self._roots = records[-1].nodes["node_id"]
        self._splits: dict[int, dict[int, _Split]] = defaultdict(dict)
        """By root, then by node."""
        self._unaffordable: list[int] = []
        self._depth = 0

    def affords(self, level: Level) -> pl.Series | bool:
        """Whether each node's parent keeps its split, and there may be room for another."""
        if self._max_leaves is None:
            return True
        if level.depth > self._depth:
            self._depth = level.depth
            self._settle()
        is_lost = level.nodes["parent_id"].is_in(self._unaffordable).fill_null(False)
        return ~is_lost & (self._max_leaves - level.depth > 1)

    def unaffordable(self) -> list[int]:
        if self._max_leaves is not None:
            self._settle()
        return self._unaffordable

    def _settle(self) -> None:
        """Rank the new splits among their trees' others, and forget those that don't fit."""
        changed: set[int] = set()
        for record in self._records[self._read :]:
            splits, counts = record.splits, run_lengths(run_ends(record.nodes["parent_id"]))
            worth = (
                (splits["gain"] * splits[WEIGHT])
                .round_sig_figs(10)
                .set(splits["is_fixed"].eq_missing(True), math.inf)
            )
            first = record.nodes["node_id"][0]
            for node, root, value, count in zip(
                splits["node_id"], splits["root"], worth, counts, strict=True
            ):
                self._splits[root][node], first = _Split(value, range(first, first + count)), first + count
            changed.update(splits["root"])
        self._read = len(self._records)
        for root in changed:
            kept = self._best_first(self._roots[root], self._splits[root])
            self._unaffordable += self._splits[root].keys() - kept.keys()
            self._splits[root] = kept

    def _best_first(self, root: int, splits: dict[int, _Split]) -> dict[int, _Split]:
        kept, room, waiting = {}, (self._max_leaves or 0) - 1, [(0.0, root)]
        while waiting:
            node = heapq.heappop(waiting)[1]
            split = splits[node]
            if len(split.children) - 1 <= room or split.worth == math.inf:
                kept[node], room = split, room - len(split.children) + 1
                for child in split.children:
                    if child in splits:
                        heapq.heappush(waiting, (-splits[child].worth, child))
        return kept
