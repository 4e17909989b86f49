"""Operations on whole columns that the grower and the predictor share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import polars as pl

T = TypeVar("T")
R = TypeVar("R")

# A table indexed by key beats a hash table while it stays near the processor's cache.
_DIRECT_LOOKUP_KEYS = 1 << 22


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
        return spread(keys, values, space, default).gather

    def search(wanted: pl.Series) -> pl.Series:
        found = values.gather(find(keys, wanted.cast(keys.dtype)))
        return found if default is None else found.fill_null(default)

    return search


def find(ascending: pl.Series, wanted: pl.Series) -> pl.Series:
    """The position of each wanted value in a sorted Series, or null."""
    nearest = ascending.search_sorted(wanted, side="left")
    is_found = ascending.gather(nearest, null_on_oob=True) == wanted
    return pl.select(pl.when(is_found).then(nearest)).to_series()


def run_ends(keys: pl.Series) -> pl.Series:
    """Whether each row is the last of a run of equal keys."""
    return (keys.head(-1) != keys.slice(1)).extend_constant(True, min(len(keys), 1))


def previous(values: pl.Series, first: Any = 0) -> pl.Series:
    """Each row's predecessor."""
    return pl.Series(values.name, [first], dtype=values.dtype).append(values).head(len(values)).rechunk()


def run_sums(values: pl.Series, ends: pl.Series) -> pl.Series:
    """The sum of each run of Int64 values. The running total may wrap; its differences stay exact."""
    totals = values.cum_sum().filter(ends)
    return totals - previous(totals)


def parallel_map(function: Callable[[T], R], items: Sequence[T], *, worthwhile: bool = True) -> list[R]:
    """Map on as many threads as Polars has. Polars releases the interpreter lock while it computes."""
    threads = min(len(items), pl.thread_pool_size())
    if threads < 2 or not worthwhile:
        return [function(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))
