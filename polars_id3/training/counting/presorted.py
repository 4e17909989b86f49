"""Sparse tables without a sort for each level: rows stay sorted by each feature on their way down.

Rows in order within a node are in order within its children. So one stable partition gives the
next level's order from this one's.
"""

from __future__ import annotations

import polars as pl

from polars_id3.training.counting.tables import ROWS, Block, add_runs, amounts_of, labels_of
from polars_id3.training.encoding.shard import Shard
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

_FEWEST_ROWS = 8000
_ROWS_A_NODE_TO_START = 256
_FEWEST_VALUES = 256
_BYTES_A_CELL = 8


def suits(shard: Shard, block: Block, above: SortedLevel | None) -> bool:
    """The first sort is dear, so many levels must be left. And a few values sort quickly anyway."""
    rows = len(shard.active)
    cells = rows * (len(shard.codes) // len(shard.examples))
    if shard.has_parts or cells * _BYTES_A_CELL > shard.store.budget.shard_bytes:
        return False
    has_started = above is not None and block.features[0] in above.by_feature
    is_varied = block.widths[len(block.widths) // 2] >= _FEWEST_VALUES
    return rows >= _FEWEST_ROWS and is_varied and (has_started or rows >= _ROWS_A_NODE_TO_START * block.nodes)


class SortedLevel:
    """The active rows of a lone shard, in which no row has been cut into parts."""

    def __init__(self, shard: Shard, frontier: pl.DataFrame, above: SortedLevel | None) -> None:
        self._shard, self._rows = shard, frame_of([values.rechunk() for values in shard.active])
        self.by_feature: dict[int, tuple[pl.Series, pl.Series]] = {}
        """The rows in order of node, code and class, and each one's code and class as one key."""
        self._inherited = {} if above is None else above.by_feature
        node, row, count = self._rows["node"], self._rows["row"], len(shard.examples)
        self._node_ends = spread(frontier[ROWS].cum_sum() - 1, True, len(node), False, pl.Boolean)
        self._node = run_index(self._node_ends)
        self._amounts = [spread(row, each, count, 0).alias(each.name) for each in amounts_of(self._rows)]
        if self._inherited:
            # Siblings have consecutive numbers, so their remainders tell them apart.
            self._siblings = int(number(run_lengths(run_ends(frontier["parent_id"])).max()))
            sibling = recast(positions(len(frontier)) % self._siblings, index_dtype(self._siblings + 1))
            self._sibling = spread(row, sibling[node], count, self._siblings)
            partitioned = ordered_by(sibling[self._node], self._siblings, positions(len(node)))[1]
            self._by_node = spread(partitioned, positions(len(node)), len(node), 0)

    def table(self, block: Block) -> pl.DataFrame:
        """The block's table, unpacked."""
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
            row, key = rows["row"], code * block.labels + recast(labels_of(rows), code.dtype)
            order = sorting_order(recast(rows["node"], pl.UInt64) * space + recast(key, pl.UInt64))
        self.by_feature[feature] = row[order], key[order]
        return self.by_feature[feature]
