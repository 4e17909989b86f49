"""The tree as indented text, and as the textbook's nested dict."""

from __future__ import annotations

from typing import Any

import polars as pl

from polars_id3 import dtypes
from polars_id3.export.choosing import chosen, cuts
from polars_id3.export.figures import amounts, counted, means, predicted_counts, rows
from polars_id3.model.conditions import Prose, condition_texts, conditions, readable, readable_name
from polars_id3.model.shape import reading_order, subtree_sums
from polars_id3.model.table import NodeTable
from polars_id3.vectors import filled

_INDENT = "|   "
_PRINTED_LINES = 100
_MANY_LONE_LEAVES, _THEIR_SHARE = 10, 0.1
"""An unpruned tree is said to overfit when this many of its leaves, and this share, hold one row."""


def summary(table: NodeTable) -> str:
    nodes, header, notes = table.nodes, table.header, table.notes
    kind = "regression tree" if header.is_regression else "tree"
    groups = f" by {', '.join(map(readable_name, header.by))}" if header.by else ""
    line = (
        f"{notes.settings.get('algorithm', 'decision')} {kind} for {readable_name(header.target)}{groups}: "
        f"{counted(int(nodes['is_leaf'].sum()), 'leaf', 'leaves')}, depth {nodes['depth'][-1]}, "
        f"{rows(nodes['n_samples'][0], digits=8)}"
    )
    if notes.unlabelled_rows:
        line += f" ({notes.unlabelled_rows:,} with a null target left out)"
    return line


def to_text(table: NodeTable, max_depth: int | None) -> str:
    depth = table.nodes["depth"]
    return _text(table, depth <= (depth[-1] if max_depth is None else max_depth))


def to_short_text(table: NodeTable) -> str:
    """The heaviest branches that fit on a screen or two."""
    count = len(table.nodes)
    if count <= _PRINTED_LINES + 1:
        return to_text(table, None)
    is_shown = chosen(table.nodes, _PRINTED_LINES - 1)
    hidden = count - int(is_shown.sum())
    return (
        f"{_text(table, is_shown)}\n"
        f"... {hidden:,} of {count - 1:,} branches are not shown, the lightest; to_text() gives all"
    )


def _text(table: NodeTable, is_shown: pl.Series) -> str:
    """A line for each branch. Where it ends come its prediction, its weight and its errors."""
    nodes = table.nodes
    shown = nodes.filter(is_shown).with_columns(
        place=reading_order(nodes).arg_sort().cast(pl.Float64).filter(is_shown),
        condition=pl.Series(["all rows"]).append(Prose(table).render(conditions(table).filter(is_shown[1:]))),
        is_end=~pl.col("node_id").is_in(pl.col("parent_id").implode()),
    )
    ending = pl.when("is_end").then(_endings(table, is_shown))
    mark = pl.when(pl.col("is_end") & ~pl.col("is_leaf")).then(pl.lit(" ..."))
    lines = shown.select("place", "depth", text=pl.concat_str("condition", ending, mark, ignore_nulls=True))
    if len(shown) > 1:
        lines = lines.slice(1)
    if len(shown) < len(nodes):
        lines = pl.concat([lines, _notes_of_cuts(nodes, is_shown, shown.filter(~pl.col("is_end")))])
    lines = lines.sort("place", "depth", descending=[False, True])
    indents = pl.Series([_INDENT * max(level - 1, 0) for level in range(shown["depth"][-1] + 1)])
    return "\n".join([summary(table) + _advice(table), *(indents[lines["depth"]] + lines["text"]).to_list()])


def _endings(table: NodeTable, is_shown: pl.Series) -> pl.Series:
    weight, prediction = (table.nodes[name].filter(is_shown) for name in ("n_samples", "prediction"))
    size = amounts(weight)
    if table.header.is_regression:
        return ": " + pl.Series(means(table, prediction, 4)) + " (" + size + ")"
    errors = (table.counts.arr.sum() - predicted_counts(table)).filter(is_shown)
    size = (size + "/" + amounts(errors)).zip_with(errors > (1e-9 * weight).clip(upper_bound=0.5), size)
    return ": " + readable(prediction) + " (" + size + ")"


def _notes_of_cuts(nodes: pl.DataFrame, is_shown: pl.Series, splits: pl.DataFrame) -> pl.DataFrame:
    """A line after the last shown branch of each split that has more."""
    cut = splits.join(cuts(nodes, is_shown), on="node_id")
    size = subtree_sums(nodes, filled(1, len(nodes), pl.Int64))[cut["node_id"]]
    text = [
        f"... {counted(branches, 'more branch', 'more branches')} "
        f"({counted(leaves, 'leaf', 'leaves')}, {rows(weight)})"
        for branches, leaves, weight in cut.select("branches", "leaves", "rows").iter_rows()
    ]
    return cut.select(
        place=pl.col("place") + size - 0.5, depth=pl.col("depth") + 1, text=pl.Series(text, dtype=pl.String)
    )


def _advice(table: NodeTable) -> str:
    settings = table.notes.settings
    if settings.get("prune") or settings.get("pruned_afterwards") or settings.get("algorithm") == "auto":
        return ""
    weights = table.nodes.filter("is_leaf")["n_samples"]
    lone = int(weights.is_between(0, table.notes.case_weight * (1 + 1e-9), closed="right").sum())
    if lone < max(_MANY_LONE_LEAVES, _THEIR_SHARE * len(weights)):
        return ""
    return f'; unpruned, and {lone:,} leaves hold one row: algorithm="auto" may predict better'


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
