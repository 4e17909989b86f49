"""Proof that partitions which are read again give the rows that they gave at first."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from polars_id3.errors import ID3Error, listing
from polars_id3.sources import partition_name
from polars_id3.training.storage.partitions import Batches

Receipt = list[tuple[int, int]]
"""The length and the hash of each batch of one query."""


def recorded(read: Batches, receipt: Receipt) -> Batches:
    for batch in filter(len, read):
        receipt.append((len(batch), _hash(batch)))
        yield batch


def verified(read: Batches, receipt: Receipt, numbers: Sequence[int | None]) -> Batches:
    """The batches of the first reading, so that each row comes to the shard where it was."""
    waiting: list[pl.DataFrame] = []
    for length, digest in receipt:
        while sum(map(len, waiting)) < length:
            if (batch := next(read, None)) is None:
                raise _changed(numbers)
            waiting.append(batch)
        rows = pl.concat(waiting)
        waiting = [rows.slice(length)]
        if _hash(rows := rows.head(length)) != digest:
            raise _changed(numbers)
        yield rows
    if any(map(len, waiting)) or any(map(len, read)):
        raise _changed(numbers)


def _hash(batch: pl.DataFrame) -> int:
    """The sum of the rows' hashes. A Categorical's codes belong to one process, so its text is hashed."""
    return int(batch.cast({pl.Categorical: pl.String}).hash_rows().sum())


def _changed(numbers: Sequence[int | None]) -> ID3Error:
    which = partition_name(numbers[0]) if len(numbers) == 1 else f"one of the partitions {listing(numbers)}"
    return ID3Error(
        f"{which} changed during the fit: a worker was lost, and reading again gave other rows, "
        "or another order of them; fit on files that stay as they are"
    )
