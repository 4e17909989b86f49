"""Scoring every cut of a segment at once, from running sums over its entries in order."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from polars_id3.training.candidates import candidates, contenders
from polars_id3.training.schema import WEIGHT
from polars_id3.training.scope import FIXED_POINT, Known, Scope, run_index, split_information, to_fixed_point
from polars_id3.vectors import filled, positions, previous, run_ends, spread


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
        segment, position = sides.segment, positions(len(wanted)).filter(wanted)
        gain = self.known.before.gather(segment) - self.left_cost(sides) - self.right_cost(sides)
        left, right = sides.left[0], sides.right[0]
        found = pl.DataFrame(
            {"segment": segment, "gain": gain, "cut": position, "left": left, "right": right}
        )
        if scope.limits.min_leaf:
            least = (scope.least_share if least_share is None else least_share).gather(segment) * sides.size
            found = found.filter(
                (left >= least) & (right >= least) & scope.allows_null_branch(self.known, segment)
            )
        if scope.limits.max_branches == 2 and scope.missing == "branch" and null_share is not None:
            found = found.filter((null_share == 0).gather(found["segment"]))
        best = found[contenders(scope.contest(found["segment"]), found["gain"])]
        segment, information, trials = best["segment"], None, None
        if scope.per_feature:
            size = scope.size.gather(segment)
            aside = [] if null_share is None else [null_share.gather(segment)]
            information = split_information(best["left"] / size, best["right"] / size, *aside)
            # Every segment with a cut has a contender; its first carries the segment's count.
            trials = spread(
                run_ends(segment).arg_true(), found["segment"].rle().struct.field("len"), len(best), 0
            )
        return candidates(segment, best["gain"], best["cut"], information=information, trials=trials)

    def _between_classes(self) -> pl.Series:
        """Rule out cuts inside a run of one class: impurity is concave, so an end of the run beats them."""
        if self.scope.is_regression:
            return self.cell_ends
        alone = self.cell_ends & previous(self.cell_ends, True)
        return ~(alone & alone.shift(-1, fill_value=False)) | run_ends(self.entries["label"])

    def sides(self, at: pl.Series) -> Sides:
        """The sums on each side of the cuts after the marked entries."""
        run = self._run.filter(at)
        left, right = [], []
        for running, before, after in self._running_sums:
            here = running.filter(at)
            left.append(here - before.gather(run))
            right.append(after.gather(run) - here)
        segment = self.segment.filter(at)
        return Sides(segment, self.scope.size.gather(segment), left, right)

    def left_cost(self, sides: Sides) -> pl.Series:
        return self._cost(sides.left, 1, sides.size)

    def right_cost(self, sides: Sides) -> pl.Series:
        return self._cost(sides.right, 2, sides.size)

    def _cost(self, sums: list[pl.Series], terms: int, size: pl.Series) -> pl.Series:
        if self.scope.has_few_classes:
            return self.scope.cost(sums, size)
        return self.scope.impurity.cost(sums[0] / size, sums[terms] / FIXED_POINT)

    @cached_property
    def _run(self) -> pl.Series:
        return self.segment.rle_id()

    @cached_property
    def _running_sums(self) -> list[tuple[pl.Series, pl.Series, pl.Series]]:
        """Each column's running sum, with its value before and after each segment."""
        few = self.scope.has_few_classes
        sums = []
        for column in (
            self.scope.columns(self.entries) if few else [self.entries[WEIGHT], *self._term_changes()]
        ):
            running = column.cum_sum()
            after = running.filter(self.segment_ends)
            sums.append((running, previous(after), after))
        return sums

    def _term_changes(self) -> list[pl.Series]:
        """What moving each entry across a cut adds to the left side's terms, and takes from the right's.

        An entry changes the term of its own class only, so the work is the same for any number of classes.
        """
        scope, count = self.scope, len(self.entries)
        by_class = (
            self._run.cast(pl.UInt64) * scope.block.labels + self.entries["label"]
        ) * count + positions(count)
        by_class = by_class.sort(multithreaded=False)
        order, ends = (by_class % count).cast(pl.UInt32), run_ends(by_class // count)
        weight, size = self.entries[WEIGHT].gather(order), scope.size.gather(self.segment)
        running, run = weight.cum_sum(), run_index(ends)
        after = running.filter(ends)
        left, right = running - previous(after).gather(run), after.gather(run) - running

        def change(high: pl.Series) -> pl.Series:
            terms = [to_fixed_point(scope.impurity.term(amount / size)) for amount in (high, high - weight)]
            return filled(0, count, pl.Int64).scatter(order, terms[0] - terms[1])

        return [change(left), change(right + weight)]
