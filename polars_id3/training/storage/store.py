"""The memory budget, and the store that moves frames to disk once it is used up."""

from __future__ import annotations

import threading
import weakref
from dataclasses import dataclass

import polars as pl
import polars.selectors as cs

from polars_id3.training.spec.switches import Switches
from polars_id3.training.storage.spill import Extent, Spill

_MOST_ENTRIES = 1 << 22
_BYTES_TO_SCORE_AN_ENTRY = 128
_BYTES_A_WRITE = 1 << 21


@dataclass(frozen=True)
class Budget:
    """How a memory limit is shared out: half holds data, the rest is room to work."""

    limit: int
    switches: Switches

    @property
    def resident_bytes(self) -> int:
        return self.limit // 2

    @property
    def shard_bytes(self) -> int:
        return min(max(self.limit // 4, self.switches.smallest_shard_bytes), 1 << 30)

    @property
    def entries(self) -> int:
        """The rows of a count table that may exist at one time."""
        return min(
            max(self.limit // 4 // _BYTES_TO_SCORE_AN_ENTRY, self.switches.fewest_entries), _MOST_ENTRIES
        )


class _Ledger:
    """The bytes that one fit's frames take in one process's memory."""

    def __init__(self) -> None:
        self._taken = 0
        self._lock = threading.RLock()

    def take(self, size: int, room: float) -> bool:
        with self._lock:
            fits = self._taken + size <= room
            self._taken += size * fits
        return fits

    def release(self, size: int) -> None:
        with self._lock:
            self._taken -= size


class Store:
    """Keeps one fit's frames in one process: in memory while they fit, then in private files."""

    def __init__(self, budget: Budget, spill: Spill, ledger: _Ledger | None = None) -> None:
        self.budget, self._spill, self._ledger = budget, spill, ledger or _Ledger()
        self._on_disk: weakref.WeakValueDictionary[int, pl.DataFrame] = weakref.WeakValueDictionary()
        self._extents: list[weakref.ref[Extent]] = []

    def for_shard(self) -> Store:
        """A store with the same budget and files, for one shard and all that is made from it."""
        return Store(self.budget, self._spill, self._ledger)

    def keep(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The same frame, backed by a file or else counted against the budget for as long as it lives."""
        size = int(frame.estimated_size())
        # A small frame may overdraw a little, since writing it would cost more than it saves.
        room = self.budget.resident_bytes * (1.25 if size < self.budget.shard_bytes // 256 else 1)
        if size and not self._ledger.take(size, room):
            return self._spilled(frame, size)
        weakref.finalize(frame, self._ledger.release, size)
        return frame

    def keep_columns(self, columns: pl.DataFrame, source: pl.DataFrame) -> pl.DataFrame:
        """Keep some columns of a kept frame. If that is on disk, they stay where they are."""
        return columns if self.is_on_disk(source) else self.keep(columns)

    def is_on_disk(self, frame: pl.DataFrame) -> bool:
        return id(frame) in self._on_disk

    def rest(self) -> None:
        """Leave the spilled frames' pages to the system's cache, until they are next read.

        Pages that were read count as the process's own, and Dask and batch systems end it for them.
        """
        extents = [extent for each in self._extents if (extent := each()) is not None]
        self._extents = list(map(weakref.ref, extents))
        for extent in extents:
            extent.advise("MADV_DONTNEED")

    def close(self) -> None:
        self._spill.close()

    def _spilled(self, frame: pl.DataFrame, size: int) -> pl.DataFrame:
        # Arrow has no 128-bit integers to map them back as.
        names = [name for name, dtype in frame.schema.items() if dtype not in (pl.Int128, pl.UInt128)]
        # A few columns at a time: only those are copied, and each piece's disk is freed apart.
        step = max(1, frame.width * _BYTES_A_WRITE // size)
        columns: list[pl.Series] = []
        for start in range(0, len(names), step):
            piece, extent = self._spill.write(frame.select(cs.by_name(names[start : start + step])))
            self._extents.append(weakref.ref(extent))
            columns += piece.get_columns()
        spilled = frame.with_columns(columns)
        self._on_disk[id(spilled)] = spilled
        return spilled
