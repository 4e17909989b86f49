"""The holder for shards on Dask workers.

Each worker reads a portion of the partitions, and its keeper holds their shards. A `map` is only
noted, and travels with the next `reduce`, which is one task a worker. Every step is a pure
function, so what a lost worker held is made again by running the same steps on another.
"""

from __future__ import annotations

import itertools
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from polars_id3.errors import ID3Error, require, warn
from polars_id3.training.spec.options import Options
from polars_id3.training.storage import keeper
from polars_id3.training.storage.local import Holder, Reader
from polars_id3.training.storage.partitions import Partitions
from polars_id3.training.storage.workers import Workers

T_co = TypeVar("T_co", covariant=True)
R = TypeVar("R")

_MOST_LOSSES = 3


@dataclass(frozen=True, eq=False)
class _Step:
    """How a generation of shards is made: from its parent by a pickled function, or else by reading."""

    generation: int
    parent: _Step | None = None
    function: bytes = b""

    def back_to(self, held: frozenset[int]) -> list[_Step]:
        """This step and those before it, the oldest first, from the newest one that is held."""
        steps = [self]
        while steps[-1].generation not in held and steps[-1].parent is not None:
            steps.append(steps[-1].parent)
        return steps[::-1]


@dataclass(eq=False)
class _Portion:
    """Some of the partitions, and what the client knows of their shards."""

    number: int
    partitions: Partitions
    address: str
    held: frozenset[int] = field(default_factory=frozenset)
    receipts: keeper.Receipts | None = None
    losses: int = 0


class ClusterHolder(Holder[T_co]):
    def __init__(self, cluster: Cluster, step: _Step) -> None:
        self.cluster, self.step = cluster, step
        cluster.holders.add(self)

    @property
    def only(self) -> None:
        return None

    def map(self, function: Callable[[T_co], R | None]) -> ClusterHolder[R]:
        return ClusterHolder(self.cluster, _Step(next(self.cluster.generations), self.step, _dumps(function)))

    def reduce(self, function: Callable[[T_co], R], merge: Callable[[list[R]], R]) -> R:
        merged: R = self.cluster.reduce(self.step, _dumps(function), _dumps(merge))
        return merged


class Cluster:
    """One fit's use of a client."""

    def __init__(self, partitions: Partitions, read: Reader[Any], options: Options) -> None:
        self._workers = Workers(options)
        self.budget = self._workers.budget
        self.holders: weakref.WeakSet[ClusterHolder[Any]] = weakref.WeakSet()
        self.generations = itertools.count()
        self._read = read
        addresses = self._workers.addresses()[: len(partitions)]
        # Dealt out in turn, since neighbouring partitions tend to be alike in size.
        self._portions = [
            _Portion(number, partitions[number :: len(addresses)], address)
            for number, address in enumerate(addresses)
        ]
        self._warned: set[str] = set()

    def read(self) -> ClusterHolder[Any]:
        return ClusterHolder(self, _Step(next(self.generations)))

    def close(self) -> None:
        self._workers.close()

    def reduce(self, step: _Step, function: bytes, merge: bytes) -> Any:
        asked: dict[_Portion, Any] = {}
        while True:
            try:
                self._workers.engage({portion.address for portion in self._portions})
                for portion in self._portions:
                    if portion not in asked:
                        asked[portion] = self._ask(portion, step, function, merge)
                reply = self._workers.merged([asked[portion] for portion in self._portions], merge)
                break
            except keeper.KeeperLostError as lost:
                for portion in self._moved(lost.args):
                    asked.pop(portion, None)
        for number, receipts in reply.receipts.items():
            self._portions[number].receipts = receipts
        for warning in sorted(set(reply.warnings) - self._warned):
            self._warned.add(warning)
            warn(warning)
        return reply.results[0]

    def _ask(self, portion: _Portion, step: _Step, function: bytes, merge: bytes) -> Any:
        steps = step.back_to(portion.held)
        made = portion.held.union(each.generation for each in steps)
        # A holder that is not made yet needs its nearest ancestor that is.
        wanted = made.intersection(holder.step.back_to(made)[0].generation for holder in list(self.holders))
        held = steps.pop(0).generation if steps[0].generation in portion.held else None
        pickled = [
            (each.generation, each.function or _dumps((self._read, portion.partitions))) for each in steps
        ]
        portion.held = wanted
        name = self._workers.keeper_at(portion.address)
        receipts = portion.receipts if held is None else None
        request = keeper.Request(name, portion.number, held, pickled, wanted, function, merge, receipts)
        return self._workers.submit(portion.address, request)

    def _moved(self, lost: Iterable[str]) -> Iterator[_Portion]:
        """Give the lost workers' portions to the workers that have the fewest."""
        self._workers.dismiss(lost)
        for portion in [portion for portion in self._portions if portion.address in lost]:
            portion.losses += 1
            if portion.losses == _MOST_LOSSES:
                raise ID3Error(
                    f"{_MOST_LOSSES} workers were lost in turn over the same partitions; if they ran out of "
                    "memory, as their logs will say, give them more or lower memory_limit"
                )
            load = Counter(each.address for each in self._portions if each is not portion)
            portion.address, portion.held = min(self._workers.addresses(), key=load.__getitem__), frozenset()
            yield portion


def _dumps(value: object) -> bytes:
    pickled: bytes = require("cloudpickle", "dask").dumps(value)
    return pickled
