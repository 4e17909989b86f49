"""The frames that pass from one package to another. docs/architecture.md defines their words.

A column whose dtype is None has one that depends on the fit. Optional columns are there only when needed.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import polars as pl

TARGET, WEIGHT = "target", "weight"
KEY, ROWS, LABEL = "key", "rows", "label"
SIZE = "size"
"""The cases that size limits count, where those are neither the rows nor their weight."""
MASS, SQUARES = "mass", "squares"
"""For regression: the weighted sums of the residuals, and of their squares."""

LEFT, RIGHT = 1, 2
"""The branches of an ordered split. A nominal split's are its codes. Branch 0 is always the nulls'."""


@dataclass(frozen=True)
class Layout:
    required: dict[str, Any]
    optional: dict[str, Any] = field(default_factory=dict)

    def empty(self) -> pl.DataFrame:
        return pl.DataFrame(schema=self.required)


EXAMPLES = Layout({TARGET: None}, {WEIGHT: pl.Float64, SIZE: pl.Float64})
"""A shard's rows. The target is a class's position, or a quantity."""

PARTS = Layout(
    {"row": pl.UInt32, LABEL: pl.UInt16},
    {"node": pl.UInt32, "branch": None} | dict.fromkeys([TARGET, WEIGHT, SIZE, MASS], pl.Float64),
)
"""A shard's rows on their way down: each is in a `node` of the frontier, or on a `branch` below one."""

ENTRIES = Layout(
    {"segment": pl.UInt32, "code": pl.UInt32, LABEL: pl.UInt32, ROWS: None},
    dict.fromkeys([WEIGHT, SIZE, MASS, SQUARES], pl.Float64),
)
"""A block's count table, in the order of its first three columns."""

TEST: dict[str, Any] = {
    "feature": pl.UInt32,
    "cut": pl.Int64,  # see Coding; for a nominal feature it only orders ties
    "next_cut": pl.Int64,  # at the first value on the right
    "code": pl.UInt32,  # of the last value on the left
    "null_with": pl.UInt32,  # the branch that nulls join
    "members": pl.List(pl.UInt32),  # the codes on one side of a subset split
    "threshold": pl.String,  # as stored, once it is placed
    "kept": pl.List(pl.Struct({"branch": pl.UInt32, "place": pl.UInt32})),  # a start tree's own branches
    "is_fixed": pl.Boolean,  # whether pruning must leave it
}
"""All that is needed to send rows through a split."""

SPLITS = Layout(
    {"node": pl.UInt32, "gain": pl.Float64, **TEST}, {"information": pl.Float64, "trials": pl.UInt32}
)
"""The split of some nodes, each named by its position in the frontier, in that order."""

LEVEL = Layout(
    {
        "node_id": pl.UInt32,
        "parent_id": pl.UInt32,
        "depth": pl.UInt32,
        "root": pl.UInt32,  # a position in ROOTS
        ROWS: pl.Int64,  # the parts in it
        "n_samples": pl.Float64,
        SIZE: pl.Float64,
        WEIGHT: pl.Float64,  # under class weights and costs, like its impurity
        "impurity": pl.Float64,
    },
    {"class_counts": None, "mean": pl.Float64, "source": pl.UInt32},
)
"""The nodes of a level or of a frontier. `source` is the node of a plan that one follows."""

NODES = Layout(
    LEVEL.required
    | TEST
    | dict.fromkeys(["gain", "n_missing", "risk"], pl.Float64)
    | {"is_leaf": pl.Boolean, "branches": pl.List(pl.UInt32)},
    LEVEL.optional,
)
"""A grown tree in breadth-first order. `branches` are those of the parent that lead to the node."""

ROOTS = Layout(
    {SIZE: pl.Float64, WEIGHT: pl.Float64, "classes": pl.UInt32},
    {"class_factors": None, "tilt": None},
)
"""What each root's tree starts from. Its `tilt` is its class weights times its costs, for each class."""
