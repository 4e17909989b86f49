"""Each level's count tables, by whichever way can use most of the level above."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from functools import partial

import polars as pl

from polars_id3.training.counting import presorted as presorting
from polars_id3.training.counting.subtraction import Subtractor
from polars_id3.training.counting.tables import Block
from polars_id3.training.encoding.shard import Shard
from polars_id3.training.storage.holders import Holder


class LevelCounter:
    def __init__(self, most_entries: int, labels: int) -> None:
        self._subtractor = Subtractor(most_entries, labels)
        self._sorted: presorting.SortedLevel | None = None
        self._lock = threading.Lock()

    def start_level(self, frontier: pl.DataFrame) -> None:
        self._subtractor.start_level(frontier)
        self._frontier, self._sorted_above, self._sorted = frontier, self._sorted, None

    def counts_behind(self, splits: pl.DataFrame) -> pl.DataFrame | None:
        """The `rows` of each `split`, `code` and `label`, if they are at hand and fewer than the rows."""
        return self._subtractor.recall(splits["node"], splits["feature"])

    def count(self, shards: Holder[Shard], blocks: Sequence[Block]) -> list[Callable[[], pl.DataFrame]]:
        """A function for each block that gives its unpacked table, to be scored while in the cache."""
        shard = shards.only
        presorted = [block for block in blocks if self._is_presorted(shard, block)]
        # Dense tables are counted together, on all threads, unless presorted ones will keep those busy.
        at_once = [block for block in blocks if shard is None or (block.is_dense and not presorted)]
        counted = dict(zip(at_once, self._subtractor.count(shards, at_once), strict=True))

        def table(block: Block) -> pl.DataFrame:
            if shard is not None and block in presorted:
                return self._sorted_level(shard).table(block)
            return block.unpack(
                counted.pop(block) if block in counted else self._subtractor.count(shards, [block])[0]
            )

        return [partial(table, block) for block in blocks]

    def _is_presorted(self, shard: Shard | None, block: Block) -> bool:
        if shard is None or block.is_dense or block.nodes < len(self._frontier):
            return False
        return presorting.suits(shard, block, self._sorted_above)

    def _sorted_level(self, shard: Shard) -> presorting.SortedLevel:
        with self._lock:
            self._sorted = self._sorted or presorting.SortedLevel(shard, self._frontier, self._sorted_above)
            return self._sorted
