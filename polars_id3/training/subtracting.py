"""Counting only the smaller of two siblings: the other's counts are their parent's less its own."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import polars as pl

from polars_id3.training.counting import ROWS, Block, count_blocks, merge_blocks
from polars_id3.training.holders import Holder
from polars_id3.training.shard import Shard
from polars_id3.vectors import find, named, positions, spread

_FEWEST_ROWS = 1 << 16


class LevelCounter:
    """Counts level after level, and keeps each one's dense, unweighted tables for the next."""

    def __init__(self, most_entries: int) -> None:
        self._most_entries = most_entries
        self._tables: dict[tuple[int, int], pl.Series] = {}
        """By feature and width: an Array with a row for each node."""
        self._frontier = pl.DataFrame()

    def start_level(self, frontier: pl.DataFrame) -> None:
        self._parents, self._tables = self._tables, {}
        self._room = self._most_entries if frontier[ROWS].sum() >= _FEWEST_ROWS else 0
        self._derived = self._larger_siblings(frontier) if self._parents else pl.DataFrame()
        self._frontier = frontier

    def count(self, shards: Holder[Shard], blocks: Sequence[Block]) -> list[pl.DataFrame]:
        derived, nodes = self._derived, len(self._frontier)
        known = [
            block
            for block in blocks
            if len(derived) and block.is_dense and block.nodes == nodes
            if all((feature, block.width) in self._parents for feature in block.features)
        ]
        tables: dict[Block, pl.DataFrame] = {}
        if others := [block for block in blocks if block not in known]:
            tables |= zip(
                others, shards.reduce(partial(count_blocks, others, None), merge_blocks), strict=True
            )
        if known:
            wanted = spread(derived["node"], False, nodes, True, pl.Boolean)
            counted = shards.reduce(partial(count_blocks, known, wanted), merge_blocks)
            if counted[0].width > 1:  # shared rows have brought in weights, which the parents' tables lack
                self._parents = {}
                return self.count(shards, blocks)
            tables |= zip(known, map(self._completed, known, counted), strict=True)
        for block, table in tables.items():
            if table.columns == [ROWS] and block.nodes == nodes and len(table) <= self._room:
                self._room -= len(table)
                shapes = [(feature, block.width) for feature in block.features]
                self._tables |= zip(shapes, _by_feature(block, table), strict=True)
        return [tables[block] for block in blocks]

    def _larger_siblings(self, frontier: pl.DataFrame) -> pl.DataFrame:
        """`node`, `sibling` and `parent`, as positions, where two nodes hold all of their parent's rows."""
        node = pl.col("node")
        nodes = frontier.select("parent_id", ROWS, node=positions(len(frontier))).sort(ROWS)
        pairs = nodes.group_by("parent_id").agg(
            node.last(), pl.len(), pl.col(ROWS).sum(), sibling=node.first()
        )
        parent = find(self._frontier["node_id"], pairs["parent_id"])
        return pairs.with_columns(parent=parent).filter(
            pl.col("len") == 2, pl.col(ROWS) == self._frontier[ROWS][parent]
        )

    def _completed(self, block: Block, table: pl.DataFrame) -> pl.DataFrame:
        derived, pieces = self._derived, []
        source = positions(block.nodes).scatter(derived["node"], positions(len(derived)) + block.nodes)
        for feature, counted in zip(block.features, _by_feature(block, table), strict=True):
            larger = self._parents[feature, block.width][derived["parent"]] - counted[derived["sibling"]]
            pieces.append(pl.concat([counted, larger], rechunk=True)[source].reshape((-1,)))
        return named(rows=pl.concat(pieces, rechunk=True))


def _by_feature(block: Block, table: pl.DataFrame) -> list[pl.Series]:
    size = block.keys_a_feature
    return [
        table[ROWS].slice(index * size, size).reshape((block.nodes, -1))
        for index in range(len(block.features))
    ]
