"""Entropy and Gini impurity, written once for the measures, the grower and the pruners.

Both are a function of a group's weight and of one term summed over its classes. That form
lets a scan over thresholds update the sum one class at a time.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cache
from typing import TypeVar

import polars as pl

from polars_id3.vectors import filled, number, only_where, positions

Values = TypeVar("Values", pl.Expr, pl.Series)

TIE = 1e-9
"""Scores this close are equal."""
_ROUNDING = 1e-13
_TINY = 1e-300
_TABULATED_COUNTS = 1 << 16


class Impurity(ABC):
    @abstractmethod
    def term(self, count: Values) -> Values:
        """What one class adds to the group's sum."""

    @abstractmethod
    def cost(self, weight: Values, terms: Values) -> Values:
        """A group's weight times its impurity, from the sum of its terms."""

    def of_counts(self, count: pl.Expr) -> pl.Expr:
        """The impurity of a group's class counts."""
        share = count.cast(pl.Float64) / count.cast(pl.Float64).sum()
        return self.cost(share.sum(), self.term(share).sum())

    def of_rows(self, counts: pl.Series, totals: pl.Series) -> pl.Series:
        """The impurity of each row of an Array of class counts."""
        shares = (counts / totals).reshape((-1,))
        terms = self.term(shares).reshape((len(counts), -1)).arr.sum()
        return self.cost(filled(1, len(terms), pl.UInt32), terms)


class Entropy(Impurity):
    """H = -sum(p log p), in bits."""

    def term(self, count: Values) -> Values:
        if (
            isinstance(count, pl.Series)
            and count.dtype == pl.UInt32
            and number(count.max()) < _TABULATED_COUNTS
        ):
            return _entropy_terms()[count].alias(count.name)
        return count * (count + _TINY).log(2)  # 0 log 0 is 0

    def cost(self, weight: Values, terms: Values) -> Values:
        return self.term(weight) - terms


class Gini(Impurity):
    """G = 1 - sum(p^2).

    Given a group's sum of residuals as its one count, the cost is the squared error up to a
    constant that cancels in every gain. So this formula also grows regression trees.
    """

    def term(self, count: Values) -> Values:
        count = count.cast(pl.Float64)
        return count * count

    def cost(self, weight: Values, terms: Values) -> Values:
        weight = weight.cast(pl.Float64)
        return weight - terms / (weight + _TINY)  # an empty group costs nothing


ENTROPY = Entropy()
GINI = Gini()


@cache
def _entropy_terms() -> pl.Series:
    """Looking up a small whole count's term is ten times faster than taking its logarithm."""
    return ENTROPY.term(positions(_TABULATED_COUNTS).cast(pl.Float64))


def impurity_of(criterion: str) -> Impurity:
    return ENTROPY if criterion in ("gain", "gain_ratio") else GINI


def without_noise(gain: pl.Series) -> pl.Series:
    """A split that gains nothing scores 0, and not a rounding error."""
    return only_where(gain > _ROUNDING, gain)
