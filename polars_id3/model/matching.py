"""Matching a new frame's columns to the values and thresholds of a tree, by value."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from fractions import Fraction
from functools import cache, partial

import polars as pl

from polars_id3 import dtypes
from polars_id3.errors import ID3Error, suggest
from polars_id3.model.header import Feature
from polars_id3.vectors import find, named, positions, with_shortcut

EXACT_IN_FLOAT = 1 << 53
_WORDS_A_SEARCH = 16


def check_columns(features: Iterable[Feature], schema: pl.Schema, role: str = "feature") -> None:
    """Refuse a frame that lacks a column, or holds another kind of value in it."""
    problems = []
    for feature in features:
        name, fitted = feature.name, feature.dtype
        if name not in schema:
            problems.append(f"{role} {name!r} ({fitted}) is not a column of the frame{suggest(name, schema)}")
        elif not suits(fitted, schema[name]):
            mend = "convert it as for the fit" if dtypes.is_text(schema[name]) else "cast it"
            problems.append(f"{role} {name!r} was fitted as {fitted} but is {schema[name]} here; {mend}")
    if problems:
        raise ID3Error("\n".join(problems))


def suits(fitted: pl.DataType, found: pl.DataType) -> bool:
    """Whether a column holds the kind of value that a tree was fitted on."""
    return found == pl.Null or _kind(found) == _kind(fitted)


def _kind(dtype: pl.DataType) -> object:
    if isinstance(dtype, pl.Datetime):
        return "local time" if dtype.time_zone is None else "instant"
    return "text" if dtypes.is_text(dtype) else "number" if dtype.is_numeric() else dtype.base_type()


def coder(stored: pl.Series, fitted: pl.DataType, found: pl.DataType) -> Callable[[pl.Series], pl.Series]:
    """A function from a column's values to their positions in `stored`, or to null."""
    if not dtypes.is_text(fitted):
        search = _searcher(restate(stored, fitted, found, exactly=True))
        return lambda values: search(dtypes.sortable(values))
    words = pl.Enum(stored)
    search_words = cache(partial(_searcher, stored))

    def look_up(texts: pl.Series) -> pl.Series:
        if len(texts) * _WORDS_A_SEARCH < len(stored):  # a cast takes a step for each word, whatever the rows
            return search_words()(texts)
        return texts.cast(words, strict=False).to_physical().cast(pl.UInt32)

    code = with_shortcut(stored, look_up)
    return lambda values: code(values.cast(pl.String))


def _searcher(values: pl.Series) -> Callable[[pl.Series], pl.Series]:
    known = named(index=positions(len(values)), value=values).drop_nulls().sort("value")
    return lambda wanted: known["index"][find(known["value"], wanted)]


def ruler(
    stored: pl.Series, fitted: pl.DataType, found: pl.DataType
) -> tuple[Callable[[pl.Series], pl.Series], pl.Series]:
    """A function from values to Float64, and the thresholds on the same scale. No comparison changes."""
    thresholds = restate(stored, fitted, found, exactly=False)
    as_floats = thresholds.cast(pl.Float64)
    if found.is_float() or (not thresholds.has_nulls() and (as_floats.abs() < EXACT_IN_FLOAT).all()):
        return lambda values: values.to_physical().cast(pl.Float64), as_floats
    # Too many digits for a float: compare ranks. A null threshold is below every value.
    ascending = thresholds.drop_nulls().unique().sort()

    def rank(values: pl.Series) -> pl.Series:
        ranks = ascending.search_sorted(values.to_physical(), side="left").cast(pl.Float64)
        return ranks.set(values.is_null(), None)

    return rank, rank(thresholds).fill_null(-1.0)


def restate(stored: pl.Series, fitted: pl.DataType, found: pl.DataType, *, exactly: bool) -> pl.Series:
    """Fitted values as physical ones of the dtype found: rounded down or, if `exactly`, null."""
    if fitted == found or (fitted.is_float() and found.is_float() and not exactly):
        return dtypes.sortable(dtypes.from_stored(stored, fitted))
    stored = dtypes.to_stored(dtypes.from_stored(stored, fitted))  # in our own spelling
    physical = pl.Series(dtype=found).to_physical().dtype
    if found.is_float():
        floats = [_as_float(text, fitted, exactly=exactly) for text in stored]
        wide = pl.Series(floats, dtype=pl.Float64)
        return wide.cast(found).set(wide.cast(found).cast(pl.Float64) != wide, None) if exactly else wide
    top = pl.select(pl.lit(0, physical).upper_bound()).item()
    scale = Fraction(_ticks(found), 1 if fitted.is_numeric() else _ticks(fitted))
    numbers = [float(text) if "inf" in text else Fraction(text) * scale for text in stored]
    if exactly:
        whole = [str(n) if isinstance(n, Fraction) and n.denominator == 1 else None for n in numbers]
    else:
        whole = [None if n == -math.inf else str(math.floor(min(n, top))) for n in numbers]
    return pl.Series(whole, dtype=pl.String).cast(physical, strict=False)


def _as_float(text: str, fitted: pl.DataType, *, exactly: bool) -> float | None:
    nearest = float(text)
    if not fitted.is_integer() or nearest == int(text):
        return nearest
    return None if exactly else math.nextafter(nearest, -math.inf) if nearest > int(text) else nearest


def _ticks(dtype: pl.DataType) -> int:
    """The physical steps to one unit: a second, or the number 1."""
    if isinstance(dtype, pl.Datetime | pl.Duration):
        return dtypes.TICKS_PER_SECOND[dtype.time_unit]
    return int(10**dtype.scale) if isinstance(dtype, pl.Decimal) else 1
