"""From training's codes to the node table's values."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import polars as pl

from polars_id3 import dtypes
from polars_id3.model.beliefs import believed
from polars_id3.model.header import Notes
from polars_id3.model.table import ABOVE, AT_MOST, IN, NOT_NULL, NULL, NodeTable, node_schema
from polars_id3.training.encoding.coding import Coding, Search, ascending_distinct
from polars_id3.training.encoding.dataset import Dataset
from polars_id3.training.encoding.shard import Shard
from polars_id3.training.growth.heading import header_for
from polars_id3.training.spec.options import Options
from polars_id3.training.spec.settings import Settings
from polars_id3.training.splitting.candidates import LEFT
from polars_id3.vectors import filled, keep, positions, previous, spread


def place_thresholds(data: Dataset, settings: Settings, nodes: pl.DataFrame) -> pl.DataFrame:
    """Give each ordered split its `threshold`.

    Raising a subtree sends other rows through a split, so for that its `cut` moves there too.
    """
    threshold, cut = filled(None, len(nodes), pl.String), nodes["cut"].clone()
    is_ordered = pl.Series([not coding.feature.nominal for coding in data.codings])[nodes["feature"]]
    splits = keep(nodes[:, ["node_id", "feature", "low", "high"]], cut.is_not_null() & is_ordered)
    groups = {index: group for (index,), group in splits.partition_by("feature", as_dict=True).items()}
    values = {
        index: data.codings[index].threshold_between(group["low"], group["high"])
        for index, group in groups.items()
    }
    if settings.follows_c45:
        values = _moved_down(data, values)
    code = nodes["code"].clone()
    for index, group in groups.items():
        coding, at = data.codings[index], group["node_id"]
        threshold.scatter(at, dtypes.to_stored(values[index]))
        if settings.prune == "pessimistic":
            cuts = coding.cut_at(values[index])
            cut.scatter(at, cuts)
            code.scatter(at, coding.encode(values[index]) if coding.search is Search.BUCKETED else cuts)
    return nodes.drop("low", "high").with_columns(threshold=threshold, cut=cut, code=code, next_code=code)


def _moved_down(data: Dataset, midpoints: dict[int, pl.Series]) -> dict[int, pl.Series]:
    """C4.5 states a threshold as the largest value of the input that is not above the midpoint."""
    codings = data.codings
    moved = {
        i: codings[i].decode(codings[i].cut_at(t))
        for i, t in midpoints.items()
        if codings[i].search is not Search.BUCKETED
    }
    if limits := {index: values.unique().sort() for index, values in midpoints.items() if index not in moved}:
        found = data.shards.reduce(partial(_largest_under, limits), partial(_merge_largest, limits))
        moved |= {index: _at_or_below(found[index], midpoints[index]) for index in limits}
    return moved


def _at_or_below(ascending: pl.Series, limits: pl.Series) -> pl.Series:
    count = ascending.to_physical().search_sorted(limits.to_physical(), side="right")
    return ascending.clear(1).append(ascending)[count]


def _largest_under(limits: dict[int, pl.Series], shard: Shard) -> dict[int, pl.Series]:
    return _merge_largest(limits, [{index: dtypes.nan_as_null(shard.raw[str(index)]) for index in limits}])


def _merge_largest(limits: dict[int, pl.Series], parts: list[dict[int, pl.Series]]) -> dict[int, pl.Series]:
    merged = {index: ascending_distinct(pl.concat(part[index] for part in parts)) for index in limits}
    return {index: _at_or_below(merged[index], limits[index]).drop_nulls() for index in limits}


def node_table(data: Dataset, settings: Settings, nodes: pl.DataFrame, options: Options) -> NodeTable:
    codings = data.codings
    header = header_for(data.roles, options, tuple(coding.feature for coding in codings), data.classes)
    header = replace(header, criterion=settings.criterion, missing=settings.missing, class_weight=None)
    tested = nodes["feature"][nodes["parent_id"]]
    is_nominal = pl.Series([coding.feature.nominal for coding in codings])[tested]
    branches, threshold = pl.col("branches"), pl.col("threshold").gather("parent_id")
    takes_known = branches.list.last() != 0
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
    has_parent = pl.col("parent_id").is_not_null()
    described = nodes.with_columns(
        feature=pl.Series([coding.feature.name for coding in codings])[nodes["feature"]],
        prediction=None,
        probabilities=None,
        n_missing=None,
        smoothing=pl.lit(settings.smoothing or 0.0),
        mean=nodes["mean"] if data.classes is None else None,
        share=nodes["n_samples"] / nodes["n_samples"][nodes["parent_id"]]
        if settings.missing == "fractional"
        else None,
        class_counts=None if data.classes is None else pl.col("class_counts"),
        impurity=pl.col("impurity").clip(lower_bound=0.0) + 0.0,
        operator=pl.when(has_parent).then(operator),
        values=_branch_values(codings, tested.set(~is_nominal.fill_null(False), None), nodes["branches"]),
        threshold=pl.when(takes_known).then(threshold),
        takes_null=pl.when(has_parent).then(branches.list.first() == 0),
    )
    schema = node_schema(header)
    return believed(NodeTable(described.select(list(schema)).cast(schema).rechunk(), header, Notes()))  # type: ignore[arg-type]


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
