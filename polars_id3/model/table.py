"""The node table: one row a node, in breadth-first order. docs/node-table.md describes each column."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from polars_id3 import dtypes
from polars_id3.model.header import Feature, Header, Notes

FORMAT_VERSION = 1

IN, AT_MOST, ABOVE, NOT_NULL, NULL = ("in", "<=", ">", "not null", "null")


def node_schema(header: Header) -> dict[str, pl.DataType]:
    """The columns that describe a node and the branch that leads to it."""
    return {
        "node_id": pl.Int64(),
        "parent_id": pl.Int64(),
        "depth": pl.Int64(),
        "is_leaf": pl.Boolean(),
        "feature": pl.String(),
        "prediction": dtypes.value_dtype(header.prediction_dtype),
        "n_samples": pl.Float64(),
        "class_counts": pl.List(pl.Float64),
        "impurity": pl.Float64(),
        "gain": pl.Float64(),
        "operator": pl.String(),
        "values": pl.List(pl.String),
        "threshold": pl.String(),
        "takes_null": pl.Boolean(),
    }


@dataclass(frozen=True, eq=False)
class NodeTable:
    nodes: pl.DataFrame
    header: Header
    notes: Notes

    @cached_property
    def counts(self) -> pl.Series:
        """Each node's class counts, as an Array."""
        return self.nodes["class_counts"].list.to_array(len(self.header.classes))

    @cached_property
    def probabilities(self) -> pl.Series:
        return self.counts / self.counts.arr.sum()

    @cached_property
    def branches(self) -> pl.DataFrame:
        """A row for each node but the root, with the feature that its parent tests and its share of it."""
        parent = pl.col("parent_id")
        return self.nodes.select(
            "node_id",
            "parent_id",
            "operator",
            "values",
            "threshold",
            "takes_null",
            tested=pl.col("feature").gather(parent),
            share=pl.col("n_samples") / pl.col("n_samples").gather(parent),
        ).slice(1)

    @cached_property
    def tested_features(self) -> list[Feature]:
        """The features that some node splits on, in the order of the fit."""
        tested = set(self.nodes["feature"].unique())
        return [feature for feature in self.header.features if feature.name in tested]

    def words(self, feature: str) -> pl.Series:
        """The stored values that a nominal feature's branches name."""
        return self._words.filter(pl.col("tested") == feature)["values"]

    @cached_property
    def _words(self) -> pl.DataFrame:
        return self.branches.select("tested", "values").explode("values").drop_nulls().unique()
