"""The page headers of a parquet file, read without decompressing anything.

pyarrow shows no page headers, and asking it about a damaged column can end the process.
"""

from __future__ import annotations

import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

# The types of Thrift's compact protocol.
_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _STRUCT = (*range(1, 11), 12)
_BITS = {_I16: 16, _I32: 32, _I64: 64}

# Fields of parquet.thrift, each as its id and type.
_ROW_GROUPS, _COLUMNS, _COLUMN_METADATA = (4, _LIST), (1, _LIST), (3, _STRUCT)
_CHUNK_VALUES, _DATA_OFFSET, _DICTIONARY_OFFSET = (5, _I64), (9, _I64), (11, _I64)
_PAGE_TYPE, _SIZE, _STORED_SIZE, _PAGE_VALUES = (1, _I32), (2, _I32), (3, _I32), (1, _I32)
_DATA, _DICTIONARY, _DATA_V2 = 0, 2, 3
_DETAILS = {_DATA: (5, _STRUCT), _DICTIONARY: (7, _STRUCT), _DATA_V2: (8, _STRUCT)}
_ENCODING = {_DATA: (2, _I32), _DICTIONARY: (2, _I32), _DATA_V2: (4, _I32)}
_DELTA_BYTE_ARRAY = 7

Fields = dict[tuple[int, int], Any]


@dataclass(frozen=True)
class Page:
    column: int
    values: int
    size: int
    """In bytes, decompressed."""
    is_dictionary: bool
    shares_prefixes: bool


def pages(content: bytes) -> Iterator[Page]:
    """Every page that a reader would visit."""
    stream, unread = io.BytesIO(content), len(content)
    stream.seek(len(content) - 8 - int.from_bytes(content[-8:-4], "little"))
    for group in _struct(stream)[_ROW_GROUPS]:
        for column, chunk in enumerate(each[_COLUMN_METADATA] for each in group[_COLUMNS]):
            left, first = chunk[_CHUNK_VALUES], chunk[_DATA_OFFSET]
            stream.seek(min(chunk.get(_DICTIONARY_OFFSET) or first, first))
            while left > 0:
                start, header = stream.tell(), _struct(stream)
                kind, size, stored_size = header[_PAGE_TYPE], header[_SIZE], header[_STORED_SIZE]
                values, encoding = (
                    header[_DETAILS[kind]][field] for field in (_PAGE_VALUES, _ENCODING[kind])
                )
                left -= values * (kind != _DICTIONARY)
                unread -= stream.seek(stored_size, io.SEEK_CUR) - start
                if min(values, size, stored_size, unread) < 0:
                    raise ValueError("its pages overlap, or have a negative size")
                yield Page(column, values, size, kind == _DICTIONARY, encoding == _DELTA_BYTE_ARRAY)


def _struct(stream: io.BytesIO) -> Fields:
    fields: Fields = {}
    field = 0
    while head := stream.read(1)[0]:
        field, kind = field + (head >> 4) if head >> 4 else _value(stream, _I16), head & 15
        fields[field, kind] = kind == _TRUE if kind in (_TRUE, _FALSE) else _value(stream, kind)
    return fields


def _value(stream: io.BytesIO, kind: int) -> Any:
    if kind in _BITS:
        number = _varint(stream) % (1 << _BITS[kind])
        return (number >> 1) ^ -(number & 1)
    if kind == _STRUCT:
        return _struct(stream)
    if kind in (_LIST, _SET):
        count, kind = divmod(stream.read(1)[0], 16)
        return [_value(stream, kind) for _ in range(_varint(stream) if count == 15 else count)]
    if kind in (_TRUE, _FALSE, _BYTE, _DOUBLE):
        return stream.read(8 if kind == _DOUBLE else 1)[0]
    if kind == _BINARY:
        return stream.read(_varint(stream))
    raise ValueError(f"its headers hold a value of the unknown type {kind}")


def _varint(stream: io.BytesIO) -> int:
    number = 0
    for shift in range(0, 70, 7):
        byte = stream.read(1)[0]
        number |= (byte & 127) << shift
        if byte < 128:
            return number
    raise ValueError("its headers hold too long a number")
