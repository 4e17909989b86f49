"""What scoring needs to know about a block: its nodes' sizes, the limits and the impurity.

Scoring works on *entries*: a count table sorted by `segment`, `code` and `label`, whose
`weight` (and `mass`, for regression) are whole numbers. Sums of whole numbers are exact in
any order, so a score does not depend on how the table was cut into blocks.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add, sub

import polars as pl

from polars_id3.measures.impurity import ENTROPY, TIE, Impurity
from polars_id3.training.counting.tables import MASS, ROWS, SPREAD, Block
from polars_id3.training.spec.roles import WEIGHT
from polars_id3.vectors import (
    filled,
    keep,
    named,
    number,
    only_where,
    positions,
    recast,
    run_ends,
    run_sums,
    short_run_sums,
    spread,
    tile,
)

FEW_CLASSES = 4
"""Up to this many, each class has a column of running sums; above it, the work is by entry."""
_FIXED_POINT = float(1 << 57)
_WEIGHT_STEPS = float(1 << 52)


@dataclass(frozen=True)
class Limits:
    """The sizes that a split's branches must have. Sizes are weights."""

    min_leaf: float = 0.0
    max_branches: int | None = None
    follows_c45: bool = False


@dataclass
class Bar:
    """For each node, a gain that some split reaches. Blocks raise it to spare each other work."""

    gains: pl.Series | None = None


@dataclass(frozen=True)
class Scope:
    block: Block
    nodes: pl.DataFrame
    """The block's part of the frontier."""
    impurity: Impurity
    missing: str
    limits: Limits
    is_weighted: bool
    is_regression: bool
    bar: Bar | None
    """None if each feature's best split is wanted, and not only each node's."""

    @property
    def per_feature(self) -> bool:
        return self.bar is None

    @cached_property
    def node(self) -> pl.Series:
        """The node of each segment. The other Series here are by segment too."""
        return tile(positions(self.block.nodes), len(self.block.features))

    @cached_property
    def weight(self) -> pl.Series:
        return self.nodes["n_samples"][self.node]

    @cached_property
    def _steps(self) -> pl.Series:
        """The whole numbers to one unit of weight: a power of two, so that scaling loses nothing."""
        return _WEIGHT_STEPS / 2.0 ** self.weight.log(2).ceil()

    @cached_property
    def size(self) -> pl.Series:
        """The node's weight, as entries count it."""
        return self.weight * self._steps if self.is_weighted or self.is_regression else self.weight

    def as_weights(self, segment: pl.Series, *amounts: pl.Series) -> list[pl.Series]:
        """Undo the scaling, so that a row of weight 2 scores as two rows do, to the last digit."""
        if not self.is_weighted:
            return list(amounts)
        unit = self._unit[segment]
        return [amount / unit for amount in amounts]

    @cached_property
    def _unit(self) -> pl.Series:
        """A very light or heavy node stays scaled far enough that its squares are safe."""
        return self._steps.clip(1.0, _WEIGHT_STEPS)

    @cached_property
    def node_cost(self) -> pl.Series:
        """Regression scores are shares of the node's variance, so ties don't depend on the target's unit."""
        if self.is_regression:
            return filled(1.0, self.block.segments, pl.Float64)
        return self.nodes["impurity"][self.node]

    @cached_property
    def least_share(self) -> pl.Series:
        """The smallest share of its node that a branch may have."""
        return self.share_of(self.limits.min_leaf)

    def share_of(self, weight: float | pl.Series) -> pl.Series:
        return weight * (1 - 100 * TIE if self.limits.follows_c45 else 1 - TIE) / self.weight

    def contest(self, segment: pl.Series) -> pl.Series:
        """What a candidate competes for: its node, or its node's split on its feature."""
        return segment if self.per_feature else segment % self.block.nodes

    def entries(self, table: pl.DataFrame) -> pl.DataFrame:
        """Turn an unpacked count table's amounts into whole numbers."""
        weight = table[WEIGHT if self.is_weighted else ROWS].alias(WEIGHT)
        if not (self.is_weighted or self.is_regression):
            fits = number(self.nodes[ROWS].max()) < 1 << 32
            return table.hstack([recast(weight, pl.UInt32 if fits else pl.Int64)])
        steps = self._steps[table["segment"]]
        amounts = [(weight * steps).round().clip(lower_bound=1).cast(pl.Int64)]
        if self.is_regression:
            steps = steps / self.nodes["impurity"].sqrt()[self.node][table["segment"]]
            amounts += [(table[name] * steps).round().cast(pl.Int64) for name in (MASS, SPREAD)]
        return table.with_columns(amounts)

    @property
    def has_few_classes(self) -> bool:
        return self.block.labels <= FEW_CLASSES

    def columns(self, entries: pl.DataFrame) -> list[pl.Series]:
        """With few classes: the weight, then that of each class but the first.

        A `mass` stands in for those: a regression's residuals, or the weight of the second of two classes.
        """
        weight = entries[WEIGHT]
        if MASS in entries:
            return [weight, entries[MASS]]
        return [weight, *(only_where(entries["label"] == k, weight) for k in range(1, self.block.labels))]

    def cost(self, sums: list[pl.Series]) -> pl.Series:
        """Weight times impurity, for groups given by sums of `columns`."""
        weight, *counts = sums
        if not self.is_regression:
            counts.append(reduce(sub, sums))
        return self.impurity.cost(weight, reduce(add, map(self.impurity.term, counts)))

    def groups(self, entries: pl.DataFrame, ends: pl.Series) -> pl.DataFrame:
        """The `share` of its node and the `cost` of each run of entries. A label occurs once in a run."""
        segment = entries["segment"]
        weight, amount = self.as_weights(
            segment, entries[WEIGHT], entries[MASS if self.is_regression else WEIGHT]
        )
        weight, terms = short_run_sums([weight, self.impurity.term(amount)], ends)
        return self._as_shares(segment.filter(ends), weight, self.impurity.cost(weight, terms))

    def wholes(self, entries: pl.DataFrame) -> pl.DataFrame:
        """The `share` and `cost` of each segment's entries taken together."""
        if not self.has_few_classes:
            entries = entries.group_by("segment", "label").agg(pl.col(WEIGHT).sum()).sort("segment", "label")
            return self.groups(entries, run_ends(entries["segment"]))
        ends = run_ends(entries["segment"])
        segment = entries["segment"].filter(ends)
        sums = self.as_weights(segment, *(run_sums(column, ends) for column in self.columns(entries)))
        return self._as_shares(segment, sums[0], self.cost(sums))

    def _as_shares(self, segment: pl.Series, weight: pl.Series, cost: pl.Series) -> pl.DataFrame:
        [size] = self.as_weights(segment, self.size[segment])
        return named(segment=segment, share=weight / size, cost=cost / size)

    def set_nulls_aside(self, entries: pl.DataFrame) -> Known:
        """Part the nulls from the known values, and work out what that means for a split's gain."""
        is_null = entries["code"] == 0
        if not is_null.any():
            return Known(entries, entries.clear(), self.node_cost, None)
        known, nulls = keep(entries, ~is_null), keep(entries, is_null)
        aside = self.groups(nulls, run_ends(nulls["segment"]))
        null_share = spread(aside["segment"], aside["share"], self.block.segments, 0.0)
        rest = self.wholes(keep(known, (null_share > 0)[known["segment"]]))
        if self.missing == "fractional":
            return Known(
                known, nulls, self.node_cost.clone().scatter(rest["segment"], rest["cost"]), null_share
            )
        before = self.node_cost - spread(aside["segment"], aside["cost"], self.block.segments, 0.0)
        return Known(known, nulls, before, null_share, rest)

    def allows_null_branch(self, known: Known, segment: pl.Series) -> pl.Series:
        """Whether each segment's nulls, if they get a branch, are enough for one."""
        if known.null_share is None or self.missing != "branch" or self.limits.follows_c45:
            return filled(True, len(segment), pl.Boolean)
        has_room = known.null_share >= self.least_share
        return ((known.null_share == 0) | has_room)[segment]


@dataclass(frozen=True)
class Known:
    """The entries to be divided among branches."""

    entries: pl.DataFrame
    nulls: pl.DataFrame
    before: pl.Series
    """By segment: the cost from which the branches' costs are taken to give the gain."""
    null_share: pl.Series | None
    """By segment: the share that was set aside."""
    undivided: pl.DataFrame | None = None
    """Where there are nulls to part them from: the known values as one group."""


def cell_ends(entries: pl.DataFrame) -> pl.Series:
    """Whether each entry is the last of its segment and code."""
    return run_ends(entries["segment"]) | run_ends(entries["code"])


def sum_runs(values: pl.Series, ends: pl.Series) -> pl.Series:
    """The sum of each run of small floats, by way of whole numbers."""
    return run_sums(recast(values * _FIXED_POINT, pl.Int64), ends) / _FIXED_POINT


def split_information(*shares: pl.Series) -> pl.Series:
    """The entropy of a node's division into these shares."""
    return -reduce(add, map(ENTROPY.term, shares))
