"""The holder for shards on Dask workers.

Each partition's shards are one future, and every step is a pure function of it. So Dask can
rebuild what a lost worker held by running the same steps again.
"""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from polars_id3.errors import ID3Error, require
from polars_id3.sources import Frame
from polars_id3.training.spec.options import Options
from polars_id3.training.storage.holders import MERGE_WIDTH, Holder, LocalHolder, Reader
from polars_id3.training.storage.store import (
    Budget,
    default_memory_limit,
    new_store_name,
    open_store,
    remove_spill,
)

T_co = TypeVar("T_co", covariant=True)
R = TypeVar("R")


class ClusterHolder(Holder[T_co]):
    def __init__(self, client: Any, partitions: list[Any]) -> None:
        self.client, self.partitions = client, partitions

    @property
    def only(self) -> None:
        return None

    def map(self, function: Callable[[T_co], R | None]) -> Holder[R]:
        return ClusterHolder(self.client, self._submit(LocalHolder.map, _Opaque(function)))

    def reduce(self, function: Callable[[T_co], R], merge: Callable[[list[R]], R]) -> R:
        results = self._submit(_reduce_partition, _Opaque(function), _Opaque(merge))
        while len(results) > 1:
            results = [
                self.client.submit(_merge, _Opaque(merge), *results[start : start + MERGE_WIDTH], pure=False)
                for start in range(0, len(results), MERGE_WIDTH)
            ]
        merged: R = results[0].result()
        return merged

    def _submit(self, step: Callable[..., Any], *functions: _Opaque) -> list[Any]:
        # Each step is a group of its own: Dask places a large group with few inputs away from its data.
        group = f"{step.__name__}-{uuid.uuid4().hex}"
        return [
            self.client.submit(step, held, *functions, key=(group, index))
            for index, held in enumerate(self.partitions)
        ]


class _Opaque:
    """A function that Dask passes on as it is, without searching its arguments for futures."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)


@contextmanager
def hold_on_cluster(
    partitions: Sequence[Frame], read: Reader[R], options: Options
) -> Iterator[tuple[Callable[[], ClusterHolder[R]], Budget]]:
    client, temp_dir, limit = options.client, options.temp_dir, options.memory_limit
    name = new_store_name()
    distributed = require("distributed", "dask")
    if not isinstance(client, distributed.Client):
        raise ID3Error(f"client must be a dask.distributed.Client, not {type(client).__name__}")
    if limit is None:
        limits = client.run(_worker_memory_limit).values()
        limit = min([default_memory_limit(), *limits])
    budget = Budget(limit, options.switches)

    def reader(frame: Frame, index: int) -> _Opaque:
        return _Opaque(lambda: LocalHolder(read(frame, index, open_store(name, temp_dir, budget))))

    def read_all() -> ClusterHolder[R]:
        readers = [reader(frame, index) for index, frame in enumerate(partitions)]
        return ClusterHolder(client, client.map(_read, readers, pure=False))

    try:
        yield read_all, budget
    finally:
        client.run(remove_spill, name, temp_dir, on_error="ignore")


def _worker_memory_limit(dask_worker: Any) -> int:
    # Dask starts to spill and pause at 60% of a worker's own limit.
    return min(default_memory_limit(), int(dask_worker.memory_manager.memory_limit or 1 << 62) // 2)


def _read(reader: _Opaque) -> Any:
    return reader()


def _reduce_partition(held: LocalHolder[Any], function: _Opaque, merge: _Opaque) -> Any:
    return held.reduce(function, merge) if held.shards else None


def _merge(merge: _Opaque, *results: Any) -> Any:
    present = [result for result in results if result is not None]
    return merge(present) if len(present) > 1 else next(iter(present), None)
