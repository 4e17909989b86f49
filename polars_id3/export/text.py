"""The tree as indented text, and as the textbook's nested dict."""

from __future__ import annotations

from typing import Any

import polars as pl

from polars_id3 import dtypes
from polars_id3.model.conditions import condition_texts, readable, readable_name
from polars_id3.model.shape import reading_order
from polars_id3.model.table import NodeTable

_INDENT = "|   "


def amounts(weights: pl.Series) -> pl.Series:
    """Weights for people: whole where they are, otherwise with two decimals or three digits."""
    rounded = weights.round(2).zip_with(weights >= 1, weights.round_sig_figs(3))
    return rounded.cast(pl.String).str.strip_suffix(".0")


def outcomes(table: NodeTable) -> pl.Series:
    """Each node's prediction for people. A mean keeps enough digits to show the target's spread."""
    predictions = table.nodes["prediction"]
    if not table.header.is_regression:
        return readable(predictions)
    deviation = table.nodes["impurity"][0] ** 0.5
    offset = abs(predictions[0]) / deviation if deviation else 0
    return dtypes.show(predictions.round_sig_figs(min(15, 4 + len(str(int(offset))))))


def summary(table: NodeTable) -> str:
    nodes, notes = table.nodes, table.notes
    leaves = int(nodes["is_leaf"].sum())
    kind = "regression tree" if table.header.is_regression else "tree"
    line = (
        f"{notes.settings.get('algorithm', 'decision')} {kind} for {readable_name(table.header.target)}: "
        f"{leaves:,} {'leaf' if leaves == 1 else 'leaves'}, depth {nodes['depth'][-1]}, "
        f"{nodes['n_samples'][0]:,.10g} rows"
    )
    if notes.unlabelled_rows:
        line += f" ({notes.unlabelled_rows:,} with a null target left out)"
    return line


def to_text(table: NodeTable, max_depth: int | None = None) -> str:
    """A line for each branch. A leaf's line ends with its prediction, its weight and its errors."""
    nodes = table.nodes
    size = amounts(nodes["n_samples"])
    if not table.header.is_regression:
        errors = nodes["n_samples"] - table.counts.arr.max()
        size = (size + "/" + amounts(errors)).zip_with(errors > 1e-9 * nodes["n_samples"], size)
    depth, is_cut = (
        pl.col("depth"),
        ~pl.col("is_leaf") & (pl.col("depth") == (-1 if max_depth is None else max_depth)),
    )
    ending = pl.format(": {} ({})", outcomes(table), size) + pl.when(is_cut).then(pl.lit(" ...")).otherwise(
        pl.lit("")
    )
    indents = pl.Series([_INDENT * max(level - 1, 0) for level in range(nodes["depth"][-1] + 1)])
    lines = nodes.select(
        depth,
        is_end=pl.col("is_leaf") | is_cut,
        text=pl.concat_str(
            indents[nodes["depth"]],
            condition_texts(table).fill_null("all rows"),
            pl.when(pl.col("is_leaf") | is_cut).then(ending),
            ignore_nulls=True,
        ),
    )[reading_order(nodes)]
    shown = lines.filter((depth > 0) | pl.col("is_end"), True if max_depth is None else depth <= max_depth)
    return "\n".join([summary(table), *shown["text"].to_list()])


def to_dict(table: NodeTable) -> Any:
    nodes = table.nodes
    built: list[Any] = [
        prediction if feature is None else {feature: {}}
        for feature, prediction in zip(nodes["feature"].to_list(), nodes["prediction"].to_list(), strict=True)
    ]
    branches = table.branches.with_columns(
        condition_texts(table, name_features=False).slice(1).str.strip_chars_start()
    )
    for (name,), group in branches.partition_by("tested", as_dict=True).items():
        feature = table.header.feature_named[name]
        stored = table.words(name)
        typed = dict(zip(stored, dtypes.from_stored(stored, feature.dtype), strict=True))
        columns = group.select("node_id", "parent_id", "values", "takes_null", "threshold", "condition")
        for node, parent, values, takes_null, threshold, condition in columns.iter_rows():
            members = [typed[value] for value in values or []] + [None] * takes_null
            is_range = threshold is not None or not members
            key = condition if is_range else members[0] if len(members) == 1 else tuple(members)
            built[parent][name][key] = built[node]
    return built[0]
