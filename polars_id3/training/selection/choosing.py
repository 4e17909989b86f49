"""The rule that picks each root's way to grow, prune and smooth from its trials."""

from __future__ import annotations

import polars as pl

from polars_id3.training.selection.trials import STEPS_A_DECADE
from polars_id3.training.spec.options import Options, Scoring

_NEAR_TIE = 0.25
"""In standard errors of the least loss."""
_NEAR_TIE_IN_LOG_LOSS: dict[Scoring, float] = {"error": 0.25, "log_loss": 0.02}
"""A little less log loss is worth many more leaves only if it is the aim."""
_BEYOND_THE_FOLDS = 3
"""Steps past the strength at which the folds' trees are whole, or gone."""


def best_trials(
    trials: pl.DataFrame, cases: pl.Series, leaf_penalty: float, options: Options
) -> pl.DataFrame:
    """For each `root` that has trials: its `grower`, its `smoothing`, and its `confidence` or `ccp_alpha`.

    Among near ties in error the better probabilities win, and among near ties in those, the smaller tree.
    Each leaf counts as `leaf_penalty` of a held-out error.
    """
    count, weight = pl.col("cases"), pl.col("weight")
    trials = trials.with_columns(
        pl.col("error", "log_loss").clip(lower_bound=0.0), cases=cases[trials["root"]]
    )

    scoring, error = options.scoring, pl.col("error")
    an_error = error.min().over("root") / count if options.is_regression else weight / count
    trials = trials.with_columns(error + an_error * pl.col("leaves") * leaf_penalty)

    def nearly_least(name: str, standard_error: pl.Expr) -> pl.Expr:
        loss, near = pl.col(name), _NEAR_TIE if name == "error" else _NEAR_TIE_IN_LOG_LOSS[scoring]
        return (loss <= loss.min() + standard_error * near + loss.max() * 1e-12).over("root")

    least_error, most_error = pl.col("error").min(), pl.col("most_error").max()
    rate = (least_error / most_error).fill_nan(0.0).clip(0.0, 1.0)
    if options.is_regression:
        trials = trials.filter(nearly_least("error", least_error * (2 / count).sqrt()))
    else:
        if scoring == "error":
            trials = trials.filter(nearly_least("error", most_error * (rate * (1 - rate) / count).sqrt()))
        trials = trials.filter(
            nearly_least("log_loss", (pl.col("log_loss").min() * weight.max() / count).sqrt())
        )
    # Several strengths may prune the folds' trees alike. The middle one is the safest for the whole.
    first, last = pl.col("step"), pl.col("last_step")
    middle = pl.coalesce((first + last + 1) // 2, first + _BEYOND_THE_FOLDS, last - _BEYOND_THE_FOLDS)
    ccp_alpha = (10.0 ** (middle / STEPS_A_DECADE)).round_sig_figs(3).fill_null(0.0)
    ranked = trials.sort("leaves", pl.col("log_loss").round_sig_figs(9), "grower", "confidence", "smoothing")
    return ranked.unique("root", keep="first").select(
        "root",
        "grower",
        "smoothing",
        "confidence",
        ccp_alpha=pl.when(pl.col("confidence").is_null()).then(ccp_alpha),
    )
