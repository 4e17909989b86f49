"""Frames in files that have no name, so that they end with the process however it ends.

Each file is mapped once and holds many frames, so the open files and mappings grow only with
the logarithm of the data. A frame's disk is given back when Polars lets go of its last buffer.
"""

from __future__ import annotations

import mmap
import os
import tempfile
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import IO, Any

import polars as pl

from polars_id3.errors import FileError
from polars_id3.training.storage.folders import SpillFolder

_SMALLEST_FILE = 1 << 26


@dataclass(frozen=True, eq=False)
class Extent:
    """The whole pages of a mapped file that one frame takes. It lives as long as the frame's data."""

    mapping: mmap.mmap
    start: int
    length: int

    def advise(self, advice: str) -> None:
        """Advice that the system or the file system does not know changes nothing."""
        if hasattr(mmap, advice):
            with suppress(OSError):
                self.mapping.madvise(getattr(mmap, advice), self.start, self.length)


class Spill:
    """One fit's files in one process."""

    def __init__(self, folder: SpillFolder) -> None:
        self._choice = folder
        self._lock = threading.Lock()
        self._mappings: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()
        self._newest: tuple[IO[bytes], mmap.mmap] | None = None
        self._end = 0

    def write(self, frame: pl.DataFrame) -> tuple[pl.DataFrame, Extent]:
        """An equal frame whose data is in a file."""
        import pyarrow as pa

        table = frame.rechunk().to_arrow(compat_level=pl.CompatLevel.newest())

        def write_to(sink: Any) -> None:
            with pa.ipc.new_stream(sink, table.schema) as writer:
                writer.write_table(table)

        write_to(measured := pa.MockOutputStream())
        extent = self._append(write_to, -(-measured.size() // mmap.PAGESIZE) * mmap.PAGESIZE)
        data = memoryview(extent.mapping)[extent.start : extent.start + extent.length].toreadonly()
        weakref.finalize(data, _give_back, extent, os.getpid()).atexit = False
        return pl.DataFrame(pa.ipc.open_stream(pa.py_buffer(data)).read_all()), extent

    def close(self) -> None:
        """Write no more to the newest file. Its mapping keeps it for as long as it has frames."""
        if self._newest is not None:
            with suppress(OSError):  # a write that failed fails again here
                self._newest[0].close()
            self._newest = None

    @cached_property
    def _folder(self) -> str:
        return self._choice.choose()

    def _append(self, write_to: Callable[[IO[bytes]], None], length: int) -> Extent:
        with self._lock:
            folder = self._folder
            try:
                if self._newest is None or self._end + length > len(self._newest[1]):
                    self.close()
                    self._newest, self._end = self._new_file(length), 0
                file, mapping = self._newest
                # Written through the mapping, a full disk would be a signal and no error.
                file.seek(self._end)
                write_to(file)
                file.flush()
            except OSError as error:
                self.close()
                raise FileError(
                    f"could not spill to {folder!r}: {error}; "
                    "free some space, or choose another temp_dir or a higher memory_limit"
                ) from error
            self._end += length
            return Extent(mapping, self._end - length, length)

    def _new_file(self, least: int) -> tuple[IO[bytes], mmap.mmap]:
        size = max(least, _SMALLEST_FILE, sum(map(len, self._mappings)) // 4)
        file = tempfile.TemporaryFile(prefix="polars-id3-", dir=self._folder)  # noqa: SIM115
        try:
            file.truncate(size)
            mapping = mmap.mmap(file.fileno(), size)
        except OSError:
            file.close()
            raise
        self._mappings.add(mapping)
        return file, mapping


def _give_back(extent: Extent, owner: int) -> None:
    """Linux frees the pages at once; elsewhere they go with the file's last frame."""
    if os.getpid() == owner:  # a forked child shares the file
        extent.advise("MADV_REMOVE")
