"""The raw values in some buckets: each has a `bucket`, an order key as its `cut`, a `label` and amounts.

A block's open buckets are numbered in the order of their segments and codes.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from polars_id3.threads import parallel_map
from polars_id3.training.counting.blocks import Block
from polars_id3.training.counting.tables import amounts_of
from polars_id3.training.encoding.shard import Shard
from polars_id3.training.spec.frames import LABEL
from polars_id3.vectors import filled, frame_of, keep, key_dtype, lookup, named, recast

_WORTH_THREADS = 20_000


class Span(NamedTuple):
    """Some consecutive open buckets."""

    block: Block
    first: int
    last: int

    def holds(self, other: Span) -> bool:
        return self.first <= other.first and other.last <= self.last

    def overlaps(self, other: Span) -> bool:
        return self.first <= other.last and other.first <= self.last and self.block == other.block


Values = dict[Span, pl.DataFrame]
"""Each span is one feature's. A value may come more than once."""


def set_aside(requests: Sequence[tuple[Block, pl.DataFrame]], shard: Shard) -> Values:
    """The parts in each block's open buckets, which are given by `bucket`, `segment` and `code`."""
    parts = requests[0][0].parts_in(shard.parts)
    carried = frame_of([parts["row"], parts[LABEL], *amounts_of(parts)])
    jobs = [
        (block, some)
        for block, opened in requests
        for some in opened.with_columns(place=opened["segment"] // block.nodes).partition_by("place")
    ]

    def cells(block: Block, node: pl.Series) -> pl.Series:
        return recast(node, key_dtype(block.nodes * block.width)) * block.width

    by_width = {block.width: block for block, _ in requests}
    first_cells = {width: cells(block, parts["node"]) for width, block in by_width.items()}

    def values_in(job: tuple[Block, pl.DataFrame]) -> tuple[Span, pl.DataFrame]:
        block, opened = job
        feature, bucket = block.features[opened["place"][0]], recast(opened["bucket"], pl.UInt32)
        space = block.nodes * block.width
        wanted = cells(block, opened["segment"] % block.nodes) + opened["code"]
        cell = first_cells[block.width] + shard.feature_codes(feature, parts)
        is_open = lookup(wanted, filled(1, len(wanted), pl.UInt8), space, default=0)(cell) == 1
        row, label, *amounts = keep(carried, is_open)
        values = named(
            bucket=lookup(wanted, bucket, space, default=0)(cell.filter(is_open)),
            cut=shard.order_keys(feature, row),
            label=recast(label, pl.UInt32),
            rows=filled(1, len(row), pl.Int64),
        )
        return Span(block, bucket[0], bucket[-1]), shard.store.keep(values.hstack(amounts))

    return dict(parallel_map(values_in, jobs, worthwhile=len(parts) > _WORTH_THREADS))


def within(spans: Sequence[Span], values: Values) -> Values:
    """Only the values of these buckets. No two of the spans are in one block."""
    return {
        held: table
        if span.holds(held)
        else keep(table, (table["bucket"] >= span.first) & (table["bucket"] <= span.last))
        for held, table in values.items()
        for span in spans
        if span.overlaps(held)
    }


def fetch(spans: Sequence[Span], room: int, values: Values) -> Values:
    return merge(room, [within(spans, values)])


def merge(room: int, fetched: list[Values]) -> Values:
    """Past `room` rows, a table's repeated values are added up."""
    return {span: _pooled(pl.concat(each[span] for each in fetched), room) for span in fetched[0]}


def _pooled(table: pl.DataFrame, room: int) -> pl.DataFrame:
    """Adding up repeats costs more than it saves unless there are many."""
    if len(table) < room:
        return table
    sample = table["cut"].gather_every(len(table) // 2000 + 1)
    return table.group_by("bucket", "cut", LABEL).sum() if sample.n_unique() < 0.8 * len(sample) else table
