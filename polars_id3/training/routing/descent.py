"""Rows on their way down a tree, a level at a time, and the nodes that they have reached.

Training's nodes have the node table's shape (`node_id`, `parent_id`, `depth`, `is_leaf`,
`n_samples`, `class_counts`, `impurity`, `gain`) but speak in codes: `feature` is an index,
and `branches` lists the parent's branches that lead to the node.
"""

from __future__ import annotations

from functools import partial

import polars as pl

from polars_id3.measures.impurity import impurity_of
from polars_id3.training.counting.tables import KEY, count_sparsely
from polars_id3.training.encoding.coding import Search
from polars_id3.training.encoding.dataset import Dataset
from polars_id3.training.encoding.shard import Shard
from polars_id3.training.routing import branching, levels
from polars_id3.training.routing.steps import (
    EnterChild,
    Start,
    TakeBranch,
    merge_tallies,
    nearest_values,
    tally,
)
from polars_id3.training.spec.settings import Settings
from polars_id3.training.splitting.candidates import RIGHT, SPLIT_SCHEMA
from polars_id3.training.storage.holders import Holder
from polars_id3.vectors import (
    divide,
    filled,
    frame_of,
    gather,
    keep,
    key_dtype,
    named,
    number,
    or_zero,
    positions,
    recast,
    run_ends,
    run_index,
    sorting_order,
    spread,
    stack,
)

_NO_SPLITS = pl.DataFrame(schema={"node_id": pl.UInt32, **SPLIT_SCHEMA, "low": pl.Int64, "high": pl.Int64})


class Descent:
    def __init__(self, data: Dataset, settings: Settings) -> None:
        self.data, self.settings = data, settings
        codings = data.codings
        self._is_ordered = pl.Series([not coding.feature.nominal for coding in codings])
        self._is_bucketed = pl.Series([coding.search is Search.BUCKETED for coding in codings])
        self._fan_out = pl.Series(
            [c.width if c.feature.nominal else RIGHT + 1 for c in codings], dtype=pl.UInt64
        )
        self._levels: list[pl.DataFrame] = []
        self._splits = [_NO_SPLITS]
        self._links: list[pl.DataFrame] = []
        self._node_count = 0
        centre = data.census.least_target if data.classes is None else None
        self.shards = data.shards.map(Start(data.held_out, data.factors, centre))
        # The root is the one branch of a split above it.
        self.frontier = named(node_id=filled(None, 1, pl.UInt32), mean=filled(centre, 1, pl.Float64))
        self._branch_count = 1
        self._waiting: TakeBranch | None = None
        self._branch_out(self._tally(), 1, None)

    @property
    def level(self) -> pl.DataFrame:
        """The newest nodes."""
        return self._levels[-1]

    @property
    def depth(self) -> int:
        return len(self._levels) - 1

    def enter(self, wanted: pl.Series) -> pl.DataFrame:
        """Move the rows into the marked nodes of the newest level, which become the frontier."""
        self.frontier = keep(self.level, wanted)
        if self.frontier.is_empty():
            return self.frontier
        slot = spread(positions(len(wanted)).filter(wanted), positions(len(self.frontier)), len(wanted))
        shared = self._shared
        if shared is not None:
            shared = shared.select("branch", "share", node=slot[shared["child"]]).drop_nulls()
        means = self.frontier["mean"] if self.data.classes is None else None
        step = EnterChild(
            self._taken, slot[self._children], self._branch_count, shared, self.data.weight_grid, means
        )
        if self._waiting is not None:
            self.shards, self._waiting = self.shards.map(self._waiting), None
        self.shards = self.shards.map(step)
        return self.frontier

    def divide(
        self, splits: pl.DataFrame, counts: pl.DataFrame | None = None
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Send the frontier's rows down these splits, and add the level that they reach.

        Returns the tally of the rows whose value was known, by `child`, and the links:
        each frontier `node`'s `branch` with the `child` that it leads to.
        Given the splits' `counts`, the rows wait until the level is entered, which the last never is.
        """
        step = self._branch_step(splits)
        self._branch_count = step.space
        if counts is None or step.opens_buckets:
            self.shards = self.shards.map(step)
            tallied = self._tally()
        else:
            self._waiting, tallied = step, step.tally(counts, self.data.n_labels)
        low, high = _neighbours(splits, self.shards if step.opens_buckets else None)
        self._splits.append(
            splits.hstack(named(node_id=self.frontier["node_id"][splits["node"]], low=low, high=high))
        )
        return self._branch_out(tallied, step.fan_out, splits)

    def neighbours(self, splits: pl.DataFrame) -> tuple[pl.Series, pl.Series]:
        """The cuts at the nearest values on the two sides of each split. The rows stay where they are."""
        step = self._branch_step(splits)
        return _neighbours(splits, self.shards.map(step) if step.opens_buckets else None)

    def nodes(self) -> pl.DataFrame:
        nodes, links = pl.concat(self._levels, rechunk=True), stack(self._links)
        splits = pl.concat(self._splits, how="diagonal", rechunk=True)
        split_of = spread(splits["node_id"], positions(len(splits)), len(nodes))
        links = gather(links, sorting_order(links["child"])).set_sorted("child")
        branches = links.group_by("child", maintain_order=True).agg("branch")["branch"]
        details = [splits[name][split_of] for name in _NO_SPLITS.columns[1:]]
        return nodes.hstack([*details, *named(is_leaf=split_of.is_null(), branches=branches)])

    def _branch_step(self, splits: pl.DataFrame) -> TakeBranch:
        feature = splits["feature"]
        tests = named(
            is_ordered=self._is_ordered[feature],
            is_bucketed=self._is_bucketed[feature],
            feature=feature,
            cut=splits["cut"],
            **{name: or_zero(splits[name]) for name in ("code", "next_code")},
        )
        split_of = (
            None
            if len(splits) == len(self.frontier)
            else spread(splits["node"], positions(len(splits)), len(self.frontier))
        )
        return TakeBranch(tests, split_of, int(number(self._fan_out[feature].max())))

    def _tally(self) -> pl.DataFrame:
        return self.shards.reduce(partial(tally, self._branch_count, self.data.n_labels), merge_tallies)

    def _branch_out(
        self, tallied: pl.DataFrame, fan_out: int, splits: pl.DataFrame | None
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        labels = self.data.n_labels
        key, *figures = tallied.get_columns()
        numbers, label = divide(key, labels)
        ends = run_ends(numbers)
        taken, run = recast(numbers.filter(ends), key_dtype(self._branch_count)), run_index(ends)
        split, branch = (recast(part, pl.UInt32) for part in divide(taken, fan_out))
        child = (
            branch if splits is None else branching.children_of(split, branch, splits, self.settings.missing)
        )
        known = tallied = named(child=child[run], label=label).hstack(figures)
        self._shared, branches = None, len(child)
        if child.has_nulls():
            nulls = tallied.hstack(named(split=split[run], branch=taken[run])).filter(
                pl.col("child").is_null()
            )
            known, has_child = tallied.drop_nulls("child"), child.is_not_null()
            child, branch, split, taken = (each.filter(has_child) for each in (child, branch, split, taken))
        split_of_child = spread(child, split, int(number(child.max())) + 1, 0)
        if len(known) < len(tallied):
            tallied, self._shared = branching.share_out(known, nulls, split_of_child)
        self._taken, self._children = taken, child
        self._links.append(named(child=child + self._node_count, branch=branch))
        parent = split_of_child if splits is None else splits["node"][split_of_child]
        self._add_level(tallied, parent, has_repeats=len(parent) < branches)
        return known, named(node=parent[child], branch=branch, child=child)

    def _add_level(self, tallied: pl.DataFrame, parent: pl.Series, *, has_repeats: bool) -> None:
        count, labels = len(parent), self.data.n_labels
        levels.check_size(self._node_count + count, labels)
        child, label, *figures = tallied.get_columns()
        key = (recast(child, key_dtype(count * labels)) * labels + label).alias(KEY)
        tallied = frame_of([key, *figures])
        if self.data.classes is None:
            tallied = merge_tallies([tallied])
        elif has_repeats:
            tallied = count_sparsely(key, frame_of(figures))
        place = named(
            node_id=positions(count) + self._node_count,
            parent_id=self.frontier["node_id"][parent],
            depth=filled(len(self._levels), count, pl.UInt32),
        )
        if self.data.classes is None:
            self._levels.append(place.hstack(levels.quantity_figures(tallied, self.frontier["mean"][parent])))
        else:
            impurity = impurity_of(self.settings.criterion)
            self._levels.append(place.hstack(levels.class_figures(tallied, count, labels, impurity)))
        self._node_count += count


def _neighbours(splits: pl.DataFrame, opened: Holder[Shard] | None) -> tuple[pl.Series, pl.Series]:
    low, high = recast(splits["code"], pl.Int64), recast(splits["next_code"], pl.Int64)
    if opened is not None and len(nearest := opened.reduce(lambda shard: shard.nearest, nearest_values)):
        low.scatter(nearest["split"], nearest["low"])
        high.scatter(nearest["split"], nearest["high"])
    return low, high
