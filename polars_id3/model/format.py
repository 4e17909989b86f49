"""The node table as users get it: an Arrow table, or one parquet file."""

from __future__ import annotations

import os
import shutil
import uuid
from pathlib import Path
from typing import Any

import polars as pl

from polars_id3.errors import FileError, ID3Error
from polars_id3.model.conditions import condition_texts
from polars_id3.model.table import FORMAT_VERSION, NodeTable
from polars_id3.model.validation import validated
from polars_id3.vectors import filled

# Even the best compression leaves something of each node. More rows than this mean a forged footer.
_MOST_ROWS_A_BYTE = 100


def to_frame(table: NodeTable) -> pl.DataFrame:
    """The nodes with their readable conditions, and the header and notes on the root's row."""
    nodes, count = table.nodes, len(table.nodes)
    return (
        nodes.clone()
        .insert_column(nodes.columns.index("operator"), condition_texts(table))
        .with_columns(
            format_version=filled(FORMAT_VERSION, count, pl.Int64),
            model=pl.Series([table.header.to_json(count)]).extend_constant(None, count - 1),
            notes=pl.Series([table.notes.to_json()]).extend_constant(None, count - 1),
        )
    )


def from_arrow(source: Any) -> NodeTable:
    import pyarrow as pa

    if not hasattr(source, "__arrow_c_stream__"):
        raise ID3Error(f"expected an Arrow table or a Polars DataFrame of nodes, not {type(source).__name__}")
    try:
        if not isinstance(source, pl.DataFrame):
            source = pa.table(source)
            source.validate(full=True)
        return validated(pl.DataFrame(source))
    except ID3Error:
        raise
    except (pa.ArrowException, pl.exceptions.PolarsError, pl.exceptions.PanicException, ValueError) as error:
        raise ID3Error(f"not a valid node table: {error}") from error


def save(frame: pl.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write beside the destination and rename, so that a failure leaves the old file whole."""
    import pyarrow.parquet as pq

    destination = Path(path).expanduser().resolve()
    draft = destination.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if destination.exists():
                shutil.copymode(destination, draft)
            pq.write_table(frame.to_arrow(), file, compression="zstd", write_page_checksum=True)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(destination)
    except OSError as error:
        raise FileError(
            f"could not save the tree to {os.fspath(path)!r}: {error.strerror or error}"
        ) from error
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str]) -> NodeTable:
    import pyarrow as pa
    import pyarrow.parquet as pq

    name = repr(os.fspath(path))
    try:
        content = Path(path).expanduser().read_bytes()
    except OSError as error:
        raise FileError(f"could not read the model file {name}: {error.strerror}") from error
    try:
        file = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
        rows = sum(file.metadata.row_group(index).num_rows for index in range(file.num_row_groups))
        if rows > _MOST_ROWS_A_BYTE * len(content):
            raise ValueError(f"it claims {rows:,} rows in {len(content):,} bytes")
        arrow = file.read()
    except (pa.ArrowException, OSError, ValueError) as error:
        raise ID3Error(f"model file {name} is cut short, damaged or not parquet: {error}") from error
    try:
        return from_arrow(arrow)
    except ID3Error as error:
        raise ID3Error(f"model file {name}: {error}") from error
