"""A frame's labelled rows, in batches that a predictor can take."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import polars as pl

from polars_id3 import dtypes
from polars_id3.errors import ID3Error, listing, suggest
from polars_id3.model import matching
from polars_id3.model.header import Feature, Header
from polars_id3.model.prediction import Predictor
from polars_id3.sources import Frame, batches, checked_weights, schema_of
from polars_id3.vectors import filled, frame_of, keep, named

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


@dataclass(frozen=True, eq=False)
class Rows:
    """A frame's rows that have some weight. Its columns are checked at once, and each iteration reads it."""

    predictor: Predictor
    frame: Frame
    weight: str | None
    by: Sequence[str] = ()
    has_target: bool = False
    """If so, rows without one are left out. If not, each batch's `target` means nothing."""
    may_be_new: bool = False
    may_be_empty: bool = False

    def __post_init__(self) -> None:
        header, schema, weight = self.predictor.table.header, schema_of(self.frame), self.weight
        matching.check_columns(self.predictor.table.tested_features, schema)
        found = schema.get(header.target)
        if self.has_target and not (header.is_regression and found is not None and found.is_numeric()):
            matching.check_columns([Feature(header.target, header.target_dtype, True)], schema, "target")
        if weight is not None and not (isinstance(weight, str) and schema.get(weight, pl.Null).is_numeric()):
            raise ID3Error(f"weight {weight!r} is not a numeric column{suggest(weight, schema)}")

    def __iter__(self) -> Iterator[Examples]:
        header = self.predictor.table.header
        if self.has_target and not header.is_regression:
            return _checked_labels(header, self._batches(), self.may_be_new)
        return self._batches()

    def _batches(self) -> Iterator[Examples]:
        header, schema, weight = self.predictor.table.header, schema_of(self.frame), self.weight
        names = {*self.predictor.names, *self.by, *([] if weight is None else [weight])}
        names |= {header.target} if self.has_target else set()
        is_empty, rows = True, max(1024, _BATCH_CELLS // (len(self.predictor.names) + 3))
        for read in batches(self.frame, names or schema.names()[:1], rows):
            batch = self._renamed(read)
            batch = keep(batch, dtypes.nan_as_null(batch["target"]).is_not_null())
            if weight is not None:
                batch = keep(batch, checked_weights(batch["weight"], weight) > 0)
            if len(batch):
                is_empty = False
                labels, weights, *others = batch.get_columns()
                keys, inputs = others[: len(self.by)], others[len(self.by) :]
                group = frame_of(keys).to_struct() if len(keys) > 1 else keys[0] if keys else None
                yield Examples(inputs, labels, weights, group)
        if is_empty and not self.may_be_empty:
            which = f" with a value of target {header.target!r}" * self.has_target
            raise ID3Error(f"there are no rows{which} to score")

    def _renamed(self, read: pl.DataFrame) -> pl.DataFrame:
        """The target, the weight, the keys and the inputs. `select` would copy them to align their chunks."""
        header, target = self.predictor.table.header, filled(True, len(read), pl.Boolean)
        if self.has_target:
            target = read[header.target].alias("target")
            target = target.cast(pl.Float64 if header.is_regression else dtypes.value_dtype(target.dtype))
        weight = filled(1.0, len(read), pl.Float64) if self.weight is None else read[self.weight].alias("")
        keys = {f"key {index}": read[name] for index, name in enumerate(self.by)}
        inputs = {
            str(index): read[name] for index, name in enumerate(self.predictor.names or read.columns[:1])
        }
        return named(target=target, weight=weight.cast(pl.Float64), **keys, **inputs)


def labelled(
    predictor: Predictor,
    frame: Frame,
    weight: str | None,
    by: Sequence[str] = (),
    *,
    may_be_new: bool = False,
    may_be_empty: bool = False,
) -> Rows:
    """A frame's rows that have a target.

    Labels that misspell a class or mark a gap are refused. So is a frame with none of the classes,
    unless all `may_be_new`.
    """
    return Rows(
        predictor, frame, weight, by, has_target=True, may_be_new=may_be_new, may_be_empty=may_be_empty
    )


def _checked_labels(header: Header, examples: Iterator[Examples], may_be_new: bool) -> Iterator[Examples]:
    is_any_known, strangers, labeller = may_be_new, set[Any](), cache(partial(_labeller, header))
    for batch in examples:
        # Text is looked up faster than it is made unique.
        found = batch.target if batch.target.dtype == pl.String else batch.target.unique()
        is_new = labeller(found.dtype)(found).is_null()
        is_any_known |= not is_new.all()
        if is_new.any():
            new = found.filter(is_new).unique().sort()
            _refuse_misspelt(header, new)
            if len(strangers) < _LABELS_TO_LIST:
                strangers.update(new.head(_LABELS_TO_LIST))
        yield batch
    if strangers and not is_any_known:
        raise ID3Error(
            f"no value of target {header.target!r} is one of the tree's classes: the frame has "
            f"{listing(sorted(strangers))}, and the tree has {listing(header.classes.to_list())}; "
            "write the labels as they were in training"
        )


def _refuse_misspelt(header: Header, new: pl.Series) -> None:
    if new.dtype != pl.String or new.is_empty():
        return
    classes = header.classes.to_list()
    meant = dict(zip(dtypes.fold(header.classes), classes, strict=True))
    mend = {label: meant[plain] for label, plain in zip(new, dtypes.fold(new), strict=True) if plain in meant}
    if mend:
        raise ID3Error(
            f"target {header.target!r} holds {listing(list(mend))}, which differ only in spaces, case or "
            f"form from the tree's classes {listing(classes)}; mend them with "
            f".with_columns(pl.col({header.target!r}).cast(pl.String).replace({mend}))"
        )
    if gaps := dtypes.gaps_among(new):
        raise ID3Error(
            f"target {header.target!r} holds {listing(gaps)}, which is no class; make it null with "
            f".with_columns(pl.col({header.target!r}).cast(pl.String).replace({dict.fromkeys(gaps)})), "
            "or rename it if it is a new class"
        )


def labels_of(header: Header, target: pl.Series) -> pl.Series:
    """The position of each value among the classes, or null."""
    return _labeller(header, target.dtype)(target)


def _labeller(header: Header, found: pl.DataType) -> Callable[[pl.Series], pl.Series]:
    stored = pl.Series(header.stored_classes, dtype=pl.String)
    return matching.coder(stored, dtypes.value_dtype(header.target_dtype), found)
