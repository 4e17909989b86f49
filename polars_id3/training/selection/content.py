"""A hash of what a row holds, which is the same whatever other rows the table has."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

import polars as pl

from polars_id3 import dtypes
from polars_id3.training.encoding.coding import Coding, order_key
from polars_id3.training.encoding.dataset import Dataset
from polars_id3.training.encoding.sampling import row_hashes
from polars_id3.training.encoding.shard import Shard
from polars_id3.training.spec.frames import TARGET


@dataclass(frozen=True)
class Content:
    words: dict[int, pl.Series]
    """For the features that are matched by value, a hash for each code: codes depend on the other rows."""
    numbers: dict[int, Coding]
    seed: int

    @classmethod
    def of(cls, data: Dataset, features: list[int], seed: int) -> Content:
        codings = {feature: data.codings[feature] for feature in features}
        words = {index: _by_code(each) for index, each in codings.items() if each.feature.is_matched_by_value}
        return cls(words, {index: each for index, each in codings.items() if index not in words}, seed)

    def hashes(self, shard: Shard, row: pl.Series) -> pl.Series:
        """Of the features, and of a regression's target. A class's position depends on the other rows too."""
        columns = [by_code[shard.feature_codes(feature)[row]] for feature, by_code in self.words.items()]
        columns += [shard.values(feature, coding, row) for feature, coding in self.numbers.items()]
        columns += [shard.examples[TARGET][row]] if shard.examples[TARGET].dtype.is_float() else []
        # The two zeros share a key.
        return row_hashes(
            (order_key(each) if each.dtype.is_float() else each for each in columns), len(row), self.seed
        )


def _by_code(coding: Coding) -> pl.Series:
    words = dtypes.to_stored(coding.as_read(coding.values))
    digests = (int.from_bytes(hashlib.blake2b(word.encode(), digest_size=8).digest()) for word in words)
    return pl.Series([0, *digests], dtype=pl.UInt64)
