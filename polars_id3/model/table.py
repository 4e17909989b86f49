"""The node table: one row a node, in breadth-first order. docs/node-table.md describes each column."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from polars_id3 import dtypes
from polars_id3.model.costs import scaled
from polars_id3.model.header import Feature, Header, Notes
from polars_id3.model.shape import along_paths
from polars_id3.vectors import filled, only_where, spread

FORMAT_VERSION = 2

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
        "probabilities": pl.List(pl.Float64),
        "mean": pl.Float64(),
        "n_missing": pl.Float64(),
        "smoothing": pl.Float64(),
        "operator": pl.String(),
        "values": pl.List(pl.String),
        "threshold": pl.String(),
        "takes_null": pl.Boolean(),
        "share": pl.Float64(),
    }


@dataclass(frozen=True, eq=False)
class NodeTable:
    nodes: pl.DataFrame
    header: Header
    notes: Notes

    def with_nodes(self, nodes: pl.DataFrame) -> NodeTable:
        return replace(self, nodes=nodes.select(self.nodes.columns))

    @cached_property
    def counts(self) -> pl.Series:
        """Each node's real class counts, as an Array."""
        return self.nodes["class_counts"].list.to_array(len(self.header.classes))

    @cached_property
    def probabilities(self) -> pl.Series:
        return self.nodes["probabilities"].list.to_array(len(self.header.classes))

    @cached_property
    def estimates(self) -> pl.Series:
        """Each node's probabilities, or a regression's prediction, as an Array."""
        return self.nodes["prediction"].reshape((-1, 1)) if self.header.is_regression else self.probabilities

    @cached_property
    def group_root(self) -> pl.Series:
        """For each node, the root of its group's tree. The nodes above the groups have node 0."""
        nodes, levels = self.nodes, len(self.header.by)
        if not levels:
            return filled(0, len(nodes), pl.Int64)
        return along_paths(
            nodes, nodes["node_id"].set(nodes["depth"] != levels, None), pl.coalesce
        ).fill_null(0)

    @cached_property
    def class_factors(self) -> pl.Series | None:
        """For each node, an Array of what `class_weight` multiplies each class by."""
        class_weight = self.header.class_weight
        if class_weight is None:
            return None
        if class_weight != "balanced":
            return pl.Series([class_weight], dtype=pl.Array(pl.Float64, len(class_weight))).new_from_index(
                0, len(self.nodes)
            )
        return balancing_factors(self.counts[self.group_root])

    @cached_property
    def weighted_counts(self) -> pl.Series:
        """The class counts under `class_weight`, from which probabilities come."""
        return self.counts if self.class_factors is None else self.counts * self.class_factors

    @cached_property
    def tilted_counts(self) -> pl.Series:
        """The class counts under `class_weight` and `costs`, from which impurities come."""
        costs = self.header.costs
        return self.weighted_counts if costs is None else scaled(self.weighted_counts, costs.mean_missed)

    @cached_property
    def tilted_weight(self) -> pl.Series:
        """The weight that goes with each node's `impurity` and `gain`."""
        is_tilted = self.header.class_weight is not None or self.header.costs is not None
        return self.tilted_counts.arr.sum() if is_tilted else self.nodes["n_samples"]

    @cached_property
    def prunable(self) -> pl.DataFrame:
        """The nodes as the prunings take them: with their `risk`, and whether their split `is_fixed`."""
        share = (self.tilted_weight / self.tilted_weight[self.group_root]).fill_nan(0.0)
        return self.nodes.with_columns(
            risk=share * self.nodes["impurity"], is_fixed=pl.col("depth") < len(self.header.by)
        )

    @cached_property
    def branches(self) -> pl.DataFrame:
        """A row for each node but the root, with the feature that its parent has `tested`."""
        parent = pl.col("parent_id")
        return self.nodes.select(
            "node_id",
            "parent_id",
            "operator",
            "values",
            "threshold",
            "takes_null",
            "share",
            tested=pl.col("feature").gather(parent),
        ).slice(1)

    @cached_property
    def shares_nulls(self) -> pl.Series:
        """For each node, whether a null at its split goes down every branch."""
        sharing = self.branches.drop_nulls("share")["parent_id"]
        return spread(sharing, True, len(self.nodes), False, pl.Boolean)

    @cached_property
    def tested_features(self) -> list[Feature]:
        """The features that some node splits on, in the order of the fit."""
        tested = set(self.nodes["feature"].unique())
        return [feature for feature in self.header.features if feature.name in tested]

    def words(self, feature: str) -> pl.Series:
        """The stored values that a nominal or ordinal feature's branches take."""
        if (order := self.header.feature_named[feature].order) is not None:
            return pl.Series("values", order, dtype=pl.String)
        return self._words.filter(pl.col("tested") == feature)["values"]

    @cached_property
    def _words(self) -> pl.DataFrame:
        return self.branches.select("tested", "values").explode("values").drop_nulls().unique()


def balancing_factors(counts: pl.Series) -> pl.Series:
    """For each row of an Array of class counts, the factors that make its classes equally heavy."""
    flat, shape = counts.reshape((-1,)), (len(counts), -1)
    present = (flat > 0).reshape(shape).arr.sum().clip(lower_bound=1)
    return only_where(flat > 0, 1 / flat).reshape(shape) * (counts.arr.sum() / present)
