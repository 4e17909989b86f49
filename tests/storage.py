"""What the tests of spilling, partitions and clusters share."""

import os
import sys
from contextlib import suppress
from pathlib import Path

import polars as pl
import pytest

from polars_id3.training.growth import progress
from tests.tables import random_table

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="files without names are found through /proc")
anywhere = pytest.mark.filterwarnings("ignore:.*is itself held in memory")
"""Spills may go to the tests' own folder, even if that is on a tmpfs."""


def with_a_rare_part():
    rare = pl.DataFrame({"n0": ["only here"] * 3, "y": ["rare"] * 3})
    return pl.concat([random_table(0, 400, nulls=0.08), rare], how="diagonal")


def partitions(frame, count):
    """Lazy slices, with an empty one among them."""
    parts = [part.lazy() for part in frame.iter_slices(-(-len(frame) // count))]
    return [*parts[:1], frame.clear().lazy(), *parts[1:]]


def write_parts(frame, folder, count):
    paths = [folder / f"{index:04}.parquet" for index in range(count)]
    for path, part in zip(paths, frame.iter_slices(-(-len(frame) // count)), strict=True):
        part.write_parquet(path)
    return paths


def on_level(monkeypatch, depth, action):
    original = progress.Progress.level

    def level(self, at, frontier):
        if at == depth:
            action()
        original(self, at, frontier)

    monkeypatch.setattr(progress.Progress, "level", level)


def spill_files(folder, pid="self"):
    """The status of each file without a name that a process has open in a folder."""
    found = {}
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(OSError):  # closed meanwhile
            status = descriptor.stat()
            if descriptor.readlink().is_relative_to(os.path.realpath(folder)) and not status.st_nlink:
                found[status.st_ino] = status
    return list(found.values())
