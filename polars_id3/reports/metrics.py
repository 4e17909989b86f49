"""The metrics of each group, from a tally."""

from __future__ import annotations

import polars as pl

from polars_id3.model.header import Header
from polars_id3.model.table import NodeTable

_COUNT, _HITS = pl.col("count"), pl.col("hits")
_ROUNDING = 1e-14


def metric_names(is_regression: bool, has_costs: bool) -> list[str]:
    if is_regression:
        return ["rmse", "mae", "r2"]
    names = ["accuracy", "log_loss", "macro_f1", "roc_auc", "average_precision", "brier", "baseline_accuracy"]
    return names + ["cost"] * has_costs


def metrics_table(table: NodeTable, tallied: pl.DataFrame) -> pl.DataFrame:
    """A row for each group, in order: `group`, each metric (null where undefined) and `n_samples`."""
    header = table.header
    figures = _of_quantities(tallied) if header.is_regression else _of_classes(header, tallied)
    names = metric_names(header.is_regression, header.costs is not None)
    return figures.select("group", *names, n_samples=_COUNT).sort("group", nulls_last=True)


def confusion(header: Header, tallied: pl.DataFrame) -> pl.DataFrame:
    """The tally's pairs, with each `predicted` class by value."""
    pairs = tallied.drop_nulls("predicted")
    return pairs.with_columns(predicted=header.classes[pairs["predicted"]])


def per_class(pairs: pl.DataFrame) -> pl.DataFrame:
    """Each `group` and `class` that occurs or is predicted: `precision`, `recall`, `f1` and `support`."""
    sides = [
        pairs.select("group", pl.col("actual").alias("class"), "hits", support=_COUNT, called=0.0),
        pairs.select("group", pl.col("predicted").alias("class"), hits=0.0, support=0.0, called=_COUNT),
    ]
    support, called = pl.col("support"), pl.col("called")
    counted = pl.concat(sides, how="vertical_relaxed").group_by("group", "class").sum()
    return counted.select(
        "group",
        "class",
        precision=(_HITS / called).fill_nan(0.0),
        recall=(_HITS / support).fill_nan(0.0),
        f1=2 * _HITS / (support + called),
        support=support,
    )


def _of_quantities(tallied: pl.DataFrame) -> pl.DataFrame:
    squared = pl.col("squared_error")
    return tallied.with_columns(
        rmse=(squared / _COUNT).sqrt(),
        mae=pl.col("absolute_error") / _COUNT,
        r2=pl.when(pl.col("lowest") < pl.col("highest")).then(1 - squared / pl.col("squares")),
    )


def _of_classes(header: Header, tallied: pl.DataFrame) -> pl.DataFrame:
    pairs = confusion(header, tallied)
    figures = pairs.group_by("group").agg(
        _COUNT.sum(),
        pl.col("log_loss", "brier", "cost").sum() / _COUNT.sum(),
        accuracy=(_HITS.sum() / _COUNT.sum()).clip(upper_bound=1.0),
        baseline_accuracy=(pl.col("baseline_hits").sum() / _COUNT.sum()).clip(upper_bound=1.0),
    )
    macro_f1 = per_class(pairs).group_by("group").agg(macro_f1=pl.col("f1").mean())
    for more in (macro_f1, _of_rankings(tallied.drop_nulls("ranked"))):
        figures = figures.join(more, on="group", nulls_equal=True)
    return figures


def _of_rankings(scores: pl.DataFrame) -> pl.DataFrame:
    """Each ranked class against the rest, and then the mean over the classes for which that is defined."""
    misses = pl.when(_COUNT - _HITS > _COUNT * _ROUNDING).then(_COUNT - _HITS).otherwise(0.0)
    found, passed = _HITS.cum_sum().over("group", "ranked"), misses.cum_sum().over("group", "ranked")
    steps = scores.sort("score", descending=True).select(
        *("group", "ranked", "hits"),
        misses=misses,
        # A miss is outranked by the hits above it, and by half of those that it ties with.
        outranked=misses * (found - _HITS / 2),
        precision=_HITS * found / (found + passed),
    )
    each = steps.group_by("group", "ranked").sum()
    metrics = {
        "roc_auc": pl.col("outranked") / _HITS / pl.col("misses"),
        "average_precision": pl.col("precision") / _HITS,
    }
    return each.group_by("group").agg(
        value.fill_nan(None).clip(upper_bound=1.0).mean().alias(name) for name, value in metrics.items()
    )
