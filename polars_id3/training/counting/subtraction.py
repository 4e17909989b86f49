"""Counting only the smaller of two siblings: the other's counts are their parent's less its own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import cast

import polars as pl

from polars_id3.training.counting.packed_keys import count_blocks, merge_blocks
from polars_id3.training.counting.tables import ROWS, Block
from polars_id3.training.encoding.shard import Shard
from polars_id3.training.storage.holders import Holder
from polars_id3.vectors import (
    chain,
    divide,
    find,
    keep,
    named,
    number,
    outer_sum,
    positions,
    previous,
    run_ends,
    running_count,
    spread,
)

_FEWEST_ROWS = 1 << 16
_LEAST_SAVING = 0.1
_ROWS_A_DERIVED_KEY = 4
_ROWS_A_RECALLED_KEY = 8


class Subtractor:
    """Counts level after level, and keeps each one's dense, unweighted tables to subtract from and recall."""

    def __init__(self, most_entries: int, labels: int) -> None:
        self._most_entries, self._labels = most_entries, labels
        self._tables: dict[int, pl.Series] = {}
        """By feature: an Array with a row for each node."""
        self._frontier = pl.DataFrame()

    def start_level(self, frontier: pl.DataFrame) -> None:
        self._parents, self._tables = self._tables, {}
        self._room = self._most_entries if frontier[ROWS].sum() >= _FEWEST_ROWS else 0
        self._derived = self._larger_siblings(frontier) if self._parents else pl.DataFrame()
        self._frontier = frontier

    def count(self, shards: Holder[Shard], blocks: Sequence[Block]) -> list[pl.DataFrame]:
        derived, nodes = self._derived, len(self._frontier)
        known = [block for block in blocks if len(derived) and self._has_parents(block)]
        tables: dict[Block, pl.DataFrame] = {}
        if others := [block for block in blocks if block not in known]:
            tables |= zip(
                others, shards.reduce(partial(count_blocks, others, None), merge_blocks), strict=True
            )
        if known:
            # The nodes to count come first, then those to derive.
            fewer = nodes - len(derived)
            is_counted = spread(derived["node"], False, nodes, True, pl.Boolean)
            place = (running_count(is_counted) - 1).scatter(derived["node"], positions(len(derived)) + fewer)
            smaller = [replace(block, nodes=fewer) for block in known]
            counted = shards.reduce(partial(count_blocks, smaller, place), merge_blocks)
            if counted[0].width > 1:  # shared rows have brought in weights, which the parents' tables lack
                self._parents = {}
                return self.count(shards, blocks)
            tables |= zip(known, map(partial(self._completed, place), smaller, counted), strict=True)
        for block, table in tables.items():
            if table.columns == [ROWS] and block.nodes == nodes and len(table) <= self._room:
                self._room -= len(table)
                by_segment = table[ROWS].reshape((block.segments, -1))
                self._tables |= {
                    feature: by_segment.slice(index * nodes, nodes)
                    for index, feature in enumerate(block.features)
                }
        return [tables[block] for block in blocks]

    def recall(self, node: pl.Series, feature: pl.Series) -> pl.DataFrame | None:
        """The counts of some nodes, each for a feature of its own. `split` is a position among them."""
        if not self._tables or not (used := set(feature)) <= self._tables.keys():
            return None
        width = max(_size(self._tables[each]) for each in used)
        if len(node) * width * _ROWS_A_RECALLED_KEY > number(self._frontier[ROWS].sum()):
            return None
        keys, counts = [], []
        for each in used:
            split = positions(len(node)).filter(feature == each)
            rows = self._tables[each][node[split]].reshape((-1,))
            keys.append(outer_sum(split * width, positions(len(rows) // len(split))))
            counts.append(rows)
        rows = chain(counts)
        split, key = divide(chain(keys).filter(rows > 0), width)
        code, label = divide(key, self._labels)
        return named(split=split, code=code, label=label, rows=rows.filter(rows > 0))

    def _has_parents(self, block: Block) -> bool:
        size = block.width * block.labels
        return (
            block.is_dense
            and block.nodes == len(self._frontier)
            and block.keys_a_feature * _ROWS_A_DERIVED_KEY <= number(self._frontier[ROWS].sum())
            and all(each in self._parents and _size(self._parents[each]) == size for each in block.features)
        )

    def _larger_siblings(self, frontier: pl.DataFrame) -> pl.DataFrame:
        """`node`, `sibling` and `parent`, as positions, where two nodes hold all of their parent's rows."""
        above, rows, ends = self._frontier, frontier[ROWS], run_ends(frontier["parent_id"])
        second = positions(len(frontier)).filter(ends & ~previous(ends, True))
        first, parent = second - 1, find(above["node_id"], frontier["parent_id"][second])
        is_larger = rows[second] > rows[first]
        pairs = named(
            node=second.zip_with(is_larger, first), sibling=first.zip_with(is_larger, second), parent=parent
        )
        pairs = keep(pairs, rows[first] + rows[second] == above[ROWS][parent])
        return (
            pairs
            if number(rows[pairs["node"]].sum()) >= _LEAST_SAVING * number(rows.sum())
            else pairs.clear()
        )

    def _completed(self, place: pl.Series, smaller: Block, table: pl.DataFrame) -> pl.DataFrame:
        derived, feature = self._derived, positions(len(smaller.features))
        counted = table[ROWS].reshape((smaller.segments, -1))
        parents = chain([self._parents[each][derived["parent"]] for each in smaller.features])
        larger = parents - counted[outer_sum(feature * smaller.nodes, place[derived["sibling"]])]
        sources = [
            part
            for index in range(len(feature))
            for part in (
                counted.slice(index * smaller.nodes, smaller.nodes),
                larger.slice(index * len(derived), len(derived)),
            )
        ]
        in_order = chain(sources)[outer_sum(feature * len(place), place)]
        return named(rows=in_order.reshape((-1,)))


def _size(table: pl.Series) -> int:
    """The keys of each node."""
    return cast(pl.Array, table.dtype).size
