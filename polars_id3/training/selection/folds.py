"""Folds as groups: a dataset with a copy of the rows outside each fold, so that their trees grow together."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from polars_id3.model.examples import Examples
from polars_id3.model.prediction import Predictor
from polars_id3.training.encoding.coding import Coding
from polars_id3.training.encoding.dataset import Dataset
from polars_id3.training.encoding.shard import Shard
from polars_id3.training.selection.dealing import Hand
from polars_id3.training.spec.frames import TARGET, WEIGHT
from polars_id3.training.storage.holders import Holder
from polars_id3.vectors import chain, filled, frame_of, index_dtype, positions, recast

_CELLS_AT_ONCE = 1 << 21


@dataclass(frozen=True)
class Copies:
    """How rows are copied for some folds. A copy's number is its root times `folds`, plus its fold."""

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
        examples = [hand.shard.examples[TARGET][row], *([weight.alias(WEIGHT)] if self.is_weighted else [])]
        return hand.shard.copies(group, dict.fromkeys(self.features, row), frame_of(examples))

    def inside(self, predictor: Predictor, hand: Hand) -> Iterator[Examples]:
        """The rows that each fold holds out, for the copies' tree. Their group is their copy."""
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
        weight_a_case = hand.shard.weights()[hand.rows["row"]] / hand.rows["cases"]
        for fold in self.chosen:
            held = hand.share_in(fold, self.folds)
            taken = held if inside else hand.rows["cases"] - held
            each = hand.rows["row"], taken * weight_a_case, hand.rows["root"] * self.folds + fold
            row, weight, copy = (values.filter(taken > 0) for values in each)
            yield row, weight, copy


@dataclass(frozen=True)
class Folds:
    data: Dataset
    hands: Holder[Hand]
    count: int
    roots: int
    dropped: int
    """How many of the first features the copies leave behind."""

    def batches(self, used: int | None = None) -> Iterator[tuple[Copies, Dataset]]:
        """The first few folds or all, as many at a time as gain from it, with the dataset of their copies."""
        data, used = self.data.numbered(self.roots * self.count, self.dropped), used or self.count
        features = list(range(self.dropped, len(self.data.codings)))
        batches = math.ceil(
            used
            / max(1, data.cells_at_once // (data.rows * max(len(data.codings), len(data.header.classes))))
        )
        at_once = math.ceil(used / batches)
        classes = None if data.header.is_regression else data.header.classes
        for first in range(0, used, at_once):
            chosen = range(first, min(first + at_once, used))
            copies = Copies(data.codings, features, classes, self.count, chosen, WEIGHT in data.amounts)
            if rows := self.hands.reduce(partial(_rows_outside, copies), lambda found: sum(found)):
                yield copies, replace(data, shards=self.hands.map(copies.outside), rows=rows)


def _rows_outside(copies: Copies, hand: Hand) -> int:
    return sum(int((hand.share_in(fold, copies.folds) < hand.rows["cases"]).sum()) for fold in copies.chosen)


def hands_by_column(feature: int, shard: Shard) -> Hand:
    """Each row whole in the fold that a feature names."""
    ones = filled(1.0, len(shard.examples), pl.Float64)
    place = shard.feature_codes(feature).cast(pl.Float64) - 1
    rows = pl.DataFrame(
        {"row": positions(len(ones)), "root": filled(0, len(ones), pl.UInt32), "cases": ones, "place": place}
    )
    return Hand(shard, shard.store.keep(rows))
