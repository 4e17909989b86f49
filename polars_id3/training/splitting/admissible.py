"""The one rule for which splits may be made."""

from __future__ import annotations

from dataclasses import dataclass

import polars as pl

from polars_id3.measures.impurity import TIE, Values
from polars_id3.threads import unlocked_property
from polars_id3.training.spec import c45
from polars_id3.training.spec.frames import SIZE, WEIGHT
from polars_id3.training.splitting.segments import Known, Segments
from polars_id3.vectors import filled, indicator

SIZE_SLACK = 1 - 1e-7


@dataclass(frozen=True)
class Limits:
    """What a block's branches must hold, in the units of its entries."""

    segments: Segments
    known: Known
    is_threshold: bool = False

    @property
    def on_size(self) -> bool:
        return "min_leaf" in self.segments.nodes

    def is_light(self, segment: Values, weight: Values, size: Values) -> Values:
        """Whether each branch is too small to be a leaf."""

        def at(by_segment: pl.Series) -> Values:
            return (
                by_segment[segment] if isinstance(segment, pl.Series) else pl.lit(by_segment).gather(segment)
            )

        segments, is_light = self.segments, size < at(self._least_size)
        if "min_weight" in segments.nodes:
            share = segments.nodes["min_weight"] / segments.nodes[WEIGHT]
            is_light |= weight < at(share[segments.node] * segments.total * SIZE_SLACK)
        return is_light

    def allows(self, branches: pl.Series, light: pl.Series | int) -> pl.Series:
        """For splits with so many branches, of which so many are light.

        C4.5 asks for two that are not, and the others ask that none is.
        """
        allowed, most = branches - light >= 2, self.segments.rules.max_branches
        if self.on_size and not self.segments.settings.follows_c45:
            allowed &= light == 0
        return allowed if most is None else allowed & (branches <= most)

    def allows_two_sides(
        self, segment: pl.Series, weights: list[pl.Series], sizes: list[pl.Series]
    ) -> pl.Series:
        """For splits of the known values in two. Both sides must be heavy enough, whatever the nulls are."""
        allowed = self._allows_nulls_beside[segment]
        for weight, size in zip(weights, sizes, strict=True) if self.on_size else ():
            allowed &= ~self.is_light(segment, weight, size)
        if self._window is not None:
            share = weights[0] / self.segments.total[segment]
            allowed &= (share > self._window[0] + TIE) & (share <= self._window[1] + TIE)
        return allowed

    def may_lie_between(self, segment: pl.Series, least: pl.Series, most: pl.Series) -> pl.Series:
        """Whether a left side with a weight in this range could be in the window."""
        if self._window is None:
            return filled(True, len(segment), pl.Boolean)
        total = self.segments.total[segment]
        return (most / total > self._window[0]) & (least / total <= self._window[1] + 2 * TIE)

    @property
    def depend_on_sides(self) -> bool:
        """Whether moving a cut a little could rule it out."""
        return self.on_size or self._window is not None

    @property
    def _window(self) -> tuple[float, float] | None:
        return self.segments.rules.window if self.is_threshold else None

    @property
    def rules_out_two_sides(self) -> bool:
        """Whether `allows_two_sides` can be false."""
        return self.depend_on_sides or (self.segments.rules.max_branches == 2 and self._nulls is not None)

    @property
    def _nulls(self) -> pl.DataFrame | None:
        """By segment: the nulls, if they get a branch of their own."""
        return self.known.aside if self.segments.settings.missing == "branch" else None

    @unlocked_property
    def _allows_nulls_beside(self) -> pl.Series:
        count, nulls = self.segments.block.segments, self._nulls
        if nulls is None:
            return filled(True, count, pl.Boolean)
        has_nulls, light = nulls[WEIGHT] > 0, filled(0, count, pl.UInt32)
        if self.on_size:
            plain, every = Limits(self.segments, self.known), pl.int_range(count, dtype=pl.UInt32, eager=True)
            light = indicator(has_nulls & plain.is_light(every, nulls[WEIGHT], nulls[SIZE]), pl.UInt32)
        return self.allows(indicator(has_nulls, pl.UInt32) + 2, light)

    @unlocked_property
    def _least_size(self) -> pl.Series:
        segments = self.segments
        nodes, node = segments.nodes, segments.node
        least, units_a_case = nodes["min_leaf"][node], segments.total / nodes[SIZE][node]
        if self.is_threshold and segments.settings.follows_c45:  # it asks more of a larger node's cuts
            known = segments.total if self.known.aside is None else segments.total - self.known.aside[SIZE]
            wanted = known / units_a_case * c45.SIDE_SHARE / nodes["classes"][node]
            least = wanted.clip(upper_bound=c45.MOST_SIDE).clip(lower_bound=least)
        return least * units_a_case * SIZE_SLACK
