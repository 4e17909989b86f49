"""Count tables: (feature, node, code, class) -> weight, with the four packed into one sorted key."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from polars_id3.training.schema import TARGET, WEIGHT
from polars_id3.training.shard import Shard
from polars_id3.vectors import filled, key_dtype, parallel_map, positions

KEY, ROWS = "key", "rows"
MASS, SPREAD = "mass", "spread"
"""For regression: the weighted sums of the residuals, and of their sizes."""

_CELLS_AT_ONCE = 1 << 18
_ROWS_A_BUNDLED_KEY = 24
_FEWEST_ROWS_TO_BUNDLE = 1 << 15


@dataclass(frozen=True)
class Block:
    """Some features of some consecutive nodes. Each pair of a feature and a node is a segment."""

    first_node: int
    nodes: int
    features: tuple[int, ...]
    widths: tuple[int, ...]
    labels: int

    @property
    def width(self) -> int:
        return max(self.widths)

    @property
    def keys_a_feature(self) -> int:
        return self.nodes * self.width * self.labels

    @property
    def segments(self) -> int:
        return self.nodes * len(self.features)

    def unpack(self, table: pl.DataFrame) -> pl.DataFrame:
        """A count table with `segment`, `code` and `label` in place of its key."""
        cell = table[KEY] // self.labels
        segment = cell // self.width
        columns = {
            "segment": segment,
            "code": cell - segment * self.width,
            "label": table[KEY] - cell * self.labels,
        }
        narrow = [values.cast(pl.UInt32, wrap_numerical=True).alias(name) for name, values in columns.items()]
        return pl.DataFrame([*narrow, *table.get_columns()[1:]])


def count_blocks(blocks: Sequence[Block], shard: Shard) -> list[pl.DataFrame]:
    """One shard's count table for each block. The blocks cover the same nodes."""
    rows = rows_in(shard, blocks[0])
    amounts = amounts_of(rows)
    jobs = [
        (index, block, group) for index, block in enumerate(blocks) for group in _groups(block, len(rows))
    ]
    pieces = parallel_map(
        lambda job: job[2](shard, rows, amounts),
        jobs,
        worthwhile=len(rows) * sum(len(block.features) for block in blocks) > _CELLS_AT_ONCE // 2,
    )
    tables: list[list[pl.DataFrame]] = [[] for _ in blocks]
    for (index, _, _), piece in zip(jobs, pieces, strict=True):
        tables[index].append(piece)
    return [pl.concat(found, rechunk=True) for found in tables]


def merge_blocks(parts: list[list[pl.DataFrame]]) -> list[pl.DataFrame]:
    return [add_tables(tables) for tables in zip(*parts, strict=True)]


def add_tables(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    stacked = pl.concat(tables)
    return count_keys(stacked[KEY], stacked.drop(KEY))


def rows_in(shard: Shard, block: Block) -> pl.DataFrame:
    """The active rows of a block's nodes, with the nodes numbered from 0."""
    rows, first = shard.active, block.first_node
    if not first and (rows["node"] < block.nodes).all():
        return rows
    return rows.filter(pl.col("node").is_between(first, first + block.nodes - 1)).with_columns(
        pl.col("node") - first
    )


def amounts_of(rows: pl.DataFrame) -> pl.DataFrame:
    """What each row adds to its key, beside being one row."""
    weight = rows.get_column(WEIGHT, default=None)
    amounts = [] if weight is None else [weight]
    if "residual" in rows:
        mass = rows["residual"] if weight is None else rows["residual"] * weight
        amounts += [mass.alias(MASS), mass.abs().alias(SPREAD)]
    return pl.DataFrame(amounts)


def count_keys(keys: pl.Series, amounts: pl.DataFrame, space: int | None = None) -> pl.DataFrame:
    """Each distinct key in order, with its number of `rows` and the sums of its amounts."""
    keys = keys.alias(KEY)
    if amounts.width:
        rows = [] if ROWS in amounts else [pl.len().cast(pl.Int64).alias(ROWS)]
        grouped = amounts.with_columns(keys).lazy().group_by(KEY).agg(*rows, pl.all().sum()).sort(KEY)
        return grouped.collect(engine="streaming" if len(keys) > _CELLS_AT_ONCE // 8 else "in-memory")
    if space is not None and 1 < space <= 4 * len(keys):
        return _count_densely(keys, space)
    runs = keys.sort(multithreaded=False).rle().struct.unnest()
    return pl.DataFrame([runs["value"].alias(KEY), runs["len"].cast(pl.Int64).alias(ROWS)])


def _count_densely(keys: pl.Series, space: int) -> pl.DataFrame:
    """A histogram with a bin for each key: several times faster than hashing or sorting.

    Two extra keys, 0 and `space`, fix the range so that bin i is exactly (i, i + 1]. The
    first bin also holds key 0, which is counted apart.
    """
    padded = pl.concat([keys, pl.Series(KEY, [0, space], dtype=keys.dtype)], rechunk=False)
    bins = padded.to_frame().select_seq(pl.col(KEY).hist(bin_count=space)).to_series()
    zeros = int((keys == 0).sum())
    first = pl.Series([zeros, bins[0] - zeros - 1], dtype=bins.dtype)
    counts = pl.concat([first, bins.slice(1, space - 2)], rechunk=True)
    is_seen = counts > 0
    seen = positions(space).filter(is_seen).cast(keys.dtype)
    return pl.DataFrame([seen.alias(KEY), counts.filter(is_seen).cast(pl.Int64).alias(ROWS)])


def _groups(block: Block, rows: int) -> list[partial[pl.DataFrame]]:
    """Jobs that each count a run of the block's features, sized to stay in the cache."""
    room = (
        rows // _ROWS_A_BUNDLED_KEY // (block.nodes * block.labels) if rows >= _FEWEST_ROWS_TO_BUNDLE else 0
    )
    stack = max(1, _CELLS_AT_ONCE // max(rows, 1))
    jobs, start = [], 0
    while start < len(block.features):
        stop = start + 1
        while stop < len(block.features) and math.prod(block.widths[start : stop + 1]) <= room:
            stop += 1
        if stop - start > 1:
            jobs.append(partial(_count_bundled, block, start, stop))
        else:
            stop = min(start + stack, len(block.features))
            jobs.append(partial(_count_stacked, block, start, stop))
        start = stop
    return jobs


def _count_stacked(
    block: Block, start: int, stop: int, shard: Shard, rows: pl.DataFrame, amounts: pl.DataFrame
) -> pl.DataFrame:
    codes = shard.stacked_codes(block.features[start:stop], rows)
    return _count_codes(block, start, stop, codes, rows["node"], labels_of(rows), amounts)


def _count_bundled(
    block: Block, start: int, stop: int, shard: Shard, rows: pl.DataFrame, amounts: pl.DataFrame
) -> pl.DataFrame:
    """Count several narrow features as one, then take each one's margin from the small result."""
    features, widths = block.features[start:stop], block.widths[start:stop]
    combinations = math.prod(widths)
    digit_dtype = pl.UInt16 if combinations < 1 << 16 else pl.UInt32
    bundle = shard.feature_codes(features[0], rows).cast(digit_dtype)
    for feature, width in zip(features[1:], widths[1:], strict=True):
        bundle = bundle * width + shard.feature_codes(feature, rows).cast(digit_dtype)
    keys = (rows["node"] * block.labels + labels_of(rows)) * combinations + bundle
    bundled = count_keys(keys, amounts, block.nodes * block.labels * combinations)
    rest, digits = bundled[KEY], []
    for width in reversed(widths):
        rest, digit = rest // width, rest % width
        digits.append(digit)
    codes = pl.concat(digits[::-1], rechunk=True)
    return _count_codes(
        block, start, stop, codes, rest // block.labels, rest % block.labels, bundled.drop(KEY)
    )


def _count_codes(
    block: Block,
    start: int,
    stop: int,
    codes: pl.Series,
    node: pl.Series,
    label: pl.Series,
    amounts: pl.DataFrame,
) -> pl.DataFrame:
    dtype, step = key_dtype(block.keys_a_feature * len(block.features) + 1), block.keys_a_feature
    base = node.cast(dtype) * (block.width * block.labels) + label
    bases = pl.concat([base, *(base + index * step for index in range(1, stop - start))], rechunk=True)
    keys = bases + codes.cast(dtype) * block.labels
    repeated = pl.concat([amounts] * (stop - start)) if amounts.width else amounts
    table = count_keys(keys, repeated, (stop - start) * step)
    return table.replace_column(0, table[KEY] + start * step) if start else table


def labels_of(rows: pl.DataFrame) -> pl.Series:
    """Each row's class. All rows of a regression share one."""
    return filled(0, len(rows), pl.UInt16) if "residual" in rows else rows[TARGET]
