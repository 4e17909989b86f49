"""A frame's labelled rows, in batches that a predictor can take."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from polars_id3 import dtypes
from polars_id3.errors import ID3Error, listing, suggest
from polars_id3.model import matching
from polars_id3.model.header import Feature, Header
from polars_id3.model.prediction import Predictor
from polars_id3.sources import Frame, batches, checked_weights, schema_of
from polars_id3.vectors import filled, keep

_BATCH_CELLS = 1 << 21
_LABELS_TO_LIST = 1000


@dataclass(frozen=True)
class Examples:
    """A batch of labelled rows."""

    columns: Sequence[pl.Series]
    """The predictor's inputs."""
    target: pl.Series
    weight: pl.Series
    group: pl.Series | None = None
    """Of any dtype. Reports keep the groups apart."""

    @property
    def groups(self) -> pl.Series:
        return filled(0, len(self.target), pl.UInt8) if self.group is None else self.group


def labelled(
    predictor: Predictor,
    frame: Frame,
    weight: str | None,
    by: Sequence[str] = (),
    *,
    may_be_new: bool = False,
) -> Iterator[Examples]:
    """A frame's rows that have a target, in batches. The columns are checked at once, before any is read.

    Labels that misspell a class are refused. So is a frame with none of the classes, unless all `may_be_new`.
    """
    header, schema = predictor.table.header, schema_of(frame)
    found = schema.get(header.target)
    if not (header.is_regression and found is not None and found.is_numeric()):
        matching.check_columns([Feature(header.target, header.target_dtype, True)], schema, "target")
    read_as = pl.Float64() if header.is_regression else dtypes.value_dtype(schema[header.target])
    examples = _read(predictor, frame, weight, by, (header.target, read_as))
    return _checked_labels(header, examples, may_be_new)


def unlabelled(
    predictor: Predictor, frame: Frame, weight: str | None, by: Sequence[str] = ()
) -> Iterator[Examples]:
    """All of a frame's rows, for a report that needs no target. Their `target` means nothing."""
    return _read(predictor, frame, weight, by, None)


def _read(
    predictor: Predictor,
    frame: Frame,
    weight: str | None,
    by: Sequence[str],
    target: tuple[str, pl.DataType] | None,
) -> Iterator[Examples]:
    schema = schema_of(frame)
    matching.check_columns(predictor.table.tested_features, schema)
    if weight is not None and not (weight in schema and schema[weight].is_numeric()):
        raise ID3Error(f"weight {weight!r} is not a numeric column{suggest(weight, schema)}")
    keys = [dtypes.column(name).alias(str(index)) for index, name in enumerate(by)]
    columns = [
        (pl.lit(True) if target is None else dtypes.column(target[0]).cast(target[1])).alias("target"),
        (pl.lit(1.0) if weight is None else dtypes.column(weight).cast(pl.Float64)).alias("weight"),
        (pl.struct(keys) if len(keys) > 1 else keys[0] if keys else pl.lit(None)).alias("group"),
        *predictor.inputs(),
    ]
    names = {target and target[0], weight, *predictor.names, *by} & set(schema) or schema.names()[:1]
    rows = max(1024, _BATCH_CELLS // (len(columns) + len(predictor.table.header.classes)))

    def in_batches() -> Iterator[Examples]:
        for read in batches(frame, names, rows):
            batch = read.select(columns)
            batch = keep(batch, dtypes.nan_as_null(batch["target"]).is_not_null())
            if weight is not None:
                batch = keep(batch, checked_weights(batch["weight"], weight) > 0)
            if len(batch):
                labels, weights, group, *inputs = batch.get_columns()
                yield Examples(inputs, labels, weights, group if by else None)

    return in_batches()


def _checked_labels(header: Header, examples: Iterator[Examples], may_be_new: bool) -> Iterator[Examples]:
    is_any_known, strangers = header.is_regression or may_be_new, None
    for batch in examples:
        strangers = batch.target.clear() if strangers is None else strangers
        if not header.is_regression:
            found = batch.target.unique()
            new = found.filter(labels_of(header, found).is_null())
            _refuse_misspelt(header, new)
            is_any_known |= len(new) < len(found)
            strangers = pl.concat([strangers, new]).unique().sort().head(_LABELS_TO_LIST)
        yield batch
    if strangers is None:
        raise ID3Error(f"there are no rows with a value of target {header.target!r} to score")
    if not is_any_known:
        raise ID3Error(
            f"no value of target {header.target!r} is one of the tree's classes: the frame has "
            f"{listing(strangers.to_list())}, and the tree has {listing(header.classes.to_list())}; "
            "write the labels as they were in training"
        )


def _refuse_misspelt(header: Header, new: pl.Series) -> None:
    if new.dtype != pl.String or new.is_empty():
        return
    classes = header.classes.to_list()
    meant = dict(zip(dtypes.fold(header.classes), classes, strict=True))
    new = new.sort()
    mend = {label: meant[plain] for label, plain in zip(new, dtypes.fold(new), strict=True) if plain in meant}
    if mend:
        raise ID3Error(
            f"target {header.target!r} holds {listing(list(mend))}, which differ only in spaces, case or "
            f"form from the tree's classes {listing(classes)}; mend them with "
            f".with_columns(pl.col({header.target!r}).cast(pl.String).replace({mend}))"
        )


def labels_of(header: Header, target: pl.Series) -> pl.Series:
    """The position of each value among the classes, or null."""
    stored = pl.Series(header.stored_classes, dtype=pl.String)
    return matching.coder(stored, dtypes.value_dtype(header.target_dtype), target.dtype)(target)
