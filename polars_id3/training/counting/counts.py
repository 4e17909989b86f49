"""A frontier's count tables, made a pass at a time as they are asked for."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import polars as pl

from polars_id3.threads import in_slices, parallel_map
from polars_id3.training.counting import packed_keys, value_lists
from polars_id3.training.counting.blocks import Block, Method
from polars_id3.training.counting.methods import Workload
from polars_id3.training.counting.presorted import Orders, PresortedLevel
from polars_id3.training.counting.subtraction import Subtraction
from polars_id3.training.counting.tables import add_tables, unpacked, with_codes_paired
from polars_id3.training.encoding.dataset import Dataset
from polars_id3.training.encoding.shard import Shard
from polars_id3.training.spec.frames import ROWS
from polars_id3.training.storage.holders import Holder
from polars_id3.vectors import frame_of, keep, replaced

Table = Callable[[], pl.DataFrame]
"""Gives a block's ENTRIES. It may count them only then, so that they are scored while in the cache."""


@dataclass(frozen=True)
class Leftovers:
    """What counting a frontier leaves that can spare its children work. Without it they count afresh."""

    nodes: pl.DataFrame = field(default_factory=pl.DataFrame)
    tables: dict[int, pl.DataFrame] = field(default_factory=dict)
    """By feature: its dense table, with a row of Arrays for each node."""
    orders: Orders = field(default_factory=dict)

    def in_wider_buckets(self, features: Sequence[int], labels: int) -> Leftovers:
        """With each two buckets of these features as one."""
        tables = {f: with_codes_paired(self.tables[f], labels) for f in features if f in self.tables}
        return replace(self, tables=self.tables | tables)


class Counts:
    def __init__(
        self,
        data: Dataset,
        shards: Holder[Shard],
        nodes: pl.DataFrame,
        labels: int,
        above: Leftovers,
        amounts: tuple[str, ...],
    ) -> None:
        self.shards = shards
        self.leftovers = Leftovers(frame_of([each for each in nodes if each.name != "class_counts"]))
        is_plain = shards.only is not None and not shards.only.has_repeats
        self._work = Workload(data, nodes, labels, amounts, is_plain, set(above.orders))
        self._subtraction = Subtraction(nodes, above.nodes, above.tables, [ROWS, *amounts])
        self._orders_above, self._room = above.orders, data.budget.entries

    def node_runs(self) -> list[tuple[int, int]]:
        return self._work.node_runs()

    def passes(self, first: int, nodes: int) -> Iterator[list[tuple[Block, Table]]]:
        """The tables of a run of nodes, a budget's worth at a time."""
        for blocks in self._work.passes(first, nodes):
            presorted = self._presorted if any(each.method is Method.PRESORTED for each in blocks) else None
            # Dense tables are counted together, on all threads, unless presorted ones will keep those busy.
            at_once = [
                each for each in blocks if self.shards.only is None or (each.is_dense and not presorted)
            ]
            counted = dict(zip(at_once, self._count(at_once), strict=True))
            yield [(block, partial(self._entries, block, counted)) for block in blocks]

    @cached_property
    def _presorted(self) -> PresortedLevel:
        assert self.shards.only is not None
        return PresortedLevel(self.shards.only, self._work.nodes, self._orders_above, self.leftovers.orders)

    def _entries(self, block: Block, counted: dict[Block, pl.DataFrame]) -> pl.DataFrame:
        if block.method is Method.PRESORTED:
            return self._presorted.entries(block)
        return unpacked(block, counted.pop(block) if block in counted else self._count([block])[0])

    def _count(self, blocks: Sequence[Block]) -> list[pl.DataFrame]:
        worth_keeping = [block for block in blocks if self._work.subtracts(block)]
        derived = [block for block in worth_keeping if self._subtraction.has_parents(block)]
        tables: dict[Block, pl.DataFrame] = {}
        if plain := [block for block in blocks if block not in derived]:
            tables |= zip(plain, self._from_rows(plain, None), strict=True)
        if derived:
            tables |= zip(derived, self._subtraction.tables(derived, self._from_rows), strict=True)
        for block in worth_keeping:
            if len(tables[block]) <= self._room:
                self._room -= len(tables[block])
                by_segment = frame_of([each.reshape((block.segments, -1)) for each in tables[block]])
                for index, feature in enumerate(block.features):
                    self.leftovers.tables[feature] = by_segment.slice(index * block.nodes, block.nodes)
        return [tables[block] for block in blocks]

    def _from_rows(self, blocks: Sequence[Block], renumbered: pl.Series | None) -> list[pl.DataFrame]:
        return self.shards.reduce(partial(_count_shard, blocks, renumbered), _add_up)


def _count_shard(blocks: Sequence[Block], renumbered: pl.Series | None, shard: Shard) -> list[pl.DataFrame]:
    """One shard's table for each block. The blocks cover the same nodes.

    `renumbered` may give each node of the frontier a new number, and one beyond the blocks to leave it out.
    """
    if renumbered is None:
        parts = blocks[0].parts_in(shard.parts)
    else:
        parts = pl.concat(in_slices(partial(_renumber, renumbered, blocks[0].nodes), shard.parts))
    listed = [block for block in blocks if block.method is Method.VALUE_LISTS]
    packed = [block for block in blocks if block.method is not Method.VALUE_LISTS]
    tables = packed_keys.count(shard, parts, packed) | value_lists.count(shard, parts, listed)
    return [tables[block] for block in blocks]


def _renumber(renumbered: pl.Series, nodes: int, parts: pl.DataFrame) -> pl.DataFrame:
    node = renumbered[parts["node"]].alias("node")
    return keep(replaced(parts, "node", node), node < nodes)


def _add_up(tables: list[list[pl.DataFrame]]) -> list[pl.DataFrame]:
    return parallel_map(add_tables, list(zip(*tables, strict=True)))
