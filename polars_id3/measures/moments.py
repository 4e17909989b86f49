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


def pooled_cubes(weight: pl.Expr) -> pl.Expr:
    """The same for the sum of `cubes` around the mean."""
    offset = pl.col("mean") - (pl.col("mean") * weight).sum() / weight.sum()
    return (pl.col("cubes") + offset * (offset * offset * weight + 3 * pl.col("squares"))).sum()
