"""Turning one chunk's text columns into positions in word lists, as its batches arrive."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import polars as pl

from polars_id3.threads import parallel_map
from polars_id3.vectors import index_dtype, number, recast, with_shortcut


class WordLists:
    def __init__(self, names: Iterable[str], is_spelled_out: Callable[[pl.DataFrame], bool]) -> None:
        """The words of a batch that `is_spelled_out` are looked up, and any others are cast."""
        # Lists of their own: the global one would outlive the fit and mix all columns' words.
        self.lists = {name: pl.Categories.random() for name in names}
        self.lengths = dict.fromkeys(self.lists, 0)
        self._is_spelled_out = is_spelled_out
        # A list lives only as long as some Series of its dtype.
        self._anchors = [pl.Series(dtype=pl.Categorical(words)) for words in self.lists.values()]
        self._to_codes = {name: self._codes(name).cast(pl.UInt8, wrap_numerical=True) for name in self.lists}
        self._long: set[str] = set()

    def coded(self, batch: pl.DataFrame) -> pl.DataFrame:
        """Codes are bytes until a list is too long for that."""
        short, lengths = [name for name in self.lists if name not in self._long], self.lengths
        if self._is_spelled_out(batch):
            looked_up = parallel_map(self._looked_up, [batch[name] for name in short])
            coded = batch.with_columns(*looked_up, *map(self._codes, self._long))
        else:
            coded = batch.with_columns(self._to_codes.values())
        lengths |= {name: len(self.lists[name].to_series()) for name in short}
        if outgrown := [name for name in short if lengths[name] > 1 << 8]:
            self._long.update(outgrown)
            self._to_codes |= {name: self._codes(name) for name in outgrown}
            coded = coded.with_columns(batch.select(map(self._codes, outgrown)))
        for name in self._long:
            lengths[name] = max(lengths[name], int(number(coded[name].max())) + 1)
            coded.replace_column(
                coded.get_column_index(name), recast(coded[name], index_dtype(lengths[name]))
            )
        return coded

    def _codes(self, name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Categorical(self.lists[name])).to_physical()

    def _looked_up(self, texts: pl.Series) -> pl.Series:
        words = self.lists[texts.name]
        code = with_shortcut(words.to_series(), lambda new: new.cast(pl.Categorical(words)).to_physical())
        return recast(code(texts), pl.UInt8).alias(texts.name)
