"""The rate of the positive class, or the mean, at each place where a frame's rows end."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import accumulate
from operator import mul

import polars as pl

from polars_id3.errors import ID3Error
from polars_id3.measures.moments import pooled_cubes, pooled_moments
from polars_id3.model.examples import Examples, labels_of
from polars_id3.model.prediction import Predictor
from polars_id3.reports.pooling import pooled, summed
from polars_id3.reports.uncertainty import mean_interval, rate_interval
from polars_id3.reports.weighing import Weighing
from polars_id3.threads import parallel_stream
from polars_id3.vectors import named, only_where

SCHEMA = {"node_id": pl.Int64(), "rule": pl.String()} | dict.fromkeys(
    ["rows", "share", "rate", "rate_low", "rate_high", "lift"], pl.Float64()
)

_ROWS_OF_DOUBT = 5
_ROWS_TO_SHOW_A_TAIL = 100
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
    if weighing.is_importance and not 1e-140 < weighing.mean_weight < 1e140:  # intervals need their squares
        raise ID3Error(f"the weights average {weighing.mean_weight:.3g}; scale them nearer to 1")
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

    places = pooled(parallel_stream(count, examples), partial(summed, keys=_PLACE))
    places = places.with_columns(rate=(pl.col("hits") / _ROWS).clip(0.0, 1.0))
    if not weighing.is_importance:
        return places, rate_interval(_RATE, _ROWS)
    hits, squared_hits = pl.col("hits"), pl.col("squared_hits")
    inside, outside = _typical(hits, squared_hits), _typical(_ROWS - hits, _SQUARED - squared_hits)
    return places.with_columns(tilt=inside / outside), _tilted_interval(pl.col("tilt"))


def _tilted_interval(tilt: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
    """Where a positive row weighs `tilt` times another: the interval of the rows' own rate, tilted back."""
    untilted = _RATE / tilt + (1 - _RATE)
    size = _ROWS**2 / _SQUARED * untilted * (_RATE * tilt + (1 - _RATE))
    bounds = rate_interval(_RATE / tilt / untilted, size)
    low, high = (each * tilt / (each * tilt + (1 - each)) for each in bounds)
    # Nothing tells what a class that never occurs would weigh.
    return pl.when(_RATE.min() < 1).then(low), pl.when(_RATE.max() > 0).then(high)


def _typical(weight: pl.Expr, squares: pl.Expr) -> pl.Expr:
    """The weight of a row of one class. A place may hold few of them or none, so it is the whole group's.

    A few light rows are no proof that their class is light. So they are drawn up towards the group's
    weight, or further if the class is the heavier in the whole frame.
    """

    def within_group(weight: pl.Expr, squares: pl.Expr) -> pl.Expr:
        return (squares.sum() / weight.sum()).over("group")

    own, rest = within_group(weight, squares), within_group(_ROWS - weight, _SQUARED - squares)
    to_the_rest = squares.sum() / weight.sum() * (_ROWS - weight).sum() / (_SQUARED - squares).sum()
    expected = pl.max_horizontal(within_group(_ROWS, _SQUARED), (rest * to_the_rest).fill_nan(0.0))
    doubt = _ROWS_OF_DOUBT / (_ROWS_OF_DOUBT + weight.sum().over("group") / own)
    return (own * (expected / own).clip(lower_bound=1.0) ** doubt).fill_nan(expected)


def _means(
    predictor: Predictor, examples: Iterable[Examples], weighing: Weighing
) -> tuple[pl.DataFrame, tuple[pl.Expr, pl.Expr]]:
    """The variance of a mean under importance weights takes the moments under their squares as well."""
    weight = pl.col("weight")

    def count(batch: Examples) -> pl.DataFrame:
        rows = named(group=batch.groups, node=predictor.nodes(batch.columns), value=batch.target)
        origin = rows.select(pl.col("value").first().over("node" if batch.group is None else _PLACE))
        weights = [batch.weight, *([batch.weight * batch.weight] if weighing.may_be_importance else [])]
        return _moments(rows, batch.target - origin.to_series(), weights)

    def merge(parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
        figures = weight.sum(), *pooled_moments(weight), pooled_cubes(weight)
        merged = pl.concat(parts).group_by(*_PLACE, "power").agg(figures)
        return merged.select(parts[0].columns)

    counted = pooled(parallel_stream(count, examples), merge)
    places = counted.filter(power=1).select(*_PLACE, "cubes", rows=weight, rate="mean", scatter="squares")
    variance, size = pl.col("scatter") / _ROWS**2, _ROWS
    if weighing.is_importance:
        squared = counted.filter(power=2).drop("cubes").rename({"weight": "squared_rows"})
        places, size = places.join(squared, on=_PLACE, nulls_equal=True), _ROWS**2 / _SQUARED
        variance = (pl.col("squares") + _SQUARED * (pl.col("mean") - _RATE) ** 2) / _ROWS**2
    places = places.with_columns(skewness=_skewness(size))
    return places, mean_interval(_RATE, variance, size, pl.col("skewness"))


def _moments(rows: pl.DataFrame, offset: pl.Series, weights: list[pl.Series]) -> pl.DataFrame:
    """Each place's moments from plain sums. Offsets are from one of its own values, so few digits cancel."""
    terms: dict[str, pl.Series] = {}
    for power, weight in enumerate(weights, 1):
        by_offset = accumulate([offset] * (3 if power == 1 else 2), mul, initial=weight)
        terms |= {f"{power} {index}": term for index, term in enumerate(by_offset)}
        terms[f"{power} total"] = rows["value"] * weight
    sums = summed([rows.drop("value").hstack(named(**terms))], _PLACE)

    def under(power: int) -> pl.DataFrame:
        weight, first, second, third, total = (pl.col(f"{power} {name}") for name in (0, 1, 2, 3, "total"))
        shift = first / weight
        return sums.select(
            *_PLACE,
            weight=weight,
            mean=total / weight,
            squares=(second - shift * first).clip(lower_bound=0.0),
            cubes=third - shift * (3 * second - 2 * shift * first) if power == 1 else 0.0,
            power=power,
        )

    return pl.concat(map(under, range(1, len(weights) + 1)))


def _skewness(size: pl.Expr) -> pl.Expr:
    """A few rows seldom show their tail, so a small place takes most of its skewness from the whole group."""
    second = pl.col("scatter") / _ROWS * size
    third = pl.when(size > 2.5).then(pl.col("cubes") / _ROWS * size**2 / (size - 2)).otherwise(0.0)

    def of(second: pl.Expr, third: pl.Expr, freedom: pl.Expr) -> pl.Expr:
        skewness = third / second * (freedom / second).sqrt()
        return pl.when(skewness.is_finite()).then(skewness).otherwise(0.0)

    own, group = of(second, third, size - 1), of(second.sum(), third.sum(), (size - 1).sum()).over("group")
    return group + (own - group) * size / (size + _ROWS_TO_SHOW_A_TAIL)
