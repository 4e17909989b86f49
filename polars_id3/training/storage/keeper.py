"""A fit's shards on one Dask worker, and the tasks that reach them there.

The keeper is an actor, which Dask neither spills nor moves, and drops when its client is gone.
"""

from __future__ import annotations

import asyncio
import pickle
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from polars_id3.errors import require
from polars_id3.training.storage.folders import SpillFolder
from polars_id3.training.storage.local import LocalHolder, LocalHolders
from polars_id3.training.storage.partitions import Batches
from polars_id3.training.storage.receipts import Receipt, recorded, verified
from polars_id3.training.storage.spill import Spill
from polars_id3.training.storage.store import Budget, Store

Receipts = dict[int | None, Receipt]
"""By the number of each query's first partition."""


class KeeperLostError(Exception):
    """The workers at these addresses no longer have their shards."""


@dataclass(frozen=True)
class Request:
    """One `reduce` over one portion of the partitions. Functions come pickled."""

    keeper: str
    portion: int
    held: int | None
    """The generation of shards to start from, or None if the first step is to read."""
    steps: list[tuple[int, bytes]]
    """The generations to make, each from the one before."""
    wanted: frozenset[int]
    """The generations that later requests may start from."""
    function: bytes
    merge: bytes
    receipts: Receipts | None
    """What a reading must give, if it is not the first."""


@dataclass(frozen=True)
class Reply:
    results: list[Any]
    """One result, or none from a portion without shards."""
    receipts: dict[int, Receipts] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


class Keeper:
    def __init__(self, budget: Budget, temp_dir: str | None) -> None:
        self._warnings: list[str] = []
        self._folder = SpillFolder(temp_dir, _worker().local_directory, self._warnings.append)
        self._holders = LocalHolders(Store(budget, Spill(self._folder)))
        self._generations: dict[int, dict[int, LocalHolder[Any]]] = {}
        # One request at a time: each takes the budget's room to work, and all of Polars' threads.
        self._turn = threading.Lock()
        self._is_closed = False

    def __del__(self) -> None:
        self._holders.close()

    def answer(self, request: Request) -> Reply:
        with self._turn:
            receipts: dict[int, Receipts] = {}
            holder = self._advanced(request, receipts)
            function = partial(self._unless_closed, pickle.loads(request.function))
            results = [holder.reduce(function, pickle.loads(request.merge))] if holder.shards else []
            return Reply(results, receipts, self._warnings)

    def close(self) -> None:
        """Stop the running request at its next batch or shard, wait for it, and drop everything."""
        self._is_closed = True
        with self._turn:
            self._holders.close()

    def _advanced(self, request: Request, receipts: dict[int, Receipts]) -> LocalHolder[Any]:
        held = self._generations.setdefault(request.portion, {})
        steps = iter(request.steps)
        if request.held is None:
            generation, source = next(steps)
            holder = held[generation] = self._read(source, request, receipts)
        elif request.held in held:
            holder = held[request.held]
        else:
            raise KeeperLostError(_worker().address)
        for generation in held.keys() - request.wanted:
            del held[generation]
        for generation, function in steps:
            holder = holder.map(partial(self._unless_closed, pickle.loads(function)))
            if generation in request.wanted:
                held[generation] = holder
        return holder

    def _read(self, source: bytes, request: Request, receipts: dict[int, Receipts]) -> LocalHolder[Any]:
        def watch(numbers: Sequence[int | None], batches: Batches) -> Batches:
            batches = (self._unless_closed(lambda same: same, batch) for batch in batches)
            if request.receipts is not None:
                return verified(batches, request.receipts[numbers[0]], numbers)
            return recorded(batches, receipts.setdefault(request.portion, {}).setdefault(numbers[0], []))

        self._folder.check()
        read, partitions = pickle.loads(source)
        return self._holders.read(read, replace(partitions, watch=watch))

    def _unless_closed(self, function: Callable[[Any], Any], argument: Any) -> Any:
        if self._is_closed:
            raise CancelledError("the fit has ended")
        return function(argument)


def answer(request: Callable[[], Request]) -> Reply:
    """The request comes wrapped, or Dask would search it for its own keys."""
    worker, asked = _worker(), request()
    keeper = worker.state.actors.get(asked.keeper)
    if not isinstance(keeper, Keeper):
        raise KeeperLostError(worker.address)
    return keeper.answer(asked)


def merge_replies(merge: bytes, *replies: Reply) -> Reply:
    results = [result for reply in replies for result in reply.results]
    return Reply(
        [pickle.loads(merge)(results)] if len(results) > 1 else results,
        {portion: receipts for reply in replies for portion, receipts in reply.receipts.items()},
        [warning for reply in replies for warning in reply.warnings],
    )


async def close_keepers(keys: list[str], dask_worker: Any) -> None:
    for key in dask_worker.state.actors.keys() & keys:
        if (keeper := dask_worker.state.actors.get(key)) is not None:
            await asyncio.to_thread(keeper.close)


def _worker() -> Any:
    return require("distributed", "dask").get_worker()
