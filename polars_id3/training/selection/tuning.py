"""Fitting roots in the way that their own folds find best."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import polars as pl

from polars_id3.model.beliefs import believed
from polars_id3.model.table import NodeTable
from polars_id3.training.growth.descent import Roots
from polars_id3.training.growth.finishing import node_table
from polars_id3.training.growth.grower import replay
from polars_id3.training.growth.plans import Plan
from polars_id3.training.growth.progress import Progress
from polars_id3.training.pruning.building import build
from polars_id3.training.selection.choosing import best_trials
from polars_id3.training.selection.dealing import deal
from polars_id3.training.selection.folds import Folds
from polars_id3.training.selection.trials import Menu, try_all
from polars_id3.training.spec.frames import SIZE
from polars_id3.training.spec.options import Options
from polars_id3.vectors import positions

FOLDS = 5


@dataclass(frozen=True)
class Fitted:
    """A table in which some roots have their finished trees."""

    table: NodeTable
    roots: pl.Series
    settings: dict[str, object]
    """How they were made, as far as that is the same for all."""


def tuned(roots: Roots, menu: Menu, options: Options, progress: Progress) -> Iterator[Fitted]:
    """The wanted roots, those that chose alike together."""
    data, choices = roots.level.forest.data, _cross_validated(roots, menu, options, progress)
    for grower, confidence in (
        choices.filter(roots.wanted).select("grower", "confidence").unique().sort(pl.all()).rows()
    ):
        prune = "cost_complexity" if confidence is None else "pessimistic"
        settings = replace(menu.growers[grower], prune=prune, confidence=confidence)
        wanted = roots.wanted & (choices["grower"] == grower) & choices["confidence"].eq_missing(confidence)
        own = replace(Roots.of(data, settings), wanted=wanted)
        nodes = build(
            own, options, progress, choices["ccp_alpha"].fill_null(0.0) if confidence is None else None
        )
        if (
            data.header.by
            and len(menu.growers) > 1
            and settings.criterion == "gini"
            and options.criterion is None
        ):
            # Other groups may have chosen entropy, and a table has one measure of impurity.
            own = replace(Roots.of(data, replace(settings, criterion="gain")), wanted=wanted)
            nodes = replay(own, Plan(nodes, nodes["node_id"]))
        table = believed(node_table(own.level.forest, nodes, choices["smoothing"]))
        strengths = choices.filter(wanted).select("ccp_alpha", "smoothing")
        shared = {each.name: each[0] for each in strengths if each.n_unique() == 1}
        yield Fitted(table, wanted, vars(settings) | shared | {"smoothing": shared.get("smoothing") or None})


def _cross_validated(roots: Roots, menu: Menu, options: Options, progress: Progress) -> pl.DataFrame:
    """The best trial of each root, in order. A root too small for any is not pruned."""
    forest = roots.level.forest
    data, count = forest.data, len(forest.roots)
    hands = deal(roots.entered(), data.searched, FOLDS, options.seed)
    trials = try_all(Folds(data, hands, FOLDS, count, roots.depth), menu, options, progress)
    untried = pl.DataFrame({"root": positions(count)}).with_columns(
        grower=0,
        smoothing=pl.lit(menu.smoothings[0], pl.Float64),
        confidence=pl.lit(None, pl.Float64),
        ccp_alpha=0.0,
    )
    if trials.is_empty():
        return untried
    cases = forest.roots[SIZE] * (menu.folds / FOLDS)
    best = best_trials(trials, cases, menu.leaf_penalty / (FOLDS - 1), options)
    return pl.concat([best, untried.join(best, on="root", how="anti")]).sort("root")
