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
from polars_id3.vectors import (
    filled,
    keep,
    named,
    only_where,
    outer_sum,
    positions,
    previous,
    recast,
    run_ends,
    spread,
)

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

_FEW_CANDIDATES = 1000
_GLANCE = 16
_GAIN_STEPS = 1 << 35
_NEVER = 32 * _GAIN_STEPS


def in_contention(scope: Scope, found: pl.DataFrame) -> pl.DataFrame:
    """The candidates that could still win. They come by segment, in order of precedence."""
    if len(found) <= _FEW_CANDIDATES:
        return found
    block = scope.block
    if len(found) > max(_GLANCE * block.segments // 2, _GLANCE * _FEW_CANDIDATES):
        # A glance at a few candidates rules out most of the others.
        glance = positions(len(found) // _GLANCE) * _GLANCE
        best = _best_steps(block.segments, found["segment"][glance], found["gain"][glance])[0]
        least = _contest_best(scope, best)[0].cast(pl.Float64) / _GAIN_STEPS - (1 + 2 * TIE)
        found = keep(found, found["gain"] >= least[found["segment"]])
    best, steps, is_record = _best_steps(block.segments, found["segment"], found["gain"])
    to_beat, leads = _contest_best(scope, best)
    least = only_where(leads, to_beat, _NEVER)[found["segment"]]
    return keep(found, is_record & (steps + int(TIE * _GAIN_STEPS + 2) >= least))


def _best_steps(segments: int, segment: pl.Series, gain: pl.Series) -> tuple[pl.Series, pl.Series, pl.Series]:
    """Each segment's best gain and each candidate's own, in steps, and whether it beats all before it."""
    steps = recast((gain + 1.0) * _GAIN_STEPS, pl.Int64)
    best_so_far, is_record = _records(segment, steps)
    ends = run_ends(segment)
    return spread(segment.filter(ends), best_so_far.filter(ends), segments, 0), steps, is_record


def _contest_best(scope: Scope, best: pl.Series) -> tuple[pl.Series, pl.Series]:
    """By segment: the best of its contest, and whether its own best beats those of all earlier features."""
    block = scope.block
    count = len(block.features)
    if scope.per_feature or count == 1:
        return best, filled(True, len(best), pl.Boolean)
    places = sorted(range(count), key=block.features.__getitem__)
    by_node = outer_sum(positions(block.nodes), pl.Series(places, dtype=pl.UInt32) * block.nodes)
    best_so_far, is_record = _records(scope.node[by_node], best[by_node])
    leads = spread(by_node.filter(is_record), True, len(best), False, pl.Boolean)
    return best_so_far[scope.node * count + (count - 1)], leads


def _records(group: pl.Series, steps: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The running maximum within ascending groups, and where it rises."""
    floor = recast(group, pl.Int64) * _NEVER
    highest = (floor + steps).cum_max()
    return highest - floor, highest > previous(highest, -1)


def candidates(
    segment: pl.Series, gain: pl.Series, cut: pl.Series | int | None, **details: pl.Series | None
) -> pl.DataFrame:
    cuts = recast(cut, pl.Int64) if isinstance(cut, pl.Series) else filled(cut, len(gain), pl.Int64)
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
