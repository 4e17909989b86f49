"""`max_leaves`: the splits that best-first growth would make, found while growing by levels."""

from __future__ import annotations

import heapq

import polars as pl

from polars_id3.model.shape import cut_at


class LeafBudget:
    """A split that best-first growth can't afford among those known now stays unaffordable.

    Deeper splits only add rivals. So the children of such a split need never be counted.
    """

    def __init__(self, max_leaves: int | None) -> None:
        self.max_leaves = max_leaves
        self._splits: dict[int, tuple[float, range]] = {}

    def most_branches(self, depth: int) -> int | None:
        # Each ancestor has already added a leaf at least.
        return None if self.max_leaves is None else self.max_leaves - depth

    def add(self, frontier: pl.DataFrame, splits: pl.DataFrame, children: pl.DataFrame) -> None:
        """Rank a new level's splits among the others, and forget those that don't fit."""
        if self.max_leaves is None:
            return
        worth = (splits["gain"] * frontier["n_samples"][splits["node"]]).round_sig_figs(10)
        families = children.group_by("parent_id", maintain_order=True).agg(
            pl.col("node_id").first(), pl.len()
        )
        for (node, first, count), value in zip(families.iter_rows(), worth, strict=True):
            self._splits[node] = (value, range(first, first + count))
        kept, leaves, waiting = {}, 1, [(0.0, 0)]
        while waiting:
            _, node = heapq.heappop(waiting)
            family = self._splits[node][1]
            if leaves + len(family) - 1 <= self.max_leaves:
                kept[node], leaves = self._splits[node], leaves + len(family) - 1
                for child in family:
                    if child in self._splits:
                        heapq.heappush(waiting, (-self._splits[child][0], child))
        self._splits = kept

    def affords(self, level: pl.DataFrame) -> pl.Series | bool:
        if self.max_leaves is None:
            return True
        has_room: bool = self.max_leaves - level["depth"][0] > 1
        return level["parent_id"].is_in(list(self._splits)).fill_null(True) & has_room

    def trim(self, nodes: pl.DataFrame) -> pl.DataFrame:
        return (
            nodes if self.max_leaves is None else cut_at(nodes, ~nodes["node_id"].is_in(list(self._splits)))
        )
