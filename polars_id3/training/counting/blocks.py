"""Cutting a level's count table into blocks that fit the cache, and passes that fit the budget."""

from __future__ import annotations

from collections.abc import Iterator

import polars as pl

from polars_id3.training.counting.tables import FEWEST_DENSE_ROWS, ROWS, Block
from polars_id3.training.encoding.coding import Search
from polars_id3.training.encoding.dataset import Dataset
from polars_id3.vectors import number

_ENTRIES_A_BLOCK = 1 << 19
_ENTRIES_WORTH_A_THREAD = 1 << 18
_CELLS_WORTH_A_BLOCK = 1 << 16


def node_ranges(data: Dataset, frontier: pl.DataFrame) -> list[tuple[int, int]]:
    """Runs of nodes, as (first, count), for each of which any one feature's table fits the budget."""
    widest = max(coding.width for coding in data.codings) * data.n_labels
    if max(frontier[ROWS].sum(), len(frontier) * len(data.codings)) <= data.budget.entries:
        return [(0, len(frontier))]
    # Each node also keeps a candidate for each feature until its split is chosen.
    sizes = frontier[ROWS].clip(upper_bound=widest).clip(lower_bound=len(data.codings) // 2)
    if number(sizes.sum()) <= data.budget.entries:
        return [(0, len(frontier))]
    return runs_within(sizes, data.budget.entries)


def runs_within(sizes: pl.Series, most: int) -> list[tuple[int, int]]:
    """Runs of items, as (first, count), whose sizes add up to about `most`."""
    counts = (sizes.cum_sum() // most).rle().struct.field("len")
    return list(zip(counts.cum_sum() - counts, counts, strict=True))


def passes(data: Dataset, features: list[int], first: int, nodes: int, rows: int) -> Iterator[list[Block]]:
    """The blocks to count in each pass over the shards. A block's features are searched alike."""
    codings, labels = data.codings, data.n_labels

    blocks: list[Block] = []
    size = 0
    for group, is_dense in _alike(data, features, nodes, rows):
        width = codings[group[0]].width
        total = len(group) * min(rows, nodes * width * labels)
        pieces = -(-total // min(_ENTRIES_A_BLOCK, data.budget.entries))
        if total > _ENTRIES_WORTH_A_THREAD:
            pieces += -pieces % pl.thread_pool_size()
        step = -(-len(group) // max(pieces, 1))
        for start in range(0, len(group), step):
            chosen = tuple(group[start : start + step])
            block = Block(
                first, nodes, chosen, tuple(codings[f].width for f in chosen), width, labels, is_dense
            )
            if blocks and size + block.most_entries(rows) > data.budget.entries:
                yield blocks
                blocks, size = [], 0
            blocks.append(block)
            size += block.most_entries(rows)
    yield blocks


def _alike(data: Dataset, features: list[int], nodes: int, rows: int) -> Iterator[tuple[list[int], bool]]:
    """Features that are searched and counted alike, the widest first, and whether their table is dense."""
    codings = data.codings
    widest_dense = (
        min(rows, data.budget.entries) // (nodes * data.n_labels) if rows > FEWEST_DENSE_ROWS else 0
    )
    by_width = sorted(features, key=lambda feature: -codings[feature].width)
    for searches in ((Search.NOMINAL,), (Search.RANKED, Search.BINNED), (Search.BUCKETED,)):
        group = [feature for feature in by_width if codings[feature].search in searches]
        wide = sum(codings[feature].width > widest_dense for feature in group)
        if wide and (len(group) - wide) * rows < _CELLS_WORTH_A_BLOCK:
            wide = len(group)
        yield from (
            (part, is_dense) for part, is_dense in ((group[:wide], False), (group[wide:], True)) if part
        )
