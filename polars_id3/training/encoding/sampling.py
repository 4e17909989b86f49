"""Bucket edges from a sample that is the same whatever the rows' order or sharding."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial

import polars as pl

from polars_id3.dtypes import nan_as_null
from polars_id3.threads import in_slices
from polars_id3.training.encoding.coding import ascending_distinct, just_below
from polars_id3.training.encoding.reading import Chunk
from polars_id3.training.spec.frames import WEIGHT
from polars_id3.training.storage.holders import Holder
from polars_id3.vectors import chain, filled, keep, number, run_ends

_ODD_MULTIPLIER = 0x9E3779B97F4A7C15
_NULL_BITS = 0xD1B54A32D192ED03
_HASHES = 1 << 64
_FEWEST_ROWS = 1 << 13


def row_hashes(columns: Iterable[pl.Series], rows: int, seed: int = 0) -> pl.Series:
    """A UInt64 for each row's content. Polars' own hash may change between its releases."""
    hashes = filled((seed + 1) * _ODD_MULTIPLIER % _HASHES, rows, pl.UInt64)
    for values in columns:
        hashes = _stir(hashes + _bits(values))
    return _stir(hashes)


def _stir(hashes: pl.Series) -> pl.Series:
    return (hashes ^ (hashes // (1 << 32))) * pl.Series([_ODD_MULTIPLIER], dtype=pl.UInt64)


def _bits(values: pl.Series) -> pl.Series:
    physical = values.to_physical()
    if physical.dtype.is_float():
        bits = physical.cast(pl.Float64).reinterpret(dtype=pl.UInt64)
    else:
        bits = physical.cast(pl.UInt64, wrap_numerical=True)
    return bits.fill_null(_NULL_BITS) if bits.has_nulls() else bits


def sample_rows(chunks: Holder[Chunk], names: Sequence[str], rows: int, wanted: int) -> pl.DataFrame:
    """The distinct rows with the smallest hashes, each with its total weight."""
    wanted = max(_FEWEST_ROWS, wanted)
    share = wanted / rows
    while True:
        sample = chunks.reduce(partial(_rows_under, names, min(int(share * _HASHES), _HASHES - 1)), _merge)
        if share >= 1 or len(sample) >= wanted // 4:
            return sample
        share *= 8  # equal rows share a hash, so a table of repeats yields too few


def _rows_under(names: Sequence[str], limit: int, chunk: Chunk) -> pl.DataFrame:
    rows = chunk.rows.select(*names, pl.col(f"^{WEIGHT}$"))
    return _merge(in_slices(partial(_drawn, names, limit), rows))


def _drawn(names: Sequence[str], limit: int, rows: pl.DataFrame) -> pl.DataFrame:
    columns = [nan_as_null(rows[name]) for name in names]
    hashes = row_hashes(columns, len(rows)).alias("hash")
    weights = rows.get_column(WEIGHT, default=filled(1.0, len(hashes), pl.Float64).alias(WEIGHT))
    is_drawn = hashes <= pl.Series([limit], dtype=pl.UInt64)
    return keep(pl.DataFrame([hashes, weights, *columns]), is_drawn)


def _merge(parts: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(parts).group_by("hash").agg(pl.col(WEIGHT).sum(), pl.exclude(WEIGHT).first())


def quantile_edges(sample: pl.DataFrame, buckets: int, is_exact: bool, name: str) -> pl.Series:
    """The values at which all but the last of some equally heavy buckets end.

    For an exact search, a number that would fill a bucket gets one to itself, which never needs opening.
    Benchmark: shapes, "mostly zeros".
    """
    known = sample[:, [name, WEIGHT]].drop_nulls().sort(name, multithreaded=False)
    marks = pl.int_range(1, buckets, eager=True) * (number(known[WEIGHT].sum()) / buckets)
    edges = known[name].gather(known[WEIGHT].cum_sum().search_sorted(marks), null_on_oob=True).drop_nulls()
    if is_exact and edges.dtype.is_numeric():
        edges = chain([edges, just_below(edges.filter(~run_ends(edges)).unique())])
    return ascending_distinct(edges)
