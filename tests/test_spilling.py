"""Spill files: the same tree, and nothing left behind or held for longer than it is needed."""

import errno
import io
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import psutil
import pytest

import polars_id3 as id3
from polars_id3.training.spec.switches import Switches
from polars_id3.training.storage import folders, spill
from polars_id3.training.storage.local import LocalHolders
from polars_id3.training.storage.store import Budget, Store
from tests.storage import anywhere, on_level, on_linux, spill_files, with_a_rare_part
from tests.tables import AS_IF_LARGE, PRESETS, fit_with

pytestmark = [anywhere, on_linux]
MEGABYTE = 1 << 20


@pytest.fixture(scope="module")
def frame():
    return with_a_rare_part()


@pytest.fixture
def store(tmp_path):
    """It keeps nothing in memory."""
    with closing(Store(Budget(1, Switches()), spill.Spill(folders.SpillFolder(tmp_path)))) as store:
        yield store


def numbers(megabytes):
    return pl.select(n=pl.int_range(megabytes * MEGABYTE // 8))


def megabytes_on_disk(folder):
    return round(sum(status.st_blocks for status in spill_files(folder)) * 512 / MEGABYTE)


def megabytes_resident(folder):
    maps = psutil.Process().memory_maps()
    return round(sum(each.rss for each in maps if each.path.startswith(str(folder))) / MEGABYTE)


@pytest.mark.parametrize(
    "options", [*({"algorithm": a} for a in PRESETS), {"prune": "cv"}, {"max_bins": 5}], ids=str
)
def test_spilled(frame, options, tmp_path, monkeypatch):
    options = options | {"max_depth": 3}
    expected, modes = fit_with(AS_IF_LARGE, frame, "y", **options), set()
    on_level(monkeypatch, 1, lambda: modes.update(each.st_mode & 0o777 for each in spill_files(tmp_path)))
    assert fit_with(AS_IF_LARGE, frame.lazy(), "y", **options, memory_limit=1, temp_dir=tmp_path) == expected
    assert modes == {0o600}
    assert not spill_files(tmp_path)


def test_a_tree_holds_no_spill_file(tmp_path):
    words = ["a word too long to be stored in line", "another word, of about that length"]
    tree = id3.fit(pl.DataFrame({"x": words * 9, "y": words * 9}), "y", memory_limit=1, temp_dir=tmp_path)
    assert not spill_files(tmp_path)
    assert tree.to_dict() == {"x": {word: word for word in words}}


def test_any_column_comes_back(store):
    frame = pl.DataFrame(
        {"*": [1.5, None], "^a.*$": ["x" * 40, None], "": [True, None], "wide": [2**100, None]},
        schema_overrides={"wide": pl.Int128},
    ).with_columns(exact=pl.lit("1.25").cast(pl.Decimal(9, 2)), day=pl.date(2024, 2, 29))
    kept = store.keep(frame)
    assert store.is_on_disk(kept)
    assert kept.schema == frame.schema
    assert kept.equals(frame)


def test_disk_is_given_back_with_a_frames_last_column(store, tmp_path):
    first, second = (store.keep(numbers(4).with_columns(m=-pl.col("n"))) for _ in range(2))
    assert megabytes_on_disk(tmp_path) == 16
    column = first["m"]
    del first
    assert megabytes_on_disk(tmp_path) == 12
    assert column.equals(-second["n"])
    del column
    assert megabytes_on_disk(tmp_path) == 8


def test_pages_that_were_read_do_not_stay_resident(store, tmp_path):
    def read(_, store):
        for own in (store.for_shard() for _ in range(3)):
            yield SimpleNamespace(rows=own.keep(numbers(8)), store=own)

    holder = LocalHolders(store).read(read, None)
    columns = holder.map(lambda shard: shard.rows["n"])
    seen = columns.reduce(lambda n: [(n.sum(), megabytes_resident(tmp_path))], lambda parts: sum(parts, []))  # noqa: RUF017
    assert seen == [(numbers(8)["n"].sum(), pytest.approx(8, abs=4))] * 3
    assert megabytes_resident(tmp_path) <= 4


def test_open_files_grow_with_the_logarithm_of_the_frames(store, tmp_path, monkeypatch):
    monkeypatch.setattr(spill, "_SMALLEST_FILE", 1)
    kept = [store.keep(pl.DataFrame({"n": [index]})) for index in range(1500)]
    assert 5 < len(spill_files(tmp_path)) < 50
    assert pl.concat(kept)["n"].to_list() == list(range(1500))
    del kept
    assert len(spill_files(tmp_path)) == 1


def test_a_growing_result_is_merged_in_linear_time(store):
    merged = []

    def merge(parts):
        merged.append(sum(map(len, parts)))
        return pl.concat(parts)

    holder = LocalHolders(store).read(
        lambda *_: (SimpleNamespace(n=n, store=store) for n in range(1000)), None
    )
    assert holder.reduce(lambda shard: pl.Series([shard.n]), merge).to_list() == list(range(1000))
    assert sum(merged) < 5000


@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_a_killed_fit_leaves_no_spill(name, tmp_path):
    script = f"""import signal, polars_id3, pytest
from tests.storage import on_level, spill_files, with_a_rare_part
folder = {str(tmp_path)!r}
on_level(pytest.MonkeyPatch(), 1, lambda: spill_files(folder) and signal.raise_signal(signal.{name}))
polars_id3.fit(with_a_rare_part(), "y", memory_limit=1, temp_dir=folder)"""
    ended = subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[1], check=False)
    assert ended.returncode == -getattr(signal, name)
    assert not list(tmp_path.iterdir())


def test_an_interrupted_fit_leaves_no_spill_while_its_traceback_lives(frame, tmp_path, monkeypatch):
    on_level(
        monkeypatch, 1, lambda: spill_files(tmp_path) and signal.default_int_handler(signal.SIGINT, None)
    )
    with pytest.raises(KeyboardInterrupt) as caught:
        frame.id3.fit("y", memory_limit=1, temp_dir=tmp_path)
    assert caught.traceback
    assert not spill_files(tmp_path)


def test_full_disk(frame, tmp_path, monkeypatch):
    class Full(io.FileIO):
        def write(self, data):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: Full(tmp_path / "full", "w+"))
    with pytest.raises(id3.ID3Error, match="could not spill.*No space left.*temp_dir"):
        frame.id3.fit("y", memory_limit=1, temp_dir=tmp_path)


@pytest.fixture
def places(tmp_path, monkeypatch):
    """A system whose temporary folder is in memory, and whose folder for large files is on a disk."""
    memory, disk = tmp_path / "memory", tmp_path / "memory" / "disk"
    disk.mkdir(parents=True)
    kinds = [("/", "ext4"), (memory, "ext4"), (memory, "tmpfs"), (disk, "xfs")]
    mounts = [SimpleNamespace(mountpoint=str(place), fstype=kind) for place, kind in kinds]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    monkeypatch.setattr(tempfile, "tempdir", str(memory))
    monkeypatch.setattr(folders, "_LARGE_FILES_FOLDER", str(disk))
    return memory, disk


def test_spills_avoid_a_temporary_folder_in_memory(frame, places, monkeypatch, recwarn):
    found = []
    on_level(monkeypatch, 1, lambda: found.extend(spill_files(places[1])))
    frame.id3.fit("y", memory_limit=1, max_depth=2)
    assert found
    assert not recwarn


def test_a_spill_into_memory_is_said_once(frame, places, tmp_path, recwarn):
    (link := tmp_path / "link").symlink_to(places[0])
    frame.id3.fit("y", temp_dir=link, max_depth=1)
    assert not recwarn
    with pytest.warns(id3.ID3Warning, match="link' is itself held in memory.*temp_dir") as caught:
        frame.id3.fit("y", memory_limit=1, temp_dir=link, max_depth=1)
    assert len(caught) == 1
