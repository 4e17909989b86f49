"""Candidate splits, and the rule that picks among them.

A candidate has a `segment`, a `gain` and a `cut`, which also orders a feature's candidates
for ties. An ordered one has the last `code` on its left and the `next_code` on its right.
It may have a split `information`, the branch that nulls join (`null_with`), the codes of a
subset (`members`), and the number of cuts that were admissible (`trials`).
"""

from __future__ import annotations

import polars as pl

from polars_id3.measures.impurity import TIE
from polars_id3.training.splitting.segments import Bar, Known, Scope, split_information
from polars_id3.vectors import (
    divide,
    filled,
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


def in_contention(scope: Scope, found: pl.DataFrame) -> pl.DataFrame:
    """The candidates that could still win. They come by segment, in order of precedence."""
    if len(found) <= _FEW_CANDIDATES:
        return found
    if scope.bar is None:
        return _leaders(found, "segment")
    if scope.bar.gains is None and len(found) > _GLANCE * max(scope.block.segments // 2, _FEW_CANDIDATES):
        # A glance at a few sets a bar that most of the others miss.
        _best_of_nodes(scope, scope.bar, gather(found, positions(len(found) // _GLANCE) * _GLANCE))
    if (gains := scope.bar.gains) is not None:
        found = keep(found, found["gain"] >= (gains[scope.node] - 2 * TIE)[found["segment"]])
    return found if len(found) <= _FEW_CANDIDATES else _best_of_nodes(scope, scope.bar, found)


def _best_of_nodes(scope: Scope, bar: Bar, found: pl.DataFrame) -> pl.DataFrame:
    """The leaders of each node, whose gains raise the bar."""
    block, found = scope.block, _leaders(found, "segment")
    place, node = divide(found["segment"], block.nodes)
    if len(block.features) > 1:
        feature = pl.Series(block.features, dtype=pl.UInt64)[place]
        order = sorting_order(recast(node, pl.UInt64) * (max(block.features) + 1) + feature)
        found = _leaders(gather(found.hstack([node.alias("node")]), order), "node")
        found, node = found.drop("node"), found["node"]
    gains = filled(-1.0, block.nodes, pl.Float64) if bar.gains is None else bar.gains.clone()
    bar.gains = gains.scatter(node, found["gain"])
    return found


def _leaders(found: pl.DataFrame, contest: str) -> pl.DataFrame:
    """Those that beat all before them in their contest, and come within a tie of its best."""
    if run_ends(found[contest]).all():
        return found
    gain = recast((found["gain"] + 1.0) * _GAIN_STEPS, pl.Int64)
    key = recast(found[contest], pl.Int64) * (32 * _GAIN_STEPS) + gain
    is_record = key > previous(key.cum_max(), -1)
    found, key = keep(found, is_record), key.filter(is_record)
    return keep(found, key + int(TIE * _GAIN_STEPS + 2) >= run_lasts(key, run_ends(found[contest])))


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
