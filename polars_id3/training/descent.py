"""Rows on their way down a tree, a level at a time, and the nodes that they have reached.

Training's nodes have the node table's shape (`node_id`, `parent_id`, `depth`, `is_leaf`,
`n_samples`, `class_counts`, `impurity`, `gain`) but speak in codes: `feature` is an index,
and `branches` lists the parent's branches that lead to the node.
"""

from __future__ import annotations

from functools import partial

import polars as pl

from polars_id3.errors import ID3Error
from polars_id3.measures.impurity import impurity_of
from polars_id3.training.candidates import LEFT, RIGHT
from polars_id3.training.coding import Search
from polars_id3.training.counting import KEY, ROWS
from polars_id3.training.dataset import Dataset
from polars_id3.training.holders import Holder
from polars_id3.training.options import Settings
from polars_id3.training.routing import EnterChild, Start, TakeBranch, merge_tallies, tally
from polars_id3.training.schema import WEIGHT
from polars_id3.training.scope import run_index
from polars_id3.training.shard import Shard
from polars_id3.vectors import filled, key_dtype, positions, previous, run_ends, spread

MAX_CLASS_COUNTS = 250_000_000

SPLIT_SCHEMA = {
    "feature": pl.UInt32,
    "gain": pl.Float64,
    "cut": pl.Int64,
    "null_with": pl.UInt32,
    "members": pl.List(pl.UInt32),
    "low": pl.Int64,
    "high": pl.Int64,
}


class Descent:
    def __init__(self, data: Dataset, settings: Settings) -> None:
        self.data, self.settings = data, settings
        codings = data.codings
        self._is_ordered = pl.Series([not coding.feature.nominal for coding in codings])
        self._fan_out = pl.Series(
            [c.width if c.feature.nominal else RIGHT + 1 for c in codings], dtype=pl.UInt64
        )
        self._levels: list[pl.DataFrame] = []
        self._splits = [pl.DataFrame(schema={"node_id": pl.UInt32, **SPLIT_SCHEMA})]
        self._links: list[pl.DataFrame] = []
        self.node_count = 0
        self.frontier = pl.DataFrame({"node_id": [None], "mean": [data.census.least_target]}).cast(
            {"node_id": pl.UInt32}
        )
        centre = data.census.least_target if data.classes is None else None
        self.shards = data.shards.map(Start(data.held_out, data.factors, centre))
        self._space = 1
        # The root is the one branch of a split above it. Number 0 is kept for nulls.
        self._branch_out(pl.Series([0], dtype=pl.UInt32), None)

    @property
    def level(self) -> pl.DataFrame:
        """The newest nodes."""
        return self._levels[-1]

    @property
    def depth(self) -> int:
        return len(self._levels) - 1

    def enter(self, wanted: pl.Series) -> pl.DataFrame:
        """Move the rows into the marked nodes of the newest level, which become the frontier."""
        self.frontier = self.level.filter(wanted)
        if self.frontier.is_empty():
            return self.frontier
        slot = spread(positions(len(wanted)).filter(wanted), positions(len(self.frontier)), len(wanted))
        shared = self._shared
        if shared is not None:
            shared = shared.select("branch", "share", node=slot.gather(shared["child"])).drop_nulls()
        means = self.frontier.get_column("mean", default=None)
        nodes = slot.gather(self._children)
        self.shards = self.shards.map(
            EnterChild(self._branches, nodes, self._space, shared, self.data.weight_grid, means)
        )
        return self.frontier

    def divide(self, splits: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Send the frontier's rows down these splits, and add the level that they reach.

        Returns the tally of the rows whose value was known, by `child`, and the links:
        each frontier `node`'s `branch` with the `child` that it leads to.
        """
        first_branch, self._space, self.shards = self._take_branches(splits)
        return self._branch_out(first_branch, splits)

    def neighbours(self, splits: pl.DataFrame) -> list[pl.Series]:
        """The values nearest to each cut on its two sides. The rows stay where they are."""
        first_branch, space, shards = self._take_branches(splits)
        counted = shards.reduce(partial(tally, space, self.data.n_labels), merge_tallies)
        return _nearest(splits, counted, *_split_and_branch(counted[KEY] // self.data.n_labels, first_branch))

    def _take_branches(self, splits: pl.DataFrame) -> tuple[pl.Series, int, Holder[Shard]]:
        """Number all the splits' branches in one series, and give each row its number."""
        codings, count = self.data.codings, len(self.frontier)
        node, feature = splits["node"], splits["feature"]
        fan_out = self._fan_out.gather(feature)
        space = int(fan_out.sum())
        first_branch = previous(fan_out.cum_sum()).cast(key_dtype(space))
        is_ordered = self._is_ordered.gather(feature)
        searches = {index: codings[index].search for index in feature.unique()}
        step = TakeBranch(
            spread(node, feature, count),
            spread(node, first_branch, count, 0),
            spread(node, is_ordered, count),
            spread(node, splits["cut"], count, 0),
            bucketed=[index for index, search in searches.items() if search is Search.BUCKETED],
            keeps_values=any(search in (Search.RANKED, Search.BUCKETED) for search in searches.values()),
        )
        return first_branch, space, self.shards.map(step)

    def nodes(self) -> pl.DataFrame:
        nodes = pl.concat(self._levels, rechunk=True)
        splits = pl.concat(self._splits, how="diagonal", rechunk=True)
        split_of = spread(splits["node_id"], positions(len(splits)), len(nodes))
        links = pl.concat(self._links).sort("child", maintain_order=True)
        branches = links.group_by("child", maintain_order=True).agg("branch")["branch"]
        details = splits.select(pl.col(list(SPLIT_SCHEMA)).gather(split_of))
        return nodes.hstack([*details, split_of.is_null().alias("is_leaf"), branches.alias("branches")])

    def _branch_out(
        self, first_branch: pl.Series, splits: pl.DataFrame | None
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        labels = self.data.n_labels
        counted = self.shards.reduce(partial(tally, self._space, labels), merge_tallies)
        label, ends = counted[KEY] % labels, run_ends(counted[KEY] // labels)
        taken = (counted[KEY] // labels).filter(ends).cast(first_branch.dtype)
        split, branch = _split_and_branch(taken, first_branch)
        run = run_index(ends)
        child = branch if splits is None else self._children_of(split, branch, splits)
        if splits is not None:
            self._record(splits, counted, split.gather(run), branch.gather(run))
        has_child = child.is_not_null()
        self._branches, self._children = taken.filter(has_child), child.filter(has_child)
        links = pl.DataFrame({"child": self._children, "branch": branch.filter(has_child)})
        self._links.append(links.with_columns(self._children.alias("child") + self.node_count))
        count = int(self._children.max() or 0) + 1  # type: ignore[arg-type]
        split_of_child = spread(self._children, split.filter(has_child), count)
        by_child = counted.drop("low", "high", strict=False).with_columns(
            child=child.gather(run), label=label
        )
        known, self._shared = by_child, None
        if child.has_nulls():
            known, nulls = (
                by_child.drop_nulls("child"),
                by_child.with_columns(split=split.gather(run), branch=taken.gather(run)),
            )
            by_child = self._share_out(known, nulls.filter(pl.col("child").is_null()), split_of_child)
        parent = filled(0, 1, pl.UInt32) if splits is None else splits["node"].gather(split_of_child)
        self._add_level(by_child, parent, merged=count < len(taken))
        return known, links.with_columns(node=parent.gather(self._children))

    def _children_of(self, split: pl.Series, branch: pl.Series, splits: pl.DataFrame) -> pl.Series:
        """Which child each branch leads to; null for nulls that go down every branch.

        Children come in the order of their lowest known branch, and a child of nulls alone comes last.
        """
        last = int(self._fan_out.max())  # type: ignore[arg-type]
        is_null = branch == 0
        own = branch + is_null.cast(pl.UInt32) * last
        place = own
        if splits["members"].count():
            place = self._subset_places(split, branch, own, splits["members"])
        if splits["null_with"].count():
            joins = splits["null_with"].gather(split)
            place = joins.zip_with(is_null & joins.is_not_null(), place)
        key = split.cast(pl.UInt64) * (last + 1) + place
        if self.settings.missing == "fractional":
            key = key.set(is_null, None)
        return key.rank("dense") - 1

    def _subset_places(
        self, split: pl.Series, branch: pl.Series, own: pl.Series, members: pl.Series
    ) -> pl.Series:
        listed = members.to_frame("branch").with_row_index("split").explode("branch").drop_nulls()
        pair = pl.col("split").cast(pl.UInt64) * (1 << 32) + pl.col("branch")
        is_grouped = members.is_not_null().gather(split)
        if self.settings.missing != "learned":
            is_grouped &= branch != 0
        is_member = pair.is_in(listed.select(pair).to_series().implode())
        groups = pl.DataFrame({"split": split, "branch": branch, "own": own}).select(
            "own", group=pl.when(is_grouped).then(pl.col("split") * 2 + is_member)
        )
        return groups.select(pl.col("own").min().over("group")).to_series().zip_with(is_grouped, own)

    def _record(
        self, splits: pl.DataFrame, counted: pl.DataFrame, split: pl.Series, branch: pl.Series
    ) -> None:
        """Note the splits, with the values nearest to each cut on its two sides."""
        bounds = _nearest(splits, counted, split, branch)
        node_id = self.frontier["node_id"].gather(splits["node"])
        self._splits.append(
            splits.select("feature", "gain", "cut", "null_with", "members").hstack([node_id, *bounds])
        )

    def _share_out(self, known: pl.DataFrame, nulls: pl.DataFrame, split_of_child: pl.Series) -> pl.DataFrame:
        """Give each child a part of its parent's nulls, in proportion to its known weight."""
        weights = (
            known.group_by("child").agg(pl.col(WEIGHT).sum()).sort("child").with_columns(split=split_of_child)
        )
        shares = weights.select("child", "split", share=pl.col(WEIGHT) / pl.col(WEIGHT).sum().over("split"))
        self._shared = nulls.select("split", "branch").unique().join(shares, on="split")
        parts = (
            nulls.drop("child")
            .join(shares, on="split")
            .with_columns(pl.col(f"^({WEIGHT}|squares)$") * pl.col("share"))
        )
        return pl.concat([known, parts.select(known.columns)])

    def _add_level(self, by_child: pl.DataFrame, parent: pl.Series, *, merged: bool) -> None:
        count, labels = len(parent), self.data.n_labels
        if (self.node_count + count) * labels > MAX_CLASS_COUNTS:
            raise ID3Error(
                f"a tree of {self.node_count + count:,} nodes and {labels:,} classes is too large to store; "
                "limit it with max_depth or min_samples_leaf, or group the rare classes"
            )
        key = (by_child["child"].cast(pl.UInt64) * labels + by_child["label"]).alias(KEY)
        tallied = by_child.drop("child", "label").replace_column(0, key)
        if merged or self.data.classes is None:
            tallied = merge_tallies([tallied])
        columns = {
            "node_id": positions(count) + self.node_count,
            "parent_id": self.frontier["node_id"].gather(parent),
            "depth": filled(len(self._levels), count, pl.UInt32),
        }
        if self.data.classes is None:
            is_constant = tallied["least"] == tallied["most"]
            columns[ROWS], columns["n_samples"] = tallied[ROWS], tallied[WEIGHT]
            columns["mean"] = tallied["least"].zip_with(
                is_constant, self.frontier["mean"].gather(parent) + tallied["mean"]
            )
            columns["impurity"] = (tallied["squares"] / tallied[WEIGHT]).set(is_constant, 0.0)
        else:
            rows, counts = (
                spread(tallied[KEY], tallied[name], count * labels, 0).reshape((count, labels))
                for name in (ROWS, WEIGHT)
            )
            columns |= {ROWS: rows.arr.sum(), "n_samples": counts.arr.sum(), "class_counts": counts}
            columns["impurity"] = impurity_of(self.settings.criterion).of_rows(counts)
        self._levels.append(pl.DataFrame(columns))
        self.node_count += count


def _split_and_branch(taken: pl.Series, first_branch: pl.Series) -> tuple[pl.Series, pl.Series]:
    taken = taken.cast(first_branch.dtype)
    split = first_branch.search_sorted(taken, side="right") - 1
    return split, (taken - first_branch.gather(split)).cast(pl.UInt32)


def _nearest(
    splits: pl.DataFrame, counted: pl.DataFrame, split: pl.Series, branch: pl.Series
) -> list[pl.Series]:
    """`low` and `high`: the greatest value on the left of each cut, and the least on its right."""
    if "low" not in counted:
        return [splits["cut"].alias("low"), splits["cut"].alias("high")]
    sides = counted.select(
        split=split, low=pl.when(branch == LEFT).then("high"), high=pl.when(branch == RIGHT).then("low")
    )
    nearest = sides.group_by("split", maintain_order=True).agg(pl.col("low").max(), pl.col("high").min())
    return [nearest["low"], nearest["high"]]
