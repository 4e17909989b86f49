"""Opening the buckets that could hold a best cut, and scoring the cuts among their values.

Every cut of a bucketed feature comes from here, even one at a bucket's edge. So the candidates are
exactly those that ranking every value would give.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from polars_id3.measures.impurity import TIE
from polars_id3.threads import parallel_map
from polars_id3.training.counting import raw_values
from polars_id3.training.counting.raw_values import Span
from polars_id3.training.routing.levels import Frontier
from polars_id3.training.spec.frames import LABEL, MASS, ROWS, SIZE, WEIGHT
from polars_id3.training.splitting.bounds import NO_GAIN, bucket_bounds
from polars_id3.training.splitting.candidates import in_contention
from polars_id3.training.splitting.segments import Segments, cell_ends
from polars_id3.training.splitting.thresholds import ThresholdSearch
from polars_id3.training.storage.holders import Holder
from polars_id3.training.storage.store import Budget
from polars_id3.vectors import (
    chain,
    filled,
    following,
    gather,
    indicator,
    keep,
    key_dtype,
    lookup,
    named,
    only_where,
    order_of,
    ordered_by,
    positions,
    recast,
    run_ends,
    run_index,
    run_sums,
    runs_within,
    spread,
    stack,
)

_FEWEST_ROWS_A_JOB, _MOST_ROWS_A_JOB = 1 << 14, 1 << 18
_SCORINGS_A_FETCH = 8


@dataclass(frozen=True)
class Buckets:
    """A block of bucketed features after its first scoring."""

    segments: Segments
    entries: pl.DataFrame
    bounds: pl.DataFrame
    """Its buckets in order: `segment`, `code`, `bound`, a lone value's `cut`, and the `rows` to fetch."""
    hints: list[pl.DataFrame]
    """The `node`, `feature` and `gain` of the best cuts between buckets, which are there to be had."""

    @classmethod
    def of(cls, search: ThresholdSearch, entries: pl.DataFrame) -> Buckets:
        segments, known = search.segments, search.known.entries
        ends = cell_ends(known)
        rows = run_sums(recast(known[ROWS], pl.Int64), ends)
        every = keep(known[:, ["segment", "code"]], ends)
        cut = _lone_cuts(segments, every)
        every = every.hstack(named(cut=cut, rows=only_where(cut.is_null(), rows, segments.block.labels)))
        if segments.settings.follows_c45:  # it charges for each admissible cut, so it must see them all
            return cls(segments, entries, every.with_columns(bound=2.0), [])
        first, *others = (keep(each, each["code"] != 0) for each in map(bucket_bounds, search.scans.values()))
        bound = first["bound"]
        for other in others:  # it has the segments with nulls
            has_nulls = spread(other["segment"], True, segments.block.segments, False, pl.Boolean)
            at = positions(len(every)).filter(has_nulls[every["segment"]])
            bound = bound.clone().scatter(at, other["bound"].clip(lower_bound=bound[at]))
        hints = [in_contention(segments, each[:, ["segment", "gain"]]) for each in (first, *others)]
        return cls(segments, entries, every.hstack([bound]), list(map(segments.located, hints)))

    def reaching(self, found: pl.DataFrame) -> Buckets:
        """With only the buckets that could match the best of the candidates found so far."""
        segments, rules, gain = self.segments, self.segments.rules, pl.col("gain")
        contest = ["node", "feature"] if rules.per_feature else ["node"]
        best = found.group_by(contest).agg(gain.max())
        if rules.contenders is not None:
            last = gain.sort(descending=True).get(rules.contenders - 1, null_on_oob=True).over("node")
            best = best.with_columns(pl.max_horizontal(gain, last))
        every = segments.located(named(segment=positions(segments.block.segments)))
        to_beat = every.join(best, on=contest, how="left", maintain_order="left")["gain"].fill_null(NO_GAIN)
        needed = to_beat[self.bounds["segment"]] - 2 * TIE
        return replace(self, bounds=keep(self.bounds, self.bounds["bound"] >= needed))

    def candidates(self, span: Span, fetched: Iterable[pl.DataFrame]) -> list[pl.DataFrame]:
        """Score again, with these buckets' entries replaced by those of their values.

        The bucket after the span is opened too, but only to show what lies beyond the last cut.
        """
        pieces, merged = self._pieces(self.bounds.slice(span.first, span.last + 2 - span.first))
        piece_of = positions(len(pieces)).filter(pieces["is_open"])
        if tables := list(fetched):
            values = pl.concat(tables)
            piece = piece_of[values["bucket"] - span.first]
            values = self.segments.entries(
                values.hstack(named(piece=piece, segment=pieces["segment"][piece]))
            )
            merged = stack([merged, values[:, merged.columns]])
        piece, cut, label, *amounts = gather(merged, order_of(merged["piece"], merged["cut"]))
        value_ends = run_ends(piece) | run_ends(cut)
        # A value of one class becomes one entry, as it is when ranked.
        if not (ends := value_ends | run_ends(label)).all():
            piece, cut, label, value_ends = (each.filter(ends) for each in (piece, cut, label, value_ends))
            amounts = [run_sums(each, ends).alias(each.name) for each in amounts]
        bucket, is_value = pieces["code"][piece], indicator(pieces["is_open"], pl.UInt8)[piece] == 1
        entries = named(
            segment=pieces["segment"][piece],
            code=only_where(bucket != 0, run_index(value_ends) + 1),
            bucket=bucket,
            is_wanted=is_value & following(is_value, False) & (piece <= piece_of[span.last - span.first]),
        )
        found = ThresholdSearch(self.segments, entries.hstack([cut, label, *amounts])).candidates()
        return [self.segments.located(each) for each in found]

    def _pieces(self, opened: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Cut the segments of these buckets into pieces: nulls, an open bucket, or a run of closed ones.

        Returns each piece's `segment`, `code` and `is_open`, and the entries of those that need no values.
        """
        block, first, last = self.segments.block, opened["segment"][0], opened["segment"][-1]
        start, stop = self.entries["segment"].search_sorted(pl.Series([first, last + 1], dtype=pl.UInt32))
        entries, count, width = self.entries.slice(start, stop - start), last + 1 - first, block.width
        is_touched = spread(opened["segment"] - first, 1, count, 0, pl.UInt8)
        entries = keep(entries, is_touched[entries["segment"] - first] == 1)
        cell, open_cell = (
            recast(each["segment"] - first, key_dtype(count * width)) * width + each["code"]
            for each in (entries, opened)
        )
        number = lookup(open_cell, positions(len(opened)) + 1, count * width, default=0)(cell)
        ends = run_ends(entries["segment"]) | run_ends(number) | run_ends(entries["code"] == 0)
        pieces = keep(named(segment=entries["segment"], code=entries["code"], is_open=number > 0), ends)
        cut = chain([filled(0, 1, pl.Int64), opened["cut"]])[number]
        counted = keep(entries.hstack(named(piece=run_index(ends), cut=cut)), cut.is_not_null())
        return pieces, _added_up(counted, block.labels)


def _lone_cuts(segments: Segments, buckets: pl.DataFrame) -> pl.Series:
    block = segments.block
    by_feature = [segments.data.codings[feature].lone_cuts for feature in block.features]
    if all(each is None for each in by_feature):
        return filled(None, len(buckets), pl.Int64)
    blank = filled(None, block.width, pl.Int64)
    table = chain(blank if each is None else chain([each, blank]).head(block.width) for each in by_feature)
    return table[buckets["segment"] // block.nodes * block.width + buckets["code"]]


def _added_up(entries: pl.DataFrame, labels: int) -> pl.DataFrame:
    """One entry for each `piece` and `label`."""
    label, order = ordered_by(entries[LABEL], labels, positions(len(entries)))
    ends = run_ends(entries["piece"][order]) | run_ends(label)
    sums = {name: run_sums(entries[name][order], ends) for name in (WEIGHT, SIZE, MASS) if name in entries}
    last, label = order.filter(ends), recast(label.filter(ends), pl.UInt32)
    return named(piece=entries["piece"][last], cut=entries["cut"][last], label=label, **sums)


def open_buckets(
    frontier: Frontier, blocks: Sequence[Buckets], found: pl.DataFrame
) -> Iterator[pl.DataFrame]:
    """The candidates of every bucket that could hold a best cut, a budget's worth at a time."""
    is_large = sum(len(each.bounds) for each in blocks) > _MOST_ROWS_A_JOB
    blocks = parallel_map(lambda each: each.reaching(found), blocks, worthwhile=is_large)
    blocks = [each for each in blocks if len(each.bounds)]
    if not blocks:
        return
    wanted = pl.concat(
        each.bounds.select(ROWS, block=pl.lit(index), bucket=positions(len(each.bounds)))
        for index, each in enumerate(blocks)
    )
    # One pass sets the open buckets' values aside on their shards. Each batch then fetches its part.
    requests = [
        (
            each.segments.block,
            keep(each.bounds[:, ["segment", "code"]].with_row_index("bucket"), each.bounds["cut"].is_null()),
        )
        for each in blocks
    ]
    values = frontier.shards.map(partial(raw_values.set_aside, requests))
    # Each fetch visits every shard, so it brings several times what can be scored at once.
    budget = frontier.forest.data.budget
    for first, count in runs_within(wanted[ROWS], _SCORINGS_A_FETCH * budget.entries // 2):
        yield from _score_batch(values, blocks, wanted.slice(first, count), budget)


def _score_batch(
    values: Holder[raw_values.Values], blocks: Sequence[Buckets], batch: pl.DataFrame, budget: Budget
) -> list[pl.DataFrame]:
    def span_of(part: pl.DataFrame, beyond: int) -> Span:
        return Span(blocks[part["block"][0]].segments.block, part["bucket"][0], part["bucket"][-1] + beyond)

    asked = [span_of(part, 1) for part in batch.partition_by("block")]
    room = budget.switches.fewest_entries
    fetched = values.reduce(partial(raw_values.fetch, asked, room), partial(raw_values.merge, room))

    def score(part: pl.DataFrame) -> list[pl.DataFrame]:
        found = raw_values.within([span_of(part, 1)], fetched).values()
        return blocks[int(part["block"][0])].candidates(span_of(part, 0), found)

    # The strongest features have most of the open buckets, so share out buckets and not blocks.
    share = int(batch[ROWS].sum()) // pl.thread_pool_size() + 1
    rows = min(max(share, _FEWEST_ROWS_A_JOB), _MOST_ROWS_A_JOB, budget.entries // 2)
    jobs = batch.with_columns(job=pl.col(ROWS).cum_sum() // rows).partition_by("block", "job")
    return [each for found in parallel_map(score, jobs) for each in found]
