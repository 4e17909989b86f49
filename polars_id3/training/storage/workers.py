"""A fit's dealings with a Dask client: its budget, its keepers, and waiting for its tasks."""

from __future__ import annotations

import os
import time
import uuid
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from polars_id3.errors import ID3Error, require
from polars_id3.training.spec.options import Options
from polars_id3.training.storage import keeper
from polars_id3.training.storage.local import MERGE_WIDTH
from polars_id3.training.storage.memory import LEAST_DEFAULT_LIMIT, default_memory_limit
from polars_id3.training.storage.store import Budget

_SECONDS_BETWEEN_LOOKS = 0.5
_SECONDS_TO_FETCH = 30.0
_SECONDS_OF_PATIENCE = 60.0
_SAFE_SHARE = 0.7  # of its own limit; above it Dask spills a worker's data, and then pauses it


class Workers:
    def __init__(self, options: Options) -> None:
        self._dask, self._client = require("distributed", "dask"), options.client
        if not isinstance(self._client, self._dask.Client):
            raise ID3Error(f"client must be a dask.distributed.Client, not {type(self._client).__name__}")
        if self._client.asynchronous:
            raise ID3Error("a fit blocks until it is done; give it a client without asynchronous=True")
        self._temp_dir = None if options.temp_dir is None else os.fspath(options.temp_dir)
        self._keepers: dict[str, Any] = {}
        self.budget = Budget(self._limit(options.memory_limit), options.switches)

    def addresses(self) -> list[str]:
        """The cluster's workers. If it has none, a task calls for one, as an adaptive cluster needs."""
        while not (addresses := sorted(self._client.nthreads())):
            self._client.submit(int, pure=False).result()
        return addresses

    def engage(self, addresses: set[str]) -> None:
        """See that each of these workers has a keeper."""
        for address in addresses - self._keepers.keys():
            self._keepers[address] = self._client.submit(
                keeper.Keeper, self.budget, self._temp_dir, actor=True, key=_key("keeper"), workers=[address]
            )
        for future in self._keepers.values():
            if not future.done():
                self._wait_for(future)

    def dismiss(self, addresses: Iterable[str]) -> None:
        for address in addresses:
            del self._keepers[address]

    def keeper_at(self, address: str) -> str:
        return str(self._keepers[address].key)

    def submit(self, address: str, request: keeper.Request) -> Any:
        return self._client.submit(keeper.answer, lambda: request, key=_key("step"), workers=[address])

    def merged(self, replies: list[Any], merge: bytes) -> keeper.Reply:
        """The replies, merged a few at a time on the workers."""
        while len(replies) > 1:
            groups = [replies[start : start + MERGE_WIDTH] for start in range(0, len(replies), MERGE_WIDTH)]
            replies = [
                self._client.submit(keeper.merge_replies, merge, *group, key=_key("merge"))
                for group in groups
            ]
        seconds = _SECONDS_TO_FETCH
        while True:
            self._wait_for(replies[0])
            with suppress(TimeoutError):  # a slow link, or the reply was lost with its worker just now
                reply: keeper.Reply = replies[0].result(seconds)
                return reply
            seconds *= 2

    def close(self) -> None:
        """Returns once no task of the fit is running and no worker holds a shard."""
        keys = [future.key for future in self._keepers.values()]
        if keys and self._client.status == "running":
            self._client.run(keeper.close_keepers, keys, on_error="ignore")
        self._keepers.clear()

    def _limit(self, given: int | None) -> int:
        """A limit that suits every worker. One that was given is lowered only if Dask would not allow it."""
        self.addresses()
        answers = self._client.run(_room, on_error="return")
        for address, answer in answers.items():
            if isinstance(answer, Exception) and not isinstance(answer, OSError):  # that is a lost worker
                raise ID3Error(
                    f"the worker {address} can't run a fit: {answer!r}; "
                    "give every worker the client's versions of Polars and polars_id3"
                ) from answer
        rooms = [answer for answer in answers.values() if not isinstance(answer, Exception)]
        sharers = Counter(host for host, _, _ in rooms)
        if given is not None:
            return min([given, *(own for _, _, own in rooms)])
        limits = (min(free // sharers[host], own) for host, free, own in rooms)
        return min([default_memory_limit(), *limits])

    def _wait_for(self, future: Any) -> None:
        """Dask would wait for ever for a task whose worker is gone, or is paused for good."""
        moving = time.monotonic()
        while True:
            with suppress(TimeoutError):
                future.exception(_SECONDS_BETWEEN_LOOKS)
                return
            is_stalled = self._client.run_on_scheduler(_stalled_workers)
            if lost := self._keepers.keys() - is_stalled.keys():
                raise keeper.KeeperLostError(*lost)
            if not (stalled := [address for address in self._keepers if is_stalled[address]]):
                moving = time.monotonic()
            elif time.monotonic() - moving > _SECONDS_OF_PATIENCE:
                raise ID3Error(
                    f"Dask has paused the worker {stalled[0]} for want of memory, and it frees none; "
                    "give the workers more memory, or lower memory_limit"
                )


def _key(kind: str) -> str:
    return f"id3_{kind}-{uuid.uuid4().hex}"


def _room(dask_worker: Any) -> tuple[str, int, int]:
    """A worker's host, the default limit there, and half of what the worker may take before Dask steps in."""
    safe = _SAFE_SHARE * (dask_worker.memory_manager.memory_limit or 1 << 62)
    own = int(safe - dask_worker.monitor.get_process_memory()) // 2
    return dask_worker.ip, default_memory_limit(), max(own, LEAST_DEFAULT_LIMIT)


def _stalled_workers(dask_scheduler: Any) -> dict[str, bool]:
    workers = dask_scheduler.workers.items()
    return {address: state.status.name == "paused" and not state.executing for address, state in workers}
