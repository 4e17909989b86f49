"""Information measures of columns, as aggregating expressions."""

from __future__ import annotations

import math

import polars as pl

from polars_id3.dtypes import column
from polars_id3.errors import ID3Error, check_number
from polars_id3.measures.impurity import ENTROPY, GINI, TIE, Impurity


def bits_per_unit(base: float) -> float:
    """The bits in one unit of information to this base."""
    check_number("base", base, 0)
    if base is None or base <= 1:
        raise ID3Error(f"base={base!r} must be a number above 1")
    return math.log2(base)


def entropy(values: pl.Expr, base: float = 2) -> pl.Expr:
    return _impurity(ENTROPY, _nan_as_null(values)) / bits_per_unit(base)


def gini(values: pl.Expr) -> pl.Expr:
    return _impurity(GINI, _nan_as_null(values))


def joint_entropy(values: pl.Expr, other: str | pl.Expr, base: float = 2) -> pl.Expr:
    # Counting 64-bit hashes is faster than counting structs.
    pairs = pl.struct(a=_nan_as_null(values), b=_nan_as_null(_expression(other))).hash()
    # The product with zero gives the result the name of `values`.
    return values.len() * 0.0 + _impurity(ENTROPY, pairs) / bits_per_unit(base)


def conditional_entropy(values: pl.Expr, given: str | pl.Expr, base: float = 2) -> pl.Expr:
    return (joint_entropy(values, given, base) - entropy(_expression(given), base)).clip(lower_bound=0.0)


def gain(values: pl.Expr, given: str | pl.Expr, base: float = 2) -> pl.Expr:
    return (entropy(values, base) - conditional_entropy(values, given, base)).clip(lower_bound=0.0)


def gain_ratio(values: pl.Expr, given: str | pl.Expr, base: float = 2) -> pl.Expr:
    split_information = entropy(_expression(given), base)
    return ratio(gain(values, given, base), split_information)


def ratio(gained: pl.Expr, split_information: pl.Expr) -> pl.Expr:
    """Gain over split information; 0 for a split that divides nothing."""
    return pl.when(split_information > TIE * TIE).then(gained / split_information).otherwise(0.0)


def _expression(name: str | pl.Expr) -> pl.Expr:
    return column(name) if isinstance(name, str) else name


def _nan_as_null(values: pl.Expr) -> pl.Expr:
    return values.pipe_with_dtype(lambda same, dtype: same.fill_nan(None) if dtype.is_float() else same)


def _impurity(formula: Impurity, values: pl.Expr) -> pl.Expr:
    return values.unique_counts().implode().list.agg(formula.of_counts(pl.element())).clip(lower_bound=0.0)
