"""The variance of a quantity. All of its rows share one label."""

from __future__ import annotations

from dataclasses import dataclass

import polars as pl

from polars_id3.measures.information import COUNT
from polars_id3.measures.moments import moments, pooled_moments
from polars_id3.training.spec.criterion import Criterion
from polars_id3.training.spec.frames import KEY, LABEL, MASS, ROWS, SIZE, TARGET, WEIGHT
from polars_id3.vectors import filled, frame_of, named, only_where, spread


@dataclass(frozen=True)
class VarianceCriterion(Criterion):
    anchor: float
    """The point of the targets' range that is nearest 0. Taking it off a target never loses a digit."""
    amounts = (MASS,)
    scored = MASS

    def columns_of(self, target: pl.Series) -> list[pl.Series]:
        return [filled(0, len(target), pl.UInt16).alias(LABEL), target]

    def entered(self, parts: pl.DataFrame, nodes: pl.DataFrame) -> pl.DataFrame:
        residual = parts[TARGET] - nodes["mean"][parts["node"]]
        return parts.hstack([(residual * parts[WEIGHT] if WEIGHT in parts else residual).alias(MASS)])

    def sums(self, weight: pl.Expr | None) -> list[pl.Expr]:
        target = pl.col(TARGET)
        return [
            *moments(target - self.anchor, weight),
            target.min().alias("least"),
            target.max().alias("most"),
        ]

    def pooled(self) -> list[pl.Expr]:
        return [*pooled_moments(pl.col(WEIGHT)), pl.col("least").min(), pl.col("most").max()]

    def figures(self, totals: pl.DataFrame, nodes: int) -> pl.DataFrame:
        totals = frame_of([spread(totals[KEY], each, nodes, 0).alias(each.name) for each in totals])
        is_varied = (totals["least"] != totals["most"]).fill_null(False)
        return named(
            rows=totals[ROWS],
            n_samples=totals[WEIGHT],
            mean=(totals["mean"] + self.anchor).zip_with(is_varied, totals["least"]),
            impurity=only_where(is_varied, totals["squares"] / totals[WEIGHT]),
            **({SIZE: totals[SIZE]} if SIZE in totals else {}),
        )

    def roots(self, figures: pl.DataFrame) -> pl.DataFrame:
        return named(
            size=figures[SIZE], weight=figures["n_samples"], classes=filled(1, len(figures), pl.UInt32)
        )

    def measured(self, figures: pl.DataFrame, tilt: pl.Series | None) -> pl.DataFrame:
        return figures.hstack([figures["n_samples"].alias(WEIGHT)])

    def errors(self, nodes: pl.DataFrame, class_factors: pl.Series | None) -> pl.Series:
        return nodes[WEIGHT] * nodes["impurity"]

    def for_scoring(self, nodes: pl.DataFrame) -> pl.DataFrame:
        """Residuals are scored in standard deviations, so that the target's unit does not matter."""
        return nodes.hstack(named(cost=filled(1.0, len(nodes), pl.Float64), unit=nodes["impurity"].sqrt()))

    def branch_impurity(self) -> pl.Expr:
        return 1 - (pl.col(MASS).sum() / COUNT.sum()) ** 2

    def columns(self, entries: pl.DataFrame) -> list[pl.Series]:
        return [entries[WEIGHT], entries[MASS]]

    def cost(self, sums: list[pl.Series]) -> pl.Series:
        return self.impurity.cost(sums[0], self.impurity.term(sums[1]))

    def corners(
        self, before: list[pl.Series], after: list[pl.Series], swing: pl.Series | None
    ) -> list[list[pl.Series]]:
        """The left side gains at most the entries' weight, and their positive or negative residuals."""
        assert swing is not None
        net = after[1] - before[1]
        masses = (before[1] + (net - swing) // 2, before[1] + (net + swing) // 2 + 1)
        return [[weight, mass] for weight in (before[0], after[0]) for mass in masses]

    def signal(self, entries: pl.DataFrame, label: int | pl.Series) -> pl.Series:
        return entries[MASS]

    def rank_of(self, mean: pl.Series) -> pl.Series:
        return (mean / (mean.abs() + 1) + 1) / 2
