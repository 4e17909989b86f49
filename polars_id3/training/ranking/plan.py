"""The gains of nominal features as one lazy query: count, screen, and apply the textbook's formulas."""

from __future__ import annotations

from functools import partial

import polars as pl

from polars_id3.measures import information
from polars_id3.measures.chance import entropy_by_chance
from polars_id3.measures.information import COUNT
from polars_id3.training.ranking.count_table import count_table
from polars_id3.training.ranking.figures import best_first, effective_cases, feature_name
from polars_id3.training.ranking.screening import usable_counts
from polars_id3.training.spec.options import Options
from polars_id3.training.spec.roles import Roles

_MOST_FEATURES = 256
"""Planning takes a millisecond or two for each."""


def can_plan(roles: Roles, options: Options) -> bool:
    """Whether every split is a branch for each value, and Polars may manage the memory."""
    return (
        all(feature.nominal for feature in roles.features)
        and len(roles.features) <= _MOST_FEATURES
        and not roles.is_regression
        and options.missing in (None, "branch")
        and options.memory_limit is None
        and options.temp_dir is None
    )


def planned_gains(frame: pl.LazyFrame, roles: Roles, options: Options) -> pl.LazyFrame:
    """The groups under their internal names, and each feature's figures and `chance`, best first."""
    table = count_table(frame, roles)
    is_usable = pl.struct(pl.all()).map_batches(
        partial(usable_counts, table.words, roles, options), return_dtype=pl.Boolean
    )
    counts = table.counts.filter(is_usable).with_columns(node=pl.lit(0)).cache()
    keys = [str(index) for index in range(len(roles.groups))]
    node = keys or ["node"]
    chance = entropy_by_chance(_sizes(counts, node, roles, options), _priors(counts, node), node)
    scores = information.gains(counts, [*node, "feature"]).join(
        chance, on=[*node, "feature"], nulls_equal=True
    )
    scores = scores.with_columns(
        pl.col("entropy").abs(),  # one class gives -0.0
        threshold=pl.lit(None, pl.Float64),
        threshold_text=pl.lit(None, pl.String),
    )
    return best_first(scores, *keys).with_columns(feature_name([each.name for each in roles.features]))


def _sizes(counts: pl.LazyFrame, node: list[str], roles: Roles, options: Options) -> pl.LazyFrame:
    split, rows = [*node, "feature"], pl.col("rows")
    amounts = ["count", "rows", *([] if roles.weight is None else ["squares", "fractions"])]
    branches = counts.group_by(*split, "value").agg(pl.col(amounts).sum())
    cases, total = COUNT, COUNT.sum().over(split)
    if roles.weight is not None and options.weight_kind != "frequency":
        is_importance = (pl.col("fractions").sum() > 0) | (options.weight_kind == "importance")
        evenness = (COUNT.sum() ** 2 / pl.col("squares").sum() / rows.sum()).fill_nan(1.0)  # beyond floats
        cases = pl.when(is_importance).then(effective_cases(rows, evenness)).otherwise(cases)
        total = (
            pl.when(is_importance).then(effective_cases(rows.sum().over(split), evenness)).otherwise(total)
        )
    return branches.select(*split, cases=cases, total=total, share=COUNT / COUNT.sum().over(split))


def _priors(counts: pl.LazyFrame, node: list[str]) -> pl.LazyFrame:
    classes = counts.group_by(*node, "label").agg(COUNT.sum())
    return classes.select(*node, prior=COUNT / COUNT.sum().over(node))
