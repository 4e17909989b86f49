"""Sparse tables without a sort for each level: rows stay sorted by each feature on their way down.

Rows in order within a node are in order within its children. So one stable partition gives the
next level's order from this one's.
"""

from __future__ import annotations

import polars as pl

from polars_id3.training.shard import Shard
from polars_id3.training.tables import Block, add_runs, amounts_of, labels_of
from polars_id3.vectors import (
    chain,
    filled,
    index_dtype,
    named,
    number,
    ordered_by,
    positions,
    recast,
    run_ends,
    run_lengths,
    sorting_order,
    spread,
)

FEWEST_ROWS = 2000


class SortedLevel:
    """The active rows of a lone shard, in which no row has been cut into parts."""

    def __init__(self, shard: Shard, frontier: pl.DataFrame, above: SortedLevel | None) -> None:
        self._shard, self._rows = shard, shard.active.rechunk()
        self._orders: dict[int, pl.Series] = {}
        """By feature: rows of the shard, in order of node, code and class."""
        self._inherited = {} if above is None else above._orders
        node, row, count = self._rows["node"], self._rows["row"], len(shard.examples)
        self._node = node[ordered_by(node, len(frontier), positions(len(node)))]
        self._node_ends = run_ends(self._node)
        self._amounts = [
            spread(row, values, count, 0).alias(values.name) for values in amounts_of(self._rows)
        ]
        self._labels = filled(0, count, pl.UInt16) if "residual" in self._rows else shard.examples["target"]
        if self._inherited:
            # Siblings have consecutive numbers, so their remainders tell them apart.
            self._siblings = int(number(run_lengths(run_ends(frontier["parent_id"])).max()))
            dtype = index_dtype(self._siblings + 1)
            sibling = recast(positions(len(frontier)) % self._siblings, dtype)
            self._sibling = spread(row, sibling[node], count, self._siblings)
            partitioned = ordered_by(sibling[self._node], self._siblings, positions(len(node)))
            self._by_node = spread(partitioned, positions(len(node)), len(node), 0)

    def table(self, block: Block) -> pl.DataFrame:
        """The block's table, unpacked."""
        orders = [self._order(feature, block) for feature in block.features]
        codes = [self._shard.feature_codes(f)[order] for f, order in zip(block.features, orders, strict=True)]
        code, order = (recast(chain(each), pl.UInt32) for each in (codes, orders))
        label = recast(self._labels[order], pl.UInt32)
        segment = chain([self._node + place * block.nodes for place in range(len(orders))])
        ends = run_ends(code) | run_ends(label) | chain([self._node_ends] * len(orders))
        keys = {"segment": segment, "code": code, "label": label}
        return named(
            **{name: values.filter(ends) for name, values in keys.items()},
            **add_runs(ends, [values[order] for values in self._amounts]),
        )

    def _order(self, feature: int, block: Block) -> pl.Series:
        if (order := self._inherited.pop(feature, None)) is not None:
            sibling = self._sibling[order]
            is_active = sibling != self._siblings
            order = ordered_by(sibling.filter(is_active), self._siblings, order.filter(is_active))[
                self._by_node
            ]
        else:
            rows = self._rows
            cell = recast(rows["node"], pl.UInt64) * block.width + self._shard.feature_codes(feature, rows)
            order = rows["row"][sorting_order(cell * block.labels + labels_of(rows))]
        self._orders[feature] = order
        return order
