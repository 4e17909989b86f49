"""What a split gains on average when the target is shuffled: the part of a gain that is luck.

`sizes` has a row for the branches of each size in a split: their `cases`, the `share` of the node's weight
that they hold together, and the node's `total` cases. The columns in `node` and `feature` name the split.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import polars as pl

_SERIES_FROM = 5
"""From this expected count, three terms of a series are within 1% of the exact sum."""
_SCALE, _SLOPE = 8.75, 0.103
"""Fitted to simulations of 14 to 2,000 rows and 2 to 10 classes, with a mean error of 7%."""

_CASES, _TOTAL, _MEMBERS = pl.col("cases"), pl.col("total"), pl.col("members")
_CELL = ("cases", "total", "members")


def entropy_by_chance(sizes: pl.LazyFrame, priors: pl.LazyFrame, node: Sequence[str]) -> pl.LazyFrame:
    """Each split's `chance` gain in bits. `priors` has each node's classes, with their `prior`."""
    # The joins are on floats, so their two sides must come from one computation.
    sizes = sizes.cache()
    by_size = sizes.select(*node, "cases", "total").unique().join(priors, on=node, nulls_equal=True)
    cells = by_size.with_columns(members=pl.col("prior") * _TOTAL).cache()
    lost = (
        cells.join(_excess(cells.select(_CELL).unique()), on=_CELL)
        .group_by(*node, "cases")
        .agg(lost=(pl.col("excess") / _CASES).sum() / math.log(2))
    )
    return _added_up(sizes.join(lost, on=[*node, "cases"], nulls_equal=True), node)


def variance_by_chance(sizes: pl.LazyFrame, node: Sequence[str]) -> pl.LazyFrame:
    """Each split's `chance` gain, as a share of the node's variance."""
    lost = pl.when(_TOTAL > 1).then((_TOTAL - _CASES) / (_TOTAL - 1) / _CASES).otherwise(0.0)
    return _added_up(sizes.with_columns(lost=lost), node)


def bonus_of_cuts(one_cut: pl.Expr, cuts: pl.Expr, unit: pl.Expr) -> pl.Expr:
    """What the best of many cuts gains over one, whose gain is about `unit` times a chi-squared variable."""
    return _SCALE * (one_cut.clip(lower_bound=0.0) * unit).sqrt() * (_SLOPE * cuts.log()).log1p()


def _added_up(sizes: pl.LazyFrame, node: Sequence[str]) -> pl.LazyFrame:
    return sizes.group_by(*node, "feature").agg(chance=(pl.col("share") * pl.col("lost")).sum())


def _excess(cells: pl.LazyFrame) -> pl.LazyFrame:
    """E[m ln m] - E[m] ln E[m], where m of a class's members are among some cases drawn from the total."""
    mean = _CASES * (_MEMBERS / _TOTAL)
    variance = mean * (1 - _MEMBERS / _TOTAL) * ((_TOTAL - _CASES) / (_TOTAL - 1))
    skew = (1 - 2 * _CASES / _TOTAL) * (_TOTAL - 2 * _MEMBERS) / (_TOTAL - 2)
    series = variance / mean * (1 / 2 - skew / (6 * mean) + variance / mean / (4 * mean))

    least, m, is_large = (_CASES + _MEMBERS - _TOTAL).clip(lower_bound=0.0), pl.col("m"), mean >= _SERIES_FROM
    span = pl.min_horizontal(_CASES - least, _MEMBERS - least, 4 + 3.5 * mean).round(6).ceil()
    steps = pl.when(is_large).then(0).otherwise(span.clip(lower_bound=0)).cast(pl.Int64)
    # The hypergeometric chance of m over that of m - 1.
    odds = (_CASES - m + 1) * (_MEMBERS - m + 1) / (m * (_TOTAL - _CASES - _MEMBERS + m))
    chance, chances = pl.col("chance"), pl.col("chance").sum()
    exact = pl.col("terms") - _m_ln_m(m)
    return (
        cells.with_columns(step=pl.int_ranges(steps + 1))
        .explode("step")
        .with_columns(m=least + pl.col("step"))
        .with_columns(chance=pl.when(pl.col("step") > 0).then(odds).otherwise(1.0), term=_m_ln_m(m))
        .with_columns(chance.cum_prod().over(_CELL, order_by="step"))
        .group_by(_CELL)
        .agg(m=(chance * m).sum() / chances, terms=(chance * pl.col("term")).sum() / chances)
        .select(*_CELL, excess=pl.when(is_large).then(series).otherwise(exact))
    )


def _m_ln_m(m: pl.Expr) -> pl.Expr:
    return pl.when(m > 0).then(m * m.log()).otherwise(0.0)
