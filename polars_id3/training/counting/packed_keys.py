"""Counting by a packed key for each part and feature: by sorting the keys, or in a histogram."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import polars as pl

from polars_id3.threads import parallel_map
from polars_id3.training.counting.blocks import Block
from polars_id3.training.counting.tables import amounts_of, count_densely, count_sparsely
from polars_id3.training.encoding.shard import Shard
from polars_id3.training.spec.frames import LABEL
from polars_id3.vectors import (
    FIRST_PLACE,
    divide,
    key_dtype,
    outer_sum,
    positions,
    recast,
    spread,
    stack,
    transposed,
)

_CELLS_AT_ONCE = 1 << 18
_ROWS_A_BUNDLED_KEY = 4
_ROWS_A_HASHED_KEY = 64
"""Amounts are added up in a hash table, which slows down sooner than a histogram as it grows."""


def count(shard: Shard, parts: pl.DataFrame, blocks: Sequence[Block]) -> dict[Block, pl.DataFrame]:
    """The blocks' tables for some parts of a shard."""
    counters = {
        search: _Counter(shard, parts, amounts_of(parts, search)) for search in {b.search for b in blocks}
    }
    jobs = [(block, job) for block in blocks for job in counters[block.search].jobs(block)]
    cells = len(parts) * sum(len(block.features) for block in blocks)
    pieces = parallel_map(lambda job: (job[0], job[1]()), jobs, worthwhile=cells > _CELLS_AT_ONCE // 2)
    return {block: stack([piece for owner, piece in pieces if owner is block]) for block in blocks}


class _Counter:
    """Counts a few features at a time, so that the keys stay in the cache."""

    def __init__(self, shard: Shard, rows: pl.DataFrame, amounts: pl.DataFrame) -> None:
        self.shard, self.rows, self.amounts = shard, rows, amounts
        self._bases: dict[tuple[int, int, bool], pl.Series] = {}

    def jobs(self, block: Block) -> Iterator[Callable[[], pl.DataFrame]]:
        """Each counts a run of the block's features."""
        rows, start, end = len(self.rows), 0, len(block.features)
        may_bundle = block.is_dense and rows >= self.shard.store.budget.switches.rows_to_bundle
        keys = rows // (_ROWS_A_HASHED_KEY if self.amounts.width else _ROWS_A_BUNDLED_KEY)
        room = keys // (block.nodes * block.labels) if may_bundle else 0
        while start < end:
            stop = start + 1
            while stop < end and math.prod(block.widths[start : stop + 1]) <= room:
                stop += 1
            if stop - start > 1:
                yield partial(
                    self._count_bundled, block, block.features[start:stop], block.widths[start:stop]
                )
            else:
                stop = min(start + max(1, _CELLS_AT_ONCE // max(rows, 1)), end)
                yield partial(self._count_keys, block, start, stop)
            start = stop

    def _count_keys(self, block: Block, start: int, stop: int) -> pl.DataFrame:
        step, count, base = block.keys_a_feature, stop - start, self._base(block)
        first = 0 if block.is_dense else start
        offsets = pl.Series(range(first * step, (first + count) * step, step), dtype=base.dtype)
        bases = base if count == 1 and not first else outer_sum(offsets, base)
        codes = self.shard.stacked_codes(block.features[start:stop], self.rows)
        keys = bases + recast(codes, base.dtype) * block.labels
        amounts = stack([self.amounts] * count) if self.amounts.width else self.amounts
        return count_densely(keys, amounts, count * step) if block.is_dense else count_sparsely(keys, amounts)

    def _base(self, block: Block) -> pl.Series:
        """The node's and the class's part of each row's key, or of its place if the block is dense."""
        dtype = key_dtype(block.keys_a_feature * len(block.features) + FIRST_PLACE)
        shape = (block.width, hash(dtype), block.is_dense)
        if shape not in self._bases:
            label = recast(self.rows[LABEL], dtype) + (FIRST_PLACE if block.is_dense else 0)
            node = recast(self.rows["node"], dtype)
            self._bases[shape] = (node * (block.width * block.labels) + label).rechunk()
        return self._bases[shape]

    def _count_bundled(self, block: Block, features: Sequence[int], widths: Sequence[int]) -> pl.DataFrame:
        """Count several features as one, then take each one's margin from the small result.

        Benchmark: operations, "weights".
        """
        groups, combinations = block.nodes * block.labels, math.prod(widths)
        dtype = pl.UInt16 if groups * combinations + FIRST_PLACE < 1 << 16 else pl.UInt32
        keys = recast(self.rows["node"], dtype) * block.labels + self.rows[LABEL]
        for feature, width in zip(features, widths, strict=True):
            keys = keys * width + recast(self.shard.feature_codes(feature, self.rows), dtype)
        joint = count_densely(keys + FIRST_PLACE, self.amounts, groups * combinations).get_columns()
        margins = []
        for width in reversed(widths):
            combinations //= width
            by_code = transposed(groups, combinations, width)
            group, code = divide(positions(groups * width), width)
            node, label = divide(group, block.labels)
            key = (node * block.width + code) * block.labels + label
            sums = [each[by_code].reshape((groups * width, combinations)).arr.sum() for each in joint]
            margins.append(
                pl.DataFrame([spread(key, s, block.keys_a_feature, 0).alias(s.name) for s in sums])
            )
            joint = [each.reshape((groups * combinations, width)).arr.sum() for each in joint]
        return stack(margins[::-1])
