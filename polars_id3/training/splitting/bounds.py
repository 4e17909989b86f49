"""The most that a cut in a bucket, or at either of its ends, could gain, from the bucket's counts alone.

Only buckets whose bound reaches the best gain seen need their raw values. That makes exact
thresholds cost little more than bucketed ones. Benchmark: peers, "2M floats, exact".
"""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

import polars as pl

from polars_id3.training.splitting.scanning import Scan, Sides
from polars_id3.training.splitting.segments import SWING
from polars_id3.vectors import named, only_where, previous, run_sums

NO_GAIN = -1.0
_NOISE = 1e-14


def bucket_bounds(scan: Scan) -> pl.DataFrame:
    """For each `segment` and `code`: its `bound`, and the `gain` of a cut at its end if that may be made."""
    after = scan.sides(scan.cell_ends)
    at_end = scan.cost(after)
    continues = ~previous(scan.segment_ends.filter(scan.cell_ends), True)
    before = [only_where(continues, previous(left)) for left in after.left]
    swing = run_sums(scan.entries[SWING], scan.cell_ends) if SWING in scan.entries else None
    if not scan.segments.criterion.has_few_classes:
        least_cost = _cost_apart(scan, before, after, None)
    else:
        at_start = previous(at_end).zip_with(continues, at_end)  # the first is no cut at all
        least_cost = reduce(_lesser, [at_start, at_end, *_corners(scan, before, after, swing)])
        if swing is not None:  # a corner of an outermost bucket has residuals and no weight
            apart = _cost_apart(scan, before, after, swing)
            least_cost = least_cost.zip_with(least_cost > apart, apart)
    is_possible = scan.limits.may_lie_between(after.segment, before[0], after.left[0])
    is_allowed = scan.allowed_cuts().filter(scan.cell_ends)
    return named(
        segment=after.segment,
        code=scan.entries["code"].filter(scan.cell_ends),
        bound=only_where(is_possible, scan.gain(after.segment, least_cost - _NOISE), NO_GAIN - 1),
        gain=only_where(is_allowed, scan.gain(after.segment, at_end), NO_GAIN),
    )


def _corners(scan: Scan, before: list[pl.Series], after: Sides, swing: pl.Series | None) -> list[pl.Series]:
    totals = [left + right for left, right in zip(after.left, after.right, strict=True)]
    return [
        scan.cost(replace(after, left=left, right=[a - b for a, b in zip(totals, left, strict=True)]))
        for left in scan.segments.criterion.corners(before, after.left, swing)
    ]


def _cost_apart(scan: Scan, before: list[pl.Series], after: Sides, swing: pl.Series | None) -> pl.Series:
    """Joining groups never lowers their cost, so set each of the bucket's rows apart from both sides."""
    segments, cost = scan.segments, scan.cost(replace(after, left=before))
    if swing is None:
        return cost
    weight, swing, total = segments.as_floats(after.left[0] - before[0], swing, segments.total[after.segment])
    return cost + segments.criterion.cost([weight, swing]) / total


def _lesser(first: pl.Series, second: pl.Series) -> pl.Series:
    return first.zip_with(first < second, second)
