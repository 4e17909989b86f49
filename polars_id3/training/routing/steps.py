"""The steps that move a shard's rows down the tree: start, take a branch, tally, enter a child."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from polars_id3.threads import in_slices
from polars_id3.training.counting.tables import (
    FEWEST_DENSE_ROWS,
    FIRST_PLACE,
    KEY,
    ROWS,
    count_densely,
    count_sparsely,
    engine_for,
    labels_of,
    sparse,
)
from polars_id3.training.encoding.folds import held_out_weight
from polars_id3.training.encoding.shard import Shard
from polars_id3.training.spec.roles import TARGET, WEIGHT
from polars_id3.training.splitting.candidates import LEFT, RIGHT
from polars_id3.vectors import (
    filled,
    frame_of,
    gather,
    indicator,
    keep,
    key_dtype,
    lookup,
    named,
    number,
    or_zero,
    ordered_by,
    positions,
    recast,
    replaced,
)

_NO_NEAREST = pl.DataFrame(schema={"split": pl.UInt32, "low": pl.Int64, "high": pl.Int64})


@dataclass(frozen=True)
class Start:
    """Which rows a tree grows on, and with what weights."""

    held_out: int | None
    factors: pl.Series | None
    """What each class's weights are multiplied by."""
    centre: float | None
    """For regression: a value near the targets, so that their sums lose no digits."""

    def __call__(self, shard: Shard) -> Shard:
        examples = shard.examples
        count, target = len(examples), examples[TARGET]
        rows = frame_of([positions(count).alias("row"), target, filled(0, count, pl.UInt32).alias("branch")])
        if self.centre is not None:
            rows = rows.with_columns(residual=target - self.centre)
        if WEIGHT not in examples and self.held_out is None and self.factors is None:
            return shard.with_active(rows)
        weight = shard.weights()
        if self.held_out is not None:
            weight = weight - held_out_weight(shard, self.held_out)
        weight = weight * shard.class_factors(self.factors)
        if WEIGHT in examples or self.factors is not None:
            rows = rows.with_columns(weight.alias(WEIGHT))
        return shard.with_active(rows.filter(weight > 0))


@dataclass(frozen=True)
class TakeBranch:
    """Give each row the number of its branch."""

    tests: pl.DataFrame
    """By split: `feature`, `is_ordered`, `is_bucketed`, `code`, `next_code`, `cut`."""
    split_of: pl.Series | None
    """For each frontier node, its split; None if every node has one."""
    fan_out: int
    """The numbers that each split has for its branches."""

    @property
    def space(self) -> int:
        return len(self.tests) * self.fan_out

    @property
    def opens_buckets(self) -> bool:
        return self.tests["is_bucketed"].any()

    def __call__(self, shard: Shard) -> Shard:
        rows, nearest = zip(*in_slices(partial(self._send, shard), shard.active), strict=True)
        return replace(shard.with_active(pl.concat(rows)), nearest=nearest_values(list(nearest)))

    def _send(self, shard: Shard, rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        tests, split, nearest = self.tests, rows["node"], _NO_NEAREST
        if self.split_of is not None:
            rows = keep(rows, self.split_of.is_not_null()[split])
            split = or_zero(self.split_of)[rows["node"]]
        code = shard.codes_of(tests["feature"], split, rows["row"])
        branch = self._branches(split, code)
        if self.opens_buckets:
            last_left, first_right = (
                recast(tests[name], code.dtype)[split] for name in ("code", "next_code")
            )
            is_near = ((code == last_left) | (code == first_right)) & (code != 0)
            nearest = self._open_buckets(shard, rows["row"], split, is_near, branch)
        return replaced(rows, "node", self._numbers(split, branch)), nearest

    def _numbers(self, split: pl.Series, branch: pl.Series) -> pl.Series:
        dtype = key_dtype(self.space)
        return (recast(split, dtype) * self.fan_out + recast(branch, dtype)).alias("branch")

    def tally(self, counts: pl.DataFrame, labels: int) -> pl.DataFrame:
        """What the rows' tally will be, given their counts by `split`, `code` and `label`."""
        split = counts["split"]
        number = recast(self._numbers(split, self._branches(split, counts["code"])), pl.UInt64)
        key, rows = count_sparsely(
            number * labels + counts["label"], named(rows=recast(counts[ROWS], pl.Int64))
        )
        return named(key=key, rows=rows, weight=rows.cast(pl.Float64))

    def _branches(self, split: pl.Series, code: pl.Series) -> pl.Series:
        is_ordered = self.tests["is_ordered"]
        if not is_ordered.any():
            return code
        last_left = recast(self.tests["code"], code.dtype)[split]
        # Null is code 0 and branch 0. Known values go LEFT, or one further to the RIGHT.
        side = indicator(code != 0, code.dtype) + indicator(code > last_left, code.dtype)
        return side if is_ordered.all() else side.zip_with(indicator(is_ordered, pl.UInt8)[split] == 1, code)

    def _open_buckets(
        self, shard: Shard, row: pl.Series, split: pl.Series, is_near: pl.Series, side: pl.Series
    ) -> pl.DataFrame:
        """Settle by their raw values the `side` of the rows in the buckets beside a cut."""
        near = keep(named(at=positions(len(row)), row=row, split=split), is_near)
        near = keep(near, self.tests["is_bucketed"][near["split"]])
        if near.is_empty():
            return _NO_NEAREST
        groups = near.hstack([self.tests["feature"][near["split"]]]).partition_by("feature")
        near, value = (
            pl.concat(groups),
            pl.concat(shard.order_keys(group["feature"][0], group["row"]) for group in groups),
        )
        is_right = value > self.tests["cut"][near["split"]]
        side.scatter(near["at"], is_right.cast(side.dtype) * (RIGHT - LEFT) + LEFT)
        return named(split=near["split"], low=value.set(is_right, None), high=value.set(~is_right, None))


def nearest_values(parts: list[pl.DataFrame]) -> pl.DataFrame:
    """For each `split` of a bucketed feature, the greatest value on its left and the least on its right."""
    if not any(map(len, parts)):
        return _NO_NEAREST
    return pl.concat(parts).group_by("split").agg(pl.col("low").max(), pl.col("high").min())


def tally(branches: int, labels: int, shard: Shard) -> pl.DataFrame:
    """For each branch and class: `rows` and `weight`, and a regression's moments."""
    rows, space = shard.active, branches * labels
    if WEIGHT in rows or "residual" in rows:
        tallies = in_slices(partial(_weighted_tally, space, labels), rows)
        return merge_tallies(tallies) if len(tallies) > 1 else tallies[0]
    none = pl.DataFrame()
    if max(space, FEWEST_DENSE_ROWS) <= len(rows):
        parts = in_slices(
            lambda part: count_densely(_keys(space, labels, part) + FIRST_PLACE, none, space), rows
        )
        key, count = sparse(sum(parts[1:], parts[0]))
    else:
        key, count = count_sparsely(_keys(space, labels, rows), none)
    return named(
        key=key.cast(key_dtype(space + FIRST_PLACE)),
        rows=recast(count, pl.Int64),
        weight=count.cast(pl.Float64),
    )


def _keys(space: int, labels: int, rows: pl.DataFrame) -> pl.Series:
    dtype = key_dtype(space + FIRST_PLACE)
    return (recast(rows["branch"], dtype) * labels + recast(labels_of(rows), dtype)).alias(KEY)


def _weighted_tally(space: int, labels: int, rows: pl.DataFrame) -> pl.DataFrame:
    weight = pl.col(WEIGHT) if WEIGHT in rows else None
    figures = [
        pl.len().cast(pl.Int64).alias(ROWS),
        (pl.len() if weight is None else weight.sum()).cast(pl.Float64).alias(WEIGHT),
    ]
    if "residual" in rows:
        figures += [
            *_moments(pl.col("residual"), weight),
            pl.col(TARGET).min().alias("least"),
            pl.col(TARGET).max().alias("most"),
        ]
    grouped = rows.hstack([_keys(space, labels, rows)]).lazy().group_by(KEY).agg(figures).sort(KEY)
    return grouped.collect(engine=engine_for(len(rows)))


def merge_tallies(tallies: Sequence[pl.DataFrame]) -> pl.DataFrame:
    stacked = pl.concat(tallies)
    figures = [pl.col(ROWS, WEIGHT).sum(), pl.col("^least$").min(), pl.col("^most$").max()]
    if "mean" in stacked:
        mean, squares = _moments(pl.col("mean"), pl.col(WEIGHT))
        figures += [mean, squares + pl.col("squares").sum()]
    return stacked.group_by(KEY).agg(figures).sort(KEY).select(stacked.columns)


def _moments(value: pl.Expr, weight: pl.Expr | None) -> list[pl.Expr]:
    """The `mean`, and the sum of `squares` around it: unlike raw squares, these don't cancel."""
    if weight is None:
        return [value.mean().alias("mean"), (value.var(ddof=0) * pl.len()).alias("squares")]
    mean = (value * weight).sum() / weight.sum()
    return [mean.alias("mean"), ((value - mean) ** 2 * weight).sum().alias("squares")]


@dataclass(frozen=True)
class EnterChild:
    """Move each row from its branch to a node of the new frontier, or drop it."""

    branches: pl.Series
    nodes: pl.Series
    space: int
    shared: pl.DataFrame | None
    """For the branches whose rows go down all the others: `branch`, `node` and `share`."""
    grid: float | None
    means: pl.Series | None

    def __call__(self, shard: Shard) -> Shard:
        node_of = lookup(self.branches, self.nodes, self.space)
        entered = pl.concat(in_slices(partial(self._enter, node_of), shard.active))
        return shard.with_active(entered, with_parts=self.shared is not None)

    def _enter(self, node_of: Callable[[pl.Series], pl.Series], rows: pl.DataFrame) -> pl.DataFrame:
        node = node_of(rows["branch"]).alias("node")
        entered = replaced(rows, "branch", node)
        if node.has_nulls():
            entered = keep(entered, node.is_not_null())
        if self.shared is not None:
            whole = [] if WEIGHT in rows else [pl.lit(1.0).alias(WEIGHT)]
            entered, waiting = entered.with_columns(whole), rows.filter(node.is_null()).with_columns(whole)
            part = pl.col(WEIGHT) * pl.col("share")
            if self.grid is not None:
                part = (part / self.grid).round() * self.grid
            parts = waiting.join(self.shared, on="branch").with_columns(part).filter(pl.col(WEIGHT) > 0)
            entered = pl.concat([entered, parts.select(entered.columns)], rechunk=True)
            # Counting gathers from a node's rows at random, which is faster if they lie together.
            nodes = int(number(self.nodes.max())) + 1
            entered = gather(entered, ordered_by(entered["node"], nodes, positions(len(entered)))[1])
        if self.means is not None:
            entered = entered.with_columns(residual=entered[TARGET] - self.means[entered["node"]])
        return entered
