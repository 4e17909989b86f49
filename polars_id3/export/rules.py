"""Each node's path as one rule, with the conditions on a feature merged into one."""

from __future__ import annotations

import polars as pl

from polars_id3.export.figures import of_rows, predicted_counts, spreads
from polars_id3.model.conditions import Prose, conditions, readable_name
from polars_id3.model.shape import levels
from polars_id3.model.table import NodeTable
from polars_id3.vectors import positions

_EVERY_ROW = "all rows"


def path_conditions(table: NodeTable) -> pl.Series:
    """For each node, a list with a condition for each feature tested above it, in the order of first use.

    Deeper tests on a feature only narrow it. So the deepest one says it all, once it has
    taken over any bound that it lacks from the one before.
    """
    nodes, asked = table.nodes, conditions(table)
    count = len(nodes)
    parent = nodes["parent_id"]
    feature = nodes["feature"].rank("dense").gather(parent)
    own = positions(count).cast(pl.Int64)
    # A row for each node of a level and each feature on its path: which branches give its parts.
    known = pl.DataFrame(
        schema={
            "node": pl.Int64,
            "feature": feature.dtype,
            **dict.fromkeys(["last", "above", "at_most"], pl.Int64),
        }
    )
    tests = pl.DataFrame({"node": own, "feature": feature, "last": own}).with_columns(
        own.set(asked[bound].is_null().extend_constant(True, 1).shift(1, fill_value=True), None).alias(bound)
        for bound in ("above", "at_most")
    )
    paths, merged = [], []
    for first, size in levels(nodes)[1:]:
        children = pl.DataFrame({"child": own.slice(first, size), "node": parent.slice(first, size)})
        inherited = (
            children.join(known, on="node", maintain_order="left_right")
            .drop("node")
            .rename({"child": "node"})
        )
        known = pl.concat([inherited, tests.slice(first, size)])
        known = known.group_by("node", "feature", maintain_order=True).max()
        merged.append(known.filter(pl.col("node") == pl.col("last")))
        paths.append(known.select("node", "last"))
    if not paths:
        return pl.Series([[]], dtype=pl.List(pl.String))
    bounds = pl.concat(merged).sort("node")
    texts = Prose(table).render(
        asked.with_columns(asked[name].gather(bounds[name] - 1) for name in ("above", "at_most"))
    )
    steps = pl.concat(paths)
    listed = steps.select("node", text=texts[steps["last"] - 1]).group_by("node").agg("text").sort("node")
    return pl.Series([[]], dtype=pl.List(pl.String)).append(listed["text"])


def _sentences(listed: pl.Series) -> pl.Series:
    # "or null" binds to its own condition.
    grouped = (
        pl.when(pl.element().str.ends_with(" or null")).then("(" + pl.element() + ")").otherwise(pl.element())
    )
    several = listed.list.eval(grouped).list.join(" and ")
    return several.zip_with(listed.list.len() > 1, listed.list.first().fill_null(_EVERY_ROW))


def path_rules(table: NodeTable) -> pl.Series:
    """For each node, the rule of the rows that reach it."""
    return _sentences(path_conditions(table))


def explanations(table: NodeTable) -> pl.Series:
    """For each node, the rule of the rows that end there."""
    names = {
        feature.name: f"; no single branch for its {readable_name(feature.name)}"
        for feature in table.tested_features
    }
    ending = table.nodes["feature"].replace_strict(names, default="", return_dtype=pl.String)
    return (path_rules(table) + ending).rechunk()


def rules(table: NodeTable, positive: int | None) -> pl.DataFrame:
    nodes, listed = table.nodes, path_conditions(table)
    described = nodes.select(
        "node_id",
        rule=_sentences(listed),
        conditions=listed,
        prediction=pl.col("prediction").cast(table.header.prediction_dtype),
        support="n_samples",
        coverage=pl.col("n_samples") / pl.col("n_samples").first(),
    )
    if table.header.is_regression:
        described = described.with_columns(confidence=pl.lit(None, pl.Float64), std=spreads(table))
    else:
        described = described.with_columns(confidence=of_rows(table, predicted_counts(table)))
    if positive is not None:
        rate = of_rows(table, table.counts.arr.get(positive))
        described = described.with_columns(
            rate=rate, lift=(rate / rate[0]).fill_nan(None), probability=table.probabilities.arr.get(positive)
        )
    return described.filter(nodes["is_leaf"])


def importances(table: NodeTable) -> pl.DataFrame:
    earned = (
        table.nodes.select("feature", importance=pl.col("gain") * table.tilted_weight)
        .group_by("feature")
        .agg("importance", splits=pl.len().cast(pl.Int64))
    )
    features = pl.DataFrame(
        {"feature": [feature.name for feature in table.header.features]}, schema={"feature": pl.String}
    )
    importance = pl.col("importance").list.sum().fill_null(0.0)
    return (
        features.join(earned, on="feature", how="left", maintain_order="left")
        .with_columns((importance / importance.sum()).fill_nan(0.0), pl.col("splits").fill_null(0))
        .sort("importance", descending=True, maintain_order=True)
    )
