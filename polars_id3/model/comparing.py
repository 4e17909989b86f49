"""A column compared with stored values in a plan, before its dtype is known.

Each comparison gives what `matching` gives, for any dtype of the kind that was fitted.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import polars as pl
import polars.selectors as cs

from polars_id3 import dtypes
from polars_id3.model import matching
from polars_id3.model.header import Feature

Comparison = Callable[[pl.Expr, pl.Expr], pl.Expr]


class Subject:
    """A column whose values compare as they are."""

    def __init__(self, column: pl.Expr, dtype: pl.DataType, kind: cs.Selector) -> None:
        self.dtype, self._column = dtype, column
        self.suits = self._is(kind | cs.by_dtype(pl.Null))
        self.is_null = column.is_null()

    def is_in(self, stored: Sequence[str]) -> pl.Expr:
        return _among(self._values(), self._typed(stored))

    def is_at_most(self, stored: str) -> pl.Expr:
        return self._values() <= _literal(self._typed([stored]))

    def is_above(self, stored: str) -> pl.Expr:
        return self._values() > _literal(self._typed([stored]))

    def _values(self) -> pl.Expr:
        return self._column.cast(self.dtype)

    def _typed(self, stored: Sequence[str]) -> pl.Series:
        return dtypes.from_stored(pl.Series(stored, dtype=pl.String), self.dtype)

    def _is(self, kind: cs.Selector) -> pl.Expr:
        """Settled when the plan is made, so only one side of a choice on it runs."""
        return pl.dtype_of(self._column).matches(kind)


class _Ticks(Subject):
    """Datetimes and durations, in nanoseconds whatever their unit and zone."""

    def _values(self) -> pl.Expr:
        ticks = self._column.to_physical().cast(pl.Int128)
        coarser = (
            pl.when(self._is(cs.datetime(unit) | cs.duration(unit))).then(ticks * _nanoseconds(unit))
            for unit in ("ms", "us")
        )
        return pl.coalesce(*coarser, ticks)

    def _typed(self, stored: Sequence[str]) -> pl.Series:
        unit = self.dtype.time_unit  # type: ignore[attr-defined]
        return pl.Series([int(text) * _nanoseconds(unit) for text in stored], dtype=pl.Int128)


class _Number(Subject):
    """Numbers as Float64, but for the values that have too many digits for one. NaN is null."""

    def __init__(self, column: pl.Expr, dtype: pl.DataType) -> None:
        super().__init__(column, dtype, cs.numeric())
        self._floats = column.cast(pl.Float64)
        self.is_null = self._floats.is_nan().fill_null(True)

    def is_in(self, stored: Sequence[str]) -> pl.Expr:
        floats = self._restated(stored, pl.Float64(), exactly=True).drop_nulls()
        test = _among(self._floats, floats)
        if not self._is_wide(stored):
            return test
        return self._by_dtype(test, pl.any_horizontal(self._exactly(operator.eq, text) for text in stored))

    def is_at_most(self, stored: str) -> pl.Expr:
        return self._bounded(operator.le, operator.le, stored)

    def is_above(self, stored: str) -> pl.Expr:
        # NaN is above infinity.
        return self._bounded(lambda x, low: x.is_between(low, math.inf, closed="right"), operator.gt, stored)

    def _bounded(self, for_floats: Comparison, for_others: Comparison, stored: str) -> pl.Expr:
        test = for_floats(self._floats, _literal(self._restated([stored], pl.Float64(), exactly=False)))
        return self._by_dtype(test, self._exactly(for_others, stored)) if self._is_wide([stored]) else test

    def _by_dtype(self, for_floats: pl.Expr, for_others: pl.Expr) -> pl.Expr:
        return pl.when(self._is(cs.float())).then(for_floats).otherwise(for_others)

    def _is_wide(self, stored: Sequence[str]) -> bool:
        values = self._typed(stored)
        sizes = values.cast(pl.Float64).abs()
        if self.dtype.is_float():  # beyond the widest integers, a float is exact again
            return sizes.is_between(matching.EXACT_IN_FLOAT, 2.0**127, closed="left").any()
        return self.dtype.is_decimal() or (sizes >= matching.EXACT_IN_FLOAT).any()

    def _exactly(self, compare: Comparison, stored: str) -> pl.Expr:
        if self.dtype.is_decimal():
            return compare(self._column, _literal(self._typed([stored])))
        whole = self.dtype if self.dtype == pl.UInt128 else pl.Int128()
        bound = _literal(self._restated([stored], whole, exactly=compare is operator.eq))
        # What does not fit the integer is far enough from the bound to compare as a float.
        return pl.coalesce(
            compare(self._column.cast(whole, strict=False), bound),
            compare(self._floats, pl.lit(float(stored))),
        )

    def _restated(self, stored: Sequence[str], found: pl.DataType, *, exactly: bool) -> pl.Series:
        texts = pl.Series(stored, dtype=pl.String)
        return matching.restate(texts, self.dtype, found, exactly=exactly).cast(found)


def subject_of(feature: Feature, column: pl.Expr) -> Subject:
    dtype = feature.dtype
    if dtype.is_numeric():
        return _Number(column, dtype)
    if isinstance(dtype, pl.Datetime):
        return _Ticks(column, dtype, cs.datetime(time_zone=None if dtype.time_zone is None else "*"))
    if isinstance(dtype, pl.Duration):
        return _Ticks(column, dtype, cs.duration())
    is_text = cs.string(include_categorical=True) | cs.enum()
    return Subject(column, dtype, is_text if dtypes.is_text(dtype) else cs.by_dtype(dtype))


def _nanoseconds(unit: Any) -> int:
    return dtypes.TICKS_PER_SECOND["ns"] // dtypes.TICKS_PER_SECOND[unit]


def _literal(one: pl.Series) -> pl.Expr:
    if one.dtype.is_temporal():  # Python's calendar and clock hold fewer values
        return pl.lit(one.to_physical()[0], pl.Int64).cast(one.dtype)
    return pl.lit(one[0], one.dtype)


def _among(column: pl.Expr, values: pl.Series) -> pl.Expr:
    return column == _literal(values) if len(values) == 1 else column.is_in(pl.lit(values).implode())
