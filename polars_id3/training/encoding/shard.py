"""Encoded rows, and where they stand in the tree that is growing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from polars_id3.dtypes import nan_as_null
from polars_id3.threads import parallel_map, unlocked_property
from polars_id3.training.encoding.coding import Coding, Search, order_key
from polars_id3.training.encoding.reading import Chunk
from polars_id3.training.spec.frames import MASS, TARGET, WEIGHT
from polars_id3.training.storage.store import Store
from polars_id3.vectors import chain, filled, frame_of, index_dtype, outer_sum, recast

_WORTH_THREADS = 1 << 20
_PLACE_COLUMNS = ("node", "branch", MASS)


@dataclass(frozen=True)
class Shard:
    codes: pl.DataFrame
    """One column: the first feature's codes, then the second's, and so on."""
    raw: pl.DataFrame
    """The values of the bucketed features, each named by its position."""
    examples: pl.DataFrame
    """The frame EXAMPLES."""
    position: int
    store: Store
    moving: pl.DataFrame = field(default_factory=pl.DataFrame)
    """The columns of `parts` that change only when a part is dropped or shared out."""
    places: pl.DataFrame = field(default_factory=pl.DataFrame)
    """The columns that change at every step."""
    has_repeats: bool = False
    """Whether a row may have several parts. Until then, the parts are in the rows' order."""
    joined_buckets: Mapping[int, int] = field(default_factory=dict)
    """For some features, how many neighbouring buckets are counted as one."""

    @unlocked_property
    def parts(self) -> pl.DataFrame:
        """The frame PARTS."""
        return self.moving.hstack(self.places.get_columns())

    def with_parts(self, parts: pl.DataFrame, *, repeated: bool = False) -> Shard:
        moving = self.moving
        if repeated or len(parts) != len(moving) or not moving.width:
            moving = self.store.keep(frame_of([each for each in parts if each.name not in _PLACE_COLUMNS]))
        places = self.store.keep(frame_of([each for each in parts if each.name in _PLACE_COLUMNS]))
        return replace(self, moving=moving, places=places, has_repeats=self.has_repeats or repeated)

    def in_wider_buckets(self, features: Sequence[int]) -> Shard:
        doubled = {feature: 2 * self.joined_buckets.get(feature, 1) for feature in features}
        return replace(self, joined_buckets={**self.joined_buckets, **doubled})

    def feature_codes(self, feature: int, parts: pl.DataFrame | None = None) -> pl.Series:
        """One feature's codes, for all rows or for a selection of the parts."""
        count = len(self.examples)
        codes = self.codes.to_series().slice(feature * count, count)
        codes = codes if parts is None or self._is_everything(parts) else codes[parts["row"]]
        joined = self.joined_buckets.get(feature)
        return recast((codes + filled(joined - 1, 1, pl.UInt16)) // joined, codes.dtype) if joined else codes

    def stacked_codes(self, features: Sequence[int], parts: pl.DataFrame) -> pl.Series:
        """Several features' codes for the same parts, one feature after another."""
        if len(features) == 1 or self._is_everything(parts) or self.joined_buckets:
            return chain([self.feature_codes(feature, parts) for feature in features])
        starts = pl.Series([feature * len(self.examples) for feature in features], dtype=pl.UInt32)
        return self.codes.to_series()[outer_sum(starts, parts["row"])]

    def codes_of(self, features: pl.Series, choice: pl.Series, row: pl.Series) -> pl.Series:
        """For each row, the code of its own choice among some features."""
        return self.codes.to_series()[(features * len(self.examples))[choice] + row]

    def order_keys(self, feature: int, row: pl.Series) -> pl.Series:
        return order_key(nan_as_null(self.raw[str(feature)][row]))

    def values(self, feature: int, coding: Coding, row: pl.Series | None = None) -> pl.Series:
        """One feature's values as they were read."""
        is_raw = coding.search is Search.BUCKETED
        held = self.raw[str(feature)] if is_raw else self.feature_codes(feature)
        held = held if row is None else held[row]
        return nan_as_null(held) if is_raw else coding.as_read(coding.decode(held))

    def weights(self) -> pl.Series:
        if WEIGHT in self.examples:
            return self.examples[WEIGHT]
        return filled(1.0, len(self.examples), pl.Float64).alias(WEIGHT)

    def copies(self, group: pl.Series, rows: Mapping[int, pl.Series], examples: pl.DataFrame) -> Shard | None:
        """A shard whose first feature has the codes `group`. Its others are these, each from its own rows."""
        if group.is_empty():
            return None
        dtype = (group.clear() + self.codes.to_series().clear()).dtype  # the wider of the two
        codes = [group, *(self.feature_codes(feature)[row] for feature, row in rows.items())]
        raw = [
            self.raw[str(old)][rows[old]].alias(str(new))
            for new, old in enumerate(rows, 1)
            if str(old) in self.raw
        ]
        return Shard.kept(
            chain(recast(each, dtype) for each in codes), frame_of(raw), examples, self.position, self.store
        )

    @classmethod
    def kept(
        cls, codes: pl.Series, raw: pl.DataFrame, examples: pl.DataFrame, position: int, store: Store
    ) -> Shard:
        return cls(store.keep(codes.to_frame("code")), store.keep(raw), store.keep(examples), position, store)

    def _is_everything(self, parts: pl.DataFrame) -> bool:
        return not self.has_repeats and len(parts) == len(self.examples)


def encode(codings: Sequence[Coding], classes: Coding | None, chunk: Chunk) -> Shard | None:
    if chunk.rows.is_empty():
        return None
    code_dtype = index_dtype(max(coding.width for coding in codings))

    def column(coding: Coding) -> pl.Series:
        return _codes(chunk, coding, pl.UInt16() if coding is classes else code_dtype)

    is_large = len(chunk.rows) * len(codings) > _WORTH_THREADS
    columns = parallel_map(column, [*codings, classes] if classes else codings, worthwhile=is_large)
    target = chunk.rows[TARGET] if classes is None else columns.pop() - 1
    weights = [chunk.rows[WEIGHT]] if WEIGHT in chunk.rows else []
    examples = frame_of([values.rechunk() for values in (target.alias(TARGET), *weights)])
    raw = [chunk.rows[c.column].alias(str(i)) for i, c in enumerate(codings) if c.search is Search.BUCKETED]
    store = chunk.store
    kept = store.keep(chain(columns).to_frame()), store.keep_columns(frame_of(raw), chunk.rows)
    return Shard(*kept, store.keep(examples), chunk.position, store)


def _codes(chunk: Chunk, coding: Coding, dtype: pl.DataType) -> pl.Series:
    name = coding.column
    if name not in chunk.words:
        encoder = coding.encoder(len(chunk.rows))
        return pl.concat(
            recast(encoder(nan_as_null(part)), dtype).alias("code") for part in chunk.slices(name)
        )
    by_word = coding.encode(coding.as_held(chunk.distinct(name))).cast(dtype).alias("code")
    codes = pl.concat(by_word[recast(part, pl.UInt32)] for part in chunk.slices(name))
    return codes.fill_null(0) if codes.has_nulls() else codes
