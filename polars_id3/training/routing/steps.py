"""The steps that move a shard's rows down the tree: start, take a branch, enter a child."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import polars as pl

from polars_id3.threads import in_slices
from polars_id3.training.encoding.shard import Shard
from polars_id3.training.spec.criterion import Criterion
from polars_id3.training.spec.frames import LEFT, MASS, RIGHT, SIZE, TARGET, WEIGHT
from polars_id3.vectors import (
    filled,
    frame_of,
    gather,
    indicator,
    keep,
    key_dtype,
    lookup,
    named,
    or_zero,
    ordered_by,
    positions,
    recast,
    replaced,
)


def start(criterion: Criterion, shard: Shard) -> Shard:
    """Put every row on the one branch that leads to the top node."""
    examples, count = shard.examples, len(shard.examples)
    amounts = [examples[name] for name in (WEIGHT, SIZE) if name in examples]
    places = named(row=positions(count), branch=filled(0, count, pl.UInt32))
    return shard.with_parts(places.hstack([*criterion.columns_of(examples[TARGET]), *amounts]))


def fork(copied: pl.Series, shard: Shard) -> Shard:
    """Give each part to every copy of its node."""
    copies = named(node=copied, copy=positions(len(copied)))
    parts = (
        copies.join(shard.parts, on="node", maintain_order="left_right").drop("node").rename({"copy": "node"})
    )
    return shard.with_parts(parts, repeated=True)


@dataclass(frozen=True)
class TakeBranch:
    """Give each part the number of its branch: its split times `fan_out`, plus the branch."""

    tests: pl.DataFrame
    """By split: `feature`, `is_ordered`, `is_bucketed`, `code` and `cut`."""
    split_of: pl.Series | None
    """For each frontier node, its split; None if every node has one."""
    fan_out: int

    @property
    def space(self) -> int:
        return len(self.tests) * self.fan_out

    def __call__(self, shard: Shard) -> Shard:
        parts = frame_of([each for each in shard.parts if each.name != MASS])
        return shard.with_parts(pl.concat(in_slices(partial(self._send, shard), parts)))

    def _send(self, shard: Shard, parts: pl.DataFrame) -> pl.DataFrame:
        tests, split = self.tests, parts["node"]
        if self.split_of is not None:
            parts = keep(parts, self.split_of.is_not_null()[split])
            split = or_zero(self.split_of)[parts["node"]]
        code = shard.codes_of(tests["feature"], split, parts["row"])
        branch = self.branches(split, code, partial(self._settle_cut_buckets, shard, parts["row"], split))
        return replaced(parts, "node", branch)

    def branches(
        self, split: pl.Series, code: pl.Series, settle: Callable[[pl.Series, pl.Series], None] | None = None
    ) -> pl.Series:
        """The number of each code's branch. A code that a cut runs through is left to `settle`."""
        tests, branch = self.tests, code
        if (is_ordered := tests["is_ordered"]).any():
            last_left = recast(tests["code"], code.dtype)[split]
            # Null is code 0 and branch 0. Known values go LEFT, or one further to the RIGHT.
            branch = indicator(code != 0, code.dtype) + indicator(code > last_left, code.dtype)
            if not is_ordered.all():
                branch = branch.zip_with(indicator(is_ordered, pl.UInt8)[split] == 1, code)
            if settle is not None and tests["is_bucketed"].any():
                settle((code == last_left) & (code != 0), branch)
        dtype = key_dtype(self.space)
        return (recast(split, dtype) * self.fan_out + recast(branch, dtype)).alias("branch")

    def _settle_cut_buckets(
        self, shard: Shard, row: pl.Series, split: pl.Series, is_cut: pl.Series, branch: pl.Series
    ) -> None:
        """The rows of the bucket that a cut runs through take their branch by their raw values."""
        inside = keep(named(at=positions(len(row)), row=row, split=split), is_cut)
        inside = keep(inside, self.tests["is_bucketed"][inside["split"]])
        if inside.is_empty():
            return
        groups = inside.hstack([self.tests["feature"][inside["split"]]]).partition_by("feature")
        inside = pl.concat(groups)
        value = pl.concat(shard.order_keys(group["feature"][0], group["row"]) for group in groups)
        is_right = value > self.tests["cut"][inside["split"]]
        branch.scatter(inside["at"], is_right.cast(branch.dtype) * (RIGHT - LEFT) + LEFT)


@dataclass(frozen=True)
class EnterChild:
    """Move each part from its branch to a node of the new frontier, or drop it."""

    criterion: Criterion
    frontier: pl.DataFrame
    branches: pl.Series
    nodes: pl.Series
    """For each of those branches. One beyond the frontier drops the part: nulls would be slower."""
    space: int
    shared: pl.DataFrame | None
    """For the branches whose parts go down all the others: `branch`, `node` and `share`."""
    amounts: tuple[str, ...]
    """The columns that sharing divides."""
    grid: float | None

    def __call__(self, shard: Shard) -> Shard:
        node_of = lookup(self.branches, self.nodes, self.space, default=len(self.frontier))
        entered = pl.concat(in_slices(partial(self._enter, node_of), shard.parts))
        return shard.with_parts(entered, repeated=self.shared is not None)

    def _enter(self, node_of: Callable[[pl.Series], pl.Series], parts: pl.DataFrame) -> pl.DataFrame:
        if self.shared is not None:
            whole = filled(1.0, len(parts), pl.Float64)
            parts = parts.hstack([whole.alias(name) for name in self.amounts if name not in parts])
        node = node_of(parts["branch"]).alias("node")
        stays = node < len(self.frontier)
        entered = keep(replaced(parts, "branch", node), stays)
        if self.shared is not None:
            fractions = self._fractions(keep(parts, ~stays), self.shared)
            entered = pl.concat([entered, fractions.select(entered.columns)], rechunk=True)
            # Counting gathers from a node's rows at random, which is faster if they lie together.
            entered = gather(
                entered, ordered_by(entered["node"], len(self.frontier), positions(len(entered)))[1]
            )
        return self.criterion.entered(entered, self.frontier)

    def _fractions(self, parts: pl.DataFrame, shared: pl.DataFrame) -> pl.DataFrame:
        weight = pl.col(WEIGHT) * pl.col("share")
        if self.grid is not None:
            weight = (weight / self.grid).round() * self.grid
        sizes = [pl.col(SIZE) * pl.col("share")] if SIZE in parts else []
        return parts.join(shared, on="branch").with_columns(weight, *sizes).filter(pl.col(WEIGHT) > 0)
