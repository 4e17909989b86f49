"""The one interface to sharded data, and its holder for a single process."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import is_dataclass
from typing import Any, Protocol, TypeVar

import polars as pl

from polars_id3.threads import parallel_map
from polars_id3.training.storage.partitions import Partitions
from polars_id3.training.storage.store import Store

T_co = TypeVar("T_co", covariant=True)
R = TypeVar("R")
Reader = Callable[[Partitions, Store], Iterable[R]]
"""Makes the first shards. Each has a `store` of its own, from `Store.for_shard`."""

MERGE_WIDTH = 4


class Holder(Protocol[T_co]):
    """Immutable shards, wherever they live. Their order is fixed, but need not be that of the rows."""

    @property
    def only(self) -> T_co | None:
        """The shard, if there is just one and it is in this process."""

    def map(self, function: Callable[[T_co], R | None]) -> Holder[R]:
        """New shards that stay where the old ones are. A result of None is dropped.

        The function must be pure: on a cluster it runs with the next `reduce`, and again if a worker is lost.
        """

    def reduce(self, function: Callable[[T_co], R], merge: Callable[[list[R]], R]) -> R:
        """A small result from each shard, merged into one."""


class LocalHolder(Holder[T_co]):
    """Shards in this process. Their stores decide which frames are in memory and which on disk."""

    def __init__(
        self, shards: Iterable[tuple[T_co, Store]], family: weakref.WeakSet[LocalHolder[Any]]
    ) -> None:
        self.shards, self._family = list(shards), family
        family.add(self)

    @property
    def only(self) -> T_co | None:
        return self.shards[0][0] if len(self.shards) == 1 else None

    def map(self, function: Callable[[T_co], R | None]) -> LocalHolder[R]:
        results = (result for group in self._apply(function) for result in group)
        made = zip(results, self.shards, strict=True)
        return LocalHolder(((new, store) for new, (_, store) in made if new is not None), self._family)

    def reduce(self, function: Callable[[T_co], R], merge: Callable[[list[R]], R]) -> R:
        if len(self.shards) == 1:
            return next(self._apply(function))[0]
        parts: list[R] = []
        merged_rows = new_rows = 0
        for group in self._apply(function):
            parts += group
            new_rows += _rows_in(group)
            # Merging a result that grows with each group would take time with the square of the shards.
            if len(parts) > 1 and 2 * new_rows >= merged_rows:
                parts = [merge(parts)]
                merged_rows, new_rows = _rows_in(parts), 0
        return merge(parts) if len(parts) > 1 else parts[0]

    def _apply(self, function: Callable[[T_co], R]) -> Iterator[list[R]]:
        """A few shards at a time, so that memory does not grow with their number."""

        def step(held: tuple[T_co, Store]) -> R:
            result = function(held[0])
            held[1].rest()
            return result

        for start in range(0, len(self.shards), MERGE_WIDTH):
            group = self.shards[start : start + MERGE_WIDTH]
            # Fewer shards than threads take their turns, and each spreads its own work over the threads.
            yield parallel_map(step, group, worthwhile=len(group) % pl.thread_pool_size() == 0)


class LocalHolders:
    """All of one fit's holders in this process."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._family: weakref.WeakSet[LocalHolder[Any]] = weakref.WeakSet()

    def read(self, read: Reader[R], partitions: Partitions) -> LocalHolder[R]:
        def rested(shard: Any) -> tuple[R, Store]:
            shard.store.rest()
            return shard, shard.store

        return LocalHolder(map(rested, read(partitions, self.store)), self._family)

    def close(self) -> None:
        """Drop every shard, even if a traceback still refers to its holder."""
        for holder in list(self._family):
            holder.shards.clear()
        self.store.close()


def _rows_in(result: object) -> int:
    """The rows of all the frames in a result."""
    if isinstance(result, pl.DataFrame | pl.Series):
        return len(result)
    if isinstance(result, dict):
        return sum(map(_rows_in, result.values()))
    if is_dataclass(result):
        return _rows_in(getattr(result, "__dict__", None))
    return sum(map(_rows_in, result)) if isinstance(result, list | tuple) else 0
