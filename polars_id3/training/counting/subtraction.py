"""Counting only the smaller of two siblings: the other's counts are their parent's less its own.

Benchmark: peers, "2M text, CART" and "2M text, float weights".
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import polars as pl

from polars_id3.training.counting.blocks import Block
from polars_id3.training.spec.frames import MASS, ROWS, SQUARES, WEIGHT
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
    tile,
)

_LEAST_SAVING = 0.1
_LEAST_DERIVED_SHARE = 0.01


@dataclass(frozen=True)
class Subtraction:
    nodes: pl.DataFrame
    parents: pl.DataFrame
    parent_tables: dict[int, pl.DataFrame]
    amounts: list[str]
    """The columns that all of this level's tables have."""

    def has_parents(self, block: Block) -> bool:
        keys = block.width * block.labels

        def is_alike(table: pl.DataFrame | None) -> bool:
            if table is None:
                return False
            columns = [name for name in table.columns if name != SQUARES]
            return columns == self.amounts and len(table[ROWS][0]) == keys

        return (
            all(is_alike(self.parent_tables.get(each)) for each in block.features) and len(self._derived) > 0
        )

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
        if len(self.amounts) > 1:  # a difference of floats keeps few digits if it is small
            for own, whole in ((each[WEIGHT] for each in (frontier, above)), map(_cost, (frontier, above))):
                pairs = keep(pairs, own[pairs["node"]] >= whole[pairs["parent"]] * _LEAST_DERIVED_SHARE)
        return (
            pairs
            if number(rows[pairs["node"]].sum()) >= _LEAST_SAVING * number(rows.sum())
            else pairs.clear()
        )

    def _completed(self, place: pl.Series, smaller: Block, table: pl.DataFrame) -> pl.DataFrame:
        derived, feature = self._derived, positions(len(smaller.features))
        counted = {each.name: each.reshape((smaller.segments, -1)) for each in table}
        sibling = outer_sum(feature * smaller.nodes, place[derived["sibling"]])
        siblings = {name: own[sibling] for name, own in counted.items()}
        larger = {
            name: chain([self.parent_tables[each][name][derived["parent"]] for each in smaller.features])
            - siblings[name]
            for name in counted
        }
        if MASS in counted:  # each node's residuals are from its own mean
            weight = WEIGHT if WEIGHT in counted else ROWS
            for child, sums in (("sibling", siblings), ("node", larger)):
                shift = self.nodes["mean"][derived[child]] - self.parents["mean"][derived["parent"]]
                moved = sums[weight] * (shift := tile(shift, len(feature)))
                larger[MASS] -= moved
                if SQUARES in counted:
                    larger[SQUARES] -= (sums[MASS] + sums[MASS] + moved) * shift
        # For each feature, its counted nodes and then its derived ones.
        starts = feature * smaller.nodes, feature * len(derived) + (smaller.segments - smaller.nodes)
        own_at, derived_at = (outer_sum(start, place) for start in starts)
        order = own_at.zip_with(tile(place < smaller.nodes, len(feature)), derived_at)
        return named(**{name: chain([counted[name], larger[name]])[order].reshape((-1,)) for name in counted})


def _cost(nodes: pl.DataFrame) -> pl.Series:
    return nodes[WEIGHT] * nodes["impurity"]
