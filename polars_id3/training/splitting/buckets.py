"""Opening buckets: counting their raw values, and scoring the cuts inside them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce

import polars as pl

from polars_id3.measures.impurity import TIE
from polars_id3.threads import parallel_map
from polars_id3.training.counting.blocks import runs_within
from polars_id3.training.counting.packed_keys import rows_in
from polars_id3.training.counting.tables import ROWS, Block, amounts_of, count_sparsely, labels_of, widened
from polars_id3.training.encoding.coding import ascending_distinct
from polars_id3.training.encoding.dataset import Dataset
from polars_id3.training.encoding.shard import Shard
from polars_id3.training.splitting.bounds import bucket_bounds
from polars_id3.training.splitting.segments import Scope, cell_ends
from polars_id3.training.splitting.thresholds import ThresholdSearch
from polars_id3.training.storage.holders import Holder
from polars_id3.vectors import (
    divide,
    filled,
    find,
    keep,
    key_dtype,
    lookup,
    named,
    recast,
    run_ends,
    run_index,
    run_lasts,
    run_sums,
    spread,
)

_FEWEST_ROWS_A_JOB = 1 << 14
_Values = dict[tuple[Block, int], pl.DataFrame]
"""The rows of open buckets, by block and by the position of the feature in it."""

_FINE_KEY = ["cell", "cut", "label"]


@dataclass(frozen=True)
class Buckets:
    """A block of bucketed features after its first scoring. A `cell` is one segment's bucket."""

    scope: Scope
    entries: pl.DataFrame
    cells: pl.DataFrame
    """`cell`, `segment`, `rows` and `bound`."""

    @classmethod
    def of(cls, search: ThresholdSearch, entries: pl.DataFrame) -> Buckets:
        scope, known = search.scope, search.known.entries
        ends = cell_ends(known)
        cells = known.select("segment", cell=_cell(scope.block)).filter(ends)
        cells = cells.with_columns(run_sums(recast(known[ROWS], pl.Int64), ends).alias(ROWS))
        # C4.5 charges for the number of admissible cuts, so it has to see them all.
        bound = filled(float("inf"), len(cells), pl.Float64)
        if not scope.limits.follows_c45:
            first, *others = (
                bucket_bounds(scan).filter(pl.col("code") != 0) for scan in search.scans.values()
            )
            bound = first["bound"]
            for other in others:
                at = cells["cell"].search_sorted(other.select(_cell(scope.block)).to_series())
                bound = bound.clone().scatter(at, other["bound"].clip(lower_bound=bound[at]))
        return cls(scope, entries, cells.with_columns(bound=bound).filter(pl.col(ROWS) > 1))

    def reaching(self, found: pl.DataFrame) -> pl.DataFrame:
        """The cells that could match the best of the candidates found so far."""
        scope, block = self.scope, self.scope.block
        contest = pl.col("node") - block.first_node
        if scope.per_feature:
            found = found.filter(pl.col("feature").is_in(block.features))
            position = pl.col("feature").replace_strict(block.features, range(len(block.features)))
            contest = contest + position * block.nodes
        best = found.group_by(contest.alias("contest")).agg(pl.col("gain").max())
        to_beat = spread(best["contest"], best["gain"], block.segments, -1.0)
        return self.cells.filter(pl.col("bound") >= to_beat[scope.contest(self.cells["segment"])] - 2 * TIE)

    def inner_candidates(self, opened: pl.Series, fine: pl.DataFrame) -> list[pl.DataFrame]:
        """Score again, with the opened cells' entries replaced by those of their values."""
        scope, block = self.scope, self.scope.block
        fine = _in_order(opened, fine, block.labels)
        is_inner = fine["cut"] != run_lasts(fine["cut"], run_ends(fine["cell"]))
        fine = scope.entries(
            fine.hstack(named(segment=(fine["cell"] // block.width).cast(pl.UInt32), is_inner=is_inner))
        )
        touched = spread((opened // block.width).cast(pl.UInt32), True, block.segments, False, pl.Boolean)
        coarse = keep(self.entries, touched[self.entries["segment"]]).with_columns(
            _cell(block), is_inner=False
        )
        coarse = keep(coarse, find(opened, coarse["cell"]).is_null())
        merged = (
            widened(coarse.select(fine.columns)).merge_sorted(fine, "cell", maintain_order=True).rechunk()
        )
        bucket = divide(merged["cell"], block.width)[1].cast(pl.UInt32)
        code = (run_index(run_ends(merged["cell"]) | run_ends(merged["cut"])) + 1).set(bucket == 0, 0)
        return ThresholdSearch(scope, merged.hstack(named(code=code, bucket=bucket))).candidates(
            inner_only=True
        )


def _in_order(opened: pl.Series, fine: pl.DataFrame, labels: int) -> pl.DataFrame:
    """Sort and add up by one packed key, which is several times faster than by three columns."""
    cuts = ascending_distinct(fine["cut"])
    place = opened.search_sorted(fine["cell"]).cast(pl.UInt64) * len(cuts) + cuts.search_sorted(fine["cut"])
    amounts = fine.drop(_FINE_KEY)
    is_plain = amounts.width == 1 and amounts[ROWS].max() == 1
    key, *sums = count_sparsely(place * labels + fine["label"], pl.DataFrame() if is_plain else amounts)
    place, label = divide(key, labels)
    cell, rank = divide(place, len(cuts))
    return widened(named(cell=opened[cell], cut=cuts[rank], label=recast(label, pl.UInt32)).hstack(sums))


def with_edge_cuts(data: Dataset, block: Block, entries: pl.DataFrame) -> pl.DataFrame:
    """Name the cut at the end of each entry's bucket."""
    keys = [data.codings[feature].edge_keys for feature in block.features]
    edges = pl.concat([edge.extend_constant(0, block.width - len(edge)) for edge in keys], rechunk=True)
    return entries.with_columns(cut=edges[entries["segment"] // block.nodes * block.width + entries["code"]])


def refine(
    data: Dataset, shards: Holder[Shard], blocks: Sequence[Buckets], found: pl.DataFrame
) -> Iterator[tuple[Block, list[pl.DataFrame]]]:
    """The candidates inside every bucket that could hold a best cut, a budget's worth at a time."""
    wanted = pl.concat(
        buckets.reaching(found).select("cell", ROWS, block=pl.lit(index))
        for index, buckets in enumerate(blocks)
    )
    if wanted.is_empty():
        return
    # One pass sets the open buckets' values aside on their shards. Each batch then fetches its part.
    requests = [(blocks[part["block"][0]].scope.block, part["cell"]) for part in wanted.partition_by("block")]
    values = shards.map(partial(_set_values_aside, requests))
    for first, count in runs_within(wanted[ROWS], data.budget.entries // 2):
        yield from _score_batch(values, blocks, wanted.slice(first, count))


def _score_batch(
    values: Holder[_Values], blocks: Sequence[Buckets], batch: pl.DataFrame
) -> list[tuple[Block, list[pl.DataFrame]]]:
    spans = {part["block"][0]: (part["cell"][0], part["cell"][-1]) for part in batch.partition_by("block")}
    asked = [(blocks[index].scope.block, *span) for index, span in spans.items()]
    tables = dict(zip(spans, values.reduce(partial(_fetch_values, asked), _merge_values), strict=True))

    def score(part: pl.DataFrame) -> tuple[Block, list[pl.DataFrame]]:
        index, cells = part["block"][0], part["cell"]
        fine = _between(tables[index], cells[0], cells[-1]).rechunk()
        return blocks[index].scope.block, blocks[index].inner_candidates(cells, fine)

    # The strongest features have most of the open buckets, so share out cells and not blocks.
    piece = max(_FEWEST_ROWS_A_JOB, int(batch[ROWS].sum()) // (2 * pl.thread_pool_size()) + 1)
    return parallel_map(
        score, batch.with_columns(piece=pl.col(ROWS).cum_sum() // piece).partition_by("block", "piece")
    )


def _between(table: pl.DataFrame, first: int, last: int) -> pl.DataFrame:
    return keep(table, (table["cell"] >= first) & (table["cell"] <= last))


def _cell(block: Block) -> pl.Expr:
    return (pl.col("segment").cast(pl.UInt64) * block.width + pl.col("code")).alias("cell")


def _set_values_aside(requests: Sequence[tuple[Block, pl.Series]], shard: Shard) -> _Values:
    rows = rows_in(shard, requests[0][0])
    opened: dict[tuple[Block, int], pl.Series] = {}
    for block, cells in requests:
        position, cell = divide(cells, block.nodes * block.width)
        opened |= {(block, each): cell.filter(position == each) for each in position.unique()}
    found = parallel_map(
        lambda key: shard.store.keep(_values_in(shard, rows, key[0], key[1], opened[key])),
        list(opened),
        worthwhile=len(rows) > 20_000,
    )
    return dict(zip(opened, found, strict=True))


def _fetch_values(spans: Sequence[tuple[Block, int, int]], values: _Values) -> list[pl.DataFrame]:
    """For each block's span of cells, a table of their values. A value may come more than once."""

    def fetch(block: Block, first: int, last: int) -> pl.DataFrame:
        step = block.nodes * block.width
        tables = [values[block, at] for at in range(first // step, last // step + 1) if (block, at) in values]
        return _pooled([_between(table, first, last) for table in tables])

    return [fetch(*span) for span in spans]


def _values_in(
    shard: Shard, rows: pl.DataFrame, block: Block, position: int, cells: pl.Series
) -> pl.DataFrame:
    feature, step = block.features[position], block.nodes * block.width
    cell = rows["node"].cast(key_dtype(step)) * block.width + shard.feature_codes(feature, rows)
    is_open = lookup(cells, filled(1, len(cells), pl.UInt8), step, default=0)(cell) == 1
    inside = keep(rows, is_open)
    values = named(
        cell=cell.filter(is_open).cast(pl.UInt64) + position * step,
        cut=shard.order_keys(feature, inside["row"]),
        label=labels_of(inside).cast(pl.UInt32),
        rows=filled(1, len(inside), pl.Int64),
    )
    return values.hstack(amounts_of(inside).get_columns())


def _merge_values(parts: list[list[pl.DataFrame]]) -> list[pl.DataFrame]:
    return list(map(_pooled, zip(*parts, strict=True)))


def _pooled(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Repeats are added up only if a glance finds many, since the table is sorted afterwards anyway."""
    table = reduce(pl.DataFrame.vstack, tables)
    if len(table) < _FEWEST_ROWS_A_JOB:
        return table
    glance = table["cut"].gather_every(len(table) // 2000 + 1)
    return table.group_by(_FINE_KEY).sum() if glance.n_unique() < 0.8 * len(glance) else table
