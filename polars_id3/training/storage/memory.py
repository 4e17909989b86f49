"""How much memory this process may still take."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

LEAST_DEFAULT_LIMIT = 1 << 24


@dataclass(frozen=True)
class _Accounts:
    """What one version of Linux's control groups calls its files and figures."""

    limits: tuple[str, ...]
    usage: str
    cache: tuple[str, ...]


_V1 = _Accounts(
    ("memory.limit_in_bytes",), "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")
)
_V2 = _Accounts(("memory.max", "memory.high"), "memory.current", ("active_file", "inactive_file"))


def default_memory_limit(root: Path = Path("/")) -> int:
    """Half of what is free, on the machine and in every control group around this process."""
    import psutil

    free = [psutil.virtual_memory().available]
    for folder, accounts in _control_groups(root):
        for limit in accounts.limits:
            with suppress(OSError, ValueError):  # no such limit, or one of "max"
                free.append(int((folder / limit).read_text()) - _in_use(folder, accounts))
    return max(min(free) // 2, LEAST_DEFAULT_LIMIT)


def _control_groups(root: Path) -> Iterator[tuple[Path, _Accounts]]:
    """This process's memory group, and each one above it."""
    with suppress(OSError):  # only Linux has them
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            mount, parts = root / "sys/fs/cgroup" / controllers, PurePosixPath(path).parts[1:]
            # A container may be told the host's path, and be shown only the end of it.
            while parts and not mount.joinpath(*parts).is_dir():
                parts = parts[1:]
            for depth in range(len(parts) + 1):
                yield mount.joinpath(*parts[:depth]), _V1 if controllers else _V2


def _in_use(folder: Path, accounts: _Accounts) -> int:
    """A group's memory, less the cached files that the kernel gives back when asked."""
    used = int((folder / accounts.usage).read_text())
    with suppress(OSError):
        figures = map(str.split, (folder / "memory.stat").read_text().splitlines())
        used -= sum(int(figure[1]) for figure in figures if figure[0] in accounts.cache)
    return max(used, 0)
