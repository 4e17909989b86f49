"""How one feature's values become small integer codes, and how codes become thresholds again."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property

import polars as pl

from polars_id3.dtypes import sortable, to_stored
from polars_id3.model.header import Feature
from polars_id3.training.encoding.grid import Grid
from polars_id3.vectors import chain, filled, only_where, recast, run_ends

_WORTH_A_GRID = 1 << 15
_LEAST_KEY = -(1 << 63)


class Search(Enum):
    """Where a feature may be split."""

    NOMINAL = auto()
    """A code for each value."""
    RANKED = auto()
    """A code for each value, in order: cuts between codes are exact."""
    BUCKETED = auto()
    """A code for each bucket; promising buckets are opened to find the exact cut."""
    BINNED = auto()
    """A code for each bucket, and cuts only at their edges."""


@dataclass(frozen=True, eq=False)
class Coding:
    """Code 0 is null. Code i is `values[i - 1]`, or the bucket that ends there.

    A cut is an Int64: the last code on its left or, for a bucketed feature, the `order_key`
    of the last value on its left. A null cut has no value on its left, and only sets the nulls apart.
    """

    feature: Feature
    column: str
    search: Search
    values: pl.Series
    lone_cuts: pl.Series | None = None
    """By code: the cut at a bucket's only possible value, or null. None if no bucket is so narrow."""

    @cached_property
    def width(self) -> int:
        return len(self.values) + (2 if self.search in (Search.BUCKETED, Search.BINNED) else 1)

    def including(self, values: pl.Series) -> Coding:
        """The coding with these among its values or edges, whether or not a row holds them."""
        if values.is_empty() or self.feature.order is not None or self.search is Search.BUCKETED:
            return self
        return replace(self, values=ascending_distinct(chain([self.values, values])))

    def as_held(self, values: pl.Series) -> pl.Series:
        """An ordinal feature's words as their positions in its order. Other values stay as they are."""
        order = self.feature.order
        return values if order is None else recast(values.cast(pl.Enum(order)).to_physical(), pl.UInt32)

    def as_read(self, values: pl.Series) -> pl.Series:
        order = self.feature.order
        return values if order is None else pl.Series(order, dtype=pl.String)[values]

    def encode(self, values: pl.Series) -> pl.Series:
        return self.encoder(len(values))(values)

    def encoder(self, rows: int) -> Callable[[pl.Series], pl.Series]:
        """A function that is to encode so many values, in any number of calls."""
        edges = sortable(self.values)
        grid = Grid.over(edges) if rows >= max(_WORTH_A_GRID, len(edges) // 4) else None

        def encode(values: pl.Series) -> pl.Series:
            keys = sortable(values)
            codes = (
                recast(
                    edges.search_sorted(keys, side="left") if grid is None else grid.below(keys), pl.UInt32
                )
                + 1
            )
            return only_where(values.is_not_null(), codes) if values.has_nulls() else codes

        return encode

    def decode(self, codes: pl.Series) -> pl.Series:
        """Each code's value. A bucket's is its edge, or for the last the greatest value there is."""
        table = chain([filled(None, 1, self.values.dtype), self.values]).alias(self.values.name)
        if self.search is Search.BINNED:
            table = table.append(_greatest(self.values.dtype))
        return table[codes]

    def value_at(self, cuts: pl.Series) -> pl.Series:
        return (
            from_order_key(cuts, self.values.dtype) if self.search is Search.BUCKETED else self.decode(cuts)
        )

    def cut_at(self, thresholds: pl.Series) -> pl.Series:
        """The cuts that divide all training values as these thresholds do."""
        if self.search is Search.BUCKETED:
            return order_key(thresholds)
        return sortable(self.values).search_sorted(sortable(thresholds), side="right").cast(pl.Int64)

    def test_at(self, thresholds: pl.Series) -> tuple[pl.Series, pl.Series, pl.Series]:
        """The `threshold`, `cut` and `code` of a TEST at each of these."""
        cut = self.cut_at(thresholds)
        code = self.encode(thresholds) if self.search is Search.BUCKETED else recast(cut, pl.UInt32)
        return to_stored(self.as_read(thresholds)), cut, code

    def threshold_between(self, low: pl.Series, high: pl.Series) -> pl.Series:
        """The threshold that parts two neighbouring cuts' values."""
        if self.search is Search.BINNED:
            return self.decode(low)
        return midpoint(self.value_at(low), self.value_at(high))


def _greatest(dtype: pl.DataType) -> pl.Series:
    if isinstance(dtype, pl.Decimal):
        return from_physical(pl.Series(["9" * (dtype.precision or 38)]), dtype)
    if dtype == pl.Time:
        return pl.Series([86_400 * 10**9 - 1]).cast(dtype)
    return pl.Series([0]).cast(dtype).to_physical().upper_bound().cast(dtype)


def ascending_distinct(values: pl.Series) -> pl.Series:
    if values.dtype.is_float():
        # Keys sort twice as fast as floats, and the two zeros share one.
        return from_order_key(ascending_distinct(order_key(values)), values.dtype).alias(values.name)
    distinct = (values.drop_nulls() if values.has_nulls() else values).sort(multithreaded=False)
    return distinct.filter(run_ends(distinct))


def lone_cuts_of(edges: pl.Series) -> pl.Series | None:
    if not edges.dtype.is_numeric():
        return None
    below, outer = just_below(edges), filled(None, 1, pl.Int64)
    is_lone = below.is_null() | below.eq_missing(edges.shift())
    return chain([outer, only_where(is_lone, order_key(edges), None), outer]) if is_lone.any() else None


def just_below(numbers: pl.Series) -> pl.Series:
    """The next lower number that the dtype can hold, or null."""
    dtype = numbers.dtype
    if dtype.is_float():
        signed = pl.Int32 if dtype == pl.Float32 else pl.Int64
        size = numbers.abs().reinterpret(dtype=signed)
        outward = -(size + 1).reinterpret(dtype=dtype)
        return (size - 1).reinterpret(dtype=dtype).zip_with(numbers > 0, outward).fill_nan(None)
    keys = order_key(numbers)
    below = only_where(keys > _LEAST_KEY, keys - 1, None)
    return from_order_key(below, dtype)


def order_key(values: pl.Series) -> pl.Series:
    """Int64 keys in the values' order, so that features of any dtype can share a column."""
    physical = values.to_physical()
    if physical.dtype.is_float():
        return _mirror_negatives(physical.cast(pl.Float64).reinterpret(dtype=pl.Int64))
    if physical.dtype == pl.UInt64:
        return physical.reinterpret(dtype=pl.Int64) ^ _LEAST_KEY
    return physical.cast(pl.Int64)


def from_order_key(keys: pl.Series, dtype: pl.DataType) -> pl.Series:
    if dtype.is_float():
        return _mirror_negatives(keys).reinterpret(dtype=pl.Float64).cast(dtype)
    return (
        (keys ^ _LEAST_KEY).reinterpret(dtype=pl.UInt64) if dtype == pl.UInt64 else from_physical(keys, dtype)
    )


def _mirror_negatives(bits: pl.Series) -> pl.Series:
    """Turn a float's sign and magnitude into two's complement, or back."""
    return (_LEAST_KEY - bits).zip_with(bits < 0, bits)


def from_physical(physical: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Null where the dtype can't hold the number."""
    scaled = physical.cast(pl.String) + f"e-{dtype.scale}" if isinstance(dtype, pl.Decimal) else physical
    return scaled.cast(dtype, strict=False)


def midpoint(low: pl.Series, high: pl.Series) -> pl.Series:
    """A value t with low <= t < high, halfway between them where the dtype can hold that."""
    pair = pl.DataFrame({"low": low.to_physical(), "high": high.to_physical()})
    a = pl.col("low")
    b = pl.col("high")
    if not low.dtype.is_float():
        halfway = pair.select(a // 2 + b // 2 + (a % 2 + b % 2) // 2).to_series()
        return from_physical(halfway, low.dtype)
    # A Float32 is taken as it prints, so that 5.3 and 5.6 give 5.45.
    wide = [(end.cast(pl.String) if low.dtype == pl.Float32 else end).cast(pl.Float64) for end in (a, b)]
    exact = wide[0] / 2 + wide[1] / 2
    # 0.3815 reads better than 0.38150000000000006, and parts the same values.
    choices = [exact.round_sig_figs(15).cast(low.dtype), exact.cast(low.dtype)]
    usable = [pl.when((a <= choice) & (choice < b)).then(choice) for choice in choices]
    return pair.select(pl.coalesce(*usable, a)).to_series()
