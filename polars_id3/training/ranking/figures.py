"""The columns that `gains` and `candidates` share, however the gains were found."""

from __future__ import annotations

import polars as pl

from polars_id3.measures.information import gain_ratio

FIGURES = {
    "feature": pl.String(),
    **dict.fromkeys(["entropy", "conditional_entropy", "gain", "gain_ratio", "threshold"], pl.Float64()),
    "threshold_text": pl.String(),
}

_ROUNDING = 1e-13
_GAIN, _ENTROPY = pl.col("gain"), pl.col("entropy")
GAIN_SHARE = pl.when(_ENTROPY > 0).then(_GAIN / _ENTROPY).otherwise(0.0)


def best_first(scores: pl.LazyFrame, *nodes: pl.Expr | str) -> pl.LazyFrame:
    """Node by node, with the figures that follow from `entropy`, `gain` and `information`.

    Ties keep the order of the columns, which `feature` gives by position.
    """
    scores = scores.with_columns(gain=pl.when(GAIN_SHARE > _ROUNDING).then(_GAIN).otherwise(0.0))
    return scores.sort(*nodes, -GAIN_SHARE.round(9), "feature", nulls_last=True).with_columns(
        conditional_entropy=_ENTROPY - _GAIN, gain_ratio=gain_ratio(_GAIN, pl.col("information"))
    )


def feature_name(names: list[str]) -> pl.Expr:
    return pl.lit(pl.Series("feature", names)).gather(pl.col("feature"))


def effective_cases(rows: pl.Expr, evenness: pl.Expr | float) -> pl.Expr:
    """What rows of unequal importance are worth. `evenness` is mean(weight)^2 / mean(weight^2)."""
    return 1 + (rows - 1) * evenness
