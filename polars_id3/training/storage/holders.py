"""The way in: from partitions to a holder of shards, in this process or on a cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TypeVar

import polars as pl

from polars_id3.sources import Frame
from polars_id3.training.spec.options import Options
from polars_id3.training.storage.folders import SpillFolder
from polars_id3.training.storage.local import Holder, LocalHolders, Reader
from polars_id3.training.storage.memory import default_memory_limit
from polars_id3.training.storage.partitions import Partitions
from polars_id3.training.storage.spill import Spill
from polars_id3.training.storage.store import Budget, Store

__all__ = ["Holder", "hold", "local_store"]

R = TypeVar("R")

# Asking the system for its free memory would be a good part of such a table's fit.
_CELLS_OF_A_TINY_TABLE = 1 << 12
_LIMIT_FOR_A_TINY_TABLE = 1 << 28


@contextmanager
def hold(
    partitions: Sequence[Frame], read: Reader[R], options: Options
) -> Iterator[tuple[Callable[[], Holder[R]], Budget]]:
    """A function that reads the partitions into shards. However the block ends, no spill file is left.

    The caller then has the only reference to what was read, and can free it.
    """
    numbered = Partitions.numbered(partitions)
    if options.client is not None:
        from polars_id3.training.storage.cluster import Cluster

        with closing(Cluster(numbered, read, options)) as cluster:
            yield cluster.read, cluster.budget
        return
    with closing(LocalHolders(_new_store(options, is_tiny=_is_tiny(partitions)))) as holders:
        yield lambda: holders.read(read, numbered), holders.store.budget


def local_store(options: Options) -> closing[Store]:
    return closing(_new_store(options, is_tiny=False))


def _new_store(options: Options, *, is_tiny: bool) -> Store:
    folder = SpillFolder(options.temp_dir)
    folder.check()
    limit = options.memory_limit or (_LIMIT_FOR_A_TINY_TABLE if is_tiny else default_memory_limit())
    return Store(Budget(limit, options.switches), Spill(folder))


def _is_tiny(partitions: Sequence[Frame]) -> bool:
    loaded = [frame for frame in partitions if isinstance(frame, pl.DataFrame)]
    cells = sum(frame.height * frame.width for frame in loaded)
    return len(loaded) == len(partitions) and cells <= _CELLS_OF_A_TINY_TABLE
