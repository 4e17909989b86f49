"""The one dealer of folds. It looks only at the rows' content, so their order and sharding don't matter.

A root's cases are laid end to end, class by class, in an order set by their hashes, and dealt out in turn.
So a row that stands for three cases falls into three folds, as three equal rows do.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from polars_id3.training.encoding.shard import Shard
from polars_id3.training.routing.levels import Frontier
from polars_id3.training.selection.content import Content
from polars_id3.training.spec.frames import LABEL
from polars_id3.training.storage.holders import Holder
from polars_id3.vectors import filled, named

_KIND = ["root", LABEL, "hash", "importance"]
"""Rows that agree in these can't be told apart, so it does not matter which gets which place."""


@dataclass(frozen=True)
class Hand:
    """A shard, with each dealt `row`'s `root`, and the `place` in the deal of the first of its `cases`."""

    shard: Shard
    rows: pl.DataFrame
    placed: tuple[pl.DataFrame, ...] = ()

    def share_in(self, fold: int, folds: int) -> pl.Series:
        """How many of each row's cases are in a fold."""

        def dealt_before(place: pl.Series) -> pl.Series:
            rounds = ((place - fold) / folds).floor()
            return rounds + (place - fold - rounds * folds).clip(upper_bound=1.0)

        place, cases = self.rows["place"], self.rows["cases"]
        return (dealt_before(place + cases) - dealt_before(place)).clip(0.0, cases)


def deal(roots: Frontier, features: list[int], folds: int, seed: int) -> Holder[Hand]:
    """Deal the rows of each root of a frontier, by these features and the target."""
    data = roots.forest.data
    hands = roots.shards.map(
        partial(_hashed, Content.of(data, features, seed), roots.nodes["root"], data.is_importance)
    )
    classes = hands.reduce(_cases_by_class, lambda found: _cases_by_class_of(pl.concat(found))).sort(
        "root", LABEL
    )
    turns = pl.col("cases") % folds
    classes = classes.with_columns(
        next=turns.cum_sum().over("root") - turns,
        is_exact=pl.col("cases") <= data.budget.switches.cases_to_deal_exactly,
    ).drop("cases")
    passes = math.ceil(data.rows / data.budget.entries)
    for index in range(passes):
        kinds = hands.reduce(partial(_kinds, passes, index), pl.concat).join(classes, on=["root", LABEL])
        before = turns.cum_sum() - turns
        # In a very large class a hash alone places a row, unless an earlier shard has copies of it.
        kinds = kinds.sort(*_KIND, "shard").with_columns(
            first=pl.when("is_exact")
            .then(pl.col("next") + before.over("root", LABEL))
            .otherwise(before.over(_KIND))
        )
        placed = kinds.filter(pl.col("is_exact") | (pl.col("first") > 0)).with_columns(
            pl.col("first") + pl.when("is_exact").then(0.0).otherwise(_by_hash(folds))
        )
        hands = hands.map(partial(_noted, placed.select(*_KIND, "shard", "first")))
        dealt = kinds.group_by("root", LABEL).agg(dealt=turns.sum())
        classes = classes.join(dealt, on=["root", LABEL], how="left").select(
            "root", LABEL, pl.col("next") + pl.col("dealt").fill_null(0.0), "is_exact"
        )
    return hands.map(partial(_placed, folds))


def _hashed(content: Content, root_of: pl.Series, is_importance: bool, shard: Shard) -> Hand:
    row = shard.parts["row"]
    weight, ones = shard.weights()[row], filled(1.0, len(row), pl.Float64)
    rows = named(
        row=row,
        root=root_of[shard.parts["node"]],
        label=shard.parts[LABEL],
        hash=content.hashes(shard, row),
        importance=weight if is_importance else ones,
        cases=ones if is_importance else weight,
    )
    return Hand(replace(shard, moving=pl.DataFrame(), places=pl.DataFrame()), shard.store.keep(rows))


def _cases_by_class(hand: Hand) -> pl.DataFrame:
    return _cases_by_class_of(hand.rows)


def _cases_by_class_of(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.group_by("root", LABEL).agg(pl.col("cases").sum())


def _kinds(passes: int, index: int, hand: Hand) -> pl.DataFrame:
    """The cases of each kind of row, for one range of hashes."""
    rows = hand.rows.filter(pl.col("hash") // (1 << 32) * passes // (1 << 32) == index)
    return (
        rows.group_by(_KIND)
        .agg(pl.col("cases").sum())
        .with_columns(shard=pl.lit(hand.shard.position, pl.Int64))
    )


def _by_hash(folds: int) -> pl.Expr:
    return (pl.col("hash") // (1 << 16) % folds).cast(pl.Float64)


def _noted(placed: pl.DataFrame, hand: Hand) -> Hand:
    own = placed.filter(pl.col("shard") == hand.shard.position).drop("shard")
    return replace(hand, placed=(*hand.placed, hand.shard.store.keep(own)))


def _placed(folds: int, hand: Hand) -> Hand:
    turns = pl.col("cases") % folds
    place = pl.coalesce("first", _by_hash(folds)) + turns.cum_sum().over(_KIND) - turns
    rows = hand.rows.join(pl.concat(hand.placed), on=_KIND, how="left", maintain_order="left")
    return Hand(hand.shard, hand.shard.store.keep(rows.select("row", "root", "cases", place=place % folds)))
