"""Opening the buckets that could hold a best cut, and scoring the cuts among their values.

Every cut of a bucketed feature comes from here, even one at a bucket's edge. So the candidates are
exactly those that ranking every value would give.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from polars_id3.measures.impurity import TIE
from polars_id3.threads import parallel_map
from polars_id3.training.counting import raw_values
from polars_id3.training.counting.blocks import Block
from polars_id3.training.counting.tables import widened
from polars_id3.training.routing.levels import Frontier
from polars_id3.training.spec.frames import ROWS
from polars_id3.training.splitting.bounds import bucket_bounds
from polars_id3.training.splitting.segments import Segments, cell_ends
from polars_id3.training.splitting.thresholds import ThresholdSearch
from polars_id3.training.storage.holders import Holder
from polars_id3.vectors import (
    divide,
    filled,
    find,
    following,
    keep,
    named,
    recast,
    run_ends,
    run_index,
    run_sums,
    runs_within,
    spread,
)

_FEWEST_ROWS_A_JOB = 1 << 14
_SCORINGS_A_FETCH = 8


@dataclass(frozen=True)
class Buckets:
    """A block of bucketed features after its first scoring. A `cell` is one segment's bucket."""

    segments: Segments
    entries: pl.DataFrame
    cells: pl.DataFrame
    """`cell`, `segment`, `rows` and `bound`."""
    hints: list[pl.DataFrame]
    """The best cuts between buckets, whose gains are there to be had."""

    @classmethod
    def of(cls, search: ThresholdSearch, entries: pl.DataFrame) -> Buckets:
        segments, known = search.segments, search.known.entries
        ends, cell_of = cell_ends(known), partial(_cells, segments.block)
        cell, rows = cell_of(known).filter(ends), run_sums(recast(known[ROWS], pl.Int64), ends)
        cells = named(cell=cell, segment=known["segment"].filter(ends), rows=rows)
        if (
            segments.rules.settings.follows_c45
        ):  # it charges for every admissible cut, so it must see them all
            return cls(segments, entries, cells.hstack(named(bound=filled(2.0, len(cells), pl.Float64))), [])
        first, *others = (keep(each, each["code"] != 0) for each in map(bucket_bounds, search.scans.values()))
        bound = first["bound"]
        for other in others:
            at = cell.search_sorted(cell_of(other))
            bound = bound.clone().scatter(at, other["bound"].clip(lower_bound=bound[at]))
        return cls(segments, entries, cells.hstack([bound]), search.candidates())

    def reaching(self, found: pl.DataFrame) -> pl.DataFrame:
        """The cells that could match the best of the candidates found so far."""
        segments, block = self.segments, self.segments.block
        contest = pl.col("node") - block.first_node
        floor: pl.Series | float = -1.0
        if (contenders := segments.rules.contenders) is not None:
            by_feature = found.group_by(contest, "feature").agg(pl.col("gain").max()).group_by("node")
            last = by_feature.agg(
                pl.col("gain").sort(descending=True).get(contenders - 1, null_on_oob=True)
            ).drop_nulls()
            floor = spread(last["node"], last["gain"], block.nodes, -1.0)[segments.node]
        if segments.rules.per_feature:
            found = found.filter(pl.col("feature").is_in(block.features))
            position = pl.col("feature").replace_strict(block.features, range(len(block.features)))
            contest = contest + position * block.nodes
        best = found.group_by(contest.alias("contest")).agg(pl.col("gain").max())
        to_beat = spread(best["contest"], best["gain"], block.segments, -1.0).clip(lower_bound=floor)
        return keep(
            self.cells, self.cells["bound"] >= to_beat[segments.contest(self.cells["segment"])] - 2 * TIE
        )

    def candidates(self, opened: pl.Series, last: int, values: pl.DataFrame) -> list[pl.DataFrame]:
        """Score again, with the opened cells' entries replaced by those of their values.

        A cell after `last` is opened only to show what lies beyond the last cut.
        """
        segments, block = self.segments, self.segments.block
        fine = raw_values.in_order(opened, values, block.labels)
        fine = segments.entries(fine.hstack(named(segment=recast(fine["cell"] // block.width, pl.UInt32))))
        touched = spread(recast(opened // block.width, pl.UInt32), True, block.segments, False, pl.Boolean)
        coarse = keep(self.entries, touched[self.entries["segment"]])
        coarse = coarse.hstack(named(cell=_cells(block, coarse), cut=filled(None, len(coarse), pl.Int64)))
        coarse = keep(coarse, find(opened, coarse["cell"]).is_null())
        merged = widened(coarse[:, fine.columns]).merge_sorted(fine, "cell", maintain_order=True).rechunk()
        cell, is_value = merged["cell"], merged["cut"].is_not_null()
        bucket = recast(divide(cell, block.width)[1], pl.UInt32)
        ends = run_ends(cell) | run_ends(merged["cut"]).fill_null(False)
        more = named(
            code=(run_index(ends) + 1).set(bucket == 0, 0),
            bucket=bucket,
            is_wanted=is_value & following(is_value, False) & (cell <= last),
        )
        return ThresholdSearch(segments, merged.hstack(more)).candidates()


def open_buckets(
    frontier: Frontier, blocks: Sequence[Buckets], found: pl.DataFrame
) -> Iterator[tuple[Block, list[pl.DataFrame]]]:
    """The candidates of every bucket that could hold a best cut, a budget's worth at a time."""
    opened = [buckets.reaching(found) for buckets in blocks]
    wanted = pl.concat(
        cells.select(
            "cell", ROWS, beyond=pl.col("cell").shift(-1).fill_null(pl.col("cell")), block=pl.lit(index)
        )
        for index, cells in enumerate(opened)
    )
    if wanted.is_empty():
        return
    # One pass sets the open buckets' values aside on their shards. Each batch then fetches its part.
    requests = [(each.segments.block, cells["cell"]) for each, cells in zip(blocks, opened, strict=True)]
    values = frontier.shards.map(partial(raw_values.set_aside, requests))
    # Each fetch visits every shard, so it brings several times what can be scored at once.
    at_once = frontier.forest.data.budget.entries // 2
    for first, count in runs_within(wanted[ROWS], _SCORINGS_A_FETCH * at_once):
        yield from _score_batch(values, blocks, wanted.slice(first, count), at_once)


def _score_batch(
    values: Holder[raw_values.Values], blocks: Sequence[Buckets], batch: pl.DataFrame, at_once: int
) -> list[tuple[Block, list[pl.DataFrame]]]:
    spans = {part["block"][0]: (part["cell"][0], part["beyond"][-1]) for part in batch.partition_by("block")}
    asked = [(blocks[index].segments.block, *span) for index, span in spans.items()]
    fetched = values.reduce(partial(raw_values.fetch, asked), raw_values.merge)
    tables = {index: fetched.pop(0).rechunk() for index in spans}

    def score(part: pl.DataFrame) -> tuple[Block, list[pl.DataFrame]]:
        index = part["block"][0]
        cells = pl.concat([part["cell"].head(1), part["beyond"]]).unique(maintain_order=True)
        found = raw_values.between(tables[index], cells[0], cells[-1]).rechunk()
        return blocks[index].segments.block, blocks[index].candidates(cells, part["cell"][-1], found)

    # The strongest features have most of the open buckets, so share out cells and not blocks.
    rows = min(int(batch[ROWS].sum()), at_once)
    piece = max(min(_FEWEST_ROWS_A_JOB, at_once), rows // (2 * pl.thread_pool_size()) + 1)
    return parallel_map(
        score, batch.with_columns(piece=pl.col(ROWS).cum_sum() // piece).partition_by("block", "piece")
    )


def _cells(block: Block, entries: pl.DataFrame) -> pl.Series:
    return (recast(entries["segment"], pl.UInt64) * block.width + entries["code"]).alias("cell")
