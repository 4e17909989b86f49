"""The default memory limit, on made-up machines."""

from types import SimpleNamespace

import psutil
import pytest

import polars_id3 as id3
from polars_id3.training.storage.memory import default_memory_limit
from tests.tables import textbook

MB, GB = 1 << 20, 1 << 30


def v2(path, most, used=0, cached=0, high="max"):
    stat = f"anon {used - cached}\nactive_file {cached // 2}\ninactive_file {cached // 2}\n"
    files = {"memory.max": most, "memory.high": high, "memory.current": used, "memory.stat": stat}
    return {f"{path}/{name}": content for name, content in files.items()}


def v1(path, most, used=0, cached=0):
    stat = f"inactive_file 0\ntotal_active_file 0\ntotal_inactive_file {cached}\n"
    files = {"memory.limit_in_bytes": most, "memory.usage_in_bytes": used, "memory.stat": stat}
    return {f"memory/{path}/{name}": content for name, content in files.items()}


MACHINES = {
    "macOS or Windows": (None, {}, 256 * GB),
    "no limit": ("0::/user", v2("user", "max", GB), 256 * GB),
    "a container": ("0::/", v2(".", 2 * GB, GB // 2), 3 * GB // 2),
    "a limit above the process's group": (
        "0::/slurm/job/step",
        v2("slurm", 64 * GB, GB) | v2("slurm/job", 4 * GB, GB) | v2("slurm/job/step", "max", GB),
        3 * GB,
    ),
    "a fuller group further up": ("0::/a/b", v2("a", 8 * GB, 7 * GB) | v2("a/b", 4 * GB), GB),
    "a neighbour's limit": ("0::/a", v2("a", "max") | v2("b", GB), 256 * GB),
    "a soft limit": ("0::/a", v2("a", 8 * GB, high=2 * GB), 2 * GB),
    "nearly full": ("0::/", v2(".", 8 * GB, 8 * GB - 100 * MB), 100 * MB),
    "full of cached files": ("0::/", v2(".", 8 * GB, 8 * GB, cached=6 * GB), 6 * GB),
    "over its limit": ("0::/", v2(".", GB, 2 * GB), 32 * MB),
    "version 1": (
        "5:cpu,cpuacct:/other\n4:memory:/slurm/job:1\n0::/",
        v1(".", 2**63 - 4096, 9 * GB) | v1("slurm/job:1", 4 * GB, 3 * GB, cached=2 * GB) | v1("other", MB),
        3 * GB,
    ),
    "version 1, in a container": ("4:memory:/docker/abc", v1(".", 4 * GB), 4 * GB),
    "version 1, in a group in a container": ("4:memory:/docker/abc/job", v1(".", 4 * GB) | v1("job", GB), GB),
}


@pytest.mark.parametrize("machine", MACHINES)
def test_half_of_what_is_free(machine, tmp_path, monkeypatch):
    groups, files, free = MACHINES[machine]
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=256 * GB))
    files = {f"sys/fs/cgroup/{name}": content for name, content in files.items()}
    for name, content in (files | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n" if "stat" not in name else content)
    assert default_memory_limit(tmp_path) == free // 2


def test_only_a_tiny_table_is_fitted_without_asking(monkeypatch):
    asked = []
    monkeypatch.setattr(psutil, "virtual_memory", lambda: asked.append(1) or SimpleNamespace(available=GB))
    weather = textbook("weather")
    id3.fit(weather, "play")
    assert not asked
    id3.fit(weather.sample(2000, with_replacement=True, seed=0), "play")
    id3.fit(weather.lazy(), "play")
    assert len(asked) == 2
