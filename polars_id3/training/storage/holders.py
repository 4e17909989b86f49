"""The one interface to sharded data, and its holder for a single process."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol, TypeVar

import polars as pl

from polars_id3.errors import FileError
from polars_id3.sources import Frame
from polars_id3.threads import parallel_map
from polars_id3.training.spec.options import Options
from polars_id3.training.storage.store import (
    Budget,
    Store,
    default_memory_limit,
    new_store_name,
    open_store,
    remove_spill,
)

T_co = TypeVar("T_co", covariant=True)
R = TypeVar("R")
Reader = Callable[[Frame, int, Store], Iterable[R]]

MERGE_WIDTH = 4


class Holder(Protocol[T_co]):
    """Immutable shards, wherever they live."""

    @property
    def only(self) -> T_co | None:
        """The shard, if there is just one and it is in this process."""

    def map(self, function: Callable[[T_co], R | None]) -> Holder[R]:
        """New shards that stay where the old ones are. A result of None is dropped."""

    def reduce(self, function: Callable[[T_co], R], merge: Callable[[list[R]], R]) -> R:
        """A small result from each shard, merged into one."""


class LocalHolder(Holder[T_co]):
    """Shards in this process. Their store decides which are in memory and which on disk."""

    def __init__(self, shards: Iterable[T_co]) -> None:
        self.shards = list(shards)

    def __sizeof__(self) -> int:
        # Unless Dask knows that shards are heavy, it ships them to whichever worker is idle.
        return sum(map(sys.getsizeof, self.shards))

    @property
    def only(self) -> T_co | None:
        return self.shards[0] if len(self.shards) == 1 else None

    def map(self, function: Callable[[T_co], R | None]) -> Holder[R]:
        return LocalHolder(
            result for group in self._apply(function) for result in group if result is not None
        )

    def reduce(self, function: Callable[[T_co], R], merge: Callable[[list[R]], R]) -> R:
        merged: list[R] = []
        for group in self._apply(function):
            merged = [merge(merged + group)] if len(merged + group) > 1 else group
        return merged[0]

    def _apply(self, function: Callable[[T_co], R]) -> Iterator[list[R]]:
        """A few shards at a time, so that memory does not grow with their number."""
        for start in range(0, len(self.shards), MERGE_WIDTH):
            group = self.shards[start : start + MERGE_WIDTH]
            # Fewer shards than threads take their turns, and each spreads its own work over the threads.
            yield parallel_map(function, group, worthwhile=len(group) % pl.thread_pool_size() == 0)


@contextmanager
def hold(
    partitions: Sequence[Frame], read: Reader[R], options: Options
) -> Iterator[tuple[Callable[[], Holder[R]], Budget]]:
    """A function that reads the partitions into shards. However the block ends, no spill file is left.

    The caller then has the only reference to what was read, and can free it.
    """
    if options.client is not None:
        from polars_id3.training.storage.cluster import hold_on_cluster

        with hold_on_cluster(partitions, read, options) as held:
            yield held
        return
    with local_store(options) as store:
        shards = (shard for index, frame in enumerate(partitions) for shard in read(frame, index, store))
        yield lambda: LocalHolder(shards), store.budget


@contextmanager
def local_store(options: Options) -> Iterator[Store]:
    name, temp_dir = new_store_name(), options.temp_dir
    if temp_dir is not None and not Path(temp_dir).is_dir():
        raise FileError(f"temp_dir {os.fspath(temp_dir)!r} is not a folder; create it first")
    try:
        yield open_store(
            name, temp_dir, Budget(options.memory_limit or default_memory_limit(), options.switches)
        )
    finally:
        remove_spill(name, temp_dir)
