"""Operations on whole columns that the grower and the predictor share.

`values[positions]` is a gather throughout: it is faster than the method, on small and large Series.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import polars as pl

# A table indexed by key beats a hash table while it stays near the processor's cache.
_DIRECT_LOOKUP_KEYS = 1 << 22
_TRUE = pl.Series([True])


def number(value: Any) -> float:
    """A Series aggregate as a float; that of an empty Series is 0."""
    return float(value or 0)


def positions(count: int) -> pl.Series:
    return pl.int_range(count, dtype=pl.UInt32, eager=True)


def filled(value: Any, count: int, dtype: Any) -> pl.Series:
    return pl.Series("", [value], dtype=dtype).new_from_index(0, count)


def spread(keys: pl.Series, values: Any, count: int, default: Any = None, dtype: Any = None) -> pl.Series:
    """A Series of `count` rows that holds `values` at the positions `keys`."""
    blank = filled(default, count, dtype or values.dtype)
    return blank.scatter(keys, values) if len(keys) else blank


def index_dtype(count: int) -> pl.DataType:
    """The narrowest unsigned dtype that can number `count` things."""
    if count <= 1 << 16:
        return pl.UInt8() if count <= 1 << 8 else pl.UInt16()
    return key_dtype(count)


def key_dtype(count: int) -> pl.DataType:
    """A dtype in which keys below `count` can be packed without wrapping."""
    return pl.UInt32() if count < 1 << 32 else pl.UInt64()


def lookup(
    keys: pl.Series, values: pl.Series, space: int, default: Any = None
) -> Callable[[pl.Series], pl.Series]:
    """A function from keys below `space` to their values, or to a default. `keys` must be ascending."""
    if space <= _DIRECT_LOOKUP_KEYS:
        return spread(keys, values, space, default).__getitem__

    def search(wanted: pl.Series) -> pl.Series:
        found = values[find(keys, wanted.cast(keys.dtype))]
        return found if default is None else found.fill_null(default)

    return search


def find(ascending: pl.Series, wanted: pl.Series) -> pl.Series:
    """The position of each wanted value in a sorted Series, or null."""
    nearest = ascending.search_sorted(wanted, side="left")
    is_found = ascending.gather(nearest, null_on_oob=True) == wanted
    return pl.select(pl.when(is_found).then(nearest)).to_series()


def named(**columns: pl.Series) -> pl.DataFrame:
    """A frame of these columns. Like `keep`, it skips the query engine, whose start-up rules small tables."""
    return pl.DataFrame([values.alias(name) for name, values in columns.items()])


def keep(frame: pl.DataFrame, mask: pl.Series) -> pl.DataFrame:
    return frame if mask.all() else pl.DataFrame([values.filter(mask) for values in frame.get_columns()])


def or_zero(values: pl.Series) -> pl.Series:
    return values.set(values.is_null(), 0) if values.has_nulls() else values


def divide(keys: pl.Series, size: int) -> tuple[pl.Series, pl.Series]:
    quotient = keys // size
    return quotient, keys - quotient * size


def transposed(tables: int, rows: int, columns: int) -> pl.Series:
    """The positions that read each of some consecutive tables column by column."""
    rest, row = divide(positions(tables * rows * columns), rows)
    table, column = divide(rest, columns)
    return (table * rows + row) * columns + column


def run_ends(keys: pl.Series) -> pl.Series:
    """Whether each row is the last of a run of equal keys."""
    return (keys.head(-1) != keys.slice(1)).append(_TRUE).head(len(keys)).rechunk()


def previous(values: pl.Series, first: Any = 0) -> pl.Series:
    """Each row's predecessor."""
    return filled(first, 1, values.dtype).append(values).head(len(values)).rechunk()


def following(values: pl.Series, last: Any) -> pl.Series:
    """Each row's successor."""
    return values.clone().append(filled(last, 1, values.dtype)).slice(1).rechunk()


def run_index(ends: pl.Series) -> pl.Series:
    """Which run each row is in."""
    return previous(ends, False).cum_sum()


def run_lengths(ends: pl.Series) -> pl.Series:
    if ends.all():
        return filled(1, len(ends), pl.Int64)
    last = positions(len(ends)).filter(ends).cast(pl.Int64)
    return last - previous(last, -1)


def run_sums(values: pl.Series, ends: pl.Series) -> pl.Series:
    """The sum of each run of Int64 values. The running total may wrap; its differences stay exact."""
    totals = values.cum_sum().filter(ends)
    return totals - previous(totals)
