"""Encoded rows, and where they stand in the tree that is growing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import polars as pl

from polars_id3.dtypes import nan_as_null
from polars_id3.threads import parallel_map
from polars_id3.training.encoding.coding import Coding, Search, order_key
from polars_id3.training.encoding.reading import Chunk
from polars_id3.training.spec.roles import TARGET, WEIGHT
from polars_id3.training.storage.store import Store
from polars_id3.vectors import chain, filled, frame_of, index_dtype, outer_sum, recast

_WORTH_THREADS = 1 << 20
_ROWS_TO_GATHER_APART = 10_000
_TRAVELLER_COLUMNS = ("row", TARGET, WEIGHT)


@dataclass(frozen=True)
class Shard:
    codes: pl.DataFrame
    """One column: the first feature's codes, then the second's, and so on."""
    raw: pl.DataFrame
    """The values of the bucketed features, named by their index."""
    examples: pl.DataFrame
    """Each row's `target` (a class number, or a quantity), and its `weight` if it has one."""
    position: int
    store: Store
    travellers: pl.DataFrame = field(default_factory=pl.DataFrame)
    """The rows still on their way down: `row`, `target` and maybe `weight`.

    Under fractional missing values a row appears once for each node that has a part of it.
    """
    places: pl.DataFrame = field(default_factory=pl.DataFrame)
    """Each traveller's `node` or `branch`, and maybe its `residual`. Often nothing else changes in a step."""
    has_parts: bool = False
    """Whether rows have been cut into parts. Until then, the travellers are in order."""
    nearest: pl.DataFrame = field(default_factory=pl.DataFrame)
    """The raw values beside the cuts that the rows last took."""

    def __sizeof__(self) -> int:
        return sum(
            int(frame.estimated_size()) for frame in (self.codes, self.raw, self.examples, self.active)
        )

    @cached_property
    def active(self) -> pl.DataFrame:
        return self.travellers.hstack(self.places.get_columns())

    def with_active(self, active: pl.DataFrame, *, with_parts: bool = False) -> Shard:
        travellers = self.travellers
        if with_parts or len(active) != len(travellers) or not travellers.width:
            travellers = self.store.keep(
                frame_of([each for each in active if each.name in _TRAVELLER_COLUMNS])
            )
        places = self.store.keep(frame_of([each for each in active if each.name not in _TRAVELLER_COLUMNS]))
        return replace(self, travellers=travellers, places=places, has_parts=self.has_parts or with_parts)

    def feature_codes(self, feature: int, rows: pl.DataFrame | None = None) -> pl.Series:
        """One feature's codes, for all rows or for a selection of the active ones."""
        count = len(self.examples)
        codes = self.codes.to_series().slice(feature * count, count)
        return codes if rows is None or self._is_everything(rows) else codes[rows["row"]]

    def stacked_codes(self, features: Sequence[int], rows: pl.DataFrame) -> pl.Series:
        """Several features' codes for the same rows, one feature after another."""
        if len(rows) > _ROWS_TO_GATHER_APART or self._is_everything(rows):
            return chain([self.feature_codes(feature, rows) for feature in features])
        starts = pl.Series([feature * len(self.examples) for feature in features], dtype=pl.UInt32)
        return self.codes.to_series()[outer_sum(starts, rows["row"])]

    def codes_of(self, features: pl.Series, choice: pl.Series, row: pl.Series) -> pl.Series:
        """For each row, the code of its own choice among some features."""
        return self.codes.to_series()[(features * len(self.examples))[choice] + row]

    def order_keys(self, feature: int, row: pl.Series) -> pl.Series:
        return order_key(self.raw[str(feature)][row])

    def values(self, feature: int, coding: Coding, row: pl.Series | None = None) -> pl.Series:
        """One feature's values in its own dtype."""
        is_raw = coding.search is Search.BUCKETED
        held = self.raw[str(feature)] if is_raw else self.feature_codes(feature)
        held = held if row is None else held[row]
        return nan_as_null(held) if is_raw else coding.decode(held)

    def weights(self) -> pl.Series:
        if WEIGHT in self.examples:
            return self.examples[WEIGHT]
        return filled(1.0, len(self.examples), pl.Float64).alias(WEIGHT)

    def class_factors(self, factors: pl.Series | None) -> pl.Series:
        """Each row's factor, given each class's. A regression has one for all rows."""
        if factors is None or len(factors) == 1:
            return filled(1.0 if factors is None else factors[0], len(self.examples), pl.Float64)
        return factors[self.examples[TARGET]]

    def _is_everything(self, rows: pl.DataFrame) -> bool:
        return not self.has_parts and len(rows) == len(self.examples)


def encode(codings: Sequence[Coding], classes: Coding | None, chunk: Chunk) -> Shard | None:
    if chunk.rows.is_empty():
        return None
    code_dtype = index_dtype(max(coding.width for coding in codings))

    def column(coding: Coding) -> pl.Series:
        return _codes(chunk, coding, pl.UInt16() if coding is classes else code_dtype)

    columns = parallel_map(
        column,
        [*codings, classes] if classes else codings,
        worthwhile=len(chunk.rows) * len(codings) > _WORTH_THREADS,
    )
    target = chunk.rows[TARGET] if classes is None else columns.pop() - 1
    weights = [chunk.rows[WEIGHT]] if WEIGHT in chunk.rows else []
    examples = frame_of([values.rechunk() for values in (target.alias(TARGET), *weights)])
    raw = [chunk.rows[c.column].alias(str(i)) for i, c in enumerate(codings) if c.search is Search.BUCKETED]
    store = chunk.store
    codes = store.keep(chain(columns).to_frame())
    return Shard(
        codes, store.keep_columns(frame_of(raw), chunk.rows), store.keep(examples), chunk.position, store
    )


def _codes(chunk: Chunk, coding: Coding, dtype: pl.DataType) -> pl.Series:
    name = coding.column
    if name not in chunk.words:
        encoder = coding.encoder(len(chunk.rows))
        return pl.concat(
            recast(encoder(nan_as_null(part)), dtype).alias("code") for part in chunk.slices(name)
        )
    by_word = coding.encode(chunk.distinct(name)).cast(dtype).alias("code")
    codes = pl.concat(by_word[recast(part, pl.UInt32)] for part in chunk.slices(name))
    return codes.fill_null(0) if codes.has_nulls() else codes
