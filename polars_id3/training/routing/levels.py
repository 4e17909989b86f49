"""The state of growth, as values: a level that rows have been sent to, and a frontier that they have entered.

Neither ever changes, so one level may be entered many times, and one frontier divided in many ways.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import polars as pl

from polars_id3.training.counting.counts import Counts, Leftovers
from polars_id3.training.encoding.dataset import Dataset
from polars_id3.training.encoding.shard import Shard
from polars_id3.training.routing.steps import EnterChild, fork
from polars_id3.training.spec.criterion import Criterion
from polars_id3.training.spec.frames import SIZE, WEIGHT
from polars_id3.training.spec.settings import Settings
from polars_id3.training.storage.holders import Holder
from polars_id3.vectors import gather, keep, named, positions, spread


@dataclass(frozen=True)
class Forest:
    """What the trees that grow together have in common."""

    data: Dataset
    settings: Settings
    criterion: Criterion
    roots: pl.DataFrame = field(default_factory=pl.DataFrame)
    """The frame ROOTS."""

    def tilt(self, root: pl.Series) -> pl.Series | None:
        return self.roots["tilt"][root] if "tilt" in self.roots else None

    def case_weight(self, nodes: pl.DataFrame) -> pl.Series:
        """For each node, the mean weight of its tree's cases."""
        return (self.roots[WEIGHT] / self.roots[SIZE])[nodes["root"]]

    def errors(self, nodes: pl.DataFrame) -> pl.Series:
        """What each node gets wrong as a leaf, in such cases."""
        factors = self.roots["class_factors"][nodes["root"]] if "class_factors" in self.roots else None
        return self.criterion.errors(nodes, factors) / self.case_weight(nodes)


@dataclass(frozen=True)
class Record:
    """What the finished tree needs to know of a level."""

    nodes: pl.DataFrame
    """The frame LEVEL."""
    links: pl.DataFrame
    """Each `branch` with the `child` that it leads to, by its id."""
    splits: pl.DataFrame
    """The SPLITS that led here, with each one's `node_id`, `root`, `weight`, `n_missing` and `known_gain`."""
    counts: pl.DataFrame | None = None
    """In place of the nodes' `class_counts`: the `node_id`, `label` and `count` of those that are not 0."""


@dataclass(frozen=True)
class Level:
    forest: Forest
    record: Record
    shards: Callable[[], Holder[Shard]]
    """Their parts are on the branches above these nodes. They may be sent there only when asked for."""
    branches: pl.Series
    children: pl.Series
    """For each of those branches, a position among the nodes."""
    space: int
    shared: pl.DataFrame | None
    """For the branches whose parts go down all the others: `branch`, `child` and `share`."""
    amounts: tuple[str, ...]
    """Those of `weight` and `size` that the parts have."""

    @property
    def nodes(self) -> pl.DataFrame:
        return self.record.nodes

    @property
    def depth(self) -> int:
        """Below the roots."""
        return int(self.nodes["depth"][0]) - len(self.forest.data.header.by)

    def enter(self, wanted: pl.Series, above: Leftovers | None = None) -> Frontier:
        """Move the parts into the marked nodes, and drop the others."""
        forest, nodes, shared = self.forest, keep(self.nodes, wanted), self.shared
        slot = spread(positions(len(wanted)).filter(wanted), positions(len(nodes)), len(wanted), len(nodes))
        amounts = self.amounts
        if shared is not None:
            amounts = (WEIGHT, SIZE) if forest.data.is_importance else (WEIGHT,)
            shared = keep(shared, wanted[shared["child"]])
            shared = shared[:, ["branch", "share"]].hstack(named(node=slot[shared["child"]]))
        step = EnterChild(
            forest.criterion,
            nodes[:, ["mean" if "mean" in nodes else "node_id"]],
            self.branches,
            slot[self.children],
            self.space,
            shared,
            amounts,
            forest.data.weight_grid,
        )
        return Frontier(forest, nodes, self.depth, self.shards().map(step), amounts, above or Leftovers())


@dataclass(frozen=True)
class Frontier:
    forest: Forest
    nodes: pl.DataFrame
    """The frame LEVEL."""
    depth: int
    shards: Holder[Shard]
    amounts: tuple[str, ...]
    above: Leftovers

    def forked(self, copied: pl.Series) -> Frontier:
        """A frontier with a copy of each of these nodes, in order. A node may be named many times."""
        nodes = gather(self.nodes, copied).with_columns(node_id=positions(len(copied)))
        return replace(self, nodes=nodes, shards=self.shards.map(partial(fork, copied)), above=Leftovers())

    def in_wider_buckets(self, features: list[int]) -> Frontier:
        """Count each two of their buckets as one, here and below. Only a plan's splits can then be routed."""
        data = self.forest.data
        codings = [
            replace(each, values=each.values.gather_every(2, 1)) if index in features else each
            for index, each in enumerate(data.codings)
        ]
        return replace(
            self,
            forest=replace(self.forest, data=replace(data, codings=codings)),
            shards=self.shards.map(partial(Shard.in_wider_buckets, features=features)),
            above=self.above.in_wider_buckets(features, self.forest.criterion.labels),
        )

    def count(self, features: list[int] | None = None) -> Counts:
        """The count tables of some features, or of all that are searched."""
        data, criterion = self.forest.data, self.forest.criterion
        data = data if features is None else replace(data, searched=features)
        amounts = self.amounts + criterion.amounts
        return Counts(data, self.shards, self.nodes, criterion.labels, self.above, amounts)
