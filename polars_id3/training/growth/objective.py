"""The penalised training loss that lookahead and distillation minimise."""

from __future__ import annotations

from dataclasses import dataclass

import polars as pl

from polars_id3.training.routing.levels import Forest
from polars_id3.training.spec.frames import WEIGHT


@dataclass(frozen=True)
class Objective:
    """A leaf costs its errors and its impurity, both in cases and each times a factor, plus a penalty."""

    penalty: pl.Series
    """By root."""
    errors: float = 1.0
    impurity: float = 0.0

    def as_leaves(self, forest: Forest, nodes: pl.DataFrame) -> pl.Series:
        loss = self.penalty[nodes["root"]]
        if self.errors:
            loss = loss + forest.errors(nodes) * self.errors
        if self.impurity:
            loss = loss + nodes[WEIGHT] * nodes["impurity"] / forest.case_weight(nodes) * self.impurity
        return loss

    def may_improve(self, forest: Forest, nodes: pl.DataFrame) -> pl.Series:
        """Whether even two perfect leaves would cost less than each node does alone."""
        return self.as_leaves(forest, nodes) > self.penalty[nodes["root"]] * 2
