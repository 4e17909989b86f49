"""Entropy and Gini impurity in the form that large tables need. `information` has the plain one.

Both are a function of a group's weight and of one term summed over its classes. That form
lets a scan over thresholds update the sum one class at a time.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache, reduce
from itertools import accumulate
from operator import add, mul
from typing import Literal, TypeAlias, TypeVar

import polars as pl

from polars_id3.measures import information
from polars_id3.vectors import indicator, number, only_where, positions

Values = TypeVar("Values", pl.Expr, pl.Series)

TIE = 1e-9
"""Gains that differ by less than this share of their node's impurity are equal."""
_ROUNDING = 1e-13
_TINY = 1e-300
_MOST_TABLED_BITS = 21


class Impurity(ABC):
    """The search is exact for any impurity that keeps to these rules.

    It is concave in the classes' shares. Scaling all counts scales `cost` alike, and an empty group costs 0.
    Counts may be shares, floats or unsigned integers. A group's terms add up, in size, to at most the term
    of its weight plus that weight times log2 of the number of classes.
    """

    @abstractmethod
    def of_counts(self, count: pl.Expr) -> pl.Expr:
        """The impurity of a group's class counts, by the plain formula."""

    @abstractmethod
    def term(self, count: Values) -> Values:
        """What one class adds to the group's sum."""

    @abstractmethod
    def cost(self, weight: Values, terms: Values) -> Values:
        """A group's weight times its impurity, from the sum of its terms."""

    def cost_of_classes(self, weight: pl.Series, counts: Sequence[pl.Series]) -> pl.Series:
        """The same, from a column for each class."""
        return self.cost(weight, reduce(add, map(self.term, counts)))

    def of_rows(self, counts: pl.Series, totals: pl.Series) -> pl.Series:
        """The impurity of each row of an Array of class counts."""
        shares = (counts / only_where(totals > 0, totals, 1.0)).reshape((-1,))
        terms = self.term(shares).reshape((len(counts), -1)).arr.sum()
        return self.cost(indicator(totals > 0, pl.UInt32), terms)


class Entropy(Impurity):
    def of_counts(self, count: pl.Expr) -> pl.Expr:
        return information.entropy(count.cast(pl.Float64))

    def term(self, count: Values) -> Values:
        if isinstance(count, pl.Series) and count.dtype == pl.UInt32:
            bits = int(number(count.max())).bit_length()
            if bits <= _MOST_TABLED_BITS:
                return _entropy_terms(bits)[count].alias(count.name)
        return count * (count + _TINY).log(2)  # 0 log 0 is 0

    def cost(self, weight: Values, terms: Values) -> Values:
        return self.term(weight) - terms


class Gini(Impurity):
    """Given a group's sum of residuals as its one count, the cost is the squared error up to a
    constant that cancels in every gain. So this formula also grows regression trees.
    """

    def of_counts(self, count: pl.Expr) -> pl.Expr:
        return information.gini(count.cast(pl.Float64))

    def term(self, count: Values) -> Values:
        count = count.cast(pl.Float64)
        return count * count

    def cost(self, weight: Values, terms: Values) -> Values:
        weight = weight.cast(pl.Float64)
        return weight - terms / (weight + _TINY)  # an empty group costs nothing

    def cost_of_classes(self, weight: pl.Series, counts: Sequence[pl.Series]) -> pl.Series:
        # Adding up the pairs of unlike classes cancels nothing, so a rare class keeps its digits.
        floats = [count.cast(pl.Float64) for count in counts]
        pairs: pl.Series = reduce(add, map(mul, accumulate(floats[:-1]), floats[1:]))
        return (pairs + pairs) / (weight + _TINY)

    def of_rows(self, counts: pl.Series, totals: pl.Series) -> pl.Series:
        share = (counts / only_where(totals > 0, totals, 1.0)).reshape((-1,))
        return (share - share * share).reshape((len(counts), -1)).arr.sum()


class NearErrors(Impurity):
    """Nearly the share outside the heaviest class, for which the 8-norm of the shares stands in."""

    def of_counts(self, count: pl.Expr) -> pl.Expr:
        return self.cost(pl.lit(1.0), self.term(count / count.sum()).sum())

    def term(self, count: Values) -> Values:
        for _ in range(3):
            count = GINI.term(count)
        return count

    def cost(self, weight: Values, terms: Values) -> Values:
        return weight - terms.abs().sqrt().sqrt().sqrt()


ENTROPY = Entropy()
GINI = Gini()
NEAR_ERRORS = NearErrors()

CriterionName: TypeAlias = Literal["gain", "gain_ratio", "gini", "variance"]
IMPURITIES = dict[str, Impurity](gain=ENTROPY, gain_ratio=ENTROPY, gini=GINI, variance=GINI)
"""For each value of the option `criterion`. Saved trees name theirs."""


@cache
def _entropy_terms(bits: int) -> pl.Series:
    """Looking up a whole count's term is ten times faster than taking its logarithm.

    Benchmark: peers, "300k floats, ID3 fully grown".
    """
    return ENTROPY.term(positions(1 << bits).cast(pl.Float64))


def without_noise(gain: pl.Series, impurity: pl.Series | float = 1.0) -> pl.Series:
    """A split that gains nothing scores 0, and not a rounding error."""
    return only_where(gain > impurity * _ROUNDING, gain)
