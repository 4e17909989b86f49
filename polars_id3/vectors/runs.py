"""Runs of consecutive rows. `ends` marks the last row of each."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from polars_id3.vectors.series import filled, only_where, positions, previous, running_count


def run_ends(keys: pl.Series) -> pl.Series:
    """Whether each row is the last of a run of equal keys."""
    count = len(keys)
    ends = keys.slice(0, max(count - 1, 0)) != keys.slice(1)
    return ends.append(filled(True, 1, pl.Boolean)).rechunk() if count else ends


def run_index(ends: pl.Series) -> pl.Series:
    """Which run each row is in."""
    return running_count(previous(ends, False))


def run_lasts(values: pl.Series, ends: pl.Series) -> pl.Series:
    """For each row, the last value of its run."""
    return values.filter(ends)[run_index(ends)]


def run_lengths(ends: pl.Series) -> pl.Series:
    if ends.all():
        return filled(1, len(ends), pl.UInt32)
    after = positions(len(ends)).filter(ends) + 1
    return after - previous(after)


def run_sums(values: pl.Series, ends: pl.Series) -> pl.Series:
    """The sum of each run of integers. The running total may wrap; its differences stay exact."""
    totals = values.cum_sum().filter(ends)
    return totals - previous(totals)


def short_run_sums(columns: Sequence[pl.Series], ends: pl.Series) -> list[pl.Series]:
    """The sums of runs of a few rows, by steps that each double how far back a row reaches.

    The order of addition depends on the run alone, so floats may be added too.
    """
    reach, joins = 1, ~ends.head(-1)
    while columns and joins.any():
        columns = [
            each.head(reach).append(each.slice(reach) + only_where(joins, each.head(-reach))).rechunk()
            for each in columns
        ]
        reach, joins = 2 * reach, joins.head(-reach) & joins.slice(reach)
    return [each.filter(ends) for each in columns]


def runs_within(sizes: pl.Series, most: int) -> list[tuple[int, int]]:
    """Runs of items, as (first, count), whose sizes add up to about `most`."""
    counts = run_lengths(run_ends(sizes.cum_sum() // most))
    return list(zip(counts.cum_sum() - counts, counts, strict=True))
