"""Putting keys in order, and finding them among ordered keys."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, cast

import polars as pl

from polars_id3.vectors.series import index_dtype, number, only_where, positions, recast, spread

# A table indexed by key beats a hash table while it stays near the processor's cache.
_DIRECT_LOOKUP_KEYS = 1 << 22
_WORTH_A_RADIX_PASS = 3000
FIRST_PLACE = 2


def ordered_by(keys: pl.Series, space: int, values: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Keys below `space` and their values, in the keys' order. Equal keys keep theirs."""
    bits = (space - 1).bit_length()
    if len(keys) < _WORTH_A_RADIX_PASS * bits or bits > 16:
        order = sorting_order(keys)
        return keys[order], values[order]
    # Filters are so fast that a pass for each bit beats a sort. Benchmark: peers, "2M text".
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


def order_of(major: pl.Series, minor: pl.Series) -> pl.Series:
    """The positions that sort by a number of 31 bits, then by an Int64. One key holds all three."""
    packed = recast(positions(len(minor)), pl.Int128)
    for values, unit in ((minor, 1 << 32), (major, 1 << 96)):
        packed += recast(values, pl.Int128) * pl.Series([unit], dtype=pl.Int128)
    return recast(packed.sort(multithreaded=False), pl.UInt32)


def lookup(
    keys: pl.Series, values: pl.Series, space: int, default: Any = None
) -> Callable[[pl.Series], pl.Series]:
    """A function from keys below `space` to their values, or to a default. `keys` must be ascending."""
    if space <= _DIRECT_LOOKUP_KEYS:
        return spread(keys, values, space, default).__getitem__

    def search(wanted: pl.Series) -> pl.Series:
        wanted = recast(wanted, keys.dtype)
        if len(keys) < len(wanted):  # enough to pay for a hash table
            return wanted.replace_strict(keys, values, default=default, return_dtype=values.dtype)
        found = values[find(keys, wanted)]
        return found if default is None else found.fill_null(default)

    return search


def histogram(places: pl.Series, space: int) -> pl.Series:
    """How often each key below `space` occurs, each given as its place: the key plus `FIRST_PLACE`.

    It is several times faster than hashing. Benchmark: peers, "2M floats".
    """
    # Two extra values fix the range, so that bin i is exactly (i, i + 1]. Each falls into a spare bin.
    padded = pl.Series("", [0, space + FIRST_PLACE], dtype=places.dtype).append(places)
    counts = padded.to_frame().select_seq(pl.first().hist(bin_count=space + FIRST_PLACE))
    return recast(counts.to_series(), pl.UInt32).slice(1, space)


def find(ascending: pl.Series, wanted: pl.Series) -> pl.Series:
    """The position of each wanted value in a sorted Series, or null."""
    nearest = ascending.search_sorted(wanted, side="left")
    if ascending.is_empty():
        return nearest.clear(len(wanted))
    last = len(ascending) - 1
    return only_where(ascending[only_where(nearest < last, nearest, last)] == wanted, nearest, None)
