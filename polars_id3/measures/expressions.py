"""Information measures of columns, as aggregating expressions.

Each starts from `unique_counts`, which streams: its memory grows with the distinct values, not the rows.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import polars as pl

from polars_id3.dtypes import column
from polars_id3.errors import ID3Error, check_number
from polars_id3.measures import information


def bits_per_unit(base: float) -> float:
    """The bits in one unit of information to this base."""
    check_number("base", base, 0)
    if base is None or base <= 1:
        raise ID3Error(f"base={base!r} must be a number above 1")
    return math.log2(base)


def entropy(values: pl.Expr, base: float = 2) -> pl.Expr:
    """How uncertain a column's value is. Null is one more value, and NaN counts as null.

    Examples
    --------
    >>> pl.DataFrame({"y": ["p", "p", "q", None]}).select(pl.col("y").id3.entropy()).item()
    1.5
    """
    return _bits(_nan_as_null(values)) / bits_per_unit(base)


def gini(values: pl.Expr) -> pl.Expr:
    """The chance that two rows, drawn with replacement, differ.

    Examples
    --------
    >>> pl.DataFrame({"y": ["p", "q"]}).select(pl.col("y").id3.gini()).item()
    0.5
    """
    counts = _nan_as_null(values).unique_counts().cast(pl.Float64)
    pairs = counts.sum().pow(2)
    return ((pairs - counts.pow(2).sum()) / pairs).fill_nan(0.0)


def joint_entropy(values: pl.Expr, other: str | pl.Expr, base: float = 2) -> pl.Expr:
    """The entropy of two columns' pairs of values.

    Examples
    --------
    >>> pl.DataFrame({"y": list("ppqq"), "x": list("abab")}).select(pl.col("y").id3.joint_entropy("x")).item()
    2.0
    """
    return _for_each_pair(_joint_bits, values, other) / bits_per_unit(base)


def conditional_entropy(values: pl.Expr, given: str | pl.Expr, base: float = 2) -> pl.Expr:
    """The entropy that is left once another column's value is known.

    Examples
    --------
    >>> frame = pl.DataFrame({"y": list("ppqp"), "x": list("aabb")})
    >>> frame.select(pl.col("y").id3.conditional_entropy("x")).item()
    0.5
    """
    return _for_each_pair(_bits_left, values, given) / bits_per_unit(base)


def gain(values: pl.Expr, given: str | pl.Expr, base: float = 2) -> pl.Expr:
    """The entropy that another column removes. If either side selects several columns, each gets a result.

    Examples
    --------
    >>> frame = pl.DataFrame({"a": [1, 1, 2, 2], "b": [1, 2, 1, 2], "y": list("ppqq")})
    >>> frame.select(pl.selectors.numeric().id3.gain("y")).to_dicts()
    [{'a': 1.0, 'b': 0.0}]
    """
    return _for_each_pair(_bits_gained, values, given) / bits_per_unit(base)


def gain_ratio(values: pl.Expr, given: str | pl.Expr, base: float = 2) -> pl.Expr:
    """The gain over the entropy of `given`, or 0 if that has one value. The base cancels.

    Examples
    --------
    >>> pl.DataFrame({"y": list("ppqq"), "x": list("abcd")}).select(pl.col("y").id3.gain_ratio("x")).item()
    0.5
    """
    bits_per_unit(base)
    return _for_each_pair(lambda y, x: information.gain_ratio(_bits_gained(y, x), _bits(x)), values, given)


def _bits(values: pl.Expr) -> pl.Expr:
    # No rows give NaN, and one value gives -0.0.
    return values.unique_counts().cast(pl.Float64).entropy(2).fill_nan(0.0).abs()


def _joint_bits(values: pl.Expr, other: pl.Expr) -> pl.Expr:
    return _bits(pl.struct(values=values, other=other))


def _bits_left(values: pl.Expr, given: pl.Expr) -> pl.Expr:
    return (_joint_bits(values, given) - _bits(given)).clip(lower_bound=0.0)


def _bits_gained(values: pl.Expr, given: pl.Expr) -> pl.Expr:
    return (_bits(values) - _bits_left(values, given)).clip(lower_bound=0.0)


def _for_each_pair(
    measure: Callable[[pl.Expr, pl.Expr], pl.Expr], values: pl.Expr, other: str | pl.Expr
) -> pl.Expr:
    """The measure of each column that a side selects, under that column's name."""
    second = column(other) if isinstance(other, str) else other

    def named(first: pl.Expr, second: pl.Expr, after: pl.Expr) -> pl.Expr:
        return measure(_nan_as_null(first), _nan_as_null(second)).alias(after.meta.output_name())

    # A struct would take all of a selector's columns at once, so the selector is expanded first.
    if second is other and second.meta.has_multiple_outputs() and not values.meta.has_multiple_outputs():
        return second.pipe_with_dtype(lambda each, _: named(values, each, each))
    return values.pipe_with_dtype(lambda each, _: named(each, second, each))


def _nan_as_null(values: pl.Expr) -> pl.Expr:
    return values.pipe_with_dtype(lambda same, dtype: same.fill_nan(None) if dtype.is_float() else same)
