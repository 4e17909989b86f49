"""From NODES, which speak in codes, to the node table's values."""

from __future__ import annotations

from dataclasses import replace

import polars as pl

from polars_id3 import dtypes
from polars_id3.model.header import Notes
from polars_id3.model.shape import along_paths, in_breadth_first_order
from polars_id3.model.table import ABOVE, AT_MOST, IN, NOT_NULL, NULL, NodeTable, node_schema
from polars_id3.training.encoding.coding import Coding
from polars_id3.training.routing.levels import Forest
from polars_id3.training.spec.frames import LEFT, SIZE
from polars_id3.vectors import positions, previous, spread


def node_table(forest: Forest, nodes: pl.DataFrame, smoothing: pl.Series | None = None) -> NodeTable:
    """The counted tree, with `is_fixed` and no beliefs yet. `smoothing` is by root, in cases."""
    codings, settings = forest.data.codings, forest.settings
    header = replace(forest.data.header, criterion=settings.criterion, missing=settings.missing)
    tested = nodes["feature"][nodes["parent_id"]]
    is_nominal = pl.Series([coding.feature.nominal for coding in codings])[tested]
    branches, threshold = pl.col("branches"), pl.col("threshold").gather("parent_id")
    takes_known, takes_null = branches.list.last() != 0, branches.list.first() == 0
    operator = (
        pl.when(~takes_known)
        .then(pl.lit(NULL))
        .when(is_nominal)
        .then(pl.lit(IN))
        .when(threshold.is_null())
        .then(pl.lit(NOT_NULL))
        .when(branches.list.last() == LEFT)
        .then(pl.lit(AT_MOST))
        .otherwise(pl.lit(ABOVE))
    )
    has_parent, is_in_group = pl.col("parent_id").is_not_null(), pl.col("depth") > len(header.by)
    columns: dict[str, pl.Expr | pl.Series] = {
        "feature": pl.Series([coding.feature.name for coding in codings])[nodes["feature"]],
        "operator": pl.when(has_parent).then(operator),
        "values": _branch_values(codings, tested.set(~is_nominal.fill_null(False), None), nodes["branches"]),
        "threshold": pl.when(takes_known).then(threshold),
        "takes_null": pl.when(has_parent).then(takes_null),
        "smoothing": pl.lit(0.0),
    }
    if settings.missing == "fractional":
        weight = pl.col("n_samples")
        share = (weight / weight.gather("parent_id")).fill_nan(1 / pl.len().over("parent_id"))
        columns["share"] = pl.when(is_in_group & ~takes_null.any().over("parent_id")).then(share)
    if smoothing is not None:
        in_weight = smoothing * forest.roots["weight"] / forest.roots[SIZE]
        columns["smoothing"] = pl.when(is_in_group).then(in_weight[nodes["root"]]).otherwise(0.0)
    if "mean" in nodes and (is_empty := nodes["n_samples"] == 0).any():
        columns["mean"] = along_paths(nodes, nodes["mean"].set(is_empty, None), pl.coalesce)
    schema = node_schema(header) | {"is_fixed": pl.Boolean()}
    absent = {name: pl.lit(None) for name in schema if name not in nodes}
    described = (
        nodes.lazy().with_columns(**absent | columns).select(pl.col(n).cast(t) for n, t in schema.items())
    )
    return NodeTable(described.collect(engine="in-memory").rechunk(), header, Notes())


def in_declared_order(table: NodeTable, enums: dict[str, list[str]]) -> NodeTable:
    """The branches and values of an Enum feature in its declared order. Codes follow the text's."""
    declared = {f.name: enums[f.name] for f in table.tested_features if f.nominal and f.name in enums}
    if not declared:
        return table
    values, tested = pl.col("values"), pl.col("feature").gather("parent_id")
    ordered, key = values, pl.col("node_id")
    for name, words in declared.items():
        own = pl.when(tested == name).then(values).cast(pl.List(pl.Enum(words)), strict=False).list.sort()
        is_declared = own.list.drop_nulls().list.len() == values.list.len()  # a start tree may know others
        ordered = pl.when(is_declared).then(own.cast(pl.List(pl.String))).otherwise(ordered)
        key = (
            pl.when(is_declared)
            .then(own.list.first().to_physical().cast(pl.Int64) - len(words))
            .otherwise(key)
        )
    nodes = table.nodes.with_columns(values=ordered, key=key)
    return table.with_nodes(in_breadth_first_order(nodes, nodes["key"]))


def _branch_values(codings: list[Coding], tested: pl.Series, branches: pl.Series) -> pl.Series:
    """The stored values of each nominal branch, all features' at once."""
    used = set(tested.drop_nulls().unique())
    words = [
        dtypes.to_stored(c.values).alias("") if i in used else pl.Series(dtype=pl.String)
        for i, c in enumerate(codings)
    ]
    first_word = previous(pl.Series([len(each) for each in words]).cum_sum())
    each = pl.DataFrame({"node": positions(len(tested)), "first": first_word[tested], "code": branches})
    each = each.drop_nulls("first").explode("code").filter(pl.col("code") != 0)
    named = each.select("node", word=pl.concat(words, rechunk=True)[each["first"] + each["code"] - 1])
    listed = named.group_by("node", maintain_order=True).agg("word")
    return listed["word"][spread(listed["node"], positions(len(listed)), len(tested))]
