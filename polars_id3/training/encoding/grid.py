"""Finding values' buckets by arithmetic and a few lookups, several times faster than by binary search.

Benchmark: ranking, "gains, 2M floats in memory".
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import polars as pl

from polars_id3.vectors import chain, number, only_where, previous, recast, run_ends, run_lengths, spread

_SQUARES_AN_EDGE = 64
_CACHED_SQUARES = 1 << 17


@dataclass(frozen=True)
class Grid:
    """Equal squares laid over the edges' range. Values and edges find their squares by the same
    rising function, so rounding can't misplace a value; only edges in its own square need comparing.
    """

    start: float
    scale: float
    edges_before: pl.Series
    edges: pl.Series
    halvings: int
    """The steps of a binary search among the edges of the most crowded square."""

    @classmethod
    def over(cls, edges: pl.Series) -> Grid | None:
        """None where the edges span no finite range of floats."""
        if not edges.dtype.is_numeric() or len(edges) < 2 or edges.dtype in (pl.Int128, pl.UInt128):
            return None
        start, span = float(edges[0]), float(edges[-1]) - float(edges[0])
        if not (math.isfinite(span) and span > 1e-290):
            return None
        last = max(min(_SQUARES_AN_EDGE * len(edges), _CACHED_SQUARES), len(edges))
        squares = _squares(edges, start, last / span, last)
        ends = run_ends(squares)
        crowds = run_lengths(ends)
        before = previous(spread(squares.filter(ends), crowds, last + 1, 0).cum_sum())
        halvings = int(number(crowds.max())).bit_length()
        padded = chain([edges, edges.upper_bound().new_from_index(0, 1 << halvings)])
        return cls(start, last / span, before, padded, halvings)

    def below(self, values: pl.Series) -> pl.Series:
        """How many edges are below each value."""
        count = self.edges_before[_squares(values, self.start, self.scale, len(self.edges_before) - 1)]
        for step in (1 << power for power in reversed(range(self.halvings))):
            count = (count + step).zip_with(values > self.edges.slice(step - 1)[count], count)
        return count


def _squares(values: pl.Series, start: float, scale: float, last: int) -> pl.Series:
    place = (values.cast(pl.Float64) - start) * scale
    return recast(only_where(place < last, only_where(place > 0, place), last), pl.UInt32)
