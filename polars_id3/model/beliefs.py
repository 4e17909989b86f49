"""From what a node counted to what it believes and decides.

Class weights tilt the counts, smoothing draws each estimate toward its parent's, and monotone
features bound it. Every step runs from the root down, so pruning leaves the other nodes right.
"""

from __future__ import annotations

import math
from dataclasses import replace

import polars as pl

from polars_id3.model.costs import decide
from polars_id3.model.shape import along_paths, levels
from polars_id3.model.table import ABOVE, AT_MOST, NodeTable
from polars_id3.vectors import chain, filled, indicator, named, only_where, positions, tile


def believed(table: NodeTable) -> NodeTable:
    """The table with `probabilities` and `prediction` worked out afresh from its counts."""
    return with_estimates(table, estimates(table))


def estimates(table: NodeTable) -> pl.Series:
    """Each node's probabilities, or its mean, as an Array."""
    nodes = table.nodes
    if table.header.is_regression:
        weight, raw = nodes["n_samples"], nodes["mean"].reshape((-1, 1))
    else:
        # Where class_weight leaves nothing of any row, it can't favour a class.
        counts = table.weighted_counts if table.weighted_counts[0].sum() > 0 else table.counts
        weight = counts.arr.sum()
        raw = counts / weight
    if not (weight > 0).all():  # a node without rows takes its nearest ancestor's figures
        raw = raw[along_paths(nodes, nodes["node_id"].set(weight == 0, None), pl.coalesce)]
    if not (nodes["smoothing"] > 0).any():
        return raw
    return _smoothed(nodes, raw, -math.inf if table.header.is_regression else 0.0)


def with_estimates(table: NodeTable, estimate: pl.Series) -> NodeTable:
    """The table with these estimates, bounded as its monotone features ask, and the decisions that follow."""
    header = table.header
    if header.monotone and len(header.classes) != 1:
        estimate = _monotone(table, estimate)
    if header.is_regression:
        return replace(table, nodes=table.nodes.with_columns(prediction=estimate.arr.first()))
    prediction = header.classes[decide(header.costs, estimate)]
    return replace(
        table, nodes=table.nodes.with_columns(probabilities=estimate.arr.to_list(), prediction=prediction)
    )


def _smoothed(nodes: pl.DataFrame, raw: pl.Series, least: float) -> pl.Series:
    """Hierarchical shrinkage: each step down is divided by 1 + smoothing / the parent's weight."""
    parent = nodes["parent_id"].fill_null(0)
    trust = (1 / (1 + nodes["smoothing"] / nodes["n_samples"][parent])).fill_nan(1.0)
    results, above = [raw.head(1)], 0
    for first, count in levels(nodes)[1:]:
        own, elder = raw.slice(first, count), parent.slice(first, count)
        if (nodes["smoothing"].slice(first, count) > 0).any():
            own = results[-1][elder - above] + (own - raw[elder]) * trust.slice(first, count)
            flat = own.reshape((-1,))
            own = only_where(flat > least, flat, least).reshape((count, -1))  # rounding can't pass it
        results.append(own)
        above = first
    return chain(results)


def _monotone(table: NodeTable, estimate: pl.Series) -> pl.Series:
    header = table.header
    value = estimate.arr.get(header.positive or 0)
    bounded = _bounded(table, value)
    if header.is_regression:
        return bounded.reshape((-1, 1))
    # The other classes share what is left as they did before, or equally if they had nothing.
    count, classes = len(value), len(header.classes)
    is_positive = indicator(tile(positions(classes), count) == header.positive, pl.Float64)
    is_other = (1 - is_positive).reshape((count, classes))
    others = estimate * is_other + is_other * 1e-300
    return others / others.arr.sum() * (1 - bounded) + is_positive.reshape((count, classes)) * bounded


def _bounded(table: NodeTable, value: pl.Series) -> pl.Series:
    """Under a split on a monotone feature, each side stays on its own side of the two values' midpoint."""
    nodes, operator = table.nodes, pl.col("operator")
    direction = pl.col("feature").replace_strict(dict(table.header.monotone), default=0).gather("parent_id")
    side = pl.when(operator == AT_MOST).then(-direction).when(operator == ABOVE).then(direction).otherwise(0)
    rows = nodes.select("parent_id", side=side, value=value)
    clipped, side = pl.col("value").clip("low", "high"), pl.col("side")
    middle = pl.when(side != 0).then(clipped).mean().over("parent_id")
    roots = levels(nodes)[0][1]
    bounds = named(low=filled(-math.inf, roots, pl.Float64), high=filled(math.inf, roots, pl.Float64))
    results, above = [value.head(roots).alias("value")], 0
    for first, count in levels(nodes)[1:]:
        level = rows.slice(first, count)
        bounds = level.hstack(bounds[level["parent_id"] - above].select("low", "high")).with_columns(
            low=pl.when(side > 0).then(middle).otherwise("low"),
            high=pl.when(side < 0).then(middle).otherwise("high"),
        )
        results.append(bounds.select(clipped).to_series())
        above = first
    return pl.concat(results, rechunk=True)
