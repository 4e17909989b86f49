"""Scoring every cut of a segment at once, from running sums over its entries in order."""

from __future__ import annotations

from dataclasses import dataclass

import polars as pl

from polars_id3.threads import unlocked_property
from polars_id3.training.spec.frames import LABEL, MASS, SIZE, WEIGHT
from polars_id3.training.splitting.admissible import Limits
from polars_id3.training.splitting.candidates import candidates, in_contention
from polars_id3.training.splitting.segments import Known, Segments
from polars_id3.vectors import (
    following,
    named,
    only_where,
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
_LEVEL = 1e-12
"""Means this close neither rise nor fall."""

_Running = tuple[pl.Series, pl.Series, pl.Series]
"""A running sum, with its value before and after each segment."""


@dataclass(frozen=True)
class Sides:
    """The sums on the two sides of some cuts."""

    segment: pl.Series
    left: list[pl.Series]
    right: list[pl.Series]


class Scan:
    """Cuts after each code of each segment. A cut is named by the position of its last left entry."""

    def __init__(self, segments: Segments, known: Known, *, is_threshold: bool) -> None:
        self.segments, self.known, self.entries = segments, known, known.entries
        self.segment = self.entries["segment"]
        self.segment_ends = run_ends(self.segment)
        self.cell_ends = self.segment_ends | run_ends(self.entries["code"])
        self.limits = Limits(segments, known, is_threshold)
        features, ways = segments.data.header.features, dict(segments.data.header.monotone)
        self._directions = [ways.get(features[index].name, 0) for index in segments.block.features]

    def allowed_cuts(self) -> pl.Series:
        """Whether the cut after each entry may be made."""
        allowed = self.cell_ends & ~self.segment_ends
        if self.limits.rules_out_two_sides:
            allowed &= self._are_admissible()
        return allowed & self._keeps_direction() if any(self._directions) else allowed

    def best_cuts(self, among: pl.Series | None = None) -> pl.DataFrame:
        """The candidates in contention. `among` marks the entries after which a cut is wanted."""
        segments, allowed = self.segments, self.allowed_cuts()
        counted = allowed if among is None else allowed & among
        if any(self._directions):
            wanted = counted
        elif self.limits.depend_on_sides or segments.settings.missing == "fractional":
            # A limit may end a run of one class early.
            wanted = counted & (
                self._between_classes() | ~(previous(counted, False) & following(counted, False))
            )
        else:
            wanted = counted & self._between_classes()
        sides = self.sides(wanted)
        gain = self.gain(sides.segment, self.cost(sides))
        cut = positions(len(wanted)).filter(wanted)
        found = named(segment=sides.segment, gain=gain, cut=cut, left=sides.left[0], right=sides.right[0])
        best, trials = in_contention(segments, found), None
        segment = best["segment"]
        if segments.settings.follows_c45:
            # Each segment's last contender carries the count of its admissible cuts.
            _, before, after = self._with_ends(running_count(counted))
            trials = only_where(run_ends(segment), (after - before)[segment])
        information = segments.information(self.known, segment, best["left"], best["right"])
        return candidates(segment, best["gain"], best["cut"], information=information, trials=trials)

    def _are_admissible(self) -> pl.Series:
        """For a cut after each entry."""
        weights = list(_on_each_side(self._running_sums[0], None, self.segment))
        sizes = self._sides_of(self.entries[SIZE]) if SIZE in self.entries else weights
        return self.limits.allows_two_sides(self.segment, weights, sizes)

    def _between_classes(self) -> pl.Series:
        """Rule out cuts inside a run of one class: impurity is concave, so an end of the run beats them.

        Benchmark: peers, "300k floats".
        """
        if MASS in self.entries:
            return self.cell_ends
        alone = self.cell_ends & previous(self.cell_ends, True)
        return ~(alone & following(alone, False)) | run_ends(self.entries[LABEL])

    def _keeps_direction(self) -> pl.Series:
        segments, weights = self.segments, _on_each_side(self._running_sums[0], None, self.segment)
        left, right = self._sides_of(
            segments.criterion.signal(self.entries, segments.data.header.positive or 0)
        )
        rise = right.cast(pl.Float64) / weights[1] - left.cast(pl.Float64) / weights[0]
        return rise * pl.Series(self._directions)[self.segment // segments.block.nodes] >= -_LEVEL

    def sides(self, at: pl.Series) -> Sides:
        """The sums on each side of the cuts after the marked entries."""
        segment = self.segment.filter(at)
        left, right = zip(*(_on_each_side(each, at, segment) for each in self._running_sums), strict=True)
        return Sides(segment, list(left), list(right))

    def _sides_of(self, amount: pl.Series) -> list[pl.Series]:
        return list(_on_each_side(self._with_ends(amount.cum_sum()), None, self.segment))

    def gain(self, segment: pl.Series, cost: pl.Series) -> pl.Series:
        return self.segments.relative(segment, self.known.before[segment] - cost)

    def cost(self, sides: Sides) -> pl.Series:
        """The cost of the two sides together."""
        segments, criterion = self.segments, self.segments.criterion
        total = segments.as_floats(segments.total)[0][sides.segment]
        if criterion.has_few_classes:
            left, right = (criterion.cost(segments.as_floats(*side)) for side in (sides.left, sides.right))
            return (left + right) / total
        left, right = segments.as_floats(sides.left[0], sides.right[0])
        steps, cost = self._term_steps[sides.segment], criterion.impurity.cost
        return (cost(left, sides.left[1] / steps) + cost(right, sides.right[2] / steps)) / total

    @unlocked_property
    def _running_sums(self) -> list[_Running]:
        criterion, weight = self.segments.criterion, self.entries[WEIGHT]
        if not criterion.has_few_classes:
            running = [column.cum_sum() for column in (weight, *self._term_changes())]
        elif MASS in self.entries or weight.max() != 1:
            running = [column.cum_sum() for column in criterion.columns(self.entries)]
        else:
            classes = (self.entries[LABEL] == label for label in range(1, criterion.labels))
            running = [positions(len(weight) + 1).slice(1), *map(running_count, classes)]
        return list(map(self._with_ends, running))

    def _with_ends(self, running: pl.Series) -> _Running:
        after, count = running.filter(self.segment_ends), self.segments.block.segments
        if len(after) == count:
            return running, previous(after), after
        present = self.segment.filter(self.segment_ends)
        return running, spread(present, previous(after), count, 0), spread(present, after, count, 0)

    @unlocked_property
    def _term_steps(self) -> pl.Series:
        """By segment: the whole numbers to one unit of a term. No sum of terms can then overflow."""
        [total], criterion = self.segments.as_floats(self.segments.total), self.segments.criterion
        return _TERM_STEPS / (criterion.impurity.term(total) + total * criterion.labels.bit_length())

    def _term_changes(self) -> list[pl.Series]:
        """What moving each entry across a cut adds to the left side's terms, and takes from the right's.

        An entry changes the term of its own class only, so the work is the same for any number of classes.
        """
        segments, count = self.segments, len(self.entries)
        by_class = recast(self.segment, pl.UInt64) * segments.block.labels + self.entries[LABEL]
        order = sorting_order(by_class)
        ends = run_ends(by_class[order])
        weight, steps = self.entries[WEIGHT][order], self._term_steps[self.segment]
        running, run = weight.cum_sum(), run_index(ends)
        after = running.filter(ends)
        left, right = running - previous(after)[run], after[run] - running
        back = spread(order, positions(count), count, 0)

        def change(high: pl.Series) -> pl.Series:
            terms = [
                recast(segments.criterion.impurity.term(amount) * steps, pl.Int64)
                for amount in segments.as_floats(high, high - weight)
            ]
            return (terms[0] - terms[1])[back]

        return [change(left), change(right + weight)]


def _on_each_side(sums: _Running, at: pl.Series | None, segment: pl.Series) -> tuple[pl.Series, pl.Series]:
    running, before, after = sums
    here = running if at is None else running.filter(at)
    return here - before[segment], after[segment] - here
