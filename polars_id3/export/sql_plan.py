"""A tree's branches as plain lists, since each one becomes its own piece of SQL."""

from __future__ import annotations

import polars as pl

from polars_id3.export.sql_conditions import Sql
from polars_id3.model.conditions import conditions
from polars_id3.model.shape import subtree_sums
from polars_id3.vectors import filled

MAX_SQL_CHARACTERS = 200_000_000
_MOST_CHARACTERS = {"bigquery": 1_024_000}
_NESTED_DEPTH = 8
"""A tree up to this deep is written as plain nested CASEs."""


class Plan:
    def __init__(self, sql: Sql) -> None:
        nodes = sql.table.nodes
        self.sql = sql
        self.is_deep = nodes["depth"][-1] > _NESTED_DEPTH
        self.condition: list[str] = ["", *sql.render(conditions(sql.table))]
        self.children: list[list[int]] = [[] for _ in range(len(nodes))]
        """In a deep tree, with the largest subtree last."""
        order = subtree_sums(nodes, filled(1, len(nodes), pl.Int64)) if self.is_deep else nodes["node_id"]
        branches = nodes.select("node_id", "parent_id", order=order).slice(1).sort("order", "node_id")
        for node, parent, _ in branches.iter_rows():
            self.children[parent].append(node)

    def check_length(self, length: int) -> None:
        if length > (most := _MOST_CHARACTERS.get(self.sql.dialect, MAX_SQL_CHARACTERS)):
            raise self.sql.spell.refusal(f"it would take more than {most:,} characters; prune it first")


def is_settled(nodes: pl.DataFrame, values: pl.Series) -> pl.Series:
    """Whether every node below each node has its value, so that no test there can change it."""
    changes = (values != values.gather(nodes["parent_id"])).fill_null(False).cast(pl.Int64)
    return subtree_sums(nodes, changes) == changes
