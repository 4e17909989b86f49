"""A scan for each file of a table, for fits on a cluster."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from polars_id3.errors import ID3Error
from polars_id3.sources import schema_of

# These keep deleted and rewritten rows in their files, and only their logs say which files count.
_LOGGED_TABLES = {
    "_delta_log": ("a Delta table", "pl.scan_delta"),
    "metadata/*.metadata.json*": ("an Iceberg table", "pl.scan_iceberg"),
    ".hoodie": ("a Hudi table", "a Hudi reader"),
}


def scan_partitions(pattern: str | os.PathLike[str], **scan_options: Any) -> list[pl.LazyFrame]:
    """A LazyFrame for each parquet file of a table, for `fit(..., client=...)`.

    Folders named like `year=2024` give columns, with the same dtypes in every partition.
    Files of a Delta, Iceberg or Hudi table are refused, since they hold deleted rows too.

    Parameters
    ----------
    pattern
        A folder or a glob. Paths are made absolute, and every worker must be able to read them.
    **scan_options
        Passed to `pl.scan_parquet`.

    Examples
    --------
    >>> import tempfile
    >>> frame = pl.DataFrame({"year": [2023, 2024], "y": ["no", "yes"]})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     frame.write_parquet(folder, partition_by="year")
    ...     [scan.collect().row(0) for scan in scan_partitions(folder)]
    [(2023, 'no'), (2024, 'yes')]
    """
    files = _files(Path(pattern).expanduser().absolute())
    if not files:
        raise ID3Error(f"no parquet file matches {os.fspath(pattern)!r}")
    folders = {Path(folder) for folder in set(map(os.path.dirname, files))}
    _refuse_logged_tables(folders)
    options: dict[str, Any] = {"glob": False} | scan_options
    keys = {unquote(part.partition("=")[0]) for folder in folders for part in folder.parts if "=" in part}
    if keys and options.get("hive_partitioning") is not False:
        options["hive_partitioning"] = True
        # Alone, the file under code=7 would take for a number what code=A7 shows to be text.
        schema = schema_of(pl.scan_parquet(files, **options))
        options["hive_schema"] = {name: dtype for name, dtype in schema.items() if name in keys}
    return [pl.scan_parquet(file, **options) for file in files]


def _files(path: Path) -> list[str]:
    """The files that a path names or matches, and the parquet files under the folders that it does."""
    import glob

    files = set()
    for match in [str(path)] if path.exists() else glob.glob(str(path), recursive=True):  # noqa: PTH207
        if Path(match).is_dir():
            files |= {str(file) for file in Path(match).rglob("*.parquet") if not file.is_dir()}
        else:
            files.add(match)
    return sorted(files)


def _refuse_logged_tables(folders: set[Path]) -> None:
    for folder in sorted({each for path in map(Path.resolve, folders) for each in (path, *path.parents)}):
        for log, (kind, reader) in _LOGGED_TABLES.items():
            if os.path.isdir(folder / Path(log).parts[0]) and any(folder.glob(log)):  # noqa: PTH112
                raise ID3Error(
                    f"{str(folder)!r} is {kind}, whose files also hold deleted and replaced rows; "
                    f"read it with {reader}, and pass that to fit"
                )
