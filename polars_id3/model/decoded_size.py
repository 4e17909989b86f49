"""Reading a parquet file from outside, without letting it decode to more memory than is allowed.

A footer can claim any size, and readers go by each page's own header. So those are added up
before anything is decompressed. Dictionary strings are then measured before they are repeated.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

from polars_id3.errors import ID3Error
from polars_id3.model.parquet_pages import pages

if TYPE_CHECKING:
    import pyarrow as pa
    import pyarrow.parquet as pq

_FREE_BYTES = 128 << 20
_BYTES_A_BYTE = 1000
BYTES_A_VALUE = 8


class Allowance:
    """The memory that a file may decode to."""

    def __init__(self, file_bytes: int, max_bytes: int | None = None) -> None:
        self.file_bytes, self.taken = file_bytes, 0
        self.most = _FREE_BYTES + _BYTES_A_BYTE * file_bytes if max_bytes is None else max_bytes

    def take(self, size: int) -> None:
        self.taken += size
        if self.taken > self.most:
            raise ID3Error(
                f"its {self.file_bytes:,} bytes would decode to at least {self.taken:,}, over the limit of "
                f"{self.most:,}; if you trust the file, raise the limit with max_bytes="
            )


def read_within(content: bytes, names: Collection[str], allowance: Allowance) -> pa.Table:
    """Those of the named columns that the file has."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    file = pq.ParquetFile(pa.BufferReader(content))
    fields = [field for field in file.schema_arrow if field.name in names]
    for field in fields:
        is_list = pa.types.is_list(field.type) or pa.types.is_large_list(field.type)
        if pa.types.is_nested(field.type.value_type if is_list else field.type):
            raise ID3Error(f"not a valid node table: column {field.name!r} is {field.type}")
    repeating = _take_pages(content, file.schema, allowance)
    rows = (file.metadata.row_group(index).num_rows for index in range(file.num_row_groups))
    allowance.take(sum(map(abs, rows)))
    file = pq.ParquetFile(
        pa.BufferReader(content), read_dictionary=repeating, page_checksum_verification=True
    )
    table = file.read([field.name for field in fields])
    table.validate(full=True)
    for column in table.columns:
        allowance.take(sum(map(_repeated_bytes, column.chunks)))
    return table.cast(pa.schema(fields))


def _take_pages(content: bytes, schema: pq.ParquetSchema, allowance: Allowance) -> list[str]:
    """Gives the columns of strings that have a dictionary."""
    repeating = set()
    for page in pages(content):
        column = schema.column(page.column)
        # With shared prefixes, each value can repeat the whole of the one before.
        width = page.size if page.shares_prefixes else max(column.length, 0)
        allowance.take(page.size + page.values * (width + BYTES_A_VALUE))
        if page.is_dictionary and column.physical_type == "BYTE_ARRAY":
            repeating.add(column.path)
    return sorted(repeating)


def _repeated_bytes(values: pa.Array) -> int:
    import pyarrow as pa
    import pyarrow.compute as pc

    values = values.flatten() if pa.types.is_nested(values.type) else values
    if not pa.types.is_dictionary(values.type):
        return 0
    return int(pc.sum(pc.binary_length(values.dictionary).take(values.indices)).as_py() or 0)
