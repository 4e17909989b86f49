"""Adding up the counts of a stream of batches."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

import polars as pl

Merge: TypeAlias = Callable[[Sequence[pl.DataFrame]], pl.DataFrame]

_WORTH_MERGING = 1 << 18
_LEAST_ROWS = 1 << 10
"""What a part counts as, however small it is."""
_WORTH_STREAMING = 1 << 14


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
    """The sum of every other column for each key."""
    rows = pl.concat(parts)
    if len(rows) < _WORTH_STREAMING:
        return rows.group_by(keys).sum()
    # Without `by` there is one group, and hashing that would take as long as the rest.
    fixed = [key for key in keys[:-1] if rows[key].dtype == pl.UInt8 and not rows[key].ne_missing(0).any()]
    sums = rows.drop(fixed).lazy().group_by(key for key in keys if key not in fixed).sum()
    sums = sums.with_columns(pl.lit(0, pl.UInt8).alias(key) for key in fixed)
    return sums.select(*keys, pl.exclude(keys)).collect(engine="streaming")
