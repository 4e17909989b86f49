"""Choosing the folder to spill to."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from polars_id3.errors import FileError, warn

# Systems that hold /tmp in memory keep this one on disk.
_LARGE_FILES_FOLDER = "/var/tmp"
_IN_MEMORY = ("tmpfs", "ramfs", "devtmpfs")


@dataclass(frozen=True)
class SpillFolder:
    """The user's `temp_dir`, or else the usual folder of this process."""

    given: str | os.PathLike[str] | None
    usual: str | None = None
    warn: Callable[[str], None] = warn

    def check(self) -> None:
        if self.given is not None and not Path(self.given).is_dir():
            raise FileError(f"temp_dir {os.fspath(self.given)!r} is not a folder; create it first")

    def choose(self) -> str:
        """A folder on a disk, if the user's choice and the system allow it."""
        first = os.fspath(self.given or self.usual or tempfile.gettempdir())
        if not _is_in_memory(first):
            return first
        other = _LARGE_FILES_FOLDER
        if self.given is None and os.access(other, os.W_OK | os.X_OK) and not _is_in_memory(other):
            return other
        self.warn(
            f"the data is over memory_limit, but {first!r} is itself held in memory, "
            "so spilling there frees none; pass a temp_dir that is on a disk"
        )
        return first


def _is_in_memory(folder: str) -> bool:
    import psutil

    # Of several mounts at one place, the last hides the others.
    kinds = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    path = Path(folder).resolve()
    return next((kinds[place] for place in (path, *path.parents) if place in kinds), None) in _IN_MEMORY
