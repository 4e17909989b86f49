"""The memory budget, and the store that moves frames to disk once it is used up."""

from __future__ import annotations

import os
import shutil
import tempfile
import threading
import uuid
import weakref
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from polars_id3.errors import FileError
from polars_id3.training.spec.switches import Switches

_MOST_ENTRIES = 1 << 22
_BYTES_TO_SCORE_AN_ENTRY = 128

_stores: weakref.WeakValueDictionary[tuple[str, str | None], Store] = weakref.WeakValueDictionary()
_stores_lock = threading.Lock()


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


def default_memory_limit(root: Path = Path("/")) -> int:
    """Half of the memory that this process could still use, within its container's limit."""
    free = []
    with suppress(OSError, IndexError):
        free.append(int((root / "proc/meminfo").read_text().split("MemAvailable:")[1].split()[0]) * 1024)
    for limit, used in (
        ("memory.max", "memory.current"),
        ("memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes"),
    ):
        with suppress(OSError, ValueError):  # no such group, or a limit of "max"
            most, taken = (int((root / "sys/fs/cgroup" / name).read_text()) for name in (limit, used))
            # Use counts the page cache, which the kernel gives back when asked.
            free.append(max(most - taken, most // 4))
    return min(free, default=4 << 30) // 2


class Store:
    """Keeps one fit's frames in one process: in memory while they fit, then in private files."""

    def __init__(self, name: str, temp_dir: str | None, budget: Budget) -> None:
        self.name, self.temp_dir, self.budget = name, temp_dir, budget
        self._resident = 0
        self._on_disk: weakref.WeakValueDictionary[int, pl.DataFrame] = weakref.WeakValueDictionary()
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        return open_store, (self.name, self.temp_dir, self.budget)

    def keep(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The same frame, counted against the budget or else backed by a file."""
        size = int(frame.estimated_size())
        with self._lock:
            # A small frame may overdraw a little, since a file for it would cost more than it saves.
            room = self.budget.resident_bytes * (1.25 if size < self.budget.shard_bytes // 256 else 1)
            fits = self._resident + size <= room
            self._resident += size * fits
        if fits:
            weakref.finalize(frame, self._release, size)
            return frame
        # Arrow has no 128-bit integers to map them back as.
        unmappable = frame.select(pl.col(pl.Int128, pl.UInt128))
        if not size or unmappable.width == frame.width:
            return frame
        return self._spill(frame.drop(unmappable.columns), unmappable)

    def keep_columns(self, columns: pl.DataFrame, source: pl.DataFrame) -> pl.DataFrame:
        """Keep some columns of a kept frame. If that is on disk, they share its file."""
        if id(source) not in self._on_disk:
            return self.keep(columns)
        weakref.finalize(columns, id, source)  # holds the source for as long as the columns live
        return columns

    def _release(self, size: int) -> None:
        with self._lock:
            self._resident -= size

    def _spill(self, frame: pl.DataFrame, unmappable: pl.DataFrame) -> pl.DataFrame:
        import pyarrow as pa

        folder = spill_folder(self.name, self.temp_dir)
        try:
            folder.mkdir(mode=0o700, exist_ok=True)
            descriptor, path = tempfile.mkstemp(suffix=".arrow", dir=folder)
            table = frame.rechunk().to_arrow(compat_level=pl.CompatLevel.newest())
            with os.fdopen(descriptor, "wb") as file, pa.ipc.new_file(file, table.schema) as writer:
                writer.write_table(table)
            with pa.memory_map(path) as mapped:
                spilled = pl.DataFrame(pa.ipc.open_file(mapped).read_all())
        except OSError as error:
            raise FileError(
                f"could not spill to {str(folder.parent)!r}: {error}; "
                "free some space, or choose another temp_dir or a higher memory_limit"
            ) from error
        spilled = spilled.hstack(unmappable) if unmappable.width else spilled
        weakref.finalize(spilled, _remove, path)
        self._on_disk[id(spilled)] = spilled
        return spilled


def new_store_name() -> str:
    return f"polars-id3-{uuid.uuid4().hex}"


def open_store(name: str, temp_dir: str | None, budget: Budget) -> Store:
    """This process's store of that name, so that a worker's partitions share one budget."""
    with _stores_lock:
        store = _stores.get((name, temp_dir))
        if store is None:
            store = _stores[name, temp_dir] = Store(name, temp_dir, budget)
        return store


def spill_folder(name: str, temp_dir: str | None) -> Path:
    return Path(temp_dir or tempfile.gettempdir()) / name


def remove_spill(name: str, temp_dir: str | None) -> None:
    shutil.rmtree(spill_folder(name, temp_dir), ignore_errors=True)


def _remove(path: str) -> None:
    with suppress(OSError):  # whatever is left goes with the folder
        Path(path).unlink()
