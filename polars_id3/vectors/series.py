"""Building and combining Series. `values[positions]` is a gather throughout: it is faster than the method."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache, lru_cache, reduce
from typing import Any

import polars as pl

_FEW_PARTS = 4
_CELLS_AT_ONCE = 1 << 20
_MOST_SHARED_POSITIONS = (1 << 20) - 1


def number(value: Any) -> float:
    """A Series aggregate as a float; that of an empty Series is 0."""
    return float(value or 0)


def positions(count: int) -> pl.Series:
    if count > _MOST_SHARED_POSITIONS:
        return pl.int_range(count, dtype=pl.UInt32, eager=True)
    return _shared_positions(count.bit_length()).slice(0, count)


@cache
def _shared_positions(bits: int) -> pl.Series:
    return pl.int_range(1 << bits, dtype=pl.UInt32, eager=True)


@lru_cache(maxsize=256)
def _single(value: Any, dtype: Any) -> pl.Series:
    return pl.Series("", [value], dtype=dtype)


def filled(value: Any, count: int, dtype: Any) -> pl.Series:
    return _single(value, dtype).new_from_index(0, count)


def spread(keys: pl.Series, values: Any, count: int, default: Any = None, dtype: Any = None) -> pl.Series:
    """A Series of `count` rows that holds `values` at the positions `keys`."""
    blank = filled(default, count, dtype or values.dtype)
    return blank.scatter(keys, values) if len(keys) else blank


def chain(parts: Iterable[pl.Series]) -> pl.Series:
    """One Series after another, in one piece of memory."""
    first, *others = parts
    return reduce(pl.Series.append, others, first.clone()).rechunk() if others else first


def tile(values: pl.Series, times: int) -> pl.Series:
    return values.reshape((1, len(values))).new_from_index(0, times).reshape((-1,))


def outer_sum(slow: pl.Series, fast: pl.Series) -> pl.Series:
    """The first of `slow` plus each of `fast`, then the second plus each, and so on."""
    if len(slow) < _FEW_PARTS or fast.is_empty():
        return chain([fast + slow.slice(index, 1) for index in range(len(slow))] or [fast.clear()])
    return (fast.reshape((1, len(fast))).new_from_index(0, len(slow)) + slow).reshape((-1,))


def transposed(tables: int, rows: int, columns: int) -> pl.Series:
    """The positions that read each of some consecutive tables column by column."""
    starts = outer_sum(positions(tables) * (rows * columns), positions(columns))
    return outer_sum(starts, positions(rows) * columns)


def previous(values: pl.Series, first: Any = 0) -> pl.Series:
    """Each row's predecessor."""
    return chain([_single(first, values.dtype), values]).slice(0, len(values))


def following(values: pl.Series, last: Any) -> pl.Series:
    """Each row's successor."""
    return chain([values, _single(last, values.dtype)]).slice(1)


def index_dtype(count: int) -> pl.DataType:
    """The narrowest unsigned dtype that can number `count` things."""
    if count <= 1 << 16:
        return pl.UInt8() if count <= 1 << 8 else pl.UInt16()
    return key_dtype(count)


def key_dtype(count: int) -> pl.DataType:
    """A dtype in which keys below `count` can be packed without wrapping."""
    return pl.UInt32() if count < 1 << 32 else pl.UInt64()


def recast(values: pl.Series, dtype: Any) -> pl.Series:
    """A cast of values that are known to fit. Checking them would cost more than casting."""
    return values.cast(dtype, wrap_numerical=True)


def only_where(mask: pl.Series, values: pl.Series, otherwise: Any = 0) -> pl.Series:
    return values.zip_with(mask, _single(otherwise, values.dtype))


def or_zero(values: pl.Series) -> pl.Series:
    # A null is not equal to itself, and asking so takes no query.
    return only_where(values == values, values) if values.has_nulls() else values


def indicator(mask: pl.Series, dtype: Any) -> pl.Series:
    """1 or 0, ten times faster than by a cast."""
    return only_where(mask, _single(1, dtype))


def running_count(mask: pl.Series) -> pl.Series:
    """The running sum of Booleans. Counting what is not null is four times faster than adding."""
    return recast((mask | filled(None, len(mask), pl.Boolean)).cum_count(), pl.UInt32)


def divide(keys: pl.Series, size: int) -> tuple[pl.Series, pl.Series]:
    if size == 1:
        return keys, filled(0, len(keys), keys.dtype)
    quotient = keys // size
    return quotient, keys - quotient * size if size & (size - 1) else keys & (size - 1)


def by_slices(step: Callable[[pl.Series], pl.Series], table: pl.Series) -> pl.Series:
    """Apply a step to the rows of an Array a few at a time, so that its temporaries stay small."""
    rows = max(1, _CELLS_AT_ONCE // table.dtype.size)  # type: ignore[attr-defined]
    return chain([step(table.slice(start, rows)) for start in range(0, len(table), rows)])
