"""Dealing rows into folds in a way that does not depend on their order or sharding.

Rows are laid end to end by weight, in an order set by their content, and the units of weight
are dealt out in turn. So a row of weight 3 falls into three folds, as three equal rows do.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

import polars as pl

from polars_id3.training.encoding.coding import Coding
from polars_id3.training.encoding.dataset import Dataset
from polars_id3.training.encoding.sampling import row_hashes
from polars_id3.training.encoding.shard import Shard
from polars_id3.training.spec.roles import TARGET, WEIGHT

FOLDS = 5
_MOST_ROWS_TO_STRATIFY = 100_000


def deal_folds(data: Dataset, seed: int) -> Dataset:
    """The same data, with each row's place in the deal."""
    unit = min(1.0, data.census.weight / data.census.rows)
    shards = data.shards.map(partial(_with_hashes, data.codings, seed))
    stratify = data.census.rows <= _MOST_ROWS_TO_STRATIFY
    passes = 1 if stratify else math.ceil(data.census.rows / data.budget.entries / 4)
    offsets = []
    for index in range(passes):
        held = shards.reduce(partial(_weights_by_hash, passes, index), pl.concat)
        weight = pl.col(WEIGHT)
        if stratify:
            offsets.append(held.sort(TARGET, "hash", "shard").with_columns(offset=weight.cum_sum() - weight))
        else:
            # A hash alone places a row, unless an earlier shard has copies of it.
            repeated = held.filter(pl.col("hash").is_duplicated()).sort("shard")
            offsets.append(repeated.with_columns(offset=weight.cum_sum().over("hash") - weight))
    placed = pl.concat(offsets).select("hash", "shard", "offset")
    return replace(data, shards=shards.map(partial(_with_places, placed, stratify, unit)))


def held_out_weight(shard: Shard, fold: int) -> pl.Series:
    """How much of each row's weight is in a fold."""
    examples = shard.examples
    start, units = examples["place"], examples["units"]

    def dealt_before(place: pl.Series) -> pl.Series:
        rounds = ((place - fold) / FOLDS).floor()
        return rounds + (place - fold - rounds * FOLDS).clip(upper_bound=1.0)

    share = ((dealt_before(start + units) - dealt_before(start)) / units).clip(0.0, 1.0)
    if WEIGHT not in examples:
        return share
    held = share * examples[WEIGHT]
    return held.round().zip_with((held - held.round()).abs() < 1e-9 * held, held)


def _with_hashes(codings: list[Coding], seed: int, shard: Shard) -> Shard:
    columns = [
        shard.feature_codes(index) if coding.feature.nominal else shard.values(index, coding)
        for index, coding in enumerate(codings)
    ]
    columns = [values + 0.0 if values.dtype.is_float() else values for values in columns]
    hashes = row_hashes([*columns, shard.examples[TARGET]], len(shard.examples), seed)
    return replace(shard, examples=shard.store.keep(shard.examples.with_columns(hash=hashes)))


def _weights_by_hash(passes: int, index: int, shard: Shard) -> pl.DataFrame:
    rows = shard.examples.with_columns(shard.weights()).filter(pl.col("hash") // (1 << 32) % passes == index)
    held = rows.group_by("hash").agg(pl.col(TARGET).first(), pl.col(WEIGHT).sum())
    return held.with_columns(shard=pl.lit(shard.position, pl.Int64))


def _with_places(placed: pl.DataFrame, stratify: bool, unit: float, shard: Shard) -> Shard:
    examples = shard.examples
    offsets = placed.filter(pl.col("shard") == shard.position)
    rows = examples.with_columns(shard.weights()).join(offsets, on="hash", how="left", maintain_order="left")
    weight = pl.col(WEIGHT)
    place = (pl.col("offset").fill_null(0.0) + weight.cum_sum().over("hash") - weight) / unit
    if not stratify:
        place += (pl.col("hash") // (1 << 16) % FOLDS).cast(pl.Float64)
    dealt = rows.select(place=place, units=weight / unit)
    return replace(shard, examples=shard.store.keep(examples.drop("hash").hstack(dealt)))
