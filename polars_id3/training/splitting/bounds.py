"""The most that a cut in a bucket, or at either of its ends, could gain, from the bucket's counts alone.

Only buckets whose bound reaches the best gain seen need their raw values. That makes exact
thresholds cost little more than bucketed ones. Benchmark: peers, "2M floats, exact".
"""

from __future__ import annotations

from dataclasses import replace

import polars as pl

from polars_id3.training.spec.frames import SWING
from polars_id3.training.splitting.scanning import Scan
from polars_id3.vectors import named, only_where, previous, run_sums

_NOISE = 1e-14


def bucket_bounds(scan: Scan) -> pl.DataFrame:
    """A `bound` for each `segment` and `code`."""
    criterion, after = scan.segments.criterion, scan.sides(scan.cell_ends)
    continues = ~previous(scan.segment_ends.filter(scan.cell_ends), True)
    before = [only_where(continues, previous(left)) for left in after.left]
    if criterion.has_few_classes:
        totals = [left + right for left, right in zip(after.left, after.right, strict=True)]
        swing = run_sums(scan.entries[SWING], scan.cell_ends) if SWING in scan.entries else None
        costs = [
            scan.cost(replace(after, left=left, right=[a - b for a, b in zip(totals, left, strict=True)]))
            for left in criterion.corners(before, after.left, swing)
        ]
        least_cost = pl.select(pl.min_horizontal(costs)).to_series()
    else:
        # Adding rows to a side never lowers its cost, so leave the bucket's rows out of both.
        least_cost = scan.cost(replace(after, left=before))
    gain = scan.known.before[after.segment] - least_cost + _NOISE
    code = scan.entries["code"].filter(scan.cell_ends)
    bound = scan.segments.relative(after.segment, gain)
    is_possible = scan.limits.may_lie_between(after.segment, before[0], after.left[0])
    return named(segment=after.segment, code=code, bound=only_where(is_possible, bound, -2.0))
