"""The rate of the positive class, or the mean, at each place where a frame's rows end."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial

import polars as pl

from polars_id3.measures.moments import moments, pooled_moments
from polars_id3.model.examples import Examples, each_batch, labels_of
from polars_id3.model.prediction import Predictor
from polars_id3.reports.pooling import pooled, summed
from polars_id3.reports.uncertainty import mean_interval, rate_interval
from polars_id3.reports.weighing import Weighing
from polars_id3.vectors import named, only_where

SCHEMA = {"node_id": pl.Int64(), "rule": pl.String()} | dict.fromkeys(
    ["rows", "share", "rate", "rate_low", "rate_high", "lift"], pl.Float64()
)

_ROWS_OF_DOUBT = 5
_PLACE = ("group", "node")
_RATE, _ROWS = pl.col("rate"), pl.col("rows")
_SQUARED = pl.col("squared_rows")
"""The sum of the squared weights, which tells how uneven they are."""


def segments_table(
    predictor: Predictor, examples: Iterable[Examples], weight_kind: str | None, positive: int | None
) -> pl.DataFrame:
    """`group` and the columns of `SCHEMA` but for the rule. A regression has no `positive`."""
    weighing = Weighing(weight_kind)
    examples = weighing.watching(examples)
    if positive is None:
        places, (low, high) = _means(predictor, examples, weighing)
    else:
        places, (low, high) = _rates(predictor, examples, weighing, positive)
    total = _ROWS.sum().over("group")
    overall = (_RATE * _ROWS).sum().over("group") / total
    return places.with_columns(
        node_id=pl.col("node").cast(pl.Int64),
        share=_ROWS / total,
        rate_low=low,
        rate_high=high,
        lift=pl.when(overall != 0).then(_RATE / overall),
    ).sort("group", -_RATE, -_ROWS, "node", nulls_last=True)


def _rates(
    predictor: Predictor, examples: Iterable[Examples], weighing: Weighing, positive: int
) -> tuple[pl.DataFrame, tuple[pl.Expr, pl.Expr]]:
    def count(batch: Examples) -> pl.DataFrame:
        is_positive = labels_of(predictor.table.header, batch.target).eq_missing(positive)
        hits = only_where(is_positive, batch.weight)
        rows = named(group=batch.groups, node=predictor.nodes(batch.columns), rows=batch.weight, hits=hits)
        if weighing.may_be_importance:
            rows = rows.hstack(named(squared_rows=batch.weight * batch.weight, squared_hits=hits * hits))
        return summed([rows], _PLACE)

    places = pooled(each_batch(count, examples), partial(summed, keys=_PLACE))
    size = _ROWS**2 / _SQUARED / _design_effect() if weighing.is_importance else _ROWS
    places = places.with_columns(rate=(pl.col("hits") / _ROWS).clip(0.0, 1.0)).with_columns(size=size)
    return places, rate_interval(_RATE, pl.col("size"))


def _design_effect() -> pl.Expr:
    """How much more a rate varies than uneven weights alone explain, because one class is the heavier.

    A place may hold few rows of a class or none, so each class's typical weight is the whole group's.
    """

    def typical(weight: pl.Expr, squares: pl.Expr) -> pl.Expr:
        weight, squares = weight.sum().over("group"), squares.sum().over("group")
        own, overall = squares / weight, _SQUARED.sum().over("group") / _ROWS.sum().over("group")
        # A few light rows are no proof that their class is light.
        doubt = _ROWS_OF_DOUBT / (_ROWS_OF_DOUBT + weight / own)
        return (own * (overall / own).clip(lower_bound=1.0) ** doubt).fill_nan(overall)

    inside = typical(pl.col("hits"), pl.col("squared_hits"))
    outside = typical(_ROWS - pl.col("hits"), _SQUARED - pl.col("squared_hits"))
    return ((1 - _RATE) * inside + _RATE * outside) / (_RATE * inside + (1 - _RATE) * outside)


def _means(
    predictor: Predictor, examples: Iterable[Examples], weighing: Weighing
) -> tuple[pl.DataFrame, tuple[pl.Expr, pl.Expr]]:
    """The variance of a mean under importance weights takes the moments under their squares as well."""
    weight = pl.col("weight")

    def count(batch: Examples) -> pl.DataFrame:
        rows = named(group=batch.groups, node=predictor.nodes(batch.columns), value=batch.target)
        return pl.concat(
            rows.with_columns(weight=batch.weight**power)
            .group_by(_PLACE)
            .agg(weight.sum(), *moments(pl.col("value"), weight))
            .with_columns(power=power)
            for power in ((1, 2) if weighing.may_be_importance else (1,))
        )

    def merge(parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
        merged = pl.concat(parts).group_by(*_PLACE, "power").agg(weight.sum(), *pooled_moments(weight))
        return merged.select(parts[0].columns)

    counted = pooled(each_batch(count, examples), merge)
    places = counted.filter(power=1).select(*_PLACE, rows=weight, rate="mean", scatter="squares")
    if not weighing.is_importance:
        return places, mean_interval(_RATE, pl.col("scatter") / _ROWS**2, _ROWS)
    squared = counted.filter(power=2).rename({"weight": "squared_rows"})
    variance = (pl.col("squares") + _SQUARED * (pl.col("mean") - _RATE) ** 2) / _ROWS**2
    return places.join(squared, on=_PLACE, nulls_equal=True), mean_interval(
        _RATE, variance, _ROWS**2 / _SQUARED
    )
