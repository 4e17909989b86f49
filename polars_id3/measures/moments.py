"""Means and sums of squares, in a form that pools without cancelling."""

from __future__ import annotations

import polars as pl

LARGEST_QUANTITY = 1e140  # sums of squares must stay finite


def moments(value: pl.Expr, weight: pl.Expr | None) -> list[pl.Expr]:
    """A group's `mean`, and the sum of `squares` around it."""
    if weight is None:
        return [value.mean().alias("mean"), (value.var(ddof=0) * pl.len()).alias("squares")]
    mean = (value * weight).sum() / weight.sum()
    return [mean.alias("mean"), ((value - mean) ** 2 * weight).sum().alias("squares")]


def pooled_moments(weight: pl.Expr) -> list[pl.Expr]:
    """The `mean` and `squares` of groups taken together, from each one's own."""
    mean, squares = moments(pl.col("mean"), weight)
    return [mean, squares + pl.col("squares").sum()]


def cubes(value: pl.Expr, weight: pl.Expr, squares: pl.Expr | float = 0.0) -> pl.Expr:
    """The sum of cubes around the mean. If values are themselves means, their own cubes must be added."""
    offset = value - (value * weight).sum() / weight.sum()
    return (offset * (offset * offset * weight + 3 * squares)).sum().alias("cubes")
