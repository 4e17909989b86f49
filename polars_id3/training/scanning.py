"""Scoring every cut of a segment at once, from running sums over its entries in order."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from polars_id3.training.candidates import candidates, in_contention
from polars_id3.training.schema import WEIGHT
from polars_id3.training.scope import FIXED_POINT, Known, Scope, split_information, to_fixed_point
from polars_id3.vectors import (
    divide,
    filled,
    following,
    keep,
    named,
    positions,
    previous,
    run_ends,
    run_index,
    spread,
)


@dataclass(frozen=True)
class Sides:
    """The sums on the two sides of some cuts."""

    segment: pl.Series
    size: pl.Series
    left: list[pl.Series]
    right: list[pl.Series]


class Scan:
    """Cuts after each code of each segment. A cut is named by the position of its last left entry."""

    def __init__(self, scope: Scope, known: Known) -> None:
        self.scope, self.known = scope, known
        self.entries = known.entries
        self.segment = self.entries["segment"]
        self.segment_ends = run_ends(self.segment)
        self.cell_ends = self.segment_ends | run_ends(self.entries["code"])

    def best_cuts(
        self, among: pl.Series | None = None, *, least_share: pl.Series | None = None
    ) -> pl.DataFrame:
        """The candidates in contention. `among` marks the entries after which a cut is wanted."""
        scope, null_share = self.scope, self.known.null_share
        wanted = self.cell_ends & ~self.segment_ends
        if among is not None:
            wanted &= among
        if not scope.limits.min_leaf and scope.missing != "fractional":
            wanted &= self._between_classes()
        sides = self.sides(wanted)
        segment, left, right = sides.segment, sides.left[0], sides.right[0]
        gain = self.known.before[segment] - self.cost(sides)
        found = named(
            segment=segment, gain=gain, cut=positions(len(wanted)).filter(wanted), left=left, right=right
        )
        if scope.limits.min_leaf:
            least = (scope.least_share if least_share is None else least_share)[segment] * sides.size
            found = keep(
                found, (left >= least) & (right >= least) & scope.allows_null_branch(self.known, segment)
            )
        if scope.limits.max_branches == 2 and scope.missing == "branch" and null_share is not None:
            found = keep(found, (null_share == 0)[found["segment"]])
        best = in_contention(scope, found)
        segment, information, trials = best["segment"], None, None
        if scope.per_feature:
            size, aside = scope.size[segment], [] if null_share is None else [null_share[segment]]
            information = split_information(best["left"] / size, best["right"] / size, *aside)
            # Every segment with a cut has a contender, and its last carries the segment's count.
            last = positions(len(best)).filter(run_ends(segment))
            trials = spread(last, found["segment"].rle().struct.field("len"), len(best), 0)
        return candidates(segment, best["gain"], best["cut"], information=information, trials=trials)

    def _between_classes(self) -> pl.Series:
        """Rule out cuts inside a run of one class: impurity is concave, so an end of the run beats them."""
        if self.scope.is_regression:
            return self.cell_ends
        alone = self.cell_ends & previous(self.cell_ends, True)
        return ~(alone & following(alone, False)) | run_ends(self.entries["label"])

    def sides(self, at: pl.Series) -> Sides:
        """The sums on each side of the cuts after the marked entries."""
        segment, left, right = self.segment.filter(at), [], []
        for running, before, after in self._running_sums:
            here = running.filter(at)
            left.append(here - before[segment])
            right.append(after[segment] - here)
        return Sides(segment, self.scope.size[segment], left, right)

    def cost(self, sides: Sides) -> pl.Series:
        """The cost of the two sides together."""
        scope, size = self.scope, sides.size
        if scope.has_few_classes:
            return scope.cost(sides.left, size) + scope.cost(sides.right, size)
        left = scope.impurity.cost(sides.left[0] / size, sides.left[1] / FIXED_POINT)
        return left + scope.impurity.cost(sides.right[0] / size, sides.right[2] / FIXED_POINT)

    @cached_property
    def _running_sums(self) -> list[tuple[pl.Series, pl.Series, pl.Series]]:
        """Each column's running sum, with its value before and after each segment."""
        scope, weight = self.scope, self.entries[WEIGHT]
        columns = scope.columns(self.entries)[1:] if scope.has_few_classes else self._term_changes()
        counted = pl.int_range(1, len(weight) + 1, eager=True) if weight.max() == 1 else weight.cum_sum()
        present, count, sums = self.segment.filter(self.segment_ends), scope.block.segments, []
        for running in (counted, *(column.cum_sum() for column in columns)):
            after = running.filter(self.segment_ends)
            sums.append(
                (running, spread(present, previous(after), count, 0), spread(present, after, count, 0))
            )
        return sums

    def _term_changes(self) -> list[pl.Series]:
        """What moving each entry across a cut adds to the left side's terms, and takes from the right's.

        An entry changes the term of its own class only, so the work is the same for any number of classes.
        """
        scope, count = self.scope, len(self.entries)
        by_class = (
            self.segment.cast(pl.UInt64) * scope.block.labels + self.entries["label"]
        ) * count + positions(count)
        by_class, order = divide(by_class.sort(multithreaded=False), count or 1)
        order, ends = order.cast(pl.UInt32, wrap_numerical=True), run_ends(by_class)
        weight, size = self.entries[WEIGHT][order], scope.size[self.segment]
        running, run = weight.cum_sum(), run_index(ends)
        after = running.filter(ends)
        left, right = running - previous(after)[run], after[run] - running

        def change(high: pl.Series) -> pl.Series:
            terms = [to_fixed_point(scope.impurity.term(amount / size)) for amount in (high, high - weight)]
            return filled(0, count, pl.Int64).scatter(order, terms[0] - terms[1])

        return [change(left), change(right + weight)]
