"""The rate of the positive class, or the mean, at each place where a frame's rows end."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial

import polars as pl

from polars_id3.measures.moments import moments, pooled_moments
from polars_id3.model.examples import Examples, each_batch, labels_of
from polars_id3.model.prediction import Predictor
from polars_id3.reports.pooling import pooled
from polars_id3.reports.uncertainty import mean_interval, rate_interval
from polars_id3.reports.weighing import Weighing
from polars_id3.vectors import indicator, named

SCHEMA = {"node_id": pl.Int64(), "rule": pl.String()} | dict.fromkeys(
    ["rows", "share", "rate", "rate_low", "rate_high", "lift"], pl.Float64()
)

_ROWS_OF_DOUBT = 5
_PLACE = ("group", "node", "power")
_WEIGHT, _RATE, _ROWS = pl.col("weight"), pl.col("rate"), pl.col("rows")


def segments_table(
    predictor: Predictor, examples: Iterable[Examples], weight_kind: str | None, positive: int | None
) -> pl.DataFrame:
    """`group` and the columns of `SCHEMA` but for the rule. A class's rate is the mean of its indicator."""
    weighing = Weighing(weight_kind)
    powers = (1, 2) if weighing.may_be_importance else (1,)
    count = partial(_counted, predictor, positive=positive, powers=powers)
    counted = pooled(each_batch(count, weighing.watching(examples)), _merged)
    places = counted.filter(power=1).rename({"weight": "rows", "mean": "rate"})
    size, variance = _ROWS, pl.col("squares") / _ROWS**2
    if weighing.is_importance:
        places = places.join(counted.filter(power=2), on=["group", "node"], nulls_equal=True, suffix="_2")
        size = _ROWS**2 / _WEIGHT
        variance = (pl.col("squares_2") + _WEIGHT * (pl.col("mean") - _RATE) ** 2) / _ROWS**2
    if positive is None:
        low, high = mean_interval(_RATE, variance, size)
    else:
        low, high = rate_interval(_RATE, size / _design_effect() if weighing.is_importance else size)
    total = _ROWS.sum().over("group")
    overall = (_RATE * _ROWS).sum().over("group") / total
    return places.with_columns(
        node_id=pl.col("node").cast(pl.Int64),
        share=_ROWS / total,
        rate_low=low,
        rate_high=high,
        lift=pl.when(overall != 0).then(_RATE / overall),
    ).sort("group", -_RATE, -_ROWS, "node", nulls_last=True)


def _design_effect() -> pl.Expr:
    """How much more a rate varies than uneven weights alone explain, because one class is the heavier.

    A place may hold few rows of a class or none, so each class's typical weight is the whole group's.
    """

    def typical(weight: pl.Expr, squares: pl.Expr) -> pl.Expr:
        weight, squares = weight.sum().over("group"), squares.sum().over("group")
        own, overall = squares / weight, _WEIGHT.sum().over("group") / _ROWS.sum().over("group")
        # A few light rows are no proof that their class is light.
        doubt = _ROWS_OF_DOUBT / (_ROWS_OF_DOUBT + weight / own)
        return (own * (overall / own).clip(lower_bound=1.0) ** doubt).fill_nan(overall)

    inside = typical(_ROWS * _RATE, _WEIGHT * pl.col("mean"))
    outside = typical(_ROWS * (1 - _RATE), _WEIGHT * (1 - pl.col("mean")))
    return ((1 - _RATE) * inside + _RATE * outside) / (_RATE * inside + (1 - _RATE) * outside)


def _counted(
    predictor: Predictor, batch: Examples, positive: int | None, powers: Sequence[int]
) -> pl.DataFrame:
    """Each place's moments under each power of the weights. The squares tell how uneven they are."""
    rows = named(group=batch.groups, node=predictor.nodes(batch.columns), value=batch.target)
    parts = []
    for power in powers:
        weighted = rows.with_columns(weight=batch.weight**power)
        if positive is not None:
            weighted = weighted.group_by("group", "node", "value").sum()
            is_positive = labels_of(predictor.table.header, weighted["value"]).eq_missing(positive)
            weighted = weighted.with_columns(value=indicator(is_positive, pl.Float64))
        figures = weighted.group_by("group", "node").agg(_WEIGHT.sum(), *moments(pl.col("value"), _WEIGHT))
        parts.append(figures.with_columns(power=power))
    return pl.concat(parts)


def _merged(parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
    merged = pl.concat(parts).group_by(_PLACE).agg(_WEIGHT.sum(), *pooled_moments(_WEIGHT))
    return merged.select(parts[0].columns)
