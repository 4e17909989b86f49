"""Counting features of few values: list each node's and class's codes, then count each value in the lists.

That takes a pass for each value, but such a pass compares many bytes at a time, and takes about a
hundredth of a histogram's time. Benchmark: peers, "2M text".
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache, partial, reduce
from operator import add, sub

import polars as pl

from polars_id3.threads import in_slices
from polars_id3.training.counting.blocks import Block
from polars_id3.training.encoding.shard import Shard
from polars_id3.training.spec.frames import LABEL
from polars_id3.vectors import (
    chain,
    filled,
    frame_of,
    index_dtype,
    named,
    ordered_by,
    outer_sum,
    positions,
    recast,
    spread,
    stack,
)

_FEATURES_AT_ONCE = 32
_ALIKE = 0.8

_Run = tuple[Block, range]
"""Some places in a block."""


def count(shard: Shard, parts: pl.DataFrame, blocks: Sequence[Block]) -> dict[Block, pl.DataFrame]:
    """The blocks' dense tables for some parts of a shard."""
    runs = [(block, places) for block in blocks for places in _alike(block)]
    by_slice = in_slices(partial(_count_slice, shard, runs), parts) if runs else []
    pieces = [
        (run[0], _in_key_order(run, reduce(add, each))) for run, *each in zip(runs, *by_slice, strict=True)
    ]
    return {block: stack([piece for owner, piece in pieces if owner is block]) for block in blocks}


def _alike(block: Block) -> Iterator[range]:
    """The block's places, in runs of features that are about as wide as each other."""
    start = 0
    while widths := block.widths[start : start + _FEATURES_AT_ONCE]:
        stop = start + sum(width >= _ALIKE * widths[0] - 1 for width in widths)
        yield range(start, stop)
        start = stop


def _count_slice(shard: Shard, runs: Sequence[_Run], rows: pl.DataFrame) -> list[pl.Series]:
    """For each run, the counts by code, then feature, then node and class."""
    block = runs[0][0]
    groups = block.nodes * block.labels
    node, label = (recast(rows[name], index_dtype(groups + 1)) for name in ("node", LABEL))
    key = node * block.labels + label
    group, row = ordered_by(key.rechunk(), groups, rows["row"].rechunk())
    group = group.alias("group").set_sorted()
    features = [block.features[place] for block, places in runs for place in places]
    lists = (
        each
        for start in range(0, len(features), _FEATURES_AT_ONCE)
        for each in _lists(shard, features[start : start + _FEATURES_AT_ONCE], row, group, groups)
    )
    counts = []
    for block, places in runs:
        alike = chain([next(lists) for _ in places]).to_frame()
        sizes, *known = alike.select_seq(_counts_below(block.widths[places[0]]))
        counts.append(recast(chain([reduce(sub, known, sizes), *known]), pl.UInt32))
    return counts


def _lists(
    shard: Shard, features: Sequence[int], row: pl.Series, group: pl.Series, groups: int
) -> list[pl.Series]:
    """For each feature, a list of codes for each group."""
    codes = [recast(shard.feature_codes(each)[row], pl.UInt8).alias(f"f{each}") for each in features]
    present, *lists = frame_of([group, *codes]).group_by("group", maintain_order=True).agg(pl.all())
    if len(present) == groups:
        return lists
    source = spread(present, positions(len(present)), groups, len(present))
    empty = pl.Series([[]], dtype=lists[0].dtype)
    return [chain([each, empty])[source] for each in lists]


@cache
def _counts_below(width: int) -> list[pl.Expr]:
    """Each list's length, then its count of each code but 0. A wider literal would widen the codes."""
    codes = pl.first().list
    return [
        codes.len(),
        *(codes.count_matches(pl.lit(code, pl.UInt8)).alias(str(code)) for code in range(1, width)),
    ]


def _in_key_order(run: _Run, counts: pl.Series) -> pl.DataFrame:
    block, places = run
    segments, width = len(places) * block.nodes, block.widths[places[0]]
    step = segments * block.labels
    # The codes that none of these features has read a last row of zeros.
    code_starts = chain([positions(width), filled(width, block.width - width, pl.UInt32)]) * step
    source = outer_sum(positions(segments) * block.labels, outer_sum(code_starts, positions(block.labels)))
    return named(rows=chain([counts, filled(0, step, counts.dtype)])[source])
