"""Adding up the counts of a stream of batches."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from operator import add
from typing import TypeAlias, cast

import polars as pl

from polars_id3.threads import in_slices, parallel_map
from polars_id3.vectors import (
    FIRST_PLACE,
    filled,
    frame_of,
    histogram,
    keep,
    named,
    positions,
    recast,
    with_shortcut,
)

Merge: TypeAlias = Callable[[Sequence[pl.DataFrame]], pl.DataFrame]

_WORTH_MERGING = 1 << 18
_LEAST_ROWS = 1 << 10
"""What a part counts as, however small it is."""
_WORTH_STREAMING = 1 << 14
_SAMPLED = 1 << 11


class Pool:
    """Parts to add up. They are merged whenever they have doubled, which bounds both memory and time."""

    def __init__(self, merge: Merge) -> None:
        self._merge, self._parts = merge, list[pl.DataFrame]()
        self._room = _WORTH_MERGING

    def add(self, part: pl.DataFrame) -> None:
        self._parts.append(part)
        self._room -= max(len(part), _LEAST_ROWS)
        if self._room < 0:
            self._parts = [self.total()]
            self._room = max(len(self._parts[0]), _WORTH_MERGING)

    def total(self) -> pl.DataFrame:
        return self._merge(self._parts) if self._parts else pl.DataFrame()


def pooled(parts: Iterable[pl.DataFrame], merge: Merge) -> pl.DataFrame:
    pool = Pool(merge)
    for part in parts:
        pool.add(part)
    return pool.total()


def summed(parts: Sequence[pl.DataFrame], keys: Sequence[str]) -> pl.DataFrame:
    """The sum of every other column for each key.

    Hashing several keys is slow, so they are packed into one as far as they go.
    Benchmark: reports, "26 classes".
    """
    rows = pl.concat(parts)
    if len(rows) < _WORTH_STREAMING:
        return rows.group_by(keys).sum()
    packed, space, unpacked = filled(FIRST_PLACE, len(rows), pl.UInt32), 1, {}
    for key, (codes, values) in zip(keys, parallel_map(_coded, [rows[key] for key in keys]), strict=True):
        if 0 < space * len(values) < 1 << 31:
            packed += codes * space
            unpacked[key] = pl.lit(values).gather((pl.col("packed") - FIRST_PLACE) // space % len(values))
            space *= len(values)
    others = [key for key in keys if key not in unpacked]
    first, *more = amounts = [each for each in rows if each.name not in keys]
    if not (others or more) and space <= len(rows) and first.eq_missing(first.head(1)).all():
        counts = reduce(add, in_slices(lambda some: histogram(some.to_series(), space), packed.to_frame()))
        every = named(packed=positions(space) + FIRST_PLACE, **{first.name: counts * first.head(1)})
        sums = keep(every, counts > 0).lazy()
    else:
        keyed = frame_of([packed.alias("packed"), *(rows[key] for key in others), *amounts])
        sums = keyed.lazy().group_by("packed", *others).sum()
    sums = sums.with_columns(**unpacked).select(*keys, *(each.name for each in amounts))
    return sums.collect(engine="streaming")


def _coded(keys: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The keys as positions in a short list of values. The list is empty if none is found quickly."""
    if keys.dtype.is_integer() and not keys.has_nulls():
        least, most = cast(int, keys.min()), cast(int, keys.max())
        if least >= 0 and most < len(keys):
            return recast(keys, pl.UInt32), positions(most + 1).cast(keys.dtype)
    sample = keys.gather_every(len(keys) // _SAMPLED + 1)
    if keys.dtype != pl.String or len(words := sample.drop_nulls().unique()) > _SAMPLED // 8:
        return keys, keys.clear()

    def among_more(others: pl.Series) -> pl.Series:
        nonlocal words
        words = pl.concat([words, others]).unique(maintain_order=True)
        return others.replace_strict(words, positions(len(words)))

    codes = pl.concat(map(with_shortcut(words, among_more), keys.get_chunks()))
    return codes, words
