"""Reading many partitions as one stream of batches, and the small ones many at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile

import polars as pl

from polars_id3.errors import ID3Error
from polars_id3.sources import Frame, batches, schema_of

Batches = Iterator[pl.DataFrame]

_SMALL_ROWS = 1 << 14
_ROWS_WORTH_A_BATCH = 1 << 15
_MOST_AT_ONCE = 256
_ROWS_AHEAD_A_THREAD = 1 << 17
_PARQUET_SCAN = "Parquet SCAN"


@dataclass(frozen=True)
class Partitions:
    frames: Sequence[Frame]
    numbers: Sequence[int | None]
    """Each one's place in the user's list, or None for a frame that came alone."""
    watch: Callable[[Sequence[int | None], Batches], Batches] | None = None
    """Sees each query's batches go by, with the numbers of the partitions that it reads."""

    @classmethod
    def numbered(cls, frames: Sequence[Frame]) -> Partitions:
        return cls(frames, range(len(frames)) if len(frames) > 1 else [None])

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, which: slice) -> Partitions:
        return replace(self, frames=self.frames[which], numbers=self.numbers[which])

    def schema(self, index: int = 0) -> pl.Schema:
        return schema_of(self.frames[index], self.numbers[index])

    @property
    def is_parquet(self) -> bool:
        return _PARQUET_SCAN in self._first_plan

    @cached_property
    def _first_plan(self) -> str:
        self.schema()  # says so if the frame can't be read
        first = self.frames[0]
        return first.explain(optimized=False) if isinstance(first, pl.LazyFrame) else ""

    def batches(self, names: Collection[str], rows: int, room: float = math.inf) -> Batches:
        """The named columns, at most `rows` at a time, with `room` for so many rows to be read ahead.

        A partition's size is known only once it is read. So the more small ones have come in a row,
        the more are read by the next query.
        """
        start = small = 0
        while start < len(self):
            group = self[start : start + min(max(1, small // 2), _MOST_AT_ONCE)]._alike()
            count = 0
            # A query that a traceback kept open would hold on to its buffers.
            with closing(group._read(names, rows, room)) as read:
                for batch in read if self.watch is None else self.watch(group.numbers, read):
                    count += len(batch)
                    yield batch
            small = small + len(group) if count < _SMALL_ROWS * len(group) else 0
            start += len(group)

    def _alike(self) -> Partitions:
        """The first partitions, for as long as one query can read them."""
        if len(self) == 1:
            return self
        kind, schema = type(self.frames[0]), self.schema()
        alike = takewhile(
            lambda index: type(self.frames[index]) is kind and self.schema(index) == schema, range(len(self))
        )
        return self[: len(list(alike))]

    def _read(self, names: Collection[str], rows: int, room: float) -> Generator[pl.DataFrame, None, None]:
        if len(self) == 1:
            yield from _joined(self._read_alone(names, rows, room), rows)
            return
        try:
            yield from _joined(batches(pl.concat(self.frames), names, rows), rows)  # type: ignore[type-var]
        except ID3Error:
            # Read alone, the partition at fault names itself.
            for frame, number in zip(self.frames, self.numbers, strict=True):
                for _ in batches(frame, names, rows, number):
                    pass
            raise

    def _read_alone(self, names: Collection[str], rows: int, room: float) -> Batches:
        """Polars reads ahead by the thread. Where that is too much, a bare parquet scan is read in slices."""
        frame, number = self.frames[0], self.numbers[0]
        fits = room >= (pl.thread_pool_size() + 2) * _ROWS_AHEAD_A_THREAD
        if fits or not self._first_plan.startswith(_PARQUET_SCAN):
            yield from batches(frame, names, rows, number)
            return
        length, start, end = max(int(room), _SMALL_ROWS), 0, 0
        while start == end:
            end += length
            for batch in batches(frame.slice(start, length), names, rows, number):
                start += len(batch)
                yield batch


def _joined(read: Batches, rows: int) -> Batches:
    """Small batches put together. A large one is left as it is, which keeps parquet's coding of text."""
    enough = min(rows // 2, _ROWS_WORTH_A_BATCH)
    waiting: list[pl.DataFrame] = []
    count = 0
    for batch in read:
        if waiting and len(batch) >= enough:
            yield _whole(waiting)
            waiting = []
        count = len(batch) + (count if waiting else 0)
        waiting.append(batch)
        if count >= enough:
            yield _whole(waiting)
            waiting = []
    if waiting:
        yield _whole(waiting)


def _whole(parts: list[pl.DataFrame]) -> pl.DataFrame:
    batch = parts[0] if len(parts) == 1 else pl.concat(parts)
    is_in_crumbs = batch.n_chunks() > 1 + len(batch) // _SMALL_ROWS
    return batch.rechunk() if is_in_crumbs else batch
