"""Running eager steps side by side. Polars releases the interpreter lock while it computes."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import nullcontext
from functools import cache, cached_property
from typing import Any, TypeVar

import polars as pl

T = TypeVar("T")
R = TypeVar("R")

_ROWS_AT_ONCE = 1 << 19
_WORTH_THREADS = 1 << 17
_THREAD_NAME = "polars_id3"


class unlocked_property(cached_property[T]):
    """A cached property of objects that each serve one thread.

    Python 3.11 has one lock for all instances of a class, so their threads would take turns.
    """

    def __init__(self, function: Callable[[Any], T]) -> None:
        super().__init__(function)
        self.lock = nullcontext()


@cache
def _pool() -> ThreadPoolExecutor:
    # Lasting threads reuse their allocator's pages; new ones would fault in fresh ones.
    return ThreadPoolExecutor(pl.thread_pool_size(), thread_name_prefix=_THREAD_NAME)


def parallel_map(function: Callable[[T], R], items: Sequence[T], *, worthwhile: bool = True) -> list[R]:
    """Map on as many threads as Polars has."""
    if not worthwhile or _is_nested() or min(len(items), pl.thread_pool_size()) < 2:
        return [function(item) for item in items]
    futures = [_pool().submit(function, item) for item in items]
    try:
        return [future.result() for future in futures]
    except BaseException:
        wait([future for future in futures if not future.cancel()])
        raise


def parallel_stream(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """The same for items that come one by one. The next is fetched while each thread has one in hand."""
    if _is_nested() or pl.thread_pool_size() < 2:
        yield from map(function, items)
        return
    futures = deque[Future[R]]()
    try:
        for item in items:
            futures.append(_pool().submit(function, item))
            if len(futures) > pl.thread_pool_size():
                yield futures.popleft().result()
        while futures:
            yield futures.popleft().result()
    finally:
        wait([future for future in futures if not future.cancel()])


def _is_nested() -> bool:
    return threading.current_thread().name.startswith(_THREAD_NAME)


def in_slices(step: Callable[[pl.DataFrame], R], rows: pl.DataFrame) -> list[R]:
    """Apply a step to slices that fit the cache, on all threads."""
    if len(rows) <= _WORTH_THREADS:
        return [step(rows)]
    threads = pl.thread_pool_size()
    slices = -(-len(rows) // (_ROWS_AT_ONCE * threads)) * threads
    return parallel_map(step, list(rows.iter_slices(-(-len(rows) // slices))))
