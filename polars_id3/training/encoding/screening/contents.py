"""What the screening asks about a table's labelled rows, and the answers from chunks."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import polars as pl

from polars_id3.training.encoding.census import Census
from polars_id3.training.encoding.reading import Chunk
from polars_id3.training.spec.frames import WEIGHT
from polars_id3.training.storage.holders import Holder

_MOST_HASHES = 1 << 20


class Contents(Protocol):
    """Columns go by their internal names. No answer depends on how the rows are divided."""

    @property
    def census(self) -> Census: ...

    def words(self, names: Sequence[str], most: int) -> list[pl.Series]:
        """Each text column's distinct values, as `some_words` samples them."""

    def rows_with(self, name: str, words: Sequence[str]) -> Counter[str]:
        """How many rows hold each of these values."""

    def known(self, name: str) -> int:
        """How many rows are not null."""

    def known_weight(self, name: str) -> float: ...

    def distinct(self, name: str) -> int:
        """How many values there are. It may be an estimate above a million rows."""

    def is_whole(self, name: str) -> bool: ...

    def top(self) -> dict[str, str]:
        """The table's first row, as a chunk's `top` has it."""


def some_words(words: pl.Series, most: int) -> pl.Series:
    """A sample that is the same whatever the order, and can be taken from samples of the parts."""
    return words if len(words) <= most else words.bottom_k_by(words.hash(), most)


@dataclass(frozen=True)
class ChunkContents:
    chunks: Holder[Chunk]
    census: Census

    def words(self, names: Sequence[str], most: int) -> list[pl.Series]:
        return self.chunks.reduce(partial(_words, names, most), partial(_merge_words, most))

    def rows_with(self, name: str, words: Sequence[str]) -> Counter[str]:
        return self.chunks.reduce(partial(_rows_with, name, words), _add_counters)

    def known(self, name: str) -> int:
        if name in self.census.known:
            return self.census.known[name]
        return int(self.chunks.reduce(partial(_known, name), math.fsum))

    def known_weight(self, name: str) -> float:
        return self.chunks.reduce(partial(_known_weight, name), math.fsum)

    def distinct(self, name: str) -> int:
        step = math.ceil(self.known(name) / _MOST_HASHES)
        return step * len(self.chunks.reduce(partial(_hashes, name, step), _union))

    def is_whole(self, name: str) -> bool:
        return self.chunks.reduce(partial(_is_whole, name), all)

    def top(self) -> dict[str, str]:
        return self.chunks.reduce(_top, _earliest)[1]


def _words(names: Sequence[str], most: int, chunk: Chunk) -> list[pl.Series]:
    return [some_words(chunk.distinct(name), most) for name in names]


def _merge_words(most: int, parts: list[list[pl.Series]]) -> list[pl.Series]:
    return [some_words(_union(found), most) for found in zip(*parts, strict=True)]


def _union(parts: Sequence[pl.Series]) -> pl.Series:
    return pl.concat(parts).unique()


def _rows_with(name: str, words: Sequence[str], chunk: Chunk) -> Counter[str]:
    counts = chunk.rows[name].drop_nulls().alias("code").value_counts()
    counts = counts.select("count", word=chunk.distinct(name).gather(counts["code"]))
    return Counter(dict(counts.filter(pl.col("word").is_in(words)).select("word", "count").iter_rows()))


def _add_counters(parts: list[Counter[str]]) -> Counter[str]:
    return sum(parts, Counter())


def _known(name: str, chunk: Chunk) -> float:
    return chunk.values(name).count()


def _known_weight(name: str, chunk: Chunk) -> float:
    return float(chunk.rows[WEIGHT].filter(chunk.rows[name].is_not_null()).sum())


def _hashes(name: str, step: int, chunk: Chunk) -> pl.Series:
    hashes = (chunk.distinct(name) if name in chunk.words else chunk.values(name).drop_nulls()).hash()
    return hashes.filter(hashes % step == 0).unique()


def _is_whole(name: str, chunk: Chunk) -> bool:
    values = chunk.values(name)
    return values.dtype.is_integer() or (values == values.floor()).all()


def _top(chunk: Chunk) -> tuple[float, dict[str, str]]:
    return (math.inf, {}) if chunk.top is None else (chunk.position, chunk.top)


def _earliest(parts: list[tuple[float, dict[str, str]]]) -> tuple[float, dict[str, str]]:
    return min(parts, key=lambda part: part[0])
