"""Choosing how hard to prune, and for "auto" how to grow, by cross-validation on the encoded rows."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from polars_id3.model.examples import Examples
from polars_id3.model.losses import node_losses
from polars_id3.model.prediction import Predictor
from polars_id3.model.pruning import added_leaves, collapse_alphas
from polars_id3.model.recounting import count_endings, count_visits
from polars_id3.model.shape import under
from polars_id3.model.table import NodeTable
from polars_id3.training.encoding.coding import Coding
from polars_id3.training.encoding.dataset import Dataset
from polars_id3.training.encoding.folds import FOLDS, held_out_weight
from polars_id3.training.encoding.shard import Shard
from polars_id3.training.pruning.pessimistic import without_raising
from polars_id3.training.spec.roles import TARGET
from polars_id3.training.spec.settings import Settings
from polars_id3.vectors import number

Builder = Callable[[Dataset, Settings], NodeTable]

CONFIDENCES = (0.5, 0.25, 0.1, 0.02, 0.002)
_ALPHAS_A_DECADE = 8
_NEAR_TIE = 0.25
"""In standard errors of the least loss."""
_CELLS_AT_ONCE = 1 << 21


@dataclass(frozen=True)
class Trial:
    """One way to grow and prune, with its totals over the folds."""

    settings: Settings
    loss: float
    leaves: float


def try_prunings(
    build: Builder, data: Dataset, settings: Settings, confidences: Sequence[float] = ()
) -> list[Trial]:
    """Grow a tree without each fold, and score its prunings on that fold."""
    unpruned = replace(settings, prune=None)
    curves, pessimistic = [], []
    for fold in range(FOLDS):
        if (table := _grown_without(build, data, unpruned, fold)) is None:
            continue
        nodes = table.nodes
        losses = data.shards.reduce(
            partial(_held_out_losses, table, data.codings, data.classes, data.factors, fold), _add
        )
        splits = pl.DataFrame(
            {
                "alpha": collapse_alphas(table.prunable),
                "saving": losses["saving"],
                "added": added_leaves(nodes),
            }
        )
        curves.append((losses["as_leaf"][0], splits.filter(~nodes["is_leaf"])))
        marks = [
            without_raising(nodes.with_columns(class_counts=table.counts), confidence)
            for confidence in confidences
        ]
        pessimistic.append([splits.filter(~(marked | under(nodes, marked))) for marked in marks])
    at_root = sum(loss for loss, _ in curves)

    def trial(kept: pl.DataFrame, **pruning: object) -> Trial:
        loss, leaves = at_root - number(kept["saving"].sum()), 1 + number(kept["added"].sum()) / FOLDS
        return Trial(replace(settings, **pruning), max(loss, 0.0), leaves)  # type: ignore[arg-type]

    if not curves:
        return [Trial(unpruned, 0.0, 1.0)]
    splits = pl.concat(splits for _, splits in curves)
    return [
        *(
            trial(splits.filter(pl.col("alpha") > a), prune="cost_complexity", ccp_alpha=a)
            for a in _grid(splits["alpha"])
        ),
        *(
            trial(pl.concat(kept), prune="pessimistic", confidence=confidence)
            for confidence, kept in zip(confidences, zip(*pessimistic, strict=True), strict=True)
        ),
    ]


def best_trial(trials: Sequence[Trial], data: Dataset) -> Trial:
    """The smallest tree whose loss is nearly the least. The first wins a tie."""
    least, cases = min(trial.loss for trial in trials), max(data.census.weight, data.census.rows)
    if data.classes is None:
        error = least * math.sqrt(2 / cases)
    else:
        rate = min(least / data.total_weight, 1.0)
        error = data.total_weight * math.sqrt(rate * (1 - rate) / cases)
    worst = max(trial.loss for trial in trials)
    near = [trial for trial in trials if trial.loss <= least + _NEAR_TIE * error + 1e-12 * worst]
    fewest = min(trial.leaves for trial in near)
    alike = [trial for trial in near if trial.leaves == fewest]
    # Several strengths may prune the folds' trees alike. The middle one is the safest for the whole.
    same_way = [
        t for t in alike if replace(t.settings, ccp_alpha=alike[0].settings.ccp_alpha) == alike[0].settings
    ]
    return same_way[len(same_way) // 2]


def _grid(alphas: pl.Series) -> list[float]:
    """Strengths from none to all of the tree, evenly spaced in their logarithm."""
    positive = alphas.filter(alphas > 0)
    if positive.is_empty():
        return [0.0]
    low, high = (math.log10(number(end)) * _ALPHAS_A_DECADE for end in (positive.min(), positive.max()))
    steps = range(math.floor(low) - 1, math.ceil(high) + 2)
    return [0.0, *(float(f"{10 ** (step / _ALPHAS_A_DECADE):.3g}") for step in steps)]


def _grown_without(build: Builder, data: Dataset, settings: Settings, fold: int) -> NodeTable | None:
    """None when the fold has all of the rows, as in a table of one."""
    kept = data.shards.reduce(partial(_weight_outside, data.factors, fold), math.fsum)
    return build(replace(data, held_out=fold), settings) if kept else None


def _weight_outside(factors: pl.Series | None, fold: int, shard: Shard) -> float:
    return number((shard.weights() - held_out_weight(shard, fold)).dot(shard.class_factors(factors)))


def _held_out_losses(
    table: NodeTable,
    codings: list[Coding],
    classes: pl.Series | None,
    factors: pl.Series | None,
    fold: int,
    shard: Shard,
) -> pl.DataFrame:
    predictor = Predictor(table)
    weight = held_out_weight(shard, fold) * shard.class_factors(factors)
    index_of = {coding.feature.name: index for index, coding in enumerate(codings)}
    tested = [index_of[name] for name in predictor.names] or [0]
    held, size = (weight > 0).arg_true(), max(1024, _CELLS_AT_ONCE // len(tested))

    def examples() -> Iterator[Examples]:
        for start in range(0, len(held), size):
            row = held.slice(start, size)
            target = shard.examples[TARGET][row]
            columns = [shard.values(index, codings[index], row) for index in tested]
            yield Examples(columns, target if classes is None else classes[target], weight[row])

    return node_losses(table, count_visits(table, count_endings(predictor, examples())), table.estimates)


def _add(parts: list[pl.DataFrame]) -> pl.DataFrame:
    return sum(parts[1:], parts[0])
