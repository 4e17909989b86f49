"""Rows whose nulls go down every branch of a split, in parts, within a fixed memory.

A row can end at thousands of nodes. So rows that must end alike are followed once, as one kind,
and only so many parts exist at a time.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from polars_id3.model.walking import Batch
from polars_id3.vectors import filled, keep, named, number, only_where, outer_sum, positions, tile

PARTS_AT_ONCE = 1 << 18
_CELLS_AT_ONCE = 1 << 19


@dataclass(frozen=True)
class SharedRows:
    """The rows of a batch that have stopped at a split which shares out their null."""

    batch: Batch
    row: pl.Series
    kind: pl.Series
    """By row, counted from 0. Rows of a kind end at the same nodes, in the same shares."""
    starts: pl.DataFrame
    """By kind: one `row` of it, and the `node` that it has stopped at."""

    @classmethod
    def among(cls, batch: Batch, stops: pl.Series) -> SharedRows | None:
        walker = batch.walker
        if not walker.table.shares_nulls.any():
            return None
        row = positions(len(stops)).filter(walker.table.shares_nulls[stops])
        row = row.filter(walker.is_shared(batch, row, stops[row]))
        if row.is_empty():
            return None
        starts, table = named(row=row, node=stops[row]), walker.table
        # Finding the kinds takes a step for each feature, which only a wide row repays.
        width = number(walker.branch_count[starts["node"]].mean()) * max(len(table.header.classes), 1)
        if width <= 4 * len(table.tested_features):
            return cls(batch, row, positions(len(row)), starts)
        outcomes = walker.outcomes(batch, row)
        first = outcomes.with_columns(row=row).select(pl.col("row").first().over(outcomes.columns))["row"]
        starts = keep(starts, first == row)
        return cls(batch, row, starts["row"].search_sorted(first).cast(pl.UInt32), starts)

    def parts(self, *, with_divisions: bool = False) -> Iterator[pl.DataFrame]:
        """Where the kinds end: `kind`, `node` and `share`. All the parts of a kind come in one frame.

        `with_divisions` adds a row for each part at the split where it `is_divided`.
        """
        moving = named(kind=positions(len(self.starts)), node=self.starts["node"]).with_columns(share=1.0)
        waiting = [(0, len(moving), moving, _marked(moving.clear(), False))]
        while waiting:
            first, end, moving, found = waiting.pop()
            while len(moving):
                coming = len(found) + int(self.batch.walker.branch_count[moving["node"]].sum())
                if coming > PARTS_AT_ONCE and end - first > 1:
                    middle = (first + end) // 2
                    (moving, moving_later) = _halves(moving, middle)
                    (found, found_later) = _halves(found, middle)
                    waiting.append((middle, end, moving_later, found_later))
                    end = middle
                    continue
                divided = [_marked(moving, True)] if with_divisions else []
                moving, stopped = self._step(moving)
                found = pl.concat([found, *divided, _marked(stopped, False)])
            yield (found if with_divisions else found.drop("is_divided")).rechunk()

    def mixtures(self, parts: pl.DataFrame, estimates: pl.Series) -> Iterator[tuple[pl.Series, pl.Series]]:
        """Kinds, each with the mean over its parts of an Array by node.

        Each kind's parts are padded to a power of two, and then added by halves. The order
        of the additions depends on the kind alone, so no batch changes a digit.
        """
        parts = parts.sort("kind", maintain_order=True)
        kinds = parts.select(pl.col("kind").rle()).unnest("kind").cast(pl.UInt32)
        kinds = kinds.with_columns(
            first=pl.col("len").cum_sum() - pl.col("len"),
            rounds=32 - (pl.col("len") - 1).bitwise_leading_zeros(),
        )
        width = len(estimates[0])
        for (rounds,), alike in kinds.partition_by("rounds", as_dict=True).items():
            for some in alike.iter_slices(max(1, (_CELLS_AT_ONCE >> rounds) // width)):
                at = outer_sum(positions(1 << rounds), some["first"])
                is_real = at < tile(some["first"] + some["len"], 1 << rounds)
                at = only_where(is_real, at)
                cells = (estimates[parts["node"][at]] * only_where(is_real, parts["share"][at])).reshape(
                    (-1,)
                )
                for _ in range(rounds):
                    cells = cells.head(len(cells) // 2) + cells.slice(len(cells) // 2)
                yield some["value"], cells.reshape((len(some), width))

    def _step(self, moving: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Share each part among its node's branches. Gives those that are shared again, and the others."""
        walker, node = self.batch.walker, moving["node"]
        child = pl.int_ranges(
            walker.first_child[node],
            walker.first_child[node] + walker.branch_count[node],
            dtype=pl.UInt32,
            eager=True,
        )
        parts = named(kind=moving["kind"], node=child, share=moving["share"]).explode("node")
        share = parts["share"] * walker.table.nodes["share"][parts["node"]]
        row, node = self.starts["row"][parts["kind"]], parts["node"].clone()
        is_shared = filled(False, len(node), pl.Boolean)
        if len(at := positions(len(node)).filter(walker.is_split[node])):
            reached = walker.descend(self.batch, row[at], node[at])
            node.scatter(at, reached)
            is_shared.scatter(at, walker.is_shared(self.batch, row[at], reached))
        parts = named(kind=parts["kind"], node=node, share=share)
        return keep(parts, is_shared), keep(parts, ~is_shared)


def _halves(parts: pl.DataFrame, middle: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    is_sooner = parts["kind"] < middle
    return keep(parts, is_sooner), keep(parts, ~is_sooner)


def _marked(parts: pl.DataFrame, is_divided: bool) -> pl.DataFrame:
    return parts.hstack([filled(is_divided, len(parts), pl.Boolean).alias("is_divided")])
