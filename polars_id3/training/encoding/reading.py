"""The one pass over the source: labelled rows, in chunks that each fit the budget."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import polars as pl

from polars_id3 import dtypes
from polars_id3.errors import ID3Error
from polars_id3.measures.moments import LARGEST_QUANTITY
from polars_id3.sources import checked_weights
from polars_id3.training.encoding.wordlists import WordLists
from polars_id3.training.spec.frames import TARGET, WEIGHT
from polars_id3.training.spec.roles import Roles
from polars_id3.training.storage.partitions import Partitions
from polars_id3.training.storage.store import Store
from polars_id3.vectors import number

_SLICE_ROWS = 1 << 18
_MOST_CHUNK_CELLS = 1 << 28
_WORKING_BYTES_A_ROW = 48
_BYTES_A_WORD = 64


@dataclass(frozen=True)
class Chunk:
    """Rows as they were read, except that text is held as positions in the chunk's own word lists."""

    rows: pl.DataFrame
    words: dict[str, pl.DataFrame]
    unlabelled: int
    position: int
    """Tells the chunks of all partitions apart, and orders them."""
    store: Store
    top: dict[str, str] | None
    """The cells of its first row, labelled or not, that are not null. Those that are no text are blank."""

    def values(self, name: str) -> pl.Series:
        """A column that is not text, with NaN as null."""
        return dtypes.nan_as_null(self.rows[name])

    def slices(self, name: str) -> list[pl.Series]:
        """A column in pieces that fit the cache."""
        values = self.rows[name]
        return [values.slice(start, _SLICE_ROWS) for start in range(0, len(values), _SLICE_ROWS)]

    def distinct(self, name: str) -> pl.Series:
        if name in self.words:
            words = self.words[name]
            # A copy, or a tree that keeps one of the words would keep the file.
            return words.to_series() + "" if self.store.is_on_disk(words) else words.to_series()
        return self.values(name).drop_nulls().unique()


def read_chunks(roles: Roles, partitions: Partitions, store: Store) -> Iterator[Chunk]:
    """At least one chunk, even of empty frames. A chunk may hold the rows of many partitions."""
    names, budget = list(roles.columns.values()), store.budget
    row_bytes = 8 * len(names) + _WORKING_BYTES_A_ROW
    batch_rows = max(1, min(budget.shard_bytes // row_bytes // 4, budget.switches.batch_rows))
    schema = partitions.schema()
    empty = _renamed(pl.DataFrame(schema={name: schema[name] for name in names}), roles)
    position = (partitions.numbers[0] or 0) << 32

    def is_spelled_out(batch: pl.DataFrame) -> bool:
        # Parquet's text comes coded already, and a cast is then faster than looking words up.
        return len(batch) >= budget.switches.rows_to_look_up_words and not partitions.is_parquet

    builder = _ChunkBuilder(empty, is_spelled_out)
    for batch in partitions.batches(names, batch_rows, room=budget.limit // 2 // row_bytes):
        if builder.is_full(budget.shard_bytes):
            yield builder.finish(position, store.for_shard())
            builder, position = _ChunkBuilder(empty, is_spelled_out), position + 1
        builder.add(_renamed(batch, roles), roles)
    yield builder.finish(position, store.for_shard())


def _renamed(batch: pl.DataFrame, roles: Roles) -> pl.DataFrame:
    """A batch under its internal names, and in the dtypes that a tree holds."""
    quantities = (WEIGHT, TARGET) if roles.is_regression else (WEIGHT,)
    # Taking the Series out of the frame would expand parquet's dictionary encoding of text.
    renamed = batch.rename({name: inner for inner, name in roles.columns.items()})
    casts = [
        pl.col(inner).cast(wanted)
        for inner, dtype in zip(renamed.columns, renamed.dtypes, strict=True)
        if (wanted := pl.Float64() if inner in quantities else dtypes.value_dtype(dtype)) != dtype
    ]
    return renamed.with_columns(casts) if casts else renamed


def _labelled(batch: pl.DataFrame, roles: Roles) -> tuple[pl.DataFrame, int]:
    """The rows that have a target and a weight above zero, and how many had no target."""
    target = dtypes.nan_as_null(batch[TARGET])
    labelled = batch.filter(target.is_not_null()) if target.has_nulls() else batch
    unlabelled = len(batch) - len(labelled)
    if roles.weight is not None:
        labelled = labelled.filter(checked_weights(labelled[WEIGHT], roles.weight) > 0)
    check_target(labelled[TARGET], roles)
    return labelled, unlabelled


def check_target(target: pl.Series, roles: Roles) -> None:
    if roles.is_regression:
        if (largest := number(target.abs().max())) > LARGEST_QUANTITY:
            raise ID3Error(
                f"target {roles.target!r} holds {largest}; its size must be below {LARGEST_QUANTITY}"
            )
    elif target.dtype.is_float() or target.dtype.is_decimal():
        numbers = target.cast(pl.Float64)
        if len(fractions := target.filter(numbers != numbers.floor())):
            raise ID3Error(
                f"target {roles.target!r} holds fractions such as {fractions[0]}; "
                "pass task='regression' to predict a number, or cast it to String to make them classes"
            )


class _ChunkBuilder:
    def __init__(self, empty: pl.DataFrame, is_spelled_out: Callable[[pl.DataFrame], bool]) -> None:
        text = [name for name, dtype in empty.schema.items() if dtype == pl.String]
        self._empty, self._words = empty, WordLists(text, is_spelled_out)
        self._batches: list[pl.DataFrame] = []
        self._top: dict[str, str] | None = None
        self._rows = self._bytes = self._unlabelled = 0

    def add(self, read: pl.DataFrame, roles: Roles) -> None:
        if self._top is None and len(read):
            cells = (cell for cell in read.head(1) if not cell.has_nulls())
            self._top = {cell.name: cell.item() if cell.dtype == pl.String else "" for cell in cells}
        batch, unlabelled = _labelled(read, roles)
        if len(batch):
            self._batches.append(self._words.coded(batch) if self._words.lists else batch)
            self._bytes += int(self._batches[-1].estimated_size()) + _WORKING_BYTES_A_ROW * len(batch)
        self._rows += len(batch)
        self._unlabelled += unlabelled

    def is_full(self, most_bytes: int) -> bool:
        size = self._bytes + _BYTES_A_WORD * sum(self._words.lengths.values())
        return size >= most_bytes or self._rows * self._empty.width >= _MOST_CHUNK_CELLS

    def finish(self, position: int, store: Store) -> Chunk:
        rows = pl.concat(self._batches or [self._words.coded(self._empty)], how="vertical_relaxed")
        words = {
            name: store.keep(each.to_series().to_frame(name)) for name, each in self._words.lists.items()
        }
        self._batches = []
        return Chunk(store.keep(rows), words, self._unlabelled, position, store, self._top)
