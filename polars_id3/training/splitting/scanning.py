"""Scoring every cut of a segment at once, from running sums over its entries in order."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from polars_id3.training.counting.tables import MASS
from polars_id3.training.spec.roles import WEIGHT
from polars_id3.training.splitting.candidates import candidates, in_contention
from polars_id3.training.splitting.segments import Known, Scope, split_information
from polars_id3.vectors import (
    following,
    keep,
    named,
    positions,
    previous,
    recast,
    run_ends,
    run_index,
    running_count,
    sorting_order,
    spread,
)

_TERM_STEPS = float(1 << 60)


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
        if MASS in self.entries:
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
        scope, segment = self.scope, sides.segment
        if scope.has_few_classes:
            size, *sums = scope.as_weights(segment, sides.size, *sides.left, *sides.right)
            return (scope.cost(sums[: len(sides.left)]) + scope.cost(sums[len(sides.left) :])) / size
        size, left, right = scope.as_weights(segment, sides.size, sides.left[0], sides.right[0])
        steps, cost = self._term_steps[segment], scope.impurity.cost
        return (cost(left, sides.left[1] / steps) + cost(right, sides.right[2] / steps)) / size

    @cached_property
    def _running_sums(self) -> list[tuple[pl.Series, pl.Series, pl.Series]]:
        """Each column's running sum, with its value before and after each segment."""
        present, count, sums = self.segment.filter(self.segment_ends), self.scope.block.segments, []
        for running in self._running():
            after = running.filter(self.segment_ends)
            parts = (previous(after), after)
            before, after = (
                part if len(part) == count else spread(present, part, count, 0) for part in parts
            )
            sums.append((running, before, after))
        return sums

    def _running(self) -> list[pl.Series]:
        scope, weight = self.scope, self.entries[WEIGHT]
        if not scope.has_few_classes:
            return [column.cum_sum() for column in (weight, *self._term_changes())]
        if MASS in self.entries or weight.max() != 1:
            return [column.cum_sum() for column in scope.columns(self.entries)]
        classes = (self.entries["label"] == k for k in range(1, scope.block.labels))
        return [positions(len(weight) + 1).slice(1), *map(running_count, classes)]

    @cached_property
    def _term_steps(self) -> pl.Series:
        """By segment: the whole numbers to one unit of a term. No sum of terms can then overflow."""
        scope = self.scope
        [size] = scope.as_weights(positions(scope.block.segments), scope.size)
        term = scope.impurity.term(
            recast(size, pl.UInt32) if self.entries[WEIGHT].dtype == pl.UInt32 else size
        )
        return _TERM_STEPS / (term + size * scope.block.labels.bit_length())

    def _term_changes(self) -> list[pl.Series]:
        """What moving each entry across a cut adds to the left side's terms, and takes from the right's.

        An entry changes the term of its own class only, so the work is the same for any number of classes.
        """
        scope, count = self.scope, len(self.entries)
        by_class = recast(self.segment, pl.UInt64) * scope.block.labels + self.entries["label"]
        order = sorting_order(by_class)
        ends = run_ends(by_class[order])
        weight, steps = self.entries[WEIGHT][order], self._term_steps[self.segment]
        running, run = weight.cum_sum(), run_index(ends)
        after = running.filter(ends)
        left, right = running - previous(after)[run], after[run] - running
        back = spread(order, positions(count), count, 0)

        def change(high: pl.Series) -> pl.Series:
            terms = [
                recast(scope.impurity.term(amount) * steps, pl.Int64)
                for amount in scope.as_weights(self.segment, high, high - weight)
            ]
            return (terms[0] - terms[1])[back]

        return [change(left), change(right + weight)]
