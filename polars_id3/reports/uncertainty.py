"""Intervals and p-values, as expressions."""

from __future__ import annotations

import math

import polars as pl

_Z = 1.959963984540054
"""The normal quantile that leaves 2.5% on each side."""
_STUDENT_SERIES = (_Z, 2.372271, 2.822499, 2.555850, 1.589534, 1.406087)
"""Student's quantile in powers of 1 / df. The last term makes it exact at one degree of freedom."""


def rate_interval(rate: pl.Expr, size: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
    """Wilson's 95% interval for a rate among `size` observations."""
    return _lower_bound(rate, size), 1 - _lower_bound(1 - rate, size)


def _lower_bound(rate: pl.Expr, size: pl.Expr) -> pl.Expr:
    cases = rate * size
    wilson = cases * rate / (cases + _Z**2 / 2 + _Z * (cases * (1 - rate) + _Z**2 / 4).sqrt())
    # After three cases or fewer Wilson's bound is too high, and a one-sided Poisson bound takes over.
    poisson = rate * (1 - 1 / (9 * cases) - 1.645 / (3 * cases.sqrt())).clip(lower_bound=0.0) ** 3
    return pl.when(cases < 3.5).then(pl.min_horizontal(wilson, poisson)).otherwise(wilson)


def mean_interval(
    mean: pl.Expr, variance: pl.Expr, size: pl.Expr, skewness: pl.Expr
) -> tuple[pl.Expr, pl.Expr]:
    """Student's 95% interval for a mean of `size` observations, given that mean's uncorrected `variance`.

    A sample that misses a long tail has both a low mean and a low variance. So the side of the tail
    is widened by the first term of the Edgeworth expansion.
    """
    freedom = (size - 1).clip(lower_bound=1.0)
    quantile = pl.sum_horizontal(term / freedom**power for power, term in enumerate(_STUDENT_SERIES))
    error = pl.when(size > 1 + 1e-9).then((variance * size / (size - 1)).sqrt())
    lean = skewness * (2 * quantile**2 + 1) / (6 * size.sqrt())
    below, above = quantile - lean.clip(upper_bound=0.0), quantile + lean.clip(lower_bound=0.0)
    return mean - below * error, mean + above * error


def normal_score(chi_square: pl.Expr, freedom: pl.Expr) -> pl.Expr:
    """The normal deviate with the same upper tail, by the saddlepoint approximation.

    It keeps its order far beyond where a p-value underflows.
    """
    excess = chi_square / freedom - 1
    root = excess.sign() * (freedom * (excess - excess.log1p())).sqrt()
    adjusted = root + (excess * (freedom / 2).sqrt() / root).log() / root
    at_the_mean = (2 / freedom).sqrt() / 3
    return (
        pl.when(excess <= -1).then(-math.inf).when(excess.abs() < 1e-4).then(at_the_mean).otherwise(adjusted)
    )


def upper_tail(score: pl.Expr) -> pl.Expr:
    """The chance that a standard normal exceeds `score`, to 0.3% of itself however far out."""
    size = score.abs()
    tail = (
        (-size * size / 2).exp() / math.sqrt(2 * math.pi) / (0.661 * size + 0.339 * (size**2 + 5.51).sqrt())
    )
    return pl.when(score < 0).then(1 - tail.clip(upper_bound=0.5)).otherwise(tail.clip(upper_bound=0.5))
