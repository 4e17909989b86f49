"""Candidate splits, and the rule that picks among them.

A candidate has a `segment`, a `gain` and a `cut`, which also orders a feature's candidates
for ties. It may have a split `information`, the branch that nulls join (`null_with`), the
codes of a subset (`members`), and the number of cuts that were admissible (`trials`).
"""

from __future__ import annotations

from typing import Any

import polars as pl

from polars_id3.measures.impurity import TIE
from polars_id3.training.scope import Known, Scope, split_information
from polars_id3.vectors import filled, positions

LEFT, RIGHT = 1, 2
"""The branches of an ordered split. Branch 0 is always the nulls'."""


def contenders(contest: pl.Series, gain: pl.Series) -> pl.Series:
    """The positions of the candidates that could still win a tie. They come in order of precedence."""
    scores = pl.DataFrame(
        [contest.alias("contest"), gain.alias("gain"), positions(len(gain)).alias("position")]
    )
    near = scores.filter(pl.col("gain") >= pl.col("gain").max().over("contest") - TIE)
    # Of equal gains only the first can win, and in small nodes most are equal.
    is_best = pl.col("gain") == pl.col("gain").max().over("contest")
    return near.filter(pl.col("position") <= pl.when(is_best).then("position").min().over("contest"))[
        "position"
    ]


def candidates(segment: pl.Series, gain: pl.Series, cut: pl.Series | int | None, **details: Any) -> pl.DataFrame:
    cuts = cut.cast(pl.Int64) if isinstance(cut, pl.Series) else filled(cut, len(gain), pl.Int64)
    present = {name: values for name, values in details.items() if values is not None}
    return pl.DataFrame({"segment": segment, "gain": gain, "cut": cuts, **present})


def missingness_candidates(scope: Scope, known: Known) -> list[pl.DataFrame]:
    """The splits that only ask whether a value is there."""
    if known.undivided is None or known.null_share is None:
        return []
    segment, share = known.undivided["segment"], known.undivided["share"]
    null_share, least = known.null_share.gather(segment), scope.least_share.gather(segment)
    found = candidates(
        segment,
        known.before.gather(segment) - known.undivided["cost"],
        None,
        information=split_information(share, null_share) if scope.per_feature else None,
    )
    return [found.filter((share >= least) & (null_share >= least))]
