"""Entropy or Gini impurity of classes, under any class weights and costs."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace
from functools import reduce
from operator import sub
from typing import Literal

import polars as pl

from polars_id3.measures.impurity import NEAR_ERRORS
from polars_id3.measures.information import COUNT
from polars_id3.model.costs import Costs, least_cost, scaled
from polars_id3.model.table import balancing_factors
from polars_id3.training.spec.criterion import Criterion
from polars_id3.training.spec.frames import KEY, LABEL, MASS, ROWS, SIZE, WEIGHT
from polars_id3.vectors import filled, indicator, named, number, only_where, recast, spread

_DROWNED, _AFLOAT = 1e-12, 1e-6


@dataclass(frozen=True)
class ClassCriterion(Criterion):
    class_weight: tuple[float, ...] | Literal["balanced"] | None = None
    costs: Costs | None = None
    scored = WEIGHT

    def columns_of(self, target: pl.Series) -> list[pl.Series]:
        return [target.alias(LABEL)]

    def entered(self, parts: pl.DataFrame, nodes: pl.DataFrame) -> pl.DataFrame:
        return parts

    def sums(self, weight: pl.Expr | None) -> list[pl.Expr]:
        return []

    def pooled(self) -> list[pl.Expr]:
        return []

    def figures(self, totals: pl.DataFrame, nodes: int) -> pl.DataFrame:
        def by_class(name: str) -> pl.Series:
            return spread(totals[KEY], totals[name], nodes * self.labels, 0).reshape((nodes, self.labels))

        counts = by_class(WEIGHT)
        weight = counts.arr.sum()
        rows = (
            recast(weight, pl.Int64) if (totals[ROWS] == totals[WEIGHT]).all() else by_class(ROWS).arr.sum()
        )
        sizes = {SIZE: by_class(SIZE).arr.sum()} if SIZE in totals else {}
        return named(rows=rows, n_samples=weight, class_counts=counts, **sizes)

    def roots(self, figures: pl.DataFrame) -> pl.DataFrame:
        counts, weight = figures["class_counts"], figures["n_samples"]
        present = indicator(counts.reshape((-1,)) > 0, pl.UInt32).reshape((len(counts), -1))
        roots = named(size=figures[SIZE], weight=weight, classes=recast(present.arr.sum(), pl.UInt32))
        if self.class_weight is None and self.costs is None:
            return roots
        if self.class_weight == "balanced":
            factors = balancing_factors(counts)
        else:
            ones = filled(1.0, len(counts) * self.labels, pl.Float64).reshape((len(counts), -1))
            factors = ones if self.class_weight is None else scaled(ones, self.class_weight)
        tilt = factors if self.costs is None else scaled(factors, self.costs.mean_missed)
        # Only ratios matter, so each tree keeps its real weight.
        tilted = (counts * tilt).arr.sum()
        scale = only_where(tilted > 0, weight / tilted, 1.0)
        return roots.hstack(named(class_factors=factors * scale, tilt=tilt * scale))

    def measured(self, figures: pl.DataFrame, tilt: pl.Series | None) -> pl.DataFrame:
        counts, weight = figures["class_counts"], figures["n_samples"]
        if tilt is not None:
            counts = counts * tilt
            weight = counts.arr.sum()
        return figures.hstack(named(weight=weight, impurity=self.impurity.of_rows(counts, weight)))

    def errors(self, nodes: pl.DataFrame, class_factors: pl.Series | None) -> pl.Series:
        counts = nodes["class_counts"]
        return least_cost(self.costs, counts if class_factors is None else counts * class_factors)

    def toward_errors(self) -> Criterion:
        return replace(self, impurity=NEAR_ERRORS)

    def for_scoring(self, nodes: pl.DataFrame) -> pl.DataFrame:
        if number(nodes["impurity"].min()) < 100 * _DROWNED:
            nodes = self._afloat(nodes)
        return nodes.hstack([nodes["impurity"].alias("cost")])

    def _afloat(self, nodes: pl.DataFrame) -> pl.DataFrame:
        """Scale down a class so heavy that floats could not tell one division of the others from another."""
        counts = nodes["class_counts"] * nodes["tilt"] if "tilt" in nodes else nodes["class_counts"]
        most = counts.arr.max()
        is_lighter = indicator((counts - most).reshape((-1,)) < 0, pl.Float64).reshape((len(nodes), -1))
        others = (counts * is_lighter).arr.sum()
        is_drowned = (others > 0) & (others < most * _DROWNED)
        heaviest = (1 - is_lighter.reshape((-1,))).reshape((len(nodes), -1))
        tilt = is_lighter + heaviest * only_where(is_drowned, others / most / _AFLOAT, 1.0)
        tilt = tilt * nodes["tilt"] if "tilt" in nodes else tilt
        return self.measured(nodes.drop(WEIGHT, "impurity").with_columns(tilt=tilt), tilt)

    def branch_impurity(self) -> pl.Expr:
        return self.impurity.of_counts(COUNT)

    def columns(self, entries: pl.DataFrame) -> list[pl.Series]:
        """The weight of each class but the first. A `mass` stands in for that of the second of two."""
        if MASS in entries:
            return [entries[WEIGHT], entries[MASS]]
        return [entries[WEIGHT], *(self.signal(entries, label) for label in range(1, self.labels))]

    def cost(self, sums: list[pl.Series]) -> pl.Series:
        return self.impurity.cost_of_classes(sums[0], [*sums[1:], reduce(sub, sums)])

    def corners(
        self, before: list[pl.Series], after: list[pl.Series], swing: pl.Series | None
    ) -> list[list[pl.Series]]:
        """Cost is concave, so it is least where each class goes wholly left or right."""
        first_class = [sums[0] - sum(sums[1:]) for sums in (before, after)]
        choices = [first_class, *zip(before[1:], after[1:], strict=True)]
        mixed = list(itertools.product(*choices))[1:-1]
        return [[sum(others, first), *others] for first, *others in mixed]

    def signal(self, entries: pl.DataFrame, label: int | pl.Series) -> pl.Series:
        return only_where(entries[LABEL] == label, entries[WEIGHT])

    def rank_of(self, mean: pl.Series) -> pl.Series:
        return mean
