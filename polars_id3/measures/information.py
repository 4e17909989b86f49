"""Entropy, gain and gain ratio of a count table, as the textbook has them.

A count table has a row for each `value` of a feature and each class `label`, with their `count`, which is
above 0. Its other columns say which split the row is about: the feature, and perhaps a node or a group.
"""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

COUNT = pl.col("count")


def entropy(count: pl.Expr) -> pl.Expr:
    """Bits of uncertainty in a group's counts."""
    share = count / count.sum()
    return -(share * share.log(2)).sum()


def gini(count: pl.Expr) -> pl.Expr:
    """The chance that two draws from a group's counts differ."""
    share = count / count.sum()
    return (share * (1 - share)).sum()


def gain_ratio(gain: pl.Expr, split_information: pl.Expr) -> pl.Expr:
    """Gain for each bit that the split itself spends; 0 for a split that divides nothing."""
    return pl.when(split_information > 1e-18).then(gain / split_information).otherwise(0.0)


def branches(counts: pl.LazyFrame, split: Sequence[str], impurity: pl.Expr, *more: pl.Expr) -> pl.LazyFrame:
    """Each value's branch, with its `count` and its `impurity`."""
    return counts.group_by(*split, "value", maintain_order=True).agg(COUNT.sum(), *more, impurity=impurity)


def splits(branches: pl.LazyFrame, split: Sequence[str], *more: pl.Expr) -> pl.LazyFrame:
    """Each split's `count`, the mean impurity that is `remaining` in its branches, and its `information`."""
    return branches.group_by(*split, maintain_order=True).agg(
        COUNT.sum(),
        *more,
        remaining=(COUNT * pl.col("impurity")).sum() / COUNT.sum(),
        information=entropy(COUNT),
    )


def gains(counts: pl.LazyFrame, split: Sequence[str], *more: pl.Expr) -> pl.LazyFrame:
    """Each split's `entropy`, `conditional_entropy`, `gain` and `gain_ratio`, and any `more` figures."""
    classes = counts.group_by(*split, "label").agg(COUNT.sum())
    before = classes.group_by(*split).agg(entropy=entropy(COUNT))
    after = splits(branches(counts, split, entropy(COUNT)), split, *more)
    gain = (pl.col("entropy") - pl.col("conditional_entropy")).clip(lower_bound=0.0)
    return (
        after.rename({"remaining": "conditional_entropy"})
        .join(before, on=split, nulls_equal=True)
        .with_columns(gain=gain, gain_ratio=gain_ratio(gain, pl.col("information")))
    )
