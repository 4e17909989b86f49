"""The evidence that a split's shares have moved, beyond chance and beyond what the splits above it explain.

Training is a sample too, so the test is the G-test of two samples. docs/pipelines.md gives the reasons.
"""

from __future__ import annotations

import polars as pl

from polars_id3.model.shape import along_paths, sum_by
from polars_id3.reports.uncertainty import normal_score
from polars_id3.vectors import spread

_SMALLEST_SHARE = 1e-4
"""What the stability index takes an empty outcome's share to be."""
_ROUNDING = 1e-9
_CLEAR_MOVE = 9.0
"""The deviance of three standard errors."""

_THEN, _NOW = pl.col("share_then"), pl.col("share_now")


def compared(forest: pl.DataFrame) -> pl.DataFrame:
    """For each `split`: `rows`, `psi`, `stopped_share`, and the evidence as a normal `score`."""
    outcomes = _outcomes(forest)
    kept, native = (values[outcomes["split"]] for values in _overlap(forest, outcomes))
    # The shares that the split could show with no change of its own, given the rows that it lost and gained.
    lowest = native * (1 - (1 - _THEN) / kept).fill_nan(0.0).clip(lower_bound=0.0)
    highest = native * (_THEN / kept).fill_nan(1.0).clip(upper_bound=1.0) + 1 - native
    expected = pl.min_horizontal(pl.max_horizontal(_NOW, lowest), highest)
    then, now = _THEN.clip(lower_bound=_SMALLEST_SHARE), _NOW.clip(lower_bound=_SMALLEST_SHARE)
    terms = outcomes.with_columns(expected=expected).select(
        "split",
        psi=pl.when((_NOW - _THEN).abs() > _ROUNDING).then((now - then) * (now / then).log()).otherwise(0.0),
        deviance=_deviance(pl.col("expected")),
        seen=(_THEN + _NOW > _ROUNDING).cast(pl.Float64),
    )
    splits = terms.group_by("split").sum()
    own = forest[splits["split"]]
    return splits.with_columns(
        score=normal_score(pl.col("deviance"), (pl.col("seen") - 1).clip(lower_bound=1.0)),
        rows=own["now"],
        stopped_share=(own["ended"] / own["now"]).fill_nan(0.0),
    )


def _outcomes(forest: pl.DataFrame) -> pl.DataFrame:
    """Each outcome's `split`, the `child` of a branch, its shares, and the observations behind them."""
    parent, share, nothing = pl.col("parent_id"), pl.col("share"), pl.lit(None, pl.Int64)
    branches = forest.select(
        split=parent,
        child="node_id",
        then=pl.col("then") - share * pl.col("divided_then").gather(parent),
        now=pl.col("now") - share * pl.col("divided").gather(parent),
        rare="rare",
        is_null=False,
    ).drop_nulls("split")
    splits = forest.filter(~pl.col("is_leaf"))
    rare = sum_by(branches["split"], branches["rare"], len(forest))[splits["node_id"]]
    stops = splits.select(
        split="node_id", child=nothing, then="ended_then", now="ended", rare=rare, is_null=False
    )
    nulls = splits.filter(pl.col("divided_then") + pl.col("divided") > 0).select(
        split="node_id", child=nothing, then="divided_then", now="divided", rare=0.0, is_null=True
    )
    outcomes = pl.concat([branches, stops, nulls])
    split = forest[outcomes["split"]]
    # A split that either side never reaches has nothing to compare.
    is_reached = (split["then"] > 0) & (split["now"] > 0)
    return outcomes.select(
        *("split", "child", "rare", "is_null"),
        *(
            pl.when(is_reached)
            .then((pl.col(side) / split[side]).clip(0.0, 1.0))
            .otherwise(0.0)
            .alias(f"share_{side}")
            for side in ("then", "now")
        ),
        size_then=split["size_then"],
        size_now=split["size_now"],
    )


def _deviance(share_then: pl.Expr) -> pl.Expr:
    """An outcome's term of the G statistic.

    Half an observation of its distance is forgiven, as Yates did. So are the rows of values seen only once:
    training's rows all have a branch by construction, and about as many new ones will not.
    """
    then, now = share_then * pl.col("size_then"), _NOW * pl.col("size_now")
    part_now = pl.col("size_now") / (pl.col("size_then") + pl.col("size_now"))
    expected_now = (then + now) * part_now
    distance = now - expected_now
    distance = distance.sign() * (distance.abs() - 0.5 - pl.col("rare") * part_now).clip(lower_bound=0.0)
    cells = (expected_now, distance), (then + now - expected_now, -distance)
    terms = (((expected + off) * (off / expected).log1p()).fill_nan(0.0) for expected, off in cells)
    return 2 * pl.sum_horizontal(terms).clip(lower_bound=0.0)


def _overlap(forest: pl.DataFrame, outcomes: pl.DataFrame) -> list[pl.Series]:
    """For each node, after the clear moves above it: the share of its usual rows that it has kept, and the
    share of its present rows that are usual ones.
    """
    moved = outcomes.with_columns(
        share_now=pl.when(_deviance(_THEN) > _CLEAR_MOVE).then(_NOW).otherwise(_THEN)
    )
    moved = moved.with_columns(common=pl.min_horizontal(_THEN, _NOW))
    branches, nulls = moved.drop_nulls("child"), moved.filter("is_null")
    child = forest[branches["child"]]
    then, now, common = (
        branches[name]
        + child["share"] * spread(nulls["split"], nulls[name], len(forest), 0.0)[branches["split"]]
        for name in ("share_then", "share_now", "common")
    )
    steps = ((common / whole).fill_nan(1.0).set(child["is_group"], 1.0) for whole in (then, now))
    return [
        along_paths(forest, spread(branches["child"], step, len(forest), 1.0), pl.Expr.mul) for step in steps
    ]
