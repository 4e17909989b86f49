"""What scoring needs to know about a block's segments: their nodes' sizes and costs, and the rules.

Scoring works on ENTRIES whose amounts have been made whole numbers. Sums of whole numbers are exact in
any order, so a score does not depend on how the table was cut into blocks.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from operator import add

import polars as pl

from polars_id3.measures.impurity import ENTROPY
from polars_id3.threads import unlocked_property
from polars_id3.training.counting.blocks import Block
from polars_id3.training.encoding.dataset import Dataset
from polars_id3.training.routing.levels import Forest
from polars_id3.training.spec.criterion import Criterion
from polars_id3.training.spec.frames import LABEL, MASS, ROWS, SIZE, SQUARES, WEIGHT
from polars_id3.training.spec.settings import Settings
from polars_id3.vectors import (
    filled,
    keep,
    named,
    number,
    only_where,
    outer_sum,
    positions,
    recast,
    run_ends,
    run_sums,
    short_run_sums,
    spread,
    tile,
)

_FIXED_POINT = float(1 << 57)
_WEIGHT_STEPS = float(1 << 52)
_LOST_BY_SUBTRACTING = 1e-6

SWING = "swing"
"""The most that the absolute values of a bucket's residuals can add up to."""


@dataclass(frozen=True)
class Rules:
    """How one frontier's splits are scored."""

    forest: Forest
    max_branches: int | None
    per_feature: bool
    """Whether each feature's best split is wanted, and not only each node's."""
    contenders: int | None
    """If only a node's best few features need be right, how many."""
    window: tuple[float, float] | None
    """The least and the greatest share of its node that a threshold's left side may have."""


@dataclass(frozen=True)
class Segments:
    block: Block
    nodes: pl.DataFrame
    """The block's part of the frontier, as the criterion prepared it, with its roots' limits."""
    rules: Rules
    is_scaled: bool
    """Whether entries count in fine steps, and not in rows."""

    @classmethod
    def of(cls, block: Block, nodes: pl.DataFrame, rules: Rules, table: pl.DataFrame) -> Segments:
        return cls(block, nodes, rules, WEIGHT in table or MASS in table or "tilt" in nodes)

    @property
    def criterion(self) -> Criterion:
        return self.rules.forest.criterion

    @property
    def settings(self) -> Settings:
        return self.rules.forest.settings

    @property
    def data(self) -> Dataset:
        return self.rules.forest.data

    @unlocked_property
    def node(self) -> pl.Series:
        """The node of each segment. The other Series here are by segment too."""
        return tile(positions(self.block.nodes), len(self.block.features))

    @unlocked_property
    def feature(self) -> pl.Series:
        features = pl.Series(self.block.features, dtype=pl.UInt32)
        return outer_sum(features, filled(0, self.block.nodes, pl.UInt32))

    @unlocked_property
    def node_cost(self) -> pl.Series:
        return self.nodes["cost"][self.node]

    @unlocked_property
    def total(self) -> pl.Series:
        """The node's weight, as entries count it."""
        weight = self.nodes[WEIGHT]
        return (weight * self._steps if self.is_scaled else weight)[self.node]

    @unlocked_property
    def _steps(self) -> pl.Series:
        """By node, the whole numbers to one unit of weight: a power of two, so that scaling loses nothing."""
        return _WEIGHT_STEPS / 2.0 ** self.nodes[WEIGHT].log(2).ceil()

    def as_floats(self, *amounts: pl.Series) -> list[pl.Series]:
        """Amounts in a range where their logarithms and squares keep their digits."""
        return [amount / _WEIGHT_STEPS for amount in amounts] if self.is_scaled else list(amounts)

    def relative(self, segment: pl.Series, gain: pl.Series) -> pl.Series:
        """Gains as shares of their nodes' impurity, which is how candidates are compared."""
        return gain / self.node_cost[segment]

    def located(self, candidates: pl.DataFrame) -> pl.DataFrame:
        """Name each candidate's node and feature in place of its segment."""
        segment, *details = candidates.get_columns()
        node = self.node[segment] + self.block.first_node
        return named(node=node, feature=self.feature[segment]).hstack(details)

    def entries(self, table: pl.DataFrame) -> pl.DataFrame:
        """The table with whole amounts: `weight` under any tilt, and `size` if the limits need one."""
        nodes = self.nodes
        if not self.is_scaled:
            fits = number(nodes[ROWS].max()) < 1 << 32
            return table.hstack([recast(table[ROWS], pl.UInt32 if fits else pl.Int64).alias(WEIGHT)])
        node, real = self.node[table["segment"]], table[WEIGHT if WEIGHT in table else ROWS]
        steps = self._steps[node]
        weight = real * steps
        if "tilt" in nodes:
            weight = weight * nodes["tilt"].reshape((-1,))[node * self.block.labels + table[LABEL]]
        amounts = {
            WEIGHT: _at_least_one(weight) if WEIGHT in table or "tilt" in nodes else recast(weight, pl.Int64)
        }
        if "min_leaf" in nodes and (self.data.is_importance or "tilt" in nodes):
            size = table[SIZE if SIZE in table else ROWS] if self.data.is_importance else real
            amounts[SIZE] = _at_least_one(size * (nodes[WEIGHT] * self._steps / nodes[SIZE])[node])
        if MASS in table:
            steps = (self._steps / nodes["unit"])[node]
            amounts[MASS] = _nearest(table[MASS] * steps)
        if SQUARES in table:  # by the Cauchy-Schwarz inequality
            swing = table[SQUARES].abs().sqrt() * real.abs().sqrt() * steps
            amounts[SWING] = recast(swing + weight * _LOST_BY_SUBTRACTING, pl.Int64)
        return named(**{each.name: each for each in table if each.name not in (SIZE, SQUARES)} | amounts)

    def groups(self, entries: pl.DataFrame, ends: pl.Series) -> pl.DataFrame:
        """Each run of entries' `weight`, `size` and `cost`. A label occurs once in a run."""
        impurity, [amount] = self.criterion.impurity, self.as_floats(entries[self.criterion.scored])
        sizes = [entries[SIZE]] if SIZE in entries else []
        terms, weight, *sizes = short_run_sums([impurity.term(amount), entries[WEIGHT], *sizes], ends)
        segment = entries["segment"].filter(ends)
        return self._as_groups(segment, weight, sizes, impurity.cost(self.as_floats(weight)[0], terms))

    def wholes(self, entries: pl.DataFrame) -> pl.DataFrame:
        """The same for each segment's entries taken together."""
        if not self.criterion.has_few_classes:
            sums = pl.col(f"^({WEIGHT}|{SIZE})$").sum()
            entries = entries.group_by("segment", LABEL).agg(sums).sort("segment", LABEL)
            return self.groups(entries, run_ends(entries["segment"]))
        ends = run_ends(entries["segment"])
        columns = [run_sums(column, ends) for column in self.criterion.columns(entries)]
        sizes = [run_sums(entries[SIZE], ends)] if SIZE in entries else []
        cost = self.criterion.cost(self.as_floats(*columns))
        return self._as_groups(entries["segment"].filter(ends), columns[0], sizes, cost)

    def _as_groups(
        self, segment: pl.Series, weight: pl.Series, sizes: list[pl.Series], cost: pl.Series
    ) -> pl.DataFrame:
        [total] = self.as_floats(self.total[segment])
        return named(segment=segment, weight=weight, size=sizes[0] if sizes else weight, cost=cost / total)

    def whole(self, entries: pl.DataFrame) -> Known:
        """The entries, with any nulls as one more value."""
        return Known(entries, entries.clear(), self.node_cost)

    def set_nulls_aside(self, entries: pl.DataFrame) -> Known:
        """Part the nulls from the known values, and work out what that means for a split's gain."""
        is_null, count = entries["code"] == 0, self.block.segments
        if not is_null.any():
            return self.whole(entries)
        known, nulls = keep(entries, ~is_null), keep(entries, is_null)
        found = self.groups(nulls, run_ends(nulls["segment"]))
        aside = named(
            **{name: spread(found["segment"], found[name], count, 0) for name in (WEIGHT, SIZE, "cost")}
        )
        rest = self.wholes(keep(known, (aside[WEIGHT] > 0)[known["segment"]]))
        if self.settings.missing == "fractional":
            return Known(known, nulls, self.node_cost.clone().scatter(rest["segment"], rest["cost"]), aside)
        return Known(known, nulls, self.node_cost - aside["cost"], aside, rest)

    def information(self, known: Known, segment: pl.Series, *weights: pl.Series) -> pl.Series | None:
        """If it is wanted: the entropy of a node's division into these weights, and its nulls."""
        if not self.rules.per_feature:
            return None
        nulls = [] if known.aside is None else [known.aside[WEIGHT][segment]]
        total = self.total[segment]
        return split_information(*(weight / total for weight in (*weights, *nulls)))


@dataclass(frozen=True)
class Known:
    """The entries to be divided among branches."""

    entries: pl.DataFrame
    nulls: pl.DataFrame
    before: pl.Series
    """By segment: the cost from which the branches' costs are taken to give the gain."""
    aside: pl.DataFrame | None = None
    """By segment: the nulls, as one group."""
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


def _nearest(amount: pl.Series) -> pl.Series:
    """Twice as fast as by `round`."""
    return recast(amount + only_where(amount > 0, filled(0.5, 1, pl.Float64), -0.5), pl.Int64)


def _at_least_one(amount: pl.Series) -> pl.Series:
    return recast(only_where(amount > 1, amount, 1.0) + 0.5, pl.Int64)
