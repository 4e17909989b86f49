"""The steps that move a shard's rows down the tree: start, take a branch, tally, enter a child."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from polars_id3.training.candidates import LEFT, RIGHT
from polars_id3.training.counting import KEY, ROWS, count_keys, labels_of
from polars_id3.training.folds import held_out_weight
from polars_id3.training.schema import TARGET, WEIGHT
from polars_id3.training.shard import Shard
from polars_id3.vectors import filled, key_dtype, lookup, positions

_WORTH_STREAMING = 1 << 15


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
        rows = pl.DataFrame(
            [positions(count).alias("row"), target, filled(0, count, pl.UInt32).alias("branch")]
        )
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
    """Give each row the number of its branch. Each Series has a row for each frontier node."""

    feature: pl.Series
    """Null for a node that does not split."""
    first_branch: pl.Series
    is_ordered: pl.Series
    cut: pl.Series
    bucketed: Sequence[int]
    keeps_values: bool

    def __call__(self, shard: Shard) -> Shard:
        rows = shard.active
        if self.feature.has_nulls():
            rows = rows.filter(self.feature.is_not_null().gather(rows["node"]))
        node, row = rows["node"], rows["row"]
        feature = self.feature.fill_null(0).gather(node)
        code = shard.codes_of(feature, row)
        branch, extra = code, []
        if self.is_ordered.any():
            value = code.cast(pl.Int64)
            for index in self.bucketed:
                at = positions(len(row)).filter((feature == index) & (code != 0))
                value.scatter(at, shard.order_keys(index, row.gather(at)))
            is_right = (value > self.cut.gather(node)).fill_null(True).cast(code.dtype)
            side = (is_right * (RIGHT - LEFT) + LEFT) * (code != 0).cast(code.dtype)
            branch = (
                side if self.is_ordered.all() else side.zip_with(self.is_ordered.gather(node), code)
            )
            extra = [value.alias("value")] if self.keeps_values else []
        branch = (self.first_branch.gather(node) + branch).alias("branch")
        return shard.with_active(rows.drop("node").hstack([branch, *extra]))


def tally(branches: int, labels: int, shard: Shard) -> pl.DataFrame:
    """For each branch and class: `rows` and `weight`; the range of the values; a regression's moments."""
    rows, space = shard.active, branches * labels
    keys = (rows["branch"].cast(key_dtype(space + 1)) * labels + labels_of(rows)).alias(KEY)
    if rows.width == 3:
        counted = count_keys(keys, pl.DataFrame(), space)
        return counted.hstack([counted[ROWS].cast(pl.Float64).alias(WEIGHT)])
    weight = pl.col(WEIGHT) if WEIGHT in rows else None
    figures = [
        pl.len().cast(pl.Int64).alias(ROWS),
        (pl.len() if weight is None else weight.sum()).cast(pl.Float64).alias(WEIGHT),
    ]
    if "value" in rows:
        figures += [pl.col("value").min().alias("low"), pl.col("value").max().alias("high")]
    if "residual" in rows:
        figures += [
            *_moments(pl.col("residual"), weight),
            pl.col(TARGET).min().alias("least"),
            pl.col(TARGET).max().alias("most"),
        ]
    grouped = rows.hstack([keys]).lazy().group_by(KEY).agg(figures).sort(KEY)
    return grouped.collect(engine="streaming" if len(rows) > _WORTH_STREAMING else "in-memory")


def merge_tallies(tallies: Sequence[pl.DataFrame]) -> pl.DataFrame:
    stacked = pl.concat(tallies)
    figures = [pl.col(ROWS, WEIGHT).sum(), pl.col("^(low|least)$").min(), pl.col("^(high|most)$").max()]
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
        rows = shard.active.drop("value", strict=False)
        node = lookup(self.branches, self.nodes, self.space)(rows["branch"]).alias("node")
        entered = rows.drop("branch").hstack([node])
        if node.has_nulls():
            entered = entered.filter(node.is_not_null())
        if self.shared is not None:
            whole = [] if WEIGHT in rows else [pl.lit(1.0).alias(WEIGHT)]
            entered, waiting = entered.with_columns(whole), rows.filter(node.is_null()).with_columns(whole)
            part = pl.col(WEIGHT) * pl.col("share")
            if self.grid is not None:
                part = (part / self.grid).round() * self.grid
            parts = waiting.join(self.shared, on="branch").with_columns(part).filter(pl.col(WEIGHT) > 0)
            entered = pl.concat([entered, parts.select(entered.columns)], rechunk=True)
        if self.means is not None:
            entered = entered.with_columns(residual=entered[TARGET] - self.means.gather(entered["node"]))
        return shard.with_active(entered, reordered=self.shared is not None)
