"""Each level's count tables, by whichever way can use most of the level above."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import polars as pl

from polars_id3.training import presorting
from polars_id3.training.counting import count_blocks
from polars_id3.training.holders import Holder
from polars_id3.training.shard import Shard
from polars_id3.training.subtracting import Subtractor
from polars_id3.training.tables import Block


class LevelCounter:
    def __init__(self, most_entries: int, labels: int) -> None:
        self._subtractor = Subtractor(most_entries, labels)
        self._sorted: presorting.SortedLevel | None = None

    def start_level(self, frontier: pl.DataFrame) -> None:
        self._subtractor.start_level(frontier)
        self._frontier, self._sorted_above, self._sorted = frontier, self._sorted, None

    def counts_behind(self, splits: pl.DataFrame) -> pl.DataFrame | None:
        """The `rows` of each `split`, `code` and `label`, if they are at hand and fewer than the rows."""
        return self._subtractor.recall(splits["node"], splits["feature"])

    def count(self, shards: Holder[Shard], blocks: Sequence[Block]) -> list[Callable[[], pl.DataFrame]]:
        """A function for each block that gives its unpacked table, to be scored while in the cache."""
        shard, tables, above = shards.only, {}, self._sorted_above
        for block in blocks:
            if shard is None or block.is_dense:
                continue
            if block.nodes == len(self._frontier) and presorting.suits(shard, block, above):
                self._sorted = self._sorted or presorting.SortedLevel(shard, self._frontier, above)
                tables[block] = partial(self._sorted.table, block)
            else:
                tables[block] = partial(_count_alone, shard, block)
        others = [block for block in blocks if block not in tables]
        for block, table in zip(others, self._subtractor.count(shards, others), strict=True):
            tables[block] = partial(block.unpack, table)
        return [tables[block] for block in blocks]


def _count_alone(shard: Shard, block: Block) -> pl.DataFrame:
    return block.unpack(count_blocks([block], None, shard)[0])
