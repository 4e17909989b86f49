"""Counting only the smaller of two siblings: the other's counts are their parent's less its own.

Benchmark: peers, "2M text, CART".
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import polars as pl

from polars_id3.training.counting.blocks import Block
from polars_id3.training.spec.frames import ROWS
from polars_id3.vectors import (
    chain,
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

_LEAST_SAVING = 0.1


@dataclass(frozen=True)
class Subtraction:
    nodes: pl.DataFrame
    parents: pl.DataFrame
    parent_tables: dict[int, pl.Series]

    def has_parents(self, block: Block) -> bool:
        tables = [self.parent_tables.get(feature) for feature in block.features]
        size = block.width * block.labels
        is_alike = (
            each is not None and isinstance(each.dtype, pl.Array) and each.dtype.size == size
            for each in tables
        )
        return all(is_alike) and len(self._derived) > 0

    def tables(
        self, blocks: Sequence[Block], count: Callable[[Sequence[Block], pl.Series], list[pl.DataFrame]]
    ) -> list[pl.DataFrame]:
        derived, nodes = self._derived["node"], len(self.nodes)
        # The nodes to count come first, then those to derive.
        fewer = nodes - len(derived)
        is_counted = spread(derived, False, nodes, True, pl.Boolean)
        place = (running_count(is_counted) - 1).scatter(derived, positions(len(derived)) + fewer)
        smaller = [replace(block, nodes=fewer) for block in blocks]
        return list(map(partial(self._completed, place), smaller, count(smaller, place)))

    @cached_property
    def _derived(self) -> pl.DataFrame:
        """`node`, `sibling` and `parent`, as positions, where two nodes hold all of their parent's rows."""
        frontier, above = self.nodes, self.parents
        rows, ends = frontier[ROWS], run_ends(frontier["parent_id"])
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
        parents = chain([self.parent_tables[each][derived["parent"]] for each in smaller.features])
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
