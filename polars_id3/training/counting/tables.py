"""Count tables: (feature, node, code, class) -> weight, with the four packed into one key.

A sparse table has a row for each `key` that occurs, in order. A dense one has no key column:
its row i is key i. Both have `rows`, and the sums of any other amounts.
"""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from polars_id3.training.counting.blocks import Block
from polars_id3.training.encoding.coding import Search
from polars_id3.training.spec.frames import KEY, MASS, ROWS, SIZE, SQUARES, WEIGHT
from polars_id3.vectors import (
    FIRST_PLACE,
    divide,
    frame_of,
    histogram,
    named,
    only_where,
    outer_sum,
    positions,
    previous,
    recast,
    replaced,
    run_ends,
    run_index,
    run_lengths,
    sorting_order,
    spread,
    stack,
    tile,
)

_WORTH_STREAMING = 1 << 15


def unpacked(block: Block, table: pl.DataFrame) -> pl.DataFrame:
    """A block's table as ENTRIES."""
    key, *amounts = sparse(table).get_columns()
    cell, label = divide(key, block.labels)
    segment, code = divide(cell, block.width)
    return named(
        segment=recast(segment, pl.UInt32), code=recast(code, pl.UInt32), label=recast(label, pl.UInt32)
    ).hstack(amounts)


def amounts_of(parts: pl.DataFrame, search: Search = Search.RANKED) -> pl.DataFrame:
    """What each part adds to its key, beside being one row. Only a bucket's bound needs the squares."""
    amounts = [parts[name] for name in (WEIGHT, SIZE, MASS) if name in parts]
    if MASS in parts and search is Search.BUCKETED:
        residual = parts[MASS] / parts[WEIGHT] if WEIGHT in parts else parts[MASS]
        amounts.append((residual * parts[MASS]).alias(SQUARES))
    return frame_of(amounts)


def count_sparsely(keys: pl.Series, amounts: pl.DataFrame) -> pl.DataFrame:
    if not amounts.width:
        keys = keys.sort(multithreaded=False)
        ends = run_ends(keys)
        return named(key=keys.filter(ends), rows=run_lengths(ends))
    order = sorting_order(keys)
    keys = keys[order]
    ends = run_ends(keys)
    return named(key=keys.filter(ends), **add_runs(ends, [values[order] for values in amounts]))


def add_runs(ends: pl.Series, amounts: Sequence[pl.Series]) -> dict[str, pl.Series]:
    """The `rows` and the amounts of each run of rows."""
    sums = {ROWS: run_lengths(ends)} | {values.name: values.filter(ends) for values in amounts}
    if not amounts:
        return sums
    is_shared = ~(ends & previous(ends, True))
    shared = frame_of([each.filter(is_shared) for each in (run_index(ends).alias(KEY), *amounts)])
    at, *added = shared.set_sorted(KEY).group_by(KEY, maintain_order=True).sum()
    for values in added:
        sums[values.name].scatter(at, values)
    return sums


def count_densely(places: pl.Series, amounts: pl.DataFrame, space: int) -> pl.DataFrame:
    """Count keys below `space`, each given as its place: the key plus `FIRST_PLACE`."""
    if amounts.width:
        keyed = amounts.hstack([places.alias(KEY)]).lazy()
        grouped = keyed.group_by(KEY).agg(pl.len().cast(pl.UInt32).alias(ROWS), pl.all().sum())
        place, *sums = grouped.collect(engine="streaming" if len(places) > _WORTH_STREAMING else "in-memory")
        return pl.DataFrame(
            [spread(place - FIRST_PLACE, amount, space, 0).alias(amount.name) for amount in sums]
        )
    return histogram(places, space).alias(ROWS).to_frame()


def sparse(table: pl.DataFrame) -> pl.DataFrame:
    if KEY in table:
        return table
    is_seen = table[ROWS] > 0
    return frame_of([each.filter(is_seen) for each in (positions(len(table)).alias(KEY), *table)])


def with_codes_paired(table: pl.DataFrame, labels: int) -> pl.DataFrame:
    """A dense table, with a row of Arrays for each node, once codes 2i - 1 and 2i have become code i."""
    nodes, keys = len(table), len(table[ROWS][0])
    code, label = divide(positions((keys // labels // 2 + 1) * labels), labels)
    even = code * (2 * labels) + label
    starts, spare = positions(nodes) * keys, nodes * keys
    first = only_where(tile(code > 0, nodes), outer_sum(starts, even - labels), spare)
    second = only_where(tile(even < keys, nodes), outer_sum(starts, even), spare)
    padded = (each.reshape((-1,)).extend_constant(0, 1).rechunk() for each in table)
    return frame_of([(each[first] + each[second]).reshape((nodes, -1)) for each in padded])


def widened(table: pl.DataFrame) -> pl.DataFrame:
    """One shard's `rows` fit in 32 bits, but the sums of several may not."""
    return replaced(table, ROWS, recast(table[ROWS], pl.Int64))


def add_tables(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    tables = [widened(table) for table in tables]
    if KEY not in tables[0]:
        return sum(tables[1:], tables[0])
    stacked = stack(tables)
    return count_sparsely(stacked[KEY], stacked.drop(KEY))
