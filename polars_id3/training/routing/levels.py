"""A level of nodes, from the tally of the rows that reached them."""

from __future__ import annotations

import polars as pl

from polars_id3.errors import ID3Error
from polars_id3.measures.impurity import Impurity
from polars_id3.training.counting.tables import KEY, ROWS
from polars_id3.training.spec.roles import WEIGHT
from polars_id3.vectors import named, recast, spread

MAX_CLASS_COUNTS = 250_000_000


def check_size(nodes: int, labels: int) -> None:
    if nodes * labels > MAX_CLASS_COUNTS:
        raise ID3Error(
            f"a tree of {nodes:,} nodes and {labels:,} classes is too large to store; "
            "limit it with max_depth or min_samples_leaf, or group the rare classes"
        )


def class_figures(tallied: pl.DataFrame, nodes: int, labels: int, impurity: Impurity) -> pl.DataFrame:
    """The tally's key is the node times `labels`, plus the class."""

    def by_class(name: str) -> pl.Series:
        return spread(tallied[KEY], tallied[name], nodes * labels, 0).reshape((nodes, labels))

    counts = by_class(WEIGHT)
    weight = counts.arr.sum()
    rows = recast(weight, pl.Int64) if (tallied[ROWS] == tallied[WEIGHT]).all() else by_class(ROWS).arr.sum()
    return named(rows=rows, n_samples=weight, class_counts=counts, impurity=impurity.of_rows(counts, weight))


def quantity_figures(tallied: pl.DataFrame, parent_mean: pl.Series) -> pl.DataFrame:
    """The tally has a row for each node, and its means are of residuals from the parent's."""
    is_constant = tallied["least"] == tallied["most"]
    return named(
        rows=tallied[ROWS],
        n_samples=tallied[WEIGHT],
        mean=tallied["least"].zip_with(is_constant, parent_mean + tallied["mean"]),
        impurity=(tallied["squares"] / tallied[WEIGHT]).set(is_constant, 0.0),
    )
