"""The most that a cut inside a bucket could gain, from the bucket's counts alone.

Only buckets whose bound reaches the best gain seen need their raw values. That makes exact
thresholds cost little more than bucketed ones.
"""

from __future__ import annotations

import itertools

import polars as pl

from polars_id3.training.counting.tables import SPREAD
from polars_id3.training.splitting.scanning import Scan, Sides
from polars_id3.vectors import only_where, previous, run_sums


def bucket_bounds(scan: Scan) -> pl.DataFrame:
    """A `bound` for each `segment` and `code`."""
    after = scan.sides(scan.cell_ends)
    continues = ~previous(scan.segment_ends.filter(scan.cell_ends), True)
    totals = [left + right for left, right in zip(after.left, after.right, strict=True)]
    before = [only_where(continues, previous(left)) for left in after.left]

    def cut_with(left: list[pl.Series]) -> Sides:
        return Sides(
            after.segment, after.size, left, [total - part for total, part in zip(totals, left, strict=True)]
        )

    if scan.scope.has_few_classes:
        corners = (
            _box(scan, before, after.left) if scan.scope.is_regression else _class_corners(before, after.left)
        )
        costs = [scan.cost(cut) for cut in map(cut_with, corners)]
        least_cost = pl.select(pl.min_horizontal(costs)).to_series()
    else:
        # Adding rows to a side never lowers its cost, so leave the bucket's rows out of both.
        least_cost = scan.cost(Sides(after.segment, after.size, before, after.right))
    return pl.DataFrame(
        {
            "segment": after.segment,
            "code": scan.entries["code"].filter(scan.cell_ends),
            "bound": scan.known.before[after.segment] - least_cost,
        }
    )


def _class_corners(before: list[pl.Series], after: list[pl.Series]) -> list[list[pl.Series]]:
    """Cost is concave, so it is least where each of the bucket's classes goes wholly left or right."""
    first_class = [sums[0] - sum(sums[1:]) for sums in (before, after)]
    choices = [first_class, *zip(before[1:], after[1:], strict=True)]
    return [[sum(others, first), *others] for first, *others in itertools.product(*choices)]


def _box(scan: Scan, before: list[pl.Series], after: list[pl.Series]) -> list[list[pl.Series]]:
    """The left side gains at most the bucket's weight, and at most its positive or its negative residuals."""
    sizes, net = run_sums(scan.entries[SPREAD], scan.cell_ends), after[1] - before[1]
    masses = (before[1] + (net - sizes) // 2, before[1] + (net + sizes) // 2 + 1)
    return [[weight, mass] for weight in (before[0], after[0]) for mass in masses]
