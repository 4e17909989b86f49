"""Reading a user's frame once, in batches."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import TypeAlias, TypeVar

import polars as pl
import polars.selectors as cs

from polars_id3.errors import FileError, ID3Error
from polars_id3.vectors import frame_of

Frame: TypeAlias = pl.DataFrame | pl.LazyFrame
FrameT = TypeVar("FrameT", pl.DataFrame, pl.LazyFrame)


def check_frame(frame: object) -> None:
    if not isinstance(frame, Frame):
        raise ID3Error(
            f"expected a Polars DataFrame or LazyFrame, not {type(frame).__name__}; "
            "convert it with pl.from_pandas or pl.from_arrow"
        )


def schema_of(frame: Frame, partition: int | None = None) -> pl.Schema:
    check_frame(frame)
    try:
        return frame.collect_schema()
    except (OSError, pl.exceptions.PolarsError) as error:
        raise _unreadable(partition or None, error) from error


def batches(
    frame: Frame, names: Collection[str], rows: int, partition: int | None = None
) -> Iterator[pl.DataFrame]:
    """The named columns, at most `rows` at a time.

    Callers cast each batch themselves: any expression in the query doubles what Polars buffers.
    """
    if isinstance(frame, pl.DataFrame):
        # `select` would copy the whole frame if its columns are cut into different chunks.
        yield from frame_of([frame.get_column(name) for name in names]).iter_slices(rows)
        return
    try:
        for batch in frame.select(cs.by_name(names)).collect_batches():
            yield from batch.iter_slices(rows)
    except Exception as error:  # a query can hold the user's own functions
        raise _unreadable(partition, error) from error


def checked_weights(weights: pl.Series, name: str) -> pl.Series:
    bad = weights.filter(~(weights.is_finite() & (weights >= 0)).fill_null(False))
    if len(bad):
        found = "a null" if bad[0] is None else bad[0]
        raise ID3Error(f"weight column {name!r} holds {found}; weights must be finite and not negative")
    return weights


def partition_name(partition: int | None) -> str:
    return "the data" if partition is None else f"partition {partition}"


def _unreadable(partition: int | None, error: Exception) -> ID3Error:
    kind = FileError if isinstance(error, OSError) else ID3Error
    return kind(f"could not read {partition_name(partition)}: {error}")
