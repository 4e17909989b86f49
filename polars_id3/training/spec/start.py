"""What a `start` tree asks of a fit."""

from __future__ import annotations

import polars as pl

from polars_id3 import dtypes
from polars_id3.errors import ID3Error
from polars_id3.model.header import Feature
from polars_id3.model.table import NodeTable
from polars_id3.training.spec.options import Options


def start_problems(start: NodeTable, schema: pl.Schema, options: Options) -> list[str]:
    """Why this tree's tests can't be kept on such a frame."""
    problems = []
    if start.header.by:
        problems.append("start is a grouped tree; start from one of its groups, with tree.group(...)")
    leaves, depth = int(start.nodes["is_leaf"].sum()), start.nodes["depth"][-1]
    for name, size, limit in (
        ("max_leaves", leaves, options.max_leaves),
        ("max_depth", depth, options.max_depth),
    ):
        if limit is not None and size > limit:
            problems.append(
                f"start already needs {name}={size}, and limits count the whole tree; raise {name}"
            )
    for feature in start.tested_features:
        found = schema.get(feature.name)
        if found is None:
            problems.append(f"start tests {feature.name!r}, which is not a column of the frame")
        elif feature.order is not None and found != pl.Enum(feature.order):
            problems.append(f"start tests {feature.name!r} as {pl.Enum(feature.order)}; cast it to that")
        elif dtypes.value_dtype(found) != feature.dtype and not (
            found.is_numeric() and feature.dtype.is_numeric()
        ):
            problems.append(
                f"start tests {feature.name!r} as {feature.dtype}, but it is {found} here; cast it"
            )
    return problems


def check_leaves(table: NodeTable, options: Options) -> None:
    """Only the rows show how many branches a start tree's tests need."""
    if options.start is None or options.max_leaves is None:
        return
    leaves = table.group_root.filter(table.nodes["is_leaf"]).unique_counts().sort()[-1]
    if leaves > options.max_leaves:
        raise ID3Error(
            f"start needs max_leaves={leaves} on these rows, as values and nulls that it has not seen get "
            "new branches, and limits count the whole tree; raise max_leaves"
        )


def restated(start: NodeTable, feature: Feature, stored: pl.Series) -> pl.Series:
    """Values or thresholds of the start tree, in the dtype that this fit has for their feature."""
    fitted = start.header.feature_named[feature.name]
    values = dtypes.from_stored(stored, fitted.dtype)
    here = values.cast(feature.dtype, strict=False)
    if (fitted.nominal, fitted.order) != (feature.nominal, feature.order):
        raise ID3Error(f"start tests {feature.name!r} in another way; leave it out of nominal and ordinal")
    if len(lost := values.filter(here.cast(fitted.dtype, strict=False).ne_missing(values))):
        raise ID3Error(
            f"start tests {feature.name!r} at {lost[0]}, which its dtype here, {feature.dtype}, can't hold; "
            f"cast it to {fitted.dtype}"
        )
    return here


def tested_values(start: NodeTable, feature: Feature) -> pl.Series:
    """The values and thresholds at which the start tree tests a feature."""
    branches = start.branches.filter(pl.col("tested") == feature.name).explode("values")
    stored = branches.select(pl.coalesce("threshold", "values")).to_series().drop_nulls()
    return restated(start, feature, stored) if len(stored) else pl.Series(dtype=feature.dtype)
