"""Operations on whole columns that the grower and the predictor share.

`values[positions]` is a gather throughout: it is faster than the method, on small and large Series.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, reduce
from typing import Any, cast

import polars as pl

# A table indexed by key beats a hash table while it stays near the processor's cache.
_DIRECT_LOOKUP_KEYS = 1 << 22
_WORTH_A_RADIX_PASS = 3000
_WORTH_A_QUERY = 1 << 14
_FEW_PARTS = 4
_FIRST_POSITIONS = pl.int_range(1 << 16, dtype=pl.UInt32, eager=True)


def number(value: Any) -> float:
    """A Series aggregate as a float; that of an empty Series is 0."""
    return float(value or 0)


def positions(count: int) -> pl.Series:
    if count <= len(_FIRST_POSITIONS):
        return _FIRST_POSITIONS.slice(0, count)
    return pl.int_range(count, dtype=pl.UInt32, eager=True)


@lru_cache(maxsize=256)
def _single(value: Any, dtype: Any) -> pl.Series:
    return pl.Series("", [value], dtype=dtype)


def filled(value: Any, count: int, dtype: Any) -> pl.Series:
    return _single(value, dtype).new_from_index(0, count)


def recast(values: pl.Series, dtype: Any) -> pl.Series:
    """A cast of values that are known to fit. Checking them would cost more than casting."""
    return values.cast(dtype, wrap_numerical=True)


def only_where(mask: pl.Series, values: pl.Series, otherwise: Any = 0) -> pl.Series:
    return values.zip_with(mask, _single(otherwise, values.dtype))


def indicator(mask: pl.Series, dtype: Any) -> pl.Series:
    """1 or 0, ten times faster than by a cast."""
    return only_where(mask, _single(1, dtype))


def running_count(mask: pl.Series) -> pl.Series:
    """The running sum of Booleans. Counting what is not null is four times faster than adding."""
    return (mask | filled(None, len(mask), pl.Boolean)).cum_count()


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


def frame_of(columns: Sequence[pl.Series]) -> pl.DataFrame:
    """Like the helpers below, this skips work whose fixed cost would rule small tables."""
    return columns[0].to_frame().hstack(list(columns[1:])) if columns else pl.DataFrame()


def named(**columns: pl.Series) -> pl.DataFrame:
    return frame_of([values.alias(name) for name, values in columns.items()])


def keep(frame: pl.DataFrame, mask: pl.Series) -> pl.DataFrame:
    return frame if mask.all() else frame_of([values.filter(mask) for values in frame.get_columns()])


def gather(frame: pl.DataFrame, rows: pl.Series) -> pl.DataFrame:
    return frame_of([values[rows] for values in frame.get_columns()])


def replaced(frame: pl.DataFrame, old: str, new: pl.Series) -> pl.DataFrame:
    return frame_of([new if values.name == old else values for values in frame.get_columns()])


def chain(parts: Iterable[pl.Series]) -> pl.Series:
    """One Series after another, in one piece of memory."""
    first, *others = parts
    return reduce(pl.Series.append, others, first.clone()).rechunk() if others else first


def stack(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Frames with the same columns, one below another."""
    if len(frames) == 1:
        return frames[0]
    return frame_of([chain(parts) for parts in zip(*(frame.get_columns() for frame in frames), strict=True)])


def or_zero(values: pl.Series) -> pl.Series:
    return only_where(values == values, values) if values.has_nulls() else values


def divide(keys: pl.Series, size: int) -> tuple[pl.Series, pl.Series]:
    if size == 1:
        return keys, filled(0, len(keys), keys.dtype)
    if len(keys) < _WORTH_A_QUERY and keys.dtype == pl.UInt32:
        quotient = recast((keys + 0.5) / size, pl.UInt32)  # the half keeps it clear of rounding
    else:
        quotient = keys // size
    return quotient, keys - quotient * size if size & (size - 1) else keys & (size - 1)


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


def ordered_by(keys: pl.Series, space: int, values: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Keys below `space` and their values, in the keys' order. Equal keys keep theirs."""
    bits = (space - 1).bit_length()
    if len(keys) < _WORTH_A_RADIX_PASS * bits or bits > 16:
        order = sorting_order(keys)
        return keys[order], values[order]
    # Filters are so fast that a pass for each bit beats a sort.
    keys = recast(keys, index_dtype(space))
    for bit in range(bits):
        is_low = (keys & (1 << bit)) == 0
        is_high = ~is_low
        keys, values = (each.filter(is_low).append(each.filter(is_high)).rechunk() for each in (keys, values))
    return keys, values


def sorting_order(keys: pl.Series, starts: pl.Series | None = None) -> pl.Series:
    """The positions that put unsigned keys in order. Equal keys keep theirs.

    If keys are out of order only within runs, `starts` may give the first position of each key's run.
    """
    place = positions(len(keys)) if starts is None else positions(len(keys)) - starts
    room = 1 << int(number(place.max())).bit_length()
    if cast(int, keys.max() or 0) * room >= 1 << 64:
        return keys.to_frame("key").with_row_index().sort("key", maintain_order=True)["index"]
    # Packing the positions in is twice as fast as `arg_sort`, and lets other threads run.
    packed = (recast(keys, pl.UInt64) * room + recast(place, pl.UInt64)).sort(multithreaded=False)
    place = recast(packed, pl.UInt32) & (room - 1)
    return place if starts is None else starts + place


def run_ends(keys: pl.Series) -> pl.Series:
    """Whether each row is the last of a run of equal keys."""
    count = len(keys)
    ends = keys.slice(0, max(count - 1, 0)) != keys.slice(1)
    return ends.append(_single(True, pl.Boolean)).rechunk() if count else ends


def previous(values: pl.Series, first: Any = 0) -> pl.Series:
    """Each row's predecessor."""
    return chain([_single(first, values.dtype), values]).slice(0, len(values))


def following(values: pl.Series, last: Any) -> pl.Series:
    """Each row's successor."""
    return chain([values, _single(last, values.dtype)]).slice(1)


def run_index(ends: pl.Series) -> pl.Series:
    """Which run each row is in."""
    return running_count(previous(ends, False))


def run_lengths(ends: pl.Series) -> pl.Series:
    if ends.all():
        return filled(1, len(ends), pl.UInt32)
    after = positions(len(ends)).filter(ends) + 1
    return after - previous(after)


def run_sums(values: pl.Series, ends: pl.Series) -> pl.Series:
    """The sum of each run of integers. The running total may wrap; its differences stay exact."""
    totals = values.cum_sum().filter(ends)
    return totals - previous(totals)


def short_run_sums(columns: Sequence[pl.Series], ends: pl.Series) -> list[pl.Series]:
    """The sums of runs of a few rows, by steps that each double how far back a row reaches.

    The order of addition depends on the run alone, so floats may be added too.
    """
    reach, joins = 1, ~ends.head(-1)
    while columns and joins.any():
        columns = [
            each.head(reach).append(each.slice(reach) + only_where(joins, each.head(-reach))).rechunk()
            for each in columns
        ]
        reach, joins = 2 * reach, joins.head(-reach) & joins.slice(reach)
    return [each.filter(ends) for each in columns]
