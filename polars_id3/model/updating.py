"""A tree with the same tests, whose counts take in more rows.

`share` belongs to a test and stays. Nulls are then divided alike in every update, so the counts
do not depend on how the rows were cut into partitions.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

import polars as pl

from polars_id3.errors import ID3Error
from polars_id3.measures.impurity import IMPURITIES
from polars_id3.measures.moments import LARGEST_QUANTITY
from polars_id3.model.beliefs import believed, with_estimates
from polars_id3.model.costs import scaled
from polars_id3.model.examples import Examples, labelled, labels_of
from polars_id3.model.new_classes import ClassList, by_new_class, with_classes
from polars_id3.model.prediction import Predictor
from polars_id3.model.recounting import add_counts, count_rows, count_visits, missing_weights
from polars_id3.model.shape import along_paths, sum_by, sum_children
from polars_id3.model.table import NodeTable
from polars_id3.sources import Frame, schema_of
from polars_id3.vectors import named, number, only_where, outer_sum, positions, spread

_ROUNDING = 1e-9


def updated(predictor: Predictor, frame: Frame, decay: float, weight: str | None) -> NodeTable:
    table = predictor.table
    examples = labelled(predictor, frame, weight, may_be_new=True, may_be_empty=True)
    if table.header.is_regression:
        endings, nulls = count_rows(
            predictor, _finite(table.header.target, examples), is_quantity=True, with_nulls=True
        )
        table = _with_moments(table, count_visits(table, endings), decay)
    else:
        classes = ClassList(table.header, schema_of(frame)[table.header.target])
        endings, nulls = count_rows(
            predictor, map(classes.labelled, examples), is_quantity=False, with_nulls=True
        )
        table, position = with_classes(table, classes)
        visits = count_visits(table, endings.with_columns(label=position[endings["label"]]))
        table = _with_class_counts(table, visits, decay)
    if decay == 1 and endings.is_empty():
        return predictor.table
    if not table.nodes["n_samples"][0] > 0:
        raise ID3Error(
            f"decay={decay!r} keeps no rows, and the frame adds none that have a target and a weight"
        )
    earlier = table.nodes["n_missing"] * decay if decay else 0.0
    figures = named(n_missing=missing_weights(table, nulls) + earlier, gain=_gains(table))
    nodes = table.nodes.with_columns(values.set(table.nodes["is_leaf"], None) for values in figures)
    table = believed(_with_balanced_factors(table.with_nodes(nodes)))
    return _with_taught_beliefs(table, predictor.table, decay) if decay else table


def _with_taught_beliefs(table: NodeTable, earlier: NodeTable, decay: float) -> NodeTable:
    """A distilled tree believes more than its counts say. That surplus fades with its old rows' share."""
    if earlier.header.is_regression or earlier.notes.settings.get("algorithm") != "auto":
        return table
    surplus = earlier.probabilities - believed(earlier).probabilities
    if number(surplus.reshape((-1,)).abs().max()) < _ROUNDING:
        return table
    source = labels_of(earlier.header, table.header.classes)
    old_share = (earlier.nodes["n_samples"] * decay / table.nodes["n_samples"]).fill_nan(decay)
    mixed = table.probabilities + by_new_class(surplus, source) * old_share
    mixed = mixed.reshape((-1,)).clip(lower_bound=0.0).reshape((len(mixed), -1))
    return with_estimates(table, mixed / mixed.arr.sum())


def _finite(target: str, examples: Iterable[Examples]) -> Iterator[Examples]:
    for batch in examples:
        if len(huge := batch.target.filter(batch.target.abs() > LARGEST_QUANTITY)):
            raise ID3Error(
                f"target {target!r} holds {huge[0]}, which is too large to square; drop those rows"
            )
        yield batch


def _with_class_counts(table: NodeTable, visits: pl.DataFrame, decay: float) -> NodeTable:
    count, classes = len(table.nodes), len(table.header.classes)
    added = spread(
        visits["node"].cast(pl.Int64) * classes + visits["label"], visits["weight"], count * classes, 0.0
    )
    counts = table.counts * decay + added.reshape((count, classes))
    table = table.with_nodes(
        table.nodes.with_columns(class_counts=counts.arr.to_list(), n_samples=counts.arr.sum())
    )
    return table.with_nodes(table.nodes.with_columns(impurity=_impurities(table, table.tilted_counts)))


def _with_moments(table: NodeTable, visits: pl.DataFrame, decay: float) -> NodeTable:
    nodes, weight = table.nodes, pl.col("n_samples") * decay
    earlier = nodes.select(
        node=positions(len(nodes)), weight=weight, mean="mean", squares=pl.col("impurity") * weight
    )
    pooled = add_counts([earlier.filter(pl.col("weight") > 0), visits])
    n_samples, mean, impurity = (
        spread(pooled["node"], values, len(nodes), default)
        for values, default in (
            (pooled["weight"], 0.0),
            (pooled["mean"], None),
            (pooled["squares"] / pooled["weight"], 0.0),
        )
    )
    # A node without rows has no mean of its own.
    mean = along_paths(nodes, mean, pl.coalesce)
    return table.with_nodes(nodes.with_columns(n_samples=n_samples, mean=mean, impurity=impurity))


def _impurities(table: NodeTable, counts: pl.Series) -> pl.Series:
    total = counts.arr.sum()
    impurity = IMPURITIES[table.header.criterion].of_rows(counts, total)
    return only_where((total > 0) & (impurity > 0), impurity)


def _gains(table: NodeTable) -> pl.Series:
    """The drop in impurity from each split. Rows that stop there gain nothing, as C4.5's unknowns do."""
    nodes = table.nodes
    parent = nodes["parent_id"].fill_null(0)
    if table.header.is_regression:
        weight, mean = nodes["n_samples"], nodes["mean"]
        offset = mean - mean[parent]
        centre = (sum_children(nodes, weight * offset) / sum_children(nodes, weight)).fill_nan(0.0)
        drop = sum_children(nodes, weight * (offset - centre[parent]) ** 2)
    else:
        # A parent's own factors tilt its children: they differ only above the groups.
        counts = table.counts if table.class_factors is None else table.counts * table.class_factors[parent]
        if table.header.costs is not None:
            counts = scaled(counts, table.header.costs.mean_missed)
        passed = _sum_child_counts(nodes, counts)
        before, after = (_impurities(table, each) * each.arr.sum() for each in (passed, counts))
        drop = before - sum_children(nodes, after)
        drop = only_where(drop > 1e-13 * before, drop)
    return only_where(table.tilted_weight > 0, drop / table.tilted_weight)


def _sum_child_counts(nodes: pl.DataFrame, counts: pl.Series) -> pl.Series:
    cells, classes = counts.slice(1).reshape((-1,)), len(counts[0])
    owner = outer_sum(nodes["parent_id"].slice(1) * classes, positions(classes).cast(pl.Int64))
    sums = sum_by(owner.filter(cells > 0), cells.filter(cells > 0), len(nodes) * classes)
    return sums.reshape((len(nodes), classes))


def _with_balanced_factors(table: NodeTable) -> NodeTable:
    """The settings record the factors that "balanced" came to, and those follow the counts."""
    header, settings = table.header, table.notes.settings
    if header.class_weight != "balanced" or table.class_factors is None or header.by:
        return table
    factors = dict(zip(header.stored_classes or (), table.class_factors[0], strict=True))
    return replace(table, notes=replace(table.notes, settings=settings | {"class_weight": factors}))
