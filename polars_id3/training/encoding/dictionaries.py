"""Each feature's coding, from its distinct values or from a sample of them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

import polars as pl

from polars_id3.model.header import Feature
from polars_id3.threads import parallel_map
from polars_id3.training.encoding.census import Census
from polars_id3.training.encoding.coding import Coding, Search, ascending_distinct, lone_cuts_of
from polars_id3.training.encoding.reading import Chunk
from polars_id3.training.encoding.sampling import quantile_edges, sample_rows
from polars_id3.training.storage.holders import Holder
from polars_id3.training.storage.store import Budget
from polars_id3.vectors import positions

_WORTH_THREADS = 1 << 17
_ROWS_A_BUCKET, _ROWS_A_SPARE_BUCKET = 64, 12
"""In the sample. Buckets that only save time need not be as even."""


def find_codings(
    chunks: Holder[Chunk],
    features: dict[str, Feature],
    census: Census,
    budget: Budget,
    *,
    max_bins: int | None,
    grows_deep: bool,
    has_amounts: bool,
) -> list[Coding]:
    """A coding for each feature. The exact search gives the same tree whichever of its two it gets."""
    nominal = [name for name, feature in features.items() if feature.nominal]
    ordered = [name for name, feature in features.items() if not feature.is_matched_by_value]
    switches, is_lone = budget.switches, chunks.only is not None
    most_ranks = max_bins or switches.most_ranks
    if census.rows <= most_ranks or (is_lone and grows_deep and max_bins is None) or not ordered:
        values, edges = dictionaries(chunks, list(features)), {}
    else:
        # One bucket's values must fit in a count table.
        needed = max_bins or min(census.rows // budget.entries, 65_535)
        finest = switches.lone_shard_buckets if is_lone and not has_amounts else 0
        buckets = max_bins or max(switches.buckets, finest, needed)
        drawn = max(_ROWS_A_BUCKET * needed, _ROWS_A_SPARE_BUCKET * buckets)
        sample = sample_rows(chunks, ordered, census.rows, drawn)
        seen = sample.select(pl.col(ordered).drop_nulls().n_unique()).row(0, named=True)
        few = [name for name in ordered if seen[name] <= most_ranks]
        too_wide = _beyond_64_bits(chunks, ordered, features) if max_bins is None else []
        values = dictionaries(chunks, few, most_ranks) | dictionaries(chunks, nominal + too_wide)
        many = [name for name in ordered if values.get(name) is None]
        edges_of = partial(quantile_edges, sample, buckets, max_bins is None)
        edges = dict(zip(many, parallel_map(edges_of, many), strict=True))

    def coding(name: str, feature: Feature) -> Coding:
        if feature.order is not None:
            return Coding(feature, name, Search.RANKED, positions(len(feature.order)))
        if (found := values.get(name)) is not None:
            return Coding(feature, name, Search.NOMINAL if feature.nominal else Search.RANKED, found)
        if max_bins:
            return Coding(feature, name, Search.BINNED, edges[name])
        return Coding(feature, name, Search.BUCKETED, edges[name], lone_cuts_of(edges[name]))

    return [coding(name, feature) for name, feature in features.items()]


def dictionaries(
    chunks: Holder[Chunk], names: Sequence[str], most: float = math.inf
) -> dict[str, pl.Series | None]:
    """Each column's distinct values in order, or None if there are more than `most`."""
    if not names:
        return {}
    return dict(
        zip(names, chunks.reduce(partial(_distinct, names, most), partial(_union, most)), strict=True)
    )


def _distinct(names: Sequence[str], most: float, chunk: Chunk) -> list[pl.Series | None]:
    def distinct(name: str) -> pl.Series | None:
        # Sorting finds the distinct values too, and sooner if most are.
        is_varied = most == math.inf and name not in chunk.words and chunk.rows[name].dtype.is_float()
        values = chunk.values(name) if is_varied else chunk.distinct(name)
        return ascending_distinct(values) if len(values) <= most else None

    return parallel_map(
        distinct,
        names,
        worthwhile=len(chunk.rows) * sum(name not in chunk.words for name in names) > _WORTH_THREADS,
    )


def _union(most: float, parts: list[list[pl.Series | None]]) -> list[pl.Series | None]:
    def union(found: Sequence[pl.Series | None]) -> pl.Series | None:
        present = [values for values in found if values is not None]
        if len(present) < len(found):
            return None
        merged = ascending_distinct(pl.concat(present).unique())
        return merged if len(merged) <= most else None

    return [union(found) for found in zip(*parts, strict=True)]


def _beyond_64_bits(chunks: Holder[Chunk], names: list[str], features: dict[str, Feature]) -> list[str]:
    """The columns that have no `order_key`, and so can't be bucketed."""
    wide = [name for name in names if features[name].dtype in (pl.Decimal, pl.Int128, pl.UInt128)]
    if not wide:
        return []
    return sorted(chunks.reduce(partial(_overflowing, wide), _union_of_names))


def _union_of_names(found: list[set[str]]) -> set[str]:
    return set().union(*found)


def _overflowing(names: list[str], chunk: Chunk) -> set[str]:
    def overflows(values: pl.Series) -> bool:
        return values.to_physical().cast(pl.Int64, strict=False).null_count() > values.null_count()

    return {name for name in names if overflows(chunk.rows[name])}
