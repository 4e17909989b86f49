"""The one place that cuts a level into blocks and picks the way to count each."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import polars as pl

from polars_id3.training.counting.blocks import Block, Method
from polars_id3.training.encoding.coding import Search
from polars_id3.training.encoding.dataset import Dataset
from polars_id3.training.spec.frames import ROWS
from polars_id3.vectors import number, runs_within

_ENTRIES_WORTH_A_THREAD = 1 << 18
_MOST_LISTED_VALUES = 64
_MOST_LISTED_KEYS = 1 << 18
_PRESORTED_BYTES_A_CELL = 8
_ALIKE = {Search.BINNED: Search.RANKED}


@dataclass(frozen=True)
class Workload:
    """What the choice of a method depends on."""

    data: Dataset
    nodes: pl.DataFrame
    labels: int
    amounts: tuple[str, ...]
    """What has to be added up beside the rows."""
    is_one_shard_of_rows: bool
    presorted_above: Collection[int]

    def node_runs(self) -> list[tuple[int, int]]:
        """Runs of nodes, as (first, count), for each of which any one feature's table fits the budget."""
        data, rows = self.data, self.nodes[ROWS]
        features, most = len(data.searched), data.budget.entries
        if max(rows.sum(), len(rows) * features) <= most:
            return [(0, len(rows))]
        widest = max(data.codings[feature].width for feature in data.searched) * self.labels
        # Each node also keeps a candidate for each feature until its split is chosen.
        sizes = rows.clip(upper_bound=widest).clip(lower_bound=features // 2)
        return [(0, len(rows))] if number(sizes.sum()) <= most else runs_within(sizes, most)

    def passes(self, first: int, nodes: int) -> Iterator[list[Block]]:
        """The blocks to count in each pass over the shards."""
        codings, budget = self.data.codings, self.data.budget
        rows = int(self.nodes[ROWS].slice(first, nodes).sum())
        blocks: list[Block] = []
        size = 0
        for search, method, group in self._alike(nodes, rows):
            total = len(group) * min(rows, nodes * codings[group[0]].width * self.labels)
            pieces = -(-total // min(budget.switches.entries_a_block, budget.entries))
            if total > _ENTRIES_WORTH_A_THREAD:
                pieces += -pieces % pl.thread_pool_size()
            step = -(-len(group) // max(pieces, 1))
            for start in range(0, len(group), step):
                chosen = tuple(group[start : start + step])
                widths = tuple(codings[feature].width for feature in chosen)
                way = Method.PRESORTED if self._presorts(search, method, chosen, nodes, rows) else method
                block = Block(first, nodes, chosen, widths, self.labels, search, way)
                if blocks and size + block.most_entries(rows) > budget.entries:
                    yield blocks
                    blocks, size = [], 0
                blocks.append(block)
                size += block.most_entries(rows)
        yield blocks

    def subtracts(self, block: Block) -> bool:
        """Whether a block's table is worth keeping, or worth finding from its parents' and siblings'."""
        rows, switches = number(self.nodes[ROWS].sum()), self.data.budget.switches
        return (
            block.is_dense
            and block.nodes == len(self.nodes)
            and rows >= max(switches.rows_to_subtract, block.keys_a_feature * switches.rows_a_subtracted_key)
        )

    def _alike(self, nodes: int, rows: int) -> Iterator[tuple[Search, Method, list[int]]]:
        """Features that are searched and counted alike, the widest first."""
        codings, budget = self.data.codings, self.data.budget
        switches, keys_a_code = budget.switches, nodes * self.labels
        widest_dense = (
            min(rows, budget.entries) // keys_a_code if rows > switches.rows_for_dense_tables else 0
        )
        widest_listed = 0 if self.amounts else min(_MOST_LISTED_VALUES, _MOST_LISTED_KEYS // keys_a_code)
        groups: dict[Search, list[int]] = {}
        for feature in sorted(self.data.searched, key=lambda feature: -codings[feature].width):
            groups.setdefault(_ALIKE.get(codings[feature].search, codings[feature].search), []).append(
                feature
            )
        for search, group in groups.items():
            sparse, wide = (
                sum(codings[feature].width > widest for feature in group)
                for widest in (widest_dense, min(widest_dense, widest_listed))
            )
            if sparse and (len(group) - sparse) * rows < switches.cells_worth_a_block:
                sparse = wide = len(group)
            if (len(group) - wide) * rows < switches.cells_for_value_lists:
                wide = len(group)
            for method, part in (
                (Method.SORTED_KEYS, group[:sparse]),
                (Method.HISTOGRAM, group[sparse:wide]),
                (Method.VALUE_LISTS, group[wide:]),
            ):
                if part:
                    yield search, method, part

    def _presorts(
        self, search: Search, method: Method, features: tuple[int, ...], nodes: int, rows: int
    ) -> bool:
        """The first sort is dear, so many levels must be left. And a few values sort quickly anyway."""
        data, switches = self.data, self.data.budget.switches
        return (
            method is Method.SORTED_KEYS
            and search is not Search.BUCKETED
            and self.is_one_shard_of_rows
            and nodes == len(self.nodes)
            and rows >= switches.rows_to_presort
            and rows * len(data.searched) * _PRESORTED_BYTES_A_CELL <= data.budget.shard_bytes
            and data.codings[features[len(features) // 2]].width >= switches.values_to_presort
            and (features[0] in self.presorted_above or rows >= switches.rows_a_node_to_presort * nodes)
        )
