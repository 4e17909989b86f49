"""What each wrong class costs, and the one decision that follows from probabilities."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial

import polars as pl

from polars_id3.vectors import by_slices, filled, only_where, positions, recast, tile

CLASS_TIE = 1e-12


@dataclass(frozen=True)
class Costs:
    """Classes are named by their positions. A right prediction costs nothing."""

    missed: tuple[float, ...]
    """By true class: the cost of predicting any other."""
    pairs: tuple[tuple[int, int, float], ...] = ()
    """The exceptions: true class, predicted class and cost."""

    @cached_property
    def mean_missed(self) -> list[float]:
        """By true class: the mean cost of its errors."""
        means = list(self.missed)
        for true, _, cost in self.pairs:
            means[true] += (cost - self.missed[true]) / (len(means) - 1)
        return means

    @cached_property
    def worst(self) -> list[float]:
        """By true class: a cost that none of its errors exceeds."""
        worst = list(self.missed)
        for true, _, cost in self.pairs:
            worst[true] = max(worst[true], cost)
        return worst


def scaled(amounts: pl.Series, factors: list[float] | tuple[float, ...]) -> pl.Series:
    """Each row of an Array, times a factor for each class."""
    flat = amounts.reshape((-1,)) * tile(pl.Series(factors, dtype=pl.Float64), len(amounts))
    return flat.reshape((len(amounts), len(factors)))


def merits(costs: Costs | None, amounts: pl.Series) -> pl.Series:
    """For each row of an Array of probabilities or counts: what predicting each class saves, against
    the worst errors. Merits are linear in the amounts, so a mixture's are the mixture of its parts'.
    """
    if costs is None or amounts.is_empty():
        return amounts
    saved, classes = scaled(amounts, costs.missed), len(costs.missed)
    if not costs.pairs:
        return saved
    margins = [worst - missed for worst, missed in zip(costs.worst, costs.missed, strict=True)]
    flat = (saved + scaled(amounts, margins).arr.sum()).reshape((-1,))
    for true, predicted, cost in costs.pairs:
        at = positions(len(amounts)) * classes + predicted
        flat.scatter(at, flat[at] - amounts.arr.get(true) * (cost - costs.missed[true]))
    return flat.reshape((len(amounts), classes))


def decide(costs: Costs | None, amounts: pl.Series) -> pl.Series:
    """The position of the class of least expected cost in each row of an Array; the first, on ties."""
    return by_slices(partial(_decide, costs), amounts) if len(amounts) else pl.Series(dtype=pl.UInt32)


def _decide(costs: Costs | None, amounts: pl.Series) -> pl.Series:
    merit = merits(costs, amounts)
    is_best = (merit - merit.arr.max() * (1 - CLASS_TIE)).reshape((-1,)) >= 0
    classes = len(is_best) // len(amounts)
    place = only_where(is_best, tile(positions(classes), len(amounts)), classes)
    return place.reshape((-1, classes)).arr.min()


def least_cost(costs: Costs | None, counts: pl.Series) -> pl.Series:
    """The cost of each row of an Array of class counts, under its best prediction."""
    return by_slices(partial(_least_cost, costs), counts)


def _least_cost(costs: Costs | None, counts: pl.Series) -> pl.Series:
    merit = merits(costs, counts)
    if costs is not None and costs.pairs:
        return (scaled(counts, costs.worst).arr.sum() - merit.arr.max()).clip(lower_bound=0.0)
    # Adding up the other classes keeps their digits beside a far heavier one.
    flat = merit.reshape((-1,))
    best = positions(len(counts)) * (len(flat) // len(counts)) + recast(merit.arr.arg_max(), pl.UInt32)
    return flat.clone().scatter(best, 0.0).reshape((len(counts), -1)).arr.sum()


def cost_of(costs: Costs | None, actual: pl.Series, predicted: pl.Series) -> pl.Series:
    """The cost of each prediction. A null is a class that the tree lacks, and costs 1."""
    cost = filled(1.0, len(actual), pl.Float64)
    if costs is not None:
        cost = pl.Series(costs.missed, dtype=pl.Float64)[actual].fill_null(1.0)
    if costs is not None and costs.pairs:
        classes = len(costs.missed)
        named = {true * classes + called: each for true, called, each in costs.pairs}
        pair = recast(actual, pl.Int64) * classes + predicted
        cost = pair.replace_strict(named, default=cost, return_dtype=pl.Float64)
    return only_where(actual.ne_missing(predicted), cost)
