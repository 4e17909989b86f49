"""Sparse tables without a sort for each level: rows stay sorted by each feature on their way down.

Rows in order within a node are in order within its children. So one stable partition gives the
next level's order from this one's. Benchmark: peers, "300k floats".
"""

from __future__ import annotations

import polars as pl

from polars_id3.training.counting.blocks import Block
from polars_id3.training.counting.tables import add_runs, amounts_of
from polars_id3.training.encoding.shard import Shard
from polars_id3.training.spec.frames import LABEL, ROWS
from polars_id3.vectors import (
    chain,
    divide,
    frame_of,
    index_dtype,
    key_dtype,
    named,
    number,
    ordered_by,
    positions,
    recast,
    run_ends,
    run_index,
    run_lengths,
    sorting_order,
    spread,
)

Orders = dict[int, tuple[pl.Series, pl.Series]]
"""By feature: the rows in order of node, code and class, and each one's code and class as one key."""


class PresortedLevel:
    """The parts of a lone shard, each of which is a whole row. It uses up `inherited`, and fills `orders`."""

    def __init__(self, shard: Shard, frontier: pl.DataFrame, inherited: Orders, orders: Orders) -> None:
        self._shard, self._rows = shard, frame_of([values.rechunk() for values in shard.parts])
        self._inherited, self._orders = inherited, orders
        node, row, count = self._rows["node"], self._rows["row"], len(shard.examples)
        self._node_ends = spread(frontier[ROWS].cum_sum() - 1, True, len(node), False, pl.Boolean)
        self._node = run_index(self._node_ends)
        amounts = amounts_of(self._rows)
        self._amounts = [spread(row, each, count, 0).alias(each.name) for each in amounts]
        if self._inherited:
            # Siblings have consecutive numbers, so their remainders tell them apart.
            self._siblings = int(number(run_lengths(run_ends(frontier["parent_id"])).max()))
            sibling = recast(positions(len(frontier)) % self._siblings, index_dtype(self._siblings + 1))
            self._sibling = spread(row, sibling[node], count, self._siblings)
            partitioned = ordered_by(sibling[self._node], self._siblings, positions(len(node)))[1]
            self._by_node = spread(partitioned, positions(len(node)), len(node), 0)

    def entries(self, block: Block) -> pl.DataFrame:
        rows, keys = zip(*(self._sort(feature, block) for feature in block.features), strict=True)
        key = chain(keys)
        ends = run_ends(key) | chain([self._node_ends] * len(keys))
        segment = chain(
            self._node + place * block.nodes if place else self._node for place in range(len(keys))
        )
        code, label = (recast(part, pl.UInt32) for part in divide(key.filter(ends), block.labels))
        amounts = [chain(values[row] for row in rows) for values in self._amounts]
        return named(segment=segment.filter(ends), code=code, label=label, **add_runs(ends, amounts))

    def _sort(self, feature: int, block: Block) -> tuple[pl.Series, pl.Series]:
        if feature in self._inherited:
            row, key = self._inherited.pop(feature)
            sibling = self._sibling[row]
            is_active = sibling != self._siblings
            _, order = ordered_by(
                sibling.filter(is_active), self._siblings, positions(len(row)).filter(is_active)
            )
            order = order[self._by_node]
        else:
            rows, space = self._rows, block.width * block.labels
            code = recast(self._shard.feature_codes(feature, rows), key_dtype(space))
            row, key = rows["row"], code * block.labels + recast(rows[LABEL], code.dtype)
            order = sorting_order(recast(rows["node"], pl.UInt64) * space + recast(key, pl.UInt64))
        self._orders[feature] = row[order], key[order]
        return self._orders[feature]
