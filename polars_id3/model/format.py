"""The node table as users get it: an Arrow table, or one parquet file."""

from __future__ import annotations

import io
import os
import shutil
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, Any, TypeAlias, cast

import polars as pl

from polars_id3.errors import FileError, ID3Error
from polars_id3.model.conditions import condition_texts
from polars_id3.model.decoded_size import BYTES_A_VALUE, Allowance, read_within
from polars_id3.model.header import Header
from polars_id3.model.table import FORMAT_VERSION, NodeTable, node_schema
from polars_id3.model.validation import validated
from polars_id3.vectors import filled

File: TypeAlias = str | os.PathLike[str] | IO[bytes]

_COLUMNS = {*node_schema(Header("", pl.Float64(), None, (), "", "")), "format_version", "model", "notes"}
_UNPARSED = (ValueError, LookupError, TypeError, OverflowError, RecursionError)
# The allowance counts a value both in its page and decoded, and so can be a few times Arrow's size.
_MARGIN = 4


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


def save(frame: pl.DataFrame, destination: File) -> None:
    write: Callable[[bytes], object]
    if isinstance(destination, str | os.PathLike):
        write = partial(_replace, Path(destination).expanduser())
    else:
        write = _binary_file(destination, "write").write
    try:
        write(_as_parquet(frame))
    except (OSError, ValueError) as error:
        raise FileError(f"could not save the tree to {_name(destination)}: {_cause(error)}") from error


def load(source: File, max_bytes: int | None) -> NodeTable:
    import pyarrow as pa

    name = _name(source)
    read: Callable[[], bytes]
    if isinstance(source, str | os.PathLike):
        read = Path(source).expanduser().read_bytes
    else:
        read = _binary_file(source, "read").read
    try:
        content = read()
    except (OSError, ValueError) as error:
        raise FileError(f"could not read the model file {name}: {_cause(error)}") from error
    allowance = Allowance(len(content), max_bytes)
    try:
        table = from_arrow(read_within(content, _COLUMNS, allowance))
        allowance.take(_implied_bytes(table))
    except ID3Error as error:
        raise ID3Error(f"model file {name}: {error}") from error
    except (pa.ArrowException, OSError, *_UNPARSED) as error:
        raise ID3Error(f"model file {name} is cut short, damaged or not parquet: {error}") from error
    return table


def _as_parquet(frame: pl.DataFrame) -> bytes:
    """Compressed as far as `load` allows: the counts of many classes are nearly all zeros."""
    import pyarrow.parquet as pq

    arrow = frame.to_arrow()
    for packing in ({"compression": "zstd"}, {"compression": "snappy", "use_dictionary": False}):
        buffer = io.BytesIO()
        pq.write_table(arrow, buffer, write_page_checksum=True, **packing)
        if _MARGIN * arrow.nbytes <= Allowance(buffer.tell()).most:
            break
    return buffer.getvalue()


def _implied_bytes(table: NodeTable) -> int:
    """What a file states once and each branch repeats: its feature's name, and an ordinal one's values."""
    size = {f.name: len(f.name) + BYTES_A_VALUE * len(f.order or ()) for f in table.tested_features}
    by_node = table.nodes["feature"].replace_strict(size, default=0, return_dtype=pl.Int64)
    return int(by_node[table.branches["parent_id"]].sum())


def _replace(destination: Path, content: bytes) -> None:
    """Write beside the destination and rename, so that a failure leaves the old file whole."""
    destination = destination.resolve()
    draft = destination.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if destination.exists():
                shutil.copymode(destination, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(destination)
    finally:
        draft.unlink(missing_ok=True)


def _binary_file(file: Any, method: str) -> IO[bytes]:
    if not hasattr(file, method) or isinstance(file, io.TextIOBase):
        hint = "; wrap bytes in io.BytesIO" * isinstance(file, bytes)
        raise ID3Error(f"expected a path or a file opened in binary mode, not {type(file).__name__}{hint}")
    return cast(IO[bytes], file)


def _name(file: File) -> str:
    if isinstance(file, str | os.PathLike):
        return repr(os.fspath(file))
    return repr(getattr(file, "name", f"<{type(file).__name__}>"))


def _cause(error: Exception) -> object:
    return getattr(error, "strerror", None) or error
