"""Candidate splits, and the rule that picks among them.

A candidate has a `segment`, a `gain` and a `cut`, which also orders a feature's candidates
for ties. An ordered one has the last `code` on its left and the `next_code` on its right.
It may have a split `information`, the branch that nulls join (`null_with`), the codes of a
subset (`members`), and the number of cuts that were admissible (`trials`).
"""

from __future__ import annotations

import polars as pl

from polars_id3.measures.impurity import TIE
from polars_id3.training.scope import Known, Scope, split_information
from polars_id3.vectors import filled, keep, named, positions, previous, run_ends, spread, transposed

LEFT, RIGHT = 1, 2
"""The branches of an ordered split. Branch 0 is always the nulls'."""

SPLIT_SCHEMA: dict[str, pl.DataType | type[pl.DataType]] = {
    "feature": pl.UInt32,
    "gain": pl.Float64,
    "cut": pl.Int64,
    "code": pl.UInt32,
    "next_code": pl.UInt32,
    "null_with": pl.UInt32,
    "members": pl.List(pl.UInt32),
}
"""What the grower needs of a candidate to make its split."""

_FEW_CANDIDATES = 400
_GAIN_STEPS = 1 << 35


def in_contention(scope: Scope, found: pl.DataFrame) -> pl.DataFrame:
    """The candidates that could still win. They come by segment, in order of precedence."""
    if len(found) <= _FEW_CANDIDATES:
        return found
    segment, position = found["segment"], positions(len(found))
    steps = ((found["gain"] + 1.0) * _GAIN_STEPS).cast(pl.UInt64, wrap_numerical=True)
    key = segment.cast(pl.UInt64) * (32 * _GAIN_STEPS) + steps
    # A candidate that is no better than an earlier one of its segment can't win.
    is_record = key > previous(key.cum_max())
    segment, steps, position = (values.filter(is_record) for values in (segment, steps, position))
    ends, block = run_ends(segment), scope.block
    best = spread(segment.filter(ends), steps.filter(ends), block.segments, 0)
    if not scope.per_feature:
        by_node = best[transposed(1, len(block.features), block.nodes)]
        best = by_node.reshape((block.nodes, -1)).arr.max()
    return found[position.filter(steps + int(TIE * _GAIN_STEPS + 2) >= best[scope.contest(segment)])]


def candidates(
    segment: pl.Series, gain: pl.Series, cut: pl.Series | int | None, **details: pl.Series | None
) -> pl.DataFrame:
    cuts = cut.cast(pl.Int64) if isinstance(cut, pl.Series) else filled(cut, len(gain), pl.Int64)
    present = {name: values for name, values in details.items() if values is not None}
    return named(segment=segment, gain=gain, cut=cuts, **present)


def missingness_candidates(scope: Scope, known: Known) -> list[pl.DataFrame]:
    """The splits that only ask whether a value is there."""
    if known.undivided is None or known.null_share is None:
        return []
    segment, share = known.undivided["segment"], known.undivided["share"]
    null_share, least = known.null_share[segment], scope.least_share[segment]
    found = candidates(
        segment,
        known.before[segment] - known.undivided["cost"],
        None,
        information=split_information(share, null_share) if scope.per_feature else None,
    )
    return [keep(found, (share >= least) & (null_share >= least))]
