"""Frames handled column by column, which skips the query engine and its fixed cost."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from polars_id3.vectors.series import chain


def frame_of(columns: Sequence[pl.Series]) -> pl.DataFrame:
    return columns[0].to_frame().hstack(list(columns[1:])) if columns else pl.DataFrame()


def named(**columns: pl.Series) -> pl.DataFrame:
    return frame_of([values.alias(name) for name, values in columns.items()])


def keep(frame: pl.DataFrame, mask: pl.Series) -> pl.DataFrame:
    return (
        frame
        if mask.all(ignore_nulls=False)
        else frame_of([values.filter(mask) for values in frame.get_columns()])
    )


def gather(frame: pl.DataFrame, rows: pl.Series) -> pl.DataFrame:
    return frame_of([values[rows] for values in frame.get_columns()])


def replaced(frame: pl.DataFrame, old: str, new: pl.Series) -> pl.DataFrame:
    return frame_of([new if values.name == old else values for values in frame.get_columns()])


def stack(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Frames with the same columns, one below another."""
    if len(frames) == 1:
        return frames[0]
    return frame_of([chain(parts) for parts in zip(*(frame.get_columns() for frame in frames), strict=True)])
