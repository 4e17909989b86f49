"""Counting the raw values in some buckets. A `cell` is a segment's bucket, and a `cut` an order key."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import polars as pl

from polars_id3.threads import parallel_map
from polars_id3.training.counting.blocks import Block
from polars_id3.training.counting.tables import amounts_of, count_sparsely, widened
from polars_id3.training.encoding.shard import Shard
from polars_id3.training.spec.frames import LABEL, ROWS
from polars_id3.vectors import (
    divide,
    filled,
    keep,
    key_dtype,
    lookup,
    named,
    recast,
    run_ends,
    run_index,
    spread,
)

Values = dict[tuple[Block, int], pl.DataFrame]
"""The parts in open buckets, by block and by the position of the feature in it."""

_KEY = ["cell", "cut", LABEL]
_WORTH_THREADS = 20_000
_WORTH_POOLING = 1 << 14


def set_aside(requests: Sequence[tuple[Block, pl.Series]], shard: Shard) -> Values:
    parts = requests[0][0].parts_in(shard.parts)
    opened: dict[tuple[Block, int], pl.Series] = {}
    for block, cells in requests:
        position, cell = divide(cells, block.nodes * block.width)
        opened |= {(block, each): cell.filter(position == each) for each in position.unique()}
    found = parallel_map(
        lambda key: shard.store.keep(_values_in(shard, parts, key[0], key[1], opened[key])),
        list(opened),
        worthwhile=len(parts) > _WORTH_THREADS,
    )
    return dict(zip(opened, found, strict=True))


def fetch(spans: Sequence[tuple[Block, int, int]], values: Values) -> list[pl.DataFrame]:
    """For each block's span of cells, a table of their values. A value may come more than once."""

    def of_span(block: Block, first: int, last: int) -> pl.DataFrame:
        step = block.nodes * block.width
        tables = [values[block, at] for at in range(first // step, last // step + 1) if (block, at) in values]
        return _pooled([between(table, first, last) for table in tables])

    return [of_span(*span) for span in spans]


def merge(fetched: list[list[pl.DataFrame]]) -> list[pl.DataFrame]:
    return list(map(_pooled, zip(*fetched, strict=True)))


def between(table: pl.DataFrame, first: int, last: int) -> pl.DataFrame:
    return keep(table, (table["cell"] >= first) & (table["cell"] <= last))


def in_order(cells: pl.Series, table: pl.DataFrame, labels: int) -> pl.DataFrame:
    """Sort and add up by one packed key, which is several times faster than by three columns."""
    order = table["cut"].arg_sort()
    ends = run_ends(ascending := table["cut"][order])
    cuts, rank = ascending.filter(ends), spread(order, run_index(ends), len(order), 0)
    place = cells.search_sorted(table["cell"]).cast(pl.UInt64) * len(cuts) + rank
    amounts = table.drop(_KEY)
    is_plain = amounts.width == 1 and amounts[ROWS].max() == 1
    key, *sums = count_sparsely(place * labels + table[LABEL], pl.DataFrame() if is_plain else amounts)
    place, label = divide(key, labels)
    cell, rank = divide(place, len(cuts))
    return widened(named(cell=cells[cell], cut=cuts[rank], label=recast(label, pl.UInt32)).hstack(sums))


def _values_in(
    shard: Shard, parts: pl.DataFrame, block: Block, position: int, cells: pl.Series
) -> pl.DataFrame:
    feature, step = block.features[position], block.nodes * block.width
    cell = parts["node"].cast(key_dtype(step)) * block.width + shard.feature_codes(feature, parts)
    is_open = lookup(cells, filled(1, len(cells), pl.UInt8), step, default=0)(cell) == 1
    inside = keep(parts, is_open)
    values = named(
        cell=cell.filter(is_open).cast(pl.UInt64) + position * step,
        cut=shard.order_keys(feature, inside["row"]),
        label=inside[LABEL].cast(pl.UInt32),
        rows=filled(1, len(inside), pl.Int64),
    )
    return values.hstack(amounts_of(inside, block.search).get_columns())


def _pooled(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Repeats are added up only if a sample has many, since the table is sorted afterwards anyway."""
    table = reduce(pl.DataFrame.vstack, tables)
    if len(table) < _WORTH_POOLING:
        return table
    sample = table["cut"].gather_every(len(table) // 2000 + 1)
    return table.group_by(_KEY).sum() if sample.n_unique() < 0.8 * len(sample) else table
