"""Splits that are chosen before the rows arrive: a start tree's, or those of a tree to count again."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from polars_id3.model.table import ABOVE, AT_MOST, IN, NOT_NULL, NodeTable
from polars_id3.training.encoding.dataset import Dataset
from polars_id3.training.routing.branching import branch_key
from polars_id3.training.routing.levels import Frontier, Level
from polars_id3.training.spec.frames import LEFT, RIGHT, TEST
from polars_id3.training.spec.start import restated
from polars_id3.vectors import filled, find, gather, named, positions, recast, spread


@dataclass(frozen=True)
class Plan:
    """A new node's `source` is the node of the plan that it copies; null where rows found a new branch."""

    nodes: pl.DataFrame
    """`node_id`, `parent_id`, `is_leaf`, `branches` and the columns of a TEST."""
    stand_in: pl.Series
    """For each node, the one whose split it takes, or null for none."""
    roots: pl.Series | None = None
    """For each root, the node that it copies. By default the plan has the same roots."""

    def at_roots(self, level: Level) -> Level:
        if self.roots is None:
            return _with_sources(level, level.nodes["node_id"])
        return _with_sources(
            level, self.roots.new_from_index(0, len(level.nodes)) if len(self.roots) == 1 else self.roots
        )

    def has_split(self, nodes: pl.DataFrame) -> pl.Series:
        return self.nodes["is_leaf"][self.stand_in[nodes["source"]]].eq_missing(False)

    def splits(self, frontier: Frontier) -> pl.DataFrame:
        count = len(frontier.nodes)
        tests = gather(self.nodes[:, list(TEST)], self.stand_in[frontier.nodes["source"]])
        return named(node=positions(count), gain=filled(0.0, count, pl.Float64)).hstack(tests)

    def below(self, frontier: Frontier, level: Level) -> Level:
        nodes, links, first = level.nodes, level.record.links, level.nodes["node_id"][0]
        parent = frontier.nodes["node_id"].search_sorted(nodes["parent_id"])[links["child"] - first]
        split = self.stand_in[frontier.nodes["source"][parent]]
        doors, sources = self._doors
        source = sources[find(doors, branch_key(split, links["branch"]))]
        is_known = source.is_not_null()
        return _with_sources(
            level, spread((links["child"] - first).filter(is_known), source.filter(is_known), len(nodes))
        )

    @cached_property
    def _doors(self) -> tuple[pl.Series, pl.Series]:
        """Every branch's key, in order, and the node that it leads to."""
        links = self.nodes.select("parent_id", "node_id", "branches").slice(1).explode("branches")
        keys = branch_key(links["parent_id"], links["branches"])
        order = keys.arg_sort()
        return keys[order], links["node_id"][order]


def _with_sources(level: Level, source: pl.Series) -> Level:
    return replace(level, record=replace(level.record, nodes=level.nodes.hstack([source.alias("source")])))


def keeping_branches(nodes: pl.DataFrame) -> pl.DataFrame:
    """The nodes, with tests that keep each branch as it is, whichever rows come."""
    links = nodes.select("parent_id", branch="branches", place="node_id").slice(1).explode("branch")
    kept = links.group_by("parent_id").agg(kept=pl.struct("branch", "place"))
    return nodes.with_columns(
        kept=kept["kept"][spread(kept["parent_id"], positions(len(kept)), len(nodes))],
        members=pl.lit(None, TEST["members"]),
        null_with=pl.lit(None, TEST["null_with"]),
    )


def plan_of_start(start: NodeTable, data: Dataset) -> Plan:
    """A fitted tree's tests, in this dataset's codes."""
    count, operator = len(start.nodes), pl.col("operator")
    index_of = {coding.feature.name: index for index, coding in enumerate(data.codings)}
    tests = pl.DataFrame(schema=TEST).clear(count)
    cut, code, threshold = tests["cut"], tests["code"], tests["threshold"]
    links = [start.branches.filter("takes_null").select("node_id", "parent_id", branch=pl.lit(0, pl.UInt32))]
    for (name,), branches in start.branches.partition_by("tested", as_dict=True).items():
        coding = data.codings[index_of[name]]
        known = branches.filter(operator.is_in([IN, AT_MOST, ABOVE, NOT_NULL])).explode("values")
        if coding.feature.nominal:
            branch = coding.encode(restated(start, coding.feature, known["values"]))
        else:
            branch = known.select(pl.when(operator == AT_MOST).then(LEFT).otherwise(RIGHT)).to_series()
            low = known.filter(operator == AT_MOST)
            values = coding.as_held(restated(start, coding.feature, low["threshold"]))
            for column, found in zip((threshold, cut, code), coding.test_at(values), strict=True):
                column.scatter(low["parent_id"], found)
        links.append(known.select("node_id", "parent_id", branch=recast(branch, pl.UInt32)))
    link, nodes = pl.concat(links).sort("node_id", "branch"), start.nodes
    branches = link.group_by("node_id").agg("branch")
    plan = tests.with_columns(
        nodes["is_leaf"],
        cut,
        code,
        threshold,
        node_id=positions(count),
        parent_id=recast(nodes["parent_id"], pl.UInt32),
        feature=nodes["feature"].replace_strict(index_of, default=None, return_dtype=pl.UInt32),
        branches=branches["branch"][spread(branches["node_id"], positions(len(branches)), count)],
        is_fixed=~nodes["is_leaf"],
    )
    return Plan(keeping_branches(plan), positions(count), filled(0, 1, pl.UInt32))
