"""Folds as groups: a dataset with a copy of the rows outside each fold, so that their trees grow together."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import polars as pl

from polars_id3.model.examples import Examples
from polars_id3.model.header import Feature
from polars_id3.model.prediction import Predictor
from polars_id3.training.encoding.coding import Coding, Search
from polars_id3.training.encoding.dataset import Dataset
from polars_id3.training.encoding.shard import Shard
from polars_id3.training.selection.dealing import Hand
from polars_id3.training.spec.roles import TARGET
from polars_id3.training.storage.holders import Holder
from polars_id3.vectors import chain, filled, index_dtype, positions, recast

_CELLS_AT_ONCE = 1 << 21
_BYTES_A_CELL = 8


@dataclass(frozen=True)
class Copies:
    """How rows are copied for some folds. A copy's number is its root times the number of folds, plus its fold."""

    codings: list[Coding]
    """Of the copies: their number, then the features that they keep."""
    features: list[int]
    """Where those features were in the dealt shards."""
    classes: pl.Series | None
    folds: int
    chosen: range
    is_weighted: bool

    def outside(self, hand: Hand) -> Shard | None:
        """A copy of the rows that each fold leaves to train on."""
        row, weight, copy = (chain(each) for each in zip(*self._rows(hand, inside=False), strict=True))
        group = recast(copy + 1, index_dtype(self.codings[0].width))
        return hand.shard.copies(row, weight if self.is_weighted else None, group, self.features)

    def inside(self, predictor: Predictor, hand: Hand) -> Iterator[Examples]:
        """The rows that each fold holds out, for a tree that was grown on the copies. Their group is their copy."""
        shard, names = hand.shard, [coding.feature.name for coding in self.codings]
        tested = [names.index(name) for name in predictor.names]
        rows, weights, copies = (chain(each) for each in zip(*self._rows(hand, inside=True), strict=True))
        size = max(1024, _CELLS_AT_ONCE // len(tested))
        for start in range(0, len(rows), size):
            row, weight, copy = (each.slice(start, size) for each in (rows, weights, copies))
            columns = [
                shard.values(self.features[at - 1], self.codings[at], row) if at else copy for at in tested
            ]
            target = shard.examples[TARGET][row]
            yield Examples(columns, target if self.classes is None else self.classes[target], weight, copy)

    def _rows(self, hand: Hand, *, inside: bool) -> Iterator[tuple[pl.Series, pl.Series, pl.Series]]:
        cases, weights = hand.rows["cases"], hand.shard.weights()
        for fold in self.chosen:
            held = hand.share_in(fold, self.folds)
            taken = held if inside else cases - held
            row = positions(len(cases)).filter(taken > 0)
            yield row, taken[row] * (weights[row] / cases[row]), hand.rows["root"][row] * self.folds + fold


@dataclass(frozen=True)
class Folds:
    data: Dataset
    hands: Holder[Hand]
    count: int
    roots: int
    dropped: int
    """How many of the first features the copies leave behind."""

    @cached_property
    def copy_column(self) -> Feature:
        name = "fold"
        while name in self.data.header.feature_named or name == self.data.header.target:
            name += "_"
        return Feature(name, pl.UInt32(), nominal=True)

    def batches(self) -> Iterator[tuple[Copies, Dataset]]:
        """As many folds at a time as gain from it, each with the dataset of their copies."""
        data, dropped = self.data, self.dropped
        codings = [
            Coding(self.copy_column, "", Search.NOMINAL, positions(self.roots * self.count)),
            *data.codings[dropped:],
        ]
        header = replace(
            data.header,
            features=tuple(coding.feature for coding in codings),
            by=(self.copy_column.name, *data.header.by[dropped:]),
        )
        room = min(data.budget.switches.cells_at_once, data.budget.shard_bytes // _BYTES_A_CELL)
        batches = math.ceil(self.count / max(1, room // (data.rows * len(codings))))
        at_once, classes = math.ceil(self.count / batches), None if header.is_regression else header.classes
        for first in range(0, self.count, at_once):
            chosen, features = (
                range(first, min(first + at_once, self.count)),
                range(dropped, len(data.codings)),
            )
            copies = Copies(codings, list(features), classes, self.count, chosen, data.census.is_weighted)
            rows = self.hands.reduce(partial(_rows_outside, copies), sum)
            if rows:
                shards, searched = (
                    self.hands.map(copies.outside),
                    [each - dropped + 1 for each in data.searched],
                )
                yield (
                    copies,
                    replace(
                        data, shards=shards, codings=codings, header=header, searched=searched, rows=rows
                    ),
                )


def _rows_outside(copies: Copies, hand: Hand) -> int:
    return sum(int((hand.share_in(fold, copies.folds) < hand.rows["cases"]).sum()) for fold in copies.chosen)


def hands_by_column(feature: int, shard: Shard) -> Hand:
    """Each row whole in the fold that a feature names."""
    ones = filled(1.0, len(shard.examples), pl.Float64)
    place = shard.feature_codes(feature).cast(pl.Float64) - 1
    rows = pl.DataFrame({"root": filled(0, len(ones), pl.UInt32), "cases": ones, "place": place})
    return Hand(shard, shard.store.keep(rows))
