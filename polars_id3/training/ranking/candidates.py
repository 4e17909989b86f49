"""The gains table of every split of a tree, from one descent of the rows through it."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import polars as pl

from polars_id3 import dtypes
from polars_id3.model.header import Feature
from polars_id3.model.matching import check_columns
from polars_id3.model.table import NodeTable
from polars_id3.sources import Frame
from polars_id3.training.encoding.coding import Search
from polars_id3.training.encoding.dataset import Dataset, open_dataset
from polars_id3.training.growth.descent import Descent, Roots
from polars_id3.training.growth.plans import Plan, plan_of_start
from polars_id3.training.ranking.figures import FIGURES, best_first, feature_name
from polars_id3.training.ranking.reasons import C45Judge, with_reasons
from polars_id3.training.ranking.scoring import in_fine_buckets, scores_of, textbook_settings
from polars_id3.training.routing.levels import Frontier, Level
from polars_id3.training.spec.frames import ROWS
from polars_id3.training.spec.options import Options
from polars_id3.training.spec.roles import Roles, assign_roles
from polars_id3.training.splitting.search import SplitSearch
from polars_id3.vectors import filled, named, number, spread

_BUCKETS_A_ROOT = 4

SCHEMA = {
    "node_id": pl.Int64(),
    "rule": pl.String(),
    **FIGURES,
    "chosen": pl.Boolean(),
    "reason": pl.String(),
}


def prepared(frame: Frame, table: NodeTable, options: Options) -> tuple[Frame, Roles]:
    """The frame in dtypes that hold the tree's thresholds, and its roles. No column is screened again."""
    header, schema = table.header, frame.collect_schema()
    check_columns(header.features, schema)
    casts = [
        dtypes.column(each.name).cast(wanted)
        for each in header.features
        if (wanted := _held_as(each, schema[each.name])) != schema[each.name]
    ]
    frame = frame.lazy().with_columns(casts) if casts else frame
    searched = [each for each in header.features if each.name not in header.by]
    options = replace(
        options,
        features=[each.name for each in searched],
        nominal=[each.name for each in searched if each.nominal],
        ordinal=[each.name for each in searched if each.order is not None],
        task="regression" if header.is_regression else "classification",
    )
    roles = assign_roles([frame], header.target, options, header.by)
    place = {each.name: index for index, each in enumerate(header.features)}
    # Ties go by the order of the columns at the fit.
    features = tuple(sorted(roles.features, key=lambda each: place[each.name]))
    return frame, replace(roles, features=features, declared_nominal=frozenset(schema))


def _held_as(feature: Feature, found: pl.DataType) -> pl.DataType:
    if feature.order is not None:
        return pl.Enum(feature.order)
    if dtypes.value_dtype(found) == feature.dtype:
        return found
    if not (feature.dtype.is_numeric() and found.is_numeric()):
        return feature.dtype
    return pl.Int64() if feature.dtype.is_integer() and found.is_integer() else pl.Float64()


def candidates_table(frame: Frame, table: NodeTable, roles: Roles, options: Options) -> pl.DataFrame:
    """The columns of `SCHEMA`, but for the rule."""
    header, nodes = table.header, table.nodes
    options = in_fine_buckets(replace(options, start=table))
    # C4.5 has to see every distinct value, which buckets would only delay. A group's nodes start small.
    levels = None if header.by or header.criterion == "gain_ratio" else nodes["depth"][-1]
    with open_dataset([frame], roles, options, levels=levels) as data:
        entropies, best, verdicts = _descend(data, table)
    names = [feature.name for feature in header.features]
    splits = nodes.filter(~pl.col("is_leaf") & (pl.col("depth") >= len(header.by))).select(
        node="node_id",
        entropy=pl.lit(spread(entropies["node"], entropies["entropy"], len(nodes), 0.0)).gather("node_id"),
        tested=pl.col("feature").replace_strict(names, range(len(names)), return_dtype=pl.UInt32),
    )
    scores = scores_of(data, splits, best).with_columns(chosen=pl.col("feature") == pl.col("tested"))
    ranked = best_first(with_reasons(scores, verdicts, table), "node")
    return ranked.with_columns(feature_name(names), node_id="node").collect(engine="in-memory")


def _descend(data: Dataset, table: NodeTable) -> tuple[pl.DataFrame, list[pl.DataFrame], list[pl.DataFrame]]:
    """By the tree's node ids: entropies above 0, each feature's best split, and C4.5's verdicts."""
    missing = "fractional" if table.nodes["share"].count() else table.header.missing
    roots = Roots.of(data, textbook_settings(missing, is_regression=table.header.is_regression))  # type: ignore[arg-type]
    plan, search, judge = plan_of_start(table, data), SplitSearch.of(roots.level), C45Judge.of(roots, table)
    descent = Descent(roots, _Followed(plan.nodes, plan.stand_in, tops=_tops(roots, plan)))
    entropies, best, verdicts = [pl.DataFrame(schema={"node": pl.UInt32, "entropy": pl.Float64})], [], []
    for frontier in descent.frontiers(
        lambda level: plan.has_split(level.nodes) & (level.nodes["impurity"] > 0)
    ):
        while features := _with_spare_buckets(frontier):
            frontier = frontier.in_wider_buckets(features)
        counts, source = frontier.count(), frontier.nodes["source"]
        entropies.append(named(node=source, entropy=frontier.nodes["impurity"]))
        best += [
            each.with_columns(node=source[each["node"]]) for each in search.best_by_feature(frontier, counts)
        ]
        if judge is not None:
            verdicts += [each.with_columns(node=source[each["node"]]) for each in judge.verdicts(frontier)]
        if frontier.nodes["depth"][0] + 1 < table.nodes["depth"][-1]:
            descent.route(frontier, plan.splits(frontier), counts.leftovers)
    return pl.concat(entropies), best, verdicts


def _with_spare_buckets(frontier: Frontier) -> list[int]:
    """Class counts wander by the square root of a node's rows, so the buckets it needs go by that too.

    Benchmark: ranking, "candidates, 2M floats".
    """
    data = frontier.forest.data
    enough = _BUCKETS_A_ROOT * math.sqrt(number(frontier.nodes[ROWS].mean()))
    most = 2 * max(enough, data.rows / data.budget.entries)
    return [
        index
        for index, each in enumerate(data.codings)
        # A common value that was joined to others would need opening.
        if each.search is Search.BUCKETED and each.width > most and each.lone_cuts is None
    ]


@dataclass(frozen=True, kw_only=True)
class _Followed(Plan):
    """A plan that names each node's source, and leaves it to the caller to take the splits."""

    tops: pl.Series

    def at_roots(self, level: Level) -> Level:
        return replace(level, record=replace(level.record, nodes=level.nodes.with_columns(source=self.tops)))

    def has_split(self, nodes: pl.DataFrame) -> pl.Series:
        return filled(False, len(nodes), pl.Boolean)


def _tops(roots: Roots, plan: Plan) -> pl.Series:
    """For each group of the rows, the top node of its tree, or null if there is none."""
    doors = plan.nodes.slice(1).select(top="parent_id", code="branches", below="node_id").explode("code")
    tops = named(top=filled(0, len(roots.wanted), pl.UInt32))
    for coding, values in zip(roots.level.forest.data.codings, roots.group_values(), strict=False):
        keyed = tops.with_columns(code=coding.encode(values))
        tops = keyed.join(doors, on=["top", "code"], how="left", maintain_order="left").select(top="below")
    return tops["top"]
