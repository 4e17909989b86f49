"""Count tables: (feature, node, code, class) -> weight, with the four packed into one key.

A sparse table has a row for each `key` that occurs, in order. A dense one has no key column:
its row i is key i. Both have `rows`, and the sums of any other amounts.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from polars_id3.threads import parallel_map
from polars_id3.training.schema import TARGET, WEIGHT
from polars_id3.training.shard import Shard
from polars_id3.vectors import (
    divide,
    filled,
    key_dtype,
    named,
    positions,
    previous,
    run_ends,
    run_index,
    run_lengths,
    spread,
    transposed,
)

KEY, ROWS = "key", "rows"
MASS, SPREAD = "mass", "spread"
"""For regression: the weighted sums of the residuals, and of their sizes."""

FEWEST_DENSE_ROWS = 500
WORTH_STREAMING = 1 << 15
_CELLS_AT_ONCE = 1 << 18
_ROWS_A_BUNDLED_KEY = 10
_FEWEST_ROWS_TO_BUNDLE = 1 << 15


@dataclass(frozen=True)
class Block:
    """Some features of some consecutive nodes. Each pair of a feature and a node is a segment."""

    first_node: int
    nodes: int
    features: tuple[int, ...]
    widths: tuple[int, ...]
    width: int
    """The room for each feature's codes in a key."""
    labels: int
    is_dense: bool

    @property
    def keys_a_feature(self) -> int:
        return self.nodes * self.width * self.labels

    @property
    def segments(self) -> int:
        return self.nodes * len(self.features)

    def unpack(self, table: pl.DataFrame) -> pl.DataFrame:
        """A sparse table with `segment`, `code` and `label` in place of its key."""
        key, *amounts = sparse(table).get_columns()
        cell, label = divide(key, self.labels)
        segment, code = divide(cell, self.width)
        parts = (part.cast(pl.UInt32, wrap_numerical=True) for part in (segment, code, label))
        return named(**dict(zip(("segment", "code", "label"), parts, strict=True))).hstack(amounts)


def count_blocks(blocks: Sequence[Block], wanted: pl.Series | None, shard: Shard) -> list[pl.DataFrame]:
    """One shard's count table for each block. The blocks cover the same nodes; `wanted` may mark some."""
    rows = rows_in(shard, blocks[0])
    counter = _Counter(shard, rows if wanted is None else rows.filter(wanted[rows["node"]]))
    jobs = [job for block in blocks for job in counter.jobs(block)]
    cells = len(counter.rows) * sum(len(block.features) for block in blocks)
    pieces = parallel_map(lambda job: counter.count(*job), jobs, worthwhile=cells > _CELLS_AT_ONCE // 2)
    return [
        stack([piece for job, piece in zip(jobs, pieces, strict=True) if job[0] is block]) for block in blocks
    ]


def merge_blocks(parts: list[list[pl.DataFrame]]) -> list[pl.DataFrame]:
    def add(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
        if KEY not in tables[0]:
            return sum(tables[1:], tables[0])
        stacked = pl.concat(tables)
        return count_sparsely(stacked[KEY], stacked.drop(KEY))

    return parallel_map(add, list(zip(*parts, strict=True)))


def stack(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    return tables[0] if len(tables) == 1 else pl.concat(tables, rechunk=True)


def rows_in(shard: Shard, block: Block) -> pl.DataFrame:
    """The active rows of a block's nodes, with the nodes numbered from 0."""
    rows, first = shard.active, block.first_node
    if not first and (rows["node"] < block.nodes).all():
        return rows
    inside = rows.filter(pl.col("node").is_between(first, first + block.nodes - 1))
    return inside.with_columns(pl.col("node") - first)


def labels_of(rows: pl.DataFrame) -> pl.Series:
    """Each row's class. All rows of a regression share one."""
    return filled(0, len(rows), pl.UInt16) if "residual" in rows else rows[TARGET]


def amounts_of(rows: pl.DataFrame) -> pl.DataFrame:
    """What each row adds to its key, beside being one row."""
    amounts = [rows[WEIGHT]] if WEIGHT in rows else []
    if "residual" in rows:
        mass = rows["residual"] * rows[WEIGHT] if amounts else rows["residual"]
        amounts += [mass.alias(MASS), mass.abs().alias(SPREAD)]
    return pl.DataFrame(amounts)


def count_sparsely(keys: pl.Series, amounts: pl.DataFrame) -> pl.DataFrame:
    count = len(keys)
    if not amounts.width:
        keys = keys.sort(multithreaded=False)
        ends = run_ends(keys)
        return named(key=keys.filter(ends), rows=run_lengths(ends))
    if not count or (int(keys.max()) + 1) * count >= 1 << 64:  # type: ignore[arg-type]
        return _group(keys, amounts).sort(KEY)
    # Sorting keys with their positions packed in is faster than sorting a frame, and than hashing.
    ordered, order = divide(
        (keys.cast(pl.UInt64) * count + positions(count)).sort(multithreaded=False), count
    )
    order, ends = order.cast(pl.UInt32, wrap_numerical=True), run_ends(ordered)
    last = order.filter(ends)
    sums = {ROWS: run_lengths(ends)} | {values.name: values[last] for values in amounts}
    if len(last) < count:
        is_shared = ~(ends & previous(ends, True))
        sharing = order.filter(is_shared)
        shared = pl.DataFrame(
            [run_index(ends).filter(is_shared).alias(KEY), *(values[sharing] for values in amounts)]
        )
        at, *added = shared.set_sorted(KEY).group_by(KEY, maintain_order=True).sum()
        for values in added:
            sums[values.name].scatter(at, values)
    return named(key=keys[last], **sums)


def count_densely(places: pl.Series, amounts: pl.DataFrame, space: int) -> pl.DataFrame:
    """Count keys below `space`, each given as its place: the key plus one."""
    if amounts.width:
        place, *sums = _group(places, amounts).get_columns()
        return pl.DataFrame([spread(place - 1, amount, space, 0).alias(amount.name) for amount in sums])
    # A histogram is several times faster than hashing. Two extra values fix its range, so
    # that bin i is exactly (i, i + 1].
    padded = pl.Series(KEY, [0, space], dtype=places.dtype).append(places)
    counts = padded.to_frame().select_seq(pl.col(KEY).hist(bin_count=space)).to_series().cast(pl.Int64)
    for end in (0, space - 1):
        counts.scatter(filled(end, 1, pl.UInt32), counts.slice(end, 1) - 1)
    return named(rows=counts)


def sparse(table: pl.DataFrame) -> pl.DataFrame:
    if KEY in table:
        return table
    is_seen = table[ROWS] > 0
    return pl.DataFrame([each.filter(is_seen) for each in (positions(len(table)).alias(KEY), *table)])


def _group(keys: pl.Series, amounts: pl.DataFrame) -> pl.DataFrame:
    rows = [] if ROWS in amounts else [pl.len().cast(pl.Int64).alias(ROWS)]
    grouped = amounts.hstack([keys.alias(KEY)]).lazy().group_by(KEY).agg(*rows, pl.all().sum())
    return grouped.collect(engine="streaming" if len(keys) > WORTH_STREAMING else "in-memory")


class _Counter:
    """Counts some rows of a shard, a few features at a time so that the keys stay in the cache."""

    def __init__(self, shard: Shard, rows: pl.DataFrame) -> None:
        self.shard, self.rows, self.amounts = shard, rows, amounts_of(rows)
        self._bases: dict[tuple[int, int, bool], pl.Series] = {}

    def jobs(self, block: Block) -> Iterator[tuple[Block, int, int, bool]]:
        """Runs of the block's features, and whether each is to be bundled."""
        rows, total = len(self.rows), len(block.features)
        may_bundle = block.is_dense and rows >= _FEWEST_ROWS_TO_BUNDLE
        room = rows // _ROWS_A_BUNDLED_KEY // (block.nodes * block.labels) if may_bundle else 0
        start = 0
        while start < total:
            stop = start + 1
            while stop < total and math.prod(block.widths[start : stop + 1]) <= room:
                stop += 1
            is_bundle = stop - start > 1
            if not is_bundle:
                stop = min(start + max(1, _CELLS_AT_ONCE // max(rows, 1)), total)
            yield block, start, stop, is_bundle
            start = stop

    def count(self, block: Block, start: int, stop: int, is_bundle: bool) -> pl.DataFrame:
        if is_bundle:
            return self._count_bundled(block, block.features[start:stop], block.widths[start:stop])
        step, count, base = block.keys_a_feature, stop - start, self._base(block)
        first = 0 if block.is_dense else start
        bases = [base + index * step if index else base for index in range(first, first + count)]
        codes = self.shard.stacked_codes(block.features[start:stop], self.rows)
        keys = pl.concat(bases, rechunk=True) + codes.cast(base.dtype) * block.labels
        amounts = pl.concat([self.amounts] * count) if self.amounts.width else self.amounts
        return count_densely(keys, amounts, count * step) if block.is_dense else count_sparsely(keys, amounts)

    def _base(self, block: Block) -> pl.Series:
        """The node's and the class's part of each row's key, or of its place if the block is dense."""
        dtype = key_dtype(block.keys_a_feature * len(block.features) + 1)
        shape = (block.width, hash(dtype), block.is_dense)
        if shape not in self._bases:
            label = labels_of(self.rows) + int(block.is_dense)
            self._bases[shape] = (
                self.rows["node"].cast(dtype) * (block.width * block.labels) + label
            ).rechunk()
        return self._bases[shape]

    def _count_bundled(self, block: Block, features: Sequence[int], widths: Sequence[int]) -> pl.DataFrame:
        """Count several narrow features as one, then take each one's margin from the small result."""
        groups, combinations = block.nodes * block.labels, math.prod(widths)
        dtype = pl.UInt16 if groups * combinations < 1 << 16 else pl.UInt32
        keys = self.rows["node"].cast(dtype, wrap_numerical=True) * block.labels + labels_of(self.rows)
        for feature, width in zip(features, widths, strict=True):
            keys = keys * width + self.shard.feature_codes(feature, self.rows).cast(
                dtype, wrap_numerical=True
            )
        joint = count_densely(keys + 1, self.amounts, groups * combinations).get_columns()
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
