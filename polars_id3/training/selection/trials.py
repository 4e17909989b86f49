"""Trying ways to grow, prune and smooth on the folds of every root."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from polars_id3.model.beliefs import believed
from polars_id3.model.losses import node_losses, with_class_weights
from polars_id3.model.prediction import Predictor
from polars_id3.model.pruning import added_leaves, collapse_alphas
from polars_id3.model.recounting import add_counts, count_endings, count_visits
from polars_id3.model.shape import sum_by, under
from polars_id3.model.table import NodeTable
from polars_id3.training.growth.descent import Roots
from polars_id3.training.growth.finishing import node_table
from polars_id3.training.growth.progress import Progress
from polars_id3.training.pruning.building import build
from polars_id3.training.pruning.pessimistic import without_raising
from polars_id3.training.selection.dealing import Hand
from polars_id3.training.selection.folds import Copies, Folds
from polars_id3.training.spec.options import Options
from polars_id3.training.spec.settings import Settings
from polars_id3.vectors import filled, keep, named

STEPS_A_DECADE = 8
_NEVER_KEPT, _ALWAYS_KEPT = -(1 << 20), 1 << 20
_BYTES_A_CLASS_COUNT, _FEWEST_CLASS_COUNTS = 40, 12_000_000
_FIGURES = ["error", "log_loss", "leaves", "weight", "most_error"]
_WAY = ["root", "grower", "smoothing"]


@dataclass(frozen=True)
class Menu:
    """What is to be tried."""

    growers: Sequence[Settings]
    smoothings: Sequence[float]
    confidences: Sequence[float]
    folds: int
    """How many of the folds to hold out in turn."""
    leaf_penalty: float = 0.0
    """The errors, among as many cases as a tree was grown on, that a leaf must save."""


def try_all(folds: Folds, menu: Menu, options: Options, progress: Progress) -> pl.DataFrame:
    """A row for each `root`, `grower`, `smoothing` and pruning, with its `error`, `log_loss` and `leaves`.

    The pruning is a `confidence`, or else the cost-complexity strengths from a `step` to the `last_step`.
    Figures are totals over the folds, like the held-out `weight` and the `most_error` that it could make.
    """
    found = [pl.DataFrame()]
    for copies, data in folds.batches(menu.folds):
        # These trees are not the result, so unlike it they must keep within the budget.
        room = max(data.budget.limit // _BYTES_A_CLASS_COUNT, _FEWEST_CLASS_COUNTS)
        data = replace(data, most_class_counts=min(data.most_class_counts, room))
        for index, settings in enumerate(menu.growers):
            roots = Roots.of(data, replace(settings, prune=None, ccp_alpha=None))
            parts = _changes(folds, copies, roots, build(roots, options, progress), menu)
            found += [pl.concat(parts).with_columns(grower=index).collect(engine="in-memory")]
    if len(found) == 1:
        return found[0]
    changes = pl.concat(found[1:]).group_by(*_WAY, "confidence", "step").sum()
    # A split is in every tree that is pruned less hard than its own step.
    by_strength = changes.filter(pl.col("confidence").is_null(), pl.col("step") > _NEVER_KEPT)
    by_strength = by_strength.sort("step", descending=True).with_columns(
        pl.col(_FIGURES).cum_sum().over(_WAY),
        step=pl.col("step").shift(-1).over(_WAY),
        last_step=pl.when(pl.col("step") < _ALWAYS_KEPT).then(pl.col("step") - 1),
    )
    return pl.concat([by_strength, changes.drop_nulls("confidence")], how="diagonal")


def _changes(
    folds: Folds, copies: Copies, roots: Roots, nodes: pl.DataFrame, menu: Menu
) -> Iterator[pl.LazyFrame]:
    """What the splits that each pruning keeps add to the losses and the leaves of a lone root."""
    forest, top = roots.level.forest, len(roots.level.forest.data.header.by)
    counted = believed(node_table(forest, nodes))
    visits = count_visits(counted, folds.hands.reduce(partial(_held_out, copies, counted), add_counts))
    visits = with_class_weights(counted, visits)
    is_root, is_inner = nodes["depth"] == top, ~nodes["is_leaf"] & (nodes["depth"] >= top)
    owner = ((keep(nodes, is_root)["branches"].list.first() - 1) // folds.count)[nodes["root"]]
    alpha = collapse_alphas(nodes)
    step = (alpha.log(10) * STEPS_A_DECADE).ceil().clip(_NEVER_KEPT, _ALWAYS_KEPT).cast(pl.Int64)
    marks = [without_raising(forest, nodes, confidence) for confidence in menu.confidences]
    prunings = [
        (None, is_inner),
        *((c, is_inner & ~(m | under(nodes, m))) for c, m in zip(menu.confidences, marks, strict=True)),
    ]
    reached = sum_by(visits["node"], visits["weight"], len(nodes))
    most_error, costs = reached, counted.header.costs
    if costs is not None:
        most_error = sum_by(
            visits["node"], visits["weight"] * pl.Series(costs.mean_missed)[visits["label"]], len(nodes)
        )
    places = named(root=owner, step=step, added=added_leaves(nodes), weight=reached, most_error=most_error)
    for strength in menu.smoothings:
        smoothing = filled(strength, len(forest.roots), pl.Float64)
        table = believed(node_table(forest, nodes, smoothing)) if strength else counted
        error, log_loss = (
            node_losses(table, visits, table.estimates, is_log_loss=each) for each in (False, True)
        )
        as_leaves = places.with_columns(
            error=error["as_leaf"],
            log_loss=log_loss["as_leaf"],
            leaves=1.0,
            step=pl.lit(_ALWAYS_KEPT, pl.Int64),
        )
        as_splits = places.with_columns(
            error=-error["saving"], log_loss=-log_loss["saving"], leaves="added", weight=0.0, most_error=0.0
        )
        for confidence, is_kept in prunings:
            both = pl.concat([keep(as_leaves, is_root), keep(as_splits, is_kept)]).lazy()
            step_of = pl.col("step") if confidence is None else pl.lit(None, pl.Int64).alias("step")
            summed = both.group_by("root", step_of).agg(pl.col(_FIGURES).sum())
            yield summed.with_columns(
                smoothing=pl.lit(strength, pl.Float64), confidence=pl.lit(confidence, pl.Float64)
            )


def _held_out(copies: Copies, table: NodeTable, hand: Hand) -> pl.DataFrame:
    predictor = Predictor(table)
    return count_endings(predictor, copies.inside(predictor, hand))
