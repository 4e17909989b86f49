"""The one pass over the source: labelled rows, in chunks that each fit the budget."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from polars_id3 import dtypes
from polars_id3.errors import ID3Error
from polars_id3.sources import Frame, batches, checked_weights
from polars_id3.training.schema import TARGET, WEIGHT, Roles
from polars_id3.training.storage import Store
from polars_id3.vectors import frame_of, index_dtype, number, recast

_MOST_BATCH_ROWS = 1 << 17
_SLICE_ROWS = 1 << 18
_MOST_CHUNK_CELLS = 1 << 28
_WORKING_BYTES_A_ROW = 48
_BYTES_A_WORD = 64
_LARGEST_TARGET = 1e140  # sums of squares must stay finite


@dataclass(frozen=True)
class Chunk:
    """Rows as they were read, except that text is held as positions in the chunk's own word lists."""

    rows: pl.DataFrame
    words: dict[str, pl.DataFrame]
    unlabelled: int
    position: int
    """Orders the chunks of all partitions."""
    store: Store

    def __sizeof__(self) -> int:
        return int(self.rows.estimated_size())

    def values(self, name: str) -> pl.Series:
        """A column that is not text, with NaN as null."""
        return dtypes.nan_as_null(self.rows[name])

    def slices(self, name: str) -> list[pl.Series]:
        """A column in pieces that fit the cache."""
        values = self.rows[name]
        return [values.slice(start, _SLICE_ROWS) for start in range(0, len(values), _SLICE_ROWS)]

    def distinct(self, name: str) -> pl.Series:
        return self.words[name].to_series() if name in self.words else self.values(name).drop_nulls().unique()


def read_chunks(roles: Roles, frame: Frame, partition: int, store: Store) -> Iterator[Chunk]:
    """At least one chunk, even of an empty frame."""
    names = list(roles.columns.values())
    row_bytes = 8 * len(names) + _WORKING_BYTES_A_ROW
    batch_rows = max(1, min(store.budget.shard_bytes // row_bytes // 4, _MOST_BATCH_ROWS))
    schema = frame.collect_schema()
    columns = [_read_as(inner, name, schema[name], roles) for inner, name in roles.columns.items()]
    empty = pl.DataFrame(schema=schema).select(columns)
    position = partition << 32
    builder = _ChunkBuilder(empty)
    for batch in batches(frame, names, batch_rows, partition):
        if builder.is_full(store.budget.shard_bytes):
            yield builder.finish(position, store)
            builder, position = _ChunkBuilder(empty), position + 1
        builder.add(*_labelled(batch.select(columns), roles))
    yield builder.finish(position, store)


def _read_as(inner: str, name: str, dtype: pl.DataType, roles: Roles) -> pl.Expr:
    # Selecting keeps parquet's dictionary encoding of text, which taking a Series would expand.
    is_quantity = inner == WEIGHT or (inner == TARGET and roles.is_regression)
    return dtypes.column(name).alias(inner).cast(pl.Float64 if is_quantity else dtypes.value_dtype(dtype))


def _labelled(batch: pl.DataFrame, roles: Roles) -> tuple[pl.DataFrame, int]:
    """The rows that have a target and a weight above zero, and how many had no target."""
    has_target = dtypes.nan_as_null(batch[TARGET]).is_not_null()
    labelled = batch if has_target.all() else batch.filter(has_target)
    unlabelled = len(batch) - len(labelled)
    if roles.weight is not None:
        labelled = labelled.filter(checked_weights(labelled[WEIGHT], roles.weight) > 0)
    _check_target(labelled[TARGET], roles)
    return labelled, unlabelled


def _check_target(target: pl.Series, roles: Roles) -> None:
    if roles.is_regression:
        if (largest := number(target.abs().max())) > _LARGEST_TARGET:
            raise ID3Error(
                f"target {roles.target!r} holds {largest}; its size must be below {_LARGEST_TARGET}"
            )
    elif target.dtype.is_float() or target.dtype.is_decimal():
        numbers = target.cast(pl.Float64)
        if len(fractions := target.filter(numbers != numbers.floor())):
            raise ID3Error(
                f"target {roles.target!r} holds fractions such as {fractions[0]}; "
                "pass task='regression' to predict a number, or cast it to String to make them classes"
            )


class _ChunkBuilder:
    def __init__(self, empty: pl.DataFrame) -> None:
        # Word lists of its own: the global one would outlive the fit and mix all columns' words.
        self._text = {
            name: pl.Categories.random() for name, dtype in empty.schema.items() if dtype == pl.String
        }
        self._to_codes = [
            pl.col(name).cast(pl.Categorical(words)).to_physical() for name, words in self._text.items()
        ]
        # A word list lives only as long as some Series of its dtype.
        self._anchors = [pl.Series(dtype=pl.Categorical(words)) for words in self._text.values()]
        self._word_counts = dict.fromkeys(self._text, 0)
        self._batches = [empty.with_columns(pl.col(pl.String).cast(pl.UInt8))]
        self._rows = self._bytes = self._unlabelled = 0

    def add(self, batch: pl.DataFrame, unlabelled: int) -> None:
        if self._text and len(batch):
            batch = batch.with_columns(self._to_codes)
            batch = frame_of([self._narrowed(each) if each.name in self._text else each for each in batch])
        if len(batch):
            self._batches.append(batch)
        self._rows += len(batch)
        self._bytes += int(batch.estimated_size()) + _WORKING_BYTES_A_ROW * len(batch)
        self._unlabelled += unlabelled

    def _narrowed(self, codes: pl.Series) -> pl.Series:
        count = max(self._word_counts[codes.name], int(number(codes.max())) + 1)
        self._word_counts[codes.name] = count
        return recast(codes, index_dtype(count))

    def is_full(self, most_bytes: int) -> bool:
        size = self._bytes + _BYTES_A_WORD * sum(self._word_counts.values())
        return size >= most_bytes or self._rows * self._batches[0].width >= _MOST_CHUNK_CELLS

    def finish(self, position: int, store: Store) -> Chunk:
        rows = pl.concat(self._batches[1:] or self._batches, how="vertical_relaxed")
        words = {
            name: store.keep(words.to_series().alias(name).to_frame()) for name, words in self._text.items()
        }
        return Chunk(store.keep(rows), words, self._unlabelled, position, store)
