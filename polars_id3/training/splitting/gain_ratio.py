"""C4.5's choice: the highest gain ratio among the features of at least average gain."""

from __future__ import annotations

from functools import partial

import polars as pl

from polars_id3.measures.information import gain_ratio
from polars_id3.training.encoding.shard import Shard
from polars_id3.training.routing.levels import Frontier
from polars_id3.training.spec import c45
from polars_id3.training.spec.frames import SIZE
from polars_id3.training.splitting.candidates import first_best
from polars_id3.vectors import filled, named, number, positions, recast


def by_gain_ratio(best: pl.DataFrame, nodes: pl.DataFrame, is_averaged: pl.Series) -> pl.DataFrame:
    """Each node's choice among its features' best splits, of which some count toward the average."""
    rated = c45_verdicts(best, nodes, is_averaged).drop_nulls("ratio")
    return first_best(rated.collect(engine="in-memory"), "node", "ratio")[:, best.columns]


def c45_verdicts(best: pl.DataFrame, nodes: pl.DataFrame, is_averaged: pl.Series) -> pl.LazyFrame:
    """Whether each split `pays` for its cut and `is_above_average`; and if it may be chosen, its `ratio`."""
    node, trials, net, impurity = best["node"], pl.col("trials"), pl.col("net"), pl.col("impurity")
    # Naming one threshold among many costs bits, which come off its gain.
    charge = trials.fill_null(0).clip(lower_bound=1).log(2) / pl.col(SIZE)
    slack = impurity.clip(upper_bound=1.0) * c45.SLACK
    known = named(impurity=nodes["impurity"][node], size=nodes[SIZE][node], is_averaged=is_averaged)
    average = pl.when("pays", "is_averaged").then(net).mean().over("node")
    ratio = gain_ratio(net, pl.col("information"))
    return (
        best.hstack(known)
        .lazy()
        .with_columns(net=pl.col("gain") * impurity - charge)
        .with_columns(pays=(trials == 0) | (net > slack))
        .with_columns(is_above_average=net >= average - c45.BELOW_AVERAGE)
        .with_columns(ratio=pl.when("pays", "is_above_average", ratio > slack).then(ratio / impurity))
    )


def averaged_features(roots: Frontier) -> pl.Series:
    """For each root, then each feature: whether its gain counts toward C4.5's average.

    A nominal feature with very many values among the root's rows does not, unless all are like that.
    """
    data, many = roots.forest.data, roots.forest.roots[SIZE] * c45.MANY_VALUES
    count, width = len(many), len(data.codings)
    has_many = filled(False, count * width, pl.Boolean)
    for feature in data.searched:
        coding = data.codings[feature]
        if coding.feature.nominal and len(coding.values) >= number(many.min()):
            pairs = roots.shards.reduce(
                partial(_root_and_code, feature), lambda found: pl.concat(found).unique()
            )
            values = pairs.group_by("node").len()
            root = roots.nodes["root"][values["node"]]
            has_many.scatter(root * width + feature, values["len"] >= many[root])
    all_have_many = has_many.reshape((count, width)).arr.sum() == len(data.searched)
    return ~has_many | all_have_many[positions(count * width) // width]


def _root_and_code(feature: int, shard: Shard) -> pl.DataFrame:
    pairs = named(node=shard.parts["node"], code=recast(shard.feature_codes(feature, shard.parts), pl.UInt32))
    return pairs.filter(pl.col("code") != 0).unique()
