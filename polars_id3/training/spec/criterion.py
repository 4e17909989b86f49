"""What a tree minimises: which sums describe a group of rows, and what they make it cost."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import polars as pl

from polars_id3.measures.impurity import Impurity

FEW_CLASSES = 4
"""Up to this many, each class has a column of running sums; above it, the work is by entry.

Benchmark: peers, "300k floats".
"""


@dataclass(frozen=True)
class Criterion(ABC):
    """Nothing else in the grower knows whether the target is a class or a quantity."""

    impurity: Impurity
    labels: int
    amounts: ClassVar[tuple[str, ...]] = ()
    """What `entered` gives each part."""
    scored: ClassVar[str]
    """The amount of an entry whose term enters the cost."""

    @property
    def has_few_classes(self) -> bool:
        return self.labels <= FEW_CLASSES

    # From rows to nodes.

    @abstractmethod
    def columns_of(self, target: pl.Series) -> list[pl.Series]:
        """What each row carries down the tree of its target."""

    @abstractmethod
    def entered(self, parts: pl.DataFrame, nodes: pl.DataFrame) -> pl.DataFrame:
        """The parts, with any amount that depends on their node."""

    @abstractmethod
    def sums(self, weight: pl.Expr | None) -> list[pl.Expr]:
        """What a branch's totals need beside its weight."""

    @abstractmethod
    def pooled(self) -> list[pl.Expr]:
        """The same, from the totals of its parts."""

    @abstractmethod
    def figures(self, totals: pl.DataFrame, nodes: int) -> pl.DataFrame:
        """The real figures of nodes, from totals whose key is the node times `labels`, plus the label."""

    @abstractmethod
    def roots(self, figures: pl.DataFrame) -> pl.DataFrame:
        """The frame ROOTS, for nodes with these figures."""

    @abstractmethod
    def measured(self, figures: pl.DataFrame, tilt: pl.Series | None) -> pl.DataFrame:
        """The figures with each node's `weight` and `impurity`."""

    @abstractmethod
    def errors(self, nodes: pl.DataFrame, class_factors: pl.Series | None) -> pl.Series:
        """What each node gets wrong as a leaf: the cost of its wrong classes, or its squared error."""

    def toward_errors(self) -> Criterion | None:
        """A criterion whose best split makes nearly the fewest errors, if this one's does not."""
        return None

    # From count tables to scores.

    @abstractmethod
    def for_scoring(self, nodes: pl.DataFrame) -> pl.DataFrame:
        """The nodes with their `cost`, of which scores are shares."""

    @abstractmethod
    def branch_impurity(self) -> pl.Expr:
        """A branch's impurity in the units of `cost`, from its entries' `count` and `mass`."""

    @abstractmethod
    def columns(self, entries: pl.DataFrame) -> list[pl.Series]:
        """With few classes: the weight, then the other amounts whose sums give a group's cost."""

    @abstractmethod
    def cost(self, sums: list[pl.Series]) -> pl.Series:
        """Weight times impurity, for groups given by sums of `columns`."""

    @abstractmethod
    def corners(
        self, before: list[pl.Series], after: list[pl.Series], swing: pl.Series | None
    ) -> list[list[pl.Series]]:
        """`before` and `after` are a left side's sums of `columns` at the two ends of some entries.

        No cut between them costs less than the cheapest of the two ends and these other left sides.
        """

    @abstractmethod
    def signal(self, entries: pl.DataFrame, label: int | pl.Series) -> pl.Series:
        """The amount that, over the weight, gives a group's mean or its share of a class."""

    @abstractmethod
    def rank_of(self, mean: pl.Series) -> pl.Series:
        """A number from 0 to 1 that rises with that mean or share."""
