"""Finding values' buckets by arithmetic and two lookups, several times faster than by binary search."""

from __future__ import annotations

import math
from dataclasses import dataclass

import polars as pl

from polars_id3.vectors import number, positions

_SQUARES_AN_EDGE = 64
_MOST_EDGES = 1 << 11
_MOST_EDGES_A_SQUARE = 3


@dataclass(frozen=True)
class Grid:
    """Equal squares laid over the edges' range. Values and edges find their squares by the same
    rising function, so rounding can't misplace a value; only edges in its own square need comparing.
    """

    start: float
    scale: float
    edges_before: pl.Series
    edges: pl.Series
    comparisons: int

    @classmethod
    def over(cls, edges: pl.Series) -> Grid | None:
        """None where the edges are too many or too uneven for a grid to help."""
        if not (edges.dtype.is_numeric() and 1 < len(edges) <= _MOST_EDGES) or edges.dtype in (
            pl.Int128,
            pl.UInt128,
        ):
            return None
        start, span = float(edges[0]), float(edges[-1]) - float(edges[0])
        if not (math.isfinite(span) and span > 1e-290):
            return None
        last = _SQUARES_AN_EDGE * len(edges)
        squares = _squares(edges, start, last / span, last)
        crowd = int(number(squares.rle().struct.field("len").max()))
        if crowd > _MOST_EDGES_A_SQUARE:
            return None
        before = squares.search_sorted(positions(last + 1), side="left")
        return cls(start, last / span, before, edges.clone().append(edges.upper_bound()).rechunk(), crowd)

    def below(self, values: pl.Series) -> pl.Series:
        """How many edges are below each value."""
        count = self.edges_before[_squares(values, self.start, self.scale, len(self.edges_before) - 1)]
        for _ in range(self.comparisons):
            count += (values > self.edges[count]).cast(pl.UInt32)
        return count


def _squares(values: pl.Series, start: float, scale: float, last: int) -> pl.Series:
    place = (values.cast(pl.Float64) - start) * scale
    return place.set(place < 0, 0).set(place > last, last).cast(pl.UInt32, wrap_numerical=True)
