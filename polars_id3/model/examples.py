"""A frame's labelled rows, in batches that a predictor can take."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from polars_id3 import dtypes
from polars_id3.errors import ID3Error, suggest
from polars_id3.model import matching
from polars_id3.model.header import Feature, Header
from polars_id3.model.prediction import Predictor
from polars_id3.sources import Frame, batches, checked_weights, schema_of

_BATCH_CELLS = 1 << 21


@dataclass(frozen=True)
class Examples:
    """A batch of labelled rows."""

    columns: Sequence[pl.Series]
    """The predictor's inputs."""
    target: pl.Series
    weight: pl.Series


def labelled(predictor: Predictor, frame: Frame, weight: str | None) -> Iterator[Examples]:
    """A frame's rows that have a target, in batches."""
    header, schema = predictor.table.header, schema_of(frame)
    matching.check_columns(predictor.table.tested_features, schema)
    target_dtype = schema.get(header.target)
    if not (header.is_regression and target_dtype is not None and target_dtype.is_numeric()):
        matching.check_columns([Feature(header.target, header.target_dtype, True)], schema, "target")
    if weight is not None and not (weight in schema and schema[weight].is_numeric()):
        raise ID3Error(f"weight {weight!r} is not a numeric column{suggest(weight, schema)}")
    read_as = pl.Float64() if header.is_regression else dtypes.value_dtype(schema[header.target])
    columns = [
        dtypes.column(header.target).cast(read_as).alias("target"),
        (pl.lit(1.0) if weight is None else dtypes.column(weight).cast(pl.Float64)).alias("weight"),
        *predictor.inputs(),
    ]
    is_empty = True
    names = {header.target, *predictor.names, *([] if weight is None else [weight])}
    for read in batches(frame, names, max(1024, _BATCH_CELLS // (len(columns) + len(header.classes)))):
        batch = read.select(columns)
        batch = batch.filter(dtypes.nan_as_null(batch["target"]).is_not_null())
        batch = batch.filter(checked_weights(batch["weight"], weight or "") > 0)
        if len(batch):
            is_empty = False
            target, weights, *inputs = batch.get_columns()
            yield Examples(inputs, target, weights)
    if is_empty:
        raise ID3Error(f"there are no rows with a value of target {header.target!r} to score")


def labels_of(header: Header, target: pl.Series) -> pl.Series:
    """The position of each value among the classes, or null."""
    stored = pl.Series(header.stored_classes, dtype=pl.String)
    return matching.coder(stored, dtypes.value_dtype(header.target_dtype), target.dtype)(target)
