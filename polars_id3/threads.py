"""Running eager steps side by side. Polars releases the interpreter lock while it computes."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import TypeVar

import polars as pl

T = TypeVar("T")
R = TypeVar("R")

_ROWS_AT_ONCE = 1 << 19
_WORTH_THREADS = 1 << 17
_THREAD_NAME = "polars_id3"


@cache
def _pool() -> ThreadPoolExecutor:
    # Lasting threads reuse their allocator's pages; new ones would fault in fresh ones.
    return ThreadPoolExecutor(pl.thread_pool_size(), thread_name_prefix=_THREAD_NAME)


def parallel_map(function: Callable[[T], R], items: Sequence[T], *, worthwhile: bool = True) -> list[R]:
    """Map on as many threads as Polars has."""
    is_nested = threading.current_thread().name.startswith(_THREAD_NAME)
    if not worthwhile or is_nested or min(len(items), pl.thread_pool_size()) < 2:
        return [function(item) for item in items]
    futures = [_pool().submit(function, item) for item in items]
    try:
        return [future.result() for future in futures]
    except BaseException:
        wait([future for future in futures if not future.cancel()])
        raise


def in_slices(step: Callable[[pl.DataFrame], R], rows: pl.DataFrame) -> list[R]:
    """Apply a step to slices that fit the cache, on all threads."""
    if len(rows) <= _WORTH_THREADS:
        return [step(rows)]
    threads = pl.thread_pool_size()
    slices = -(-len(rows) // (_ROWS_AT_ONCE * threads)) * threads
    return parallel_map(step, list(rows.iter_slices(-(-len(rows) // slices))))
