"""A scan for each file of a table, for fits on a cluster."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import polars as pl

from polars_id3.errors import ID3Error


def scan_partitions(pattern: str | os.PathLike[str], **scan_options: Any) -> list[pl.LazyFrame]:
    """A LazyFrame for each parquet file that a glob matches, or under a folder, for `fit(..., client=...)`.

    Paths are made absolute, and every worker must be able to read them.
    `scan_options` go to `pl.scan_parquet`.
    """
    import glob

    path = Path(pattern).expanduser().absolute()
    if path.is_dir():
        files, scan_options = (
            sorted(map(str, path.rglob("*.parquet"))),
            {"hive_partitioning": True} | scan_options,
        )
    else:
        files = sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207
    if not files:
        raise ID3Error(f"no parquet file matches {os.fspath(pattern)!r}")
    return [pl.scan_parquet(file, glob=False, **scan_options) for file in files]
