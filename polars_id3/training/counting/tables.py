"""Count tables: (feature, node, code, class) -> weight, with the four packed into one key.

A sparse table has a row for each `key` that occurs, in order. A dense one has no key column:
its row i is key i. Both have `rows`, and the sums of any other amounts.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import polars as pl

from polars_id3.training.spec.roles import TARGET, WEIGHT
from polars_id3.vectors import (
    divide,
    filled,
    frame_of,
    named,
    number,
    positions,
    previous,
    recast,
    replaced,
    run_ends,
    run_index,
    run_lengths,
    short_run_sums,
    sorting_order,
    spread,
    stack,
)

KEY, ROWS = "key", "rows"
MASS, SPREAD = "mass", "spread"
"""For regression: the weighted sums of the residuals, and of their sizes."""

FIRST_PLACE = 2
FEWEST_DENSE_ROWS = 500
_MOST_KEYS_TO_COMPARE = 12
_LONGEST_SHORT_RUN = 16
_WORTH_STREAMING = 1 << 15


@dataclass(frozen=True)
class Block:
    """Some features of some consecutive nodes. Each pair of a feature and a node is a segment."""

    first_node: int
    nodes: int
    features: tuple[int, ...]
    """The widest first."""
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

    def most_entries(self, rows: int) -> int:
        return min(rows, self.keys_a_feature) * len(self.features)

    def unpack(self, table: pl.DataFrame) -> pl.DataFrame:
        """A sparse table with `segment`, `code` and `label` in place of its key."""
        key, *amounts = sparse(table).get_columns()
        cell, label = divide(key, self.labels)
        segment, code = divide(cell, self.width)
        parts = (recast(part, pl.UInt32) for part in (segment, code, label))
        return named(**dict(zip(("segment", "code", "label"), parts, strict=True))).hstack(amounts)


def labels_of(rows: pl.DataFrame) -> pl.Series:
    """Each row's class. All rows of a regression share one."""
    return filled(0, len(rows), pl.UInt16) if "residual" in rows else rows[TARGET]


def amounts_of(rows: pl.DataFrame) -> pl.DataFrame:
    """What each row adds to its key, beside being one row."""
    amounts = [rows[WEIGHT]] if WEIGHT in rows else []
    if "residual" in rows:
        mass = rows["residual"] * rows[WEIGHT] if amounts else rows["residual"]
        amounts += [mass.alias(MASS), mass.abs().alias(SPREAD)]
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
    sums = {ROWS: run_lengths(ends)}
    if not amounts or number(sums[ROWS].max()) <= _LONGEST_SHORT_RUN:
        return sums | {total.name: total for total in short_run_sums(amounts, ends)}
    sums |= {values.name: values.filter(ends) for values in amounts}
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
        grouped = keyed.group_by(KEY).agg(pl.len().alias(ROWS), pl.all().sum())
        place, *sums = grouped.collect(engine=engine_for(len(places)))
        return pl.DataFrame(
            [spread(place - FIRST_PLACE, amount, space, 0).alias(amount.name) for amount in sums]
        )
    if space <= _MOST_KEYS_TO_COMPARE:
        return named(
            rows=pl.Series([(places == key + FIRST_PLACE).sum() for key in range(space)], dtype=pl.UInt32)
        )
    # A histogram is several times faster than hashing. Two extra values fix its range, so that
    # bin i is exactly (i, i + 1]. They fall into a spare bin at each end.
    padded = pl.Series(KEY, [0, space + FIRST_PLACE], dtype=places.dtype).append(places)
    counts = padded.to_frame().select_seq(pl.col(KEY).hist(bin_count=space + FIRST_PLACE).alias(ROWS))
    return counts.slice(1, space)


def engine_for(rows: int) -> Literal["streaming", "in-memory"]:
    return "streaming" if rows > _WORTH_STREAMING else "in-memory"


def sparse(table: pl.DataFrame) -> pl.DataFrame:
    if KEY in table:
        return table
    is_seen = table[ROWS] > 0
    return frame_of([each.filter(is_seen) for each in (positions(len(table)).alias(KEY), *table)])


def widened(table: pl.DataFrame) -> pl.DataFrame:
    """One shard's `rows` fit in 32 bits, but the sums of several may not."""
    return replaced(table, ROWS, recast(table[ROWS], pl.Int64))


def add_tables(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    tables = [widened(table) for table in tables]
    if KEY not in tables[0]:
        return sum(tables[1:], tables[0])
    stacked = stack(tables)
    return count_sparsely(stacked[KEY], stacked.drop(KEY))
