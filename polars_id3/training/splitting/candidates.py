"""Candidate splits, and the rule that picks among them.

A candidate has a `segment`, a `gain` as a share of its node's impurity, and a `cut`, which also orders a
feature's candidates for ties. It may have any other column of SPLITS.
"""

from __future__ import annotations

import polars as pl

from polars_id3.measures.impurity import TIE
from polars_id3.training.spec.frames import SIZE, WEIGHT
from polars_id3.training.splitting.admissible import Limits
from polars_id3.training.splitting.segments import Known, Segments
from polars_id3.vectors import (
    filled,
    following,
    gather,
    keep,
    named,
    positions,
    previous,
    recast,
    run_ends,
    run_lasts,
    sorting_order,
)

_GAIN_STEPS = 1 << 35


def candidates(
    segment: pl.Series, gain: pl.Series, cut: pl.Series | int | None, **details: pl.Series | None
) -> pl.DataFrame:
    cuts = recast(cut, pl.Int64) if isinstance(cut, pl.Series) else filled(cut, len(gain), pl.Int64)
    present = {name: values for name, values in details.items() if values is not None}
    return named(segment=segment, gain=gain, cut=cuts, **present)


def missingness_candidates(segments: Segments, known: Known) -> list[pl.DataFrame]:
    """The splits that only ask whether a value is there."""
    rest, nulls, limits = known.undivided, known.aside, Limits(segments, known)
    if rest is None or nulls is None:
        return []
    segment = rest["segment"]
    gain = segments.relative(segment, known.before[segment] - rest["cost"])
    found = candidates(segment, gain, None, information=segments.information(known, segment, rest[WEIGHT]))
    for side in (rest, gather(nulls, segment)) if limits.on_size else ():
        gain = gain.set(limits.is_light(segment, side[WEIGHT], side[SIZE]), None)
    return [keep(found, gain.is_not_null())]


def first_best(found: pl.DataFrame, contest: str, score: str = "gain") -> pl.DataFrame:
    """Among the scores within a tie of each contest's best: the first feature, then the lowest cut."""
    ranked = named(contest=found[contest], score=found[score], at=positions(len(found)))
    contests, scores, at = ranked.sort("contest", "score", multithreaded=False)
    ends = run_ends(contests)
    near = at.filter(scores >= run_lasts(scores, ends) - TIE)
    if len(near) > ends.sum():
        precedence = (contest, "feature", "cut", "null_with")
        tied = named(at=near, **{name: found[name][near] for name in precedence})
        near, contests, *_ = tied.sort(precedence, multithreaded=False)
        near = near.filter(previous(run_ends(contests), True))
    return gather(found, near)


def in_contention(segments: Segments, found: pl.DataFrame) -> pl.DataFrame:
    """The candidates that `first_best` could still pick. They come by segment, in order of precedence.

    Benchmark: peers, "300k floats".
    """
    block, few = segments.block, segments.data.budget.switches.candidates_to_thin
    found = found if len(found) <= few else _leaders(found, "segment")
    if segments.rules.per_feature or len(found) <= few or len(block.features) == 1:
        return found
    node, feature = segments.node[found["segment"]], segments.feature[found["segment"]]
    order = sorting_order(recast(node, pl.UInt64) * (max(block.features) + 1) + feature)
    return _leaders(gather(found.hstack([node.alias("node")]), order), "node").drop("node")


def _leaders(found: pl.DataFrame, contest: str) -> pl.DataFrame:
    """Those that beat all before them in their contest, and come within a tie of its best."""
    contests, gain, at = found[contest], found["gain"], positions(len(found))
    if (ends := run_ends(contests)).all():
        return found
    # A running maximum is slow, so first drop those that a neighbour beats.
    rises, stays = gain > previous(gain), gain + 2 * TIE >= following(gain, 0)
    is_peak = (rises | previous(ends, True)) & (stays | ends)
    contests, gain, at = (each.filter(is_peak) for each in (contests, gain, at))
    key = recast(contests, pl.Int64) * (32 * _GAIN_STEPS) + recast((gain + 1.0) * _GAIN_STEPS, pl.Int64)
    is_record = key > previous(key.cum_max(), -1)
    contests, key, at = (each.filter(is_record) for each in (contests, key, at))
    return gather(found, at.filter(key + int(TIE * _GAIN_STEPS + 2) >= run_lasts(key, run_ends(contests))))
