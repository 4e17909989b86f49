"""Giving each new ordered split its threshold."""

from __future__ import annotations

from functools import partial

import polars as pl

from polars_id3.training.encoding.coding import Coding, Search
from polars_id3.training.encoding.shard import Shard
from polars_id3.training.growth.descent import Roots
from polars_id3.vectors import keep, named, recast


def with_thresholds(roots: Roots, nodes: pl.DataFrame) -> pl.DataFrame:
    """Raising a subtree sends other rows through a split, so its `cut` moves to the threshold too."""
    forest = roots.level.forest
    codings = forest.data.codings
    is_new = nodes["next_cut"].is_not_null() & nodes["feature"].is_not_null() & nodes["threshold"].is_null()
    splits = keep(nodes[:, ["node_id", "root", "feature", "cut", "next_cut"]], is_new)
    groups = {index: group for (index,), group in splits.partition_by("feature", as_dict=True).items()}
    values = {
        index: codings[index].threshold_between(each["cut"], each["next_cut"])
        for index, each in groups.items()
    }
    if forest.settings.follows_c45:
        values |= _moved_down(roots, groups, values)
    columns = [nodes[name].clone() for name in ("threshold", "cut", "code")]
    for index, group in groups.items():
        for column, found in zip(columns, codings[index].test_at(values[index]), strict=True):
            column.scatter(group["node_id"], found)
    return nodes.with_columns(columns)


def _moved_down(
    roots: Roots, groups: dict[int, pl.DataFrame], midpoints: dict[int, pl.Series]
) -> dict[int, pl.Series]:
    """C4.5 states a threshold as the largest value of the tree's rows that is not above the midpoint."""
    codings = roots.level.forest.data.codings
    limits = {
        index: named(root=group["root"], limit=codings[index].cut_at(midpoints[index]), cut=group["cut"])
        for index, group in groups.items()
        if codings[index].search is not Search.BINNED
    }
    if not limits:
        return {}
    frontier = roots.entered()
    found = frontier.shards.reduce(partial(_largest_under, codings, frontier.nodes["root"], limits), _largest)
    return {index: codings[index].value_at(cuts) for index, cuts in zip(limits, found, strict=True)}


def _largest_under(
    codings: list[Coding], root_of: pl.Series, limits: dict[int, pl.DataFrame], shard: Shard
) -> list[pl.Series]:
    parts, found = shard.parts, []
    root = root_of[parts["node"]]
    for index, asked in limits.items():
        if codings[index].search is Search.BUCKETED:
            cut = shard.order_keys(index, parts["row"])
        else:
            cut = recast(shard.feature_codes(index, parts), pl.Int64)
        # Only a value between some split's cut and its limit can move that cut.
        spans = asked.select("cut", "limit").sort("cut").with_columns(pl.col("limit").cum_max())
        elder = spans["cut"].search_sorted(cut, side="left")
        is_inside = (elder > 0) & (cut <= spans["limit"][elder.clip(lower_bound=1) - 1])
        values = keep(named(root=root, value=cut), is_inside).sort("value")
        nearest = asked.with_row_index().sort("limit")
        nearest = nearest.join_asof(
            values, left_on="limit", right_on="value", by="root", check_sortedness=False
        )
        found.append(nearest.sort("index").select(pl.max_horizontal("cut", "value")).to_series())
    return found


def _largest(found: list[list[pl.Series]]) -> list[pl.Series]:
    return [pl.select(pl.max_horizontal(*each)).to_series() for each in zip(*found, strict=True)]
