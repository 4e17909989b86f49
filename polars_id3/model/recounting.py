"""Counting labelled rows into the nodes of a fitted tree."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import polars as pl

from polars_id3.measures.moments import moments, pooled_moments
from polars_id3.model.examples import Examples, labels_of
from polars_id3.model.prediction import Predictor
from polars_id3.model.table import NodeTable


def count_endings(predictor: Predictor, examples: Iterable[Examples]) -> pl.DataFrame:
    """The rows that end at each `node`: the `weight` of each `label`, which is null for a class that the
    tree lacks; or, for a regression, their `weight`, `mean` and `squares`.
    """
    header, weight = predictor.table.header, pl.col("weight")
    figures = {"mean": pl.Float64, "squares": pl.Float64} if header.is_regression else {"label": pl.UInt32}
    total = pl.DataFrame(schema={"node": pl.UInt32, "weight": pl.Float64, **figures})
    for batch in examples:
        target = batch.target if header.is_regression else labels_of(header, batch.target)
        for parts in predictor.landings(batch.columns):
            row = parts["row"]
            rows = parts.select("node", weight=batch.weight[row] * parts["share"], label=target[row])
            if header.is_regression:
                rows = rows.filter(weight > 0).group_by("node")
                rows = rows.agg(weight.sum(), *moments(pl.col("label"), weight))
            total = add_counts([total, rows])
    return total


def add_counts(parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Frames like that of `count_endings`, as one."""
    stacked, weight = pl.concat(parts), pl.col("weight")
    if "label" in stacked:
        return stacked.group_by("node", "label").agg(weight.sum()).select(stacked.columns)
    return stacked.group_by("node").agg(weight.sum(), *pooled_moments(weight))


def count_visits(table: NodeTable, endings: pl.DataFrame) -> pl.DataFrame:
    """The same figures for all the rows that reach each node."""
    nodes = table.nodes
    parent = nodes["parent_id"].cast(pl.UInt32)
    by_depth = endings.with_columns(depth=nodes["depth"][endings["node"]]).partition_by(
        "depth", as_dict=True, include_key=False
    )
    visits = [endings.clear()]
    for depth in range(nodes["depth"][-1], -1, -1):
        from_below = visits[-1].with_columns(node=parent[visits[-1]["node"]])
        visits.append(add_counts([from_below, by_depth.get((depth,), visits[0])]))
    return pl.concat(visits, rechunk=True)
