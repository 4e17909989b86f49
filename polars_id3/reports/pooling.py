"""Adding up the counts of a stream of batches."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import polars as pl

_WORTH_MERGING = 1 << 18


def pooled(
    parts: Iterable[pl.DataFrame], merge: Callable[[Sequence[pl.DataFrame]], pl.DataFrame]
) -> pl.DataFrame:
    """The parts as one. They are merged whenever they have doubled, which bounds both memory and time."""
    held: list[pl.DataFrame] = []
    rows, limit = 0, _WORTH_MERGING
    for part in parts:
        held.append(part)
        rows += len(part)
        if rows > limit:
            held = [merge(held)]
            rows = len(held[0])
            limit = max(2 * rows, _WORTH_MERGING)
    return merge(held) if held else pl.DataFrame()


def summed(parts: Sequence[pl.DataFrame], keys: Sequence[str]) -> pl.DataFrame:
    return pl.concat(parts).group_by(keys).sum()
