"""Fitting every root of a dataset, each in the way that the options name or that its own folds find best."""

from __future__ import annotations

from dataclasses import replace

import polars as pl

from polars_id3.model.beliefs import believed
from polars_id3.model.shape import in_breadth_first_order
from polars_id3.model.table import NodeTable
from polars_id3.training.encoding.dataset import Dataset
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
from polars_id3.training.spec.settings import PRESETS, Settings, settings_for
from polars_id3.vectors import filled, positions

FOLDS = 5
CONFIDENCES = (0.5, 0.25, 0.1, 0.02, 0.002)
SMOOTHINGS = (2.0, 6.0, 20.0, 60.0)
_AUTO_GROWERS = (
    replace(PRESETS["cart"], criterion="gain_ratio", prune="cv"),
    replace(PRESETS["cart"], criterion="gain", prune="cv"),
    replace(PRESETS["cart"], prune="cv"),
    replace(PRESETS["c45"], prune="cv"),
)


def menu_for(options: Options) -> Menu:
    is_auto = options.algorithm == "auto"
    presets = _AUTO_GROWERS if is_auto else (PRESETS[options.algorithm],)
    growers = list(dict.fromkeys(settings_for(options, preset) for preset in presets))
    chooses_smoothing = options.smoothing is None and (is_auto or options.scoring == "log_loss")
    smoothings = SMOOTHINGS if chooses_smoothing else (options.smoothing or 0.0,)
    return Menu(growers, smoothings, CONFIDENCES if is_auto and not options.is_regression else ())


def fit_dataset(data: Dataset, options: Options, progress: Progress) -> tuple[NodeTable, Settings]:
    """The tree, and its settings as far as all of its groups share them."""
    menu = menu_for(options)
    roots = Roots.of(data, menu.growers[0])
    if menu.growers[0].prune != "cv":
        settings, count = menu.growers[0], len(roots.wanted)
        alpha, smoothing = (
            None if each is None else filled(float(each), count, pl.Float64)
            for each in (settings.ccp_alpha, settings.smoothing)
        )
        return believed(
            node_table(roots.level.forest, build(roots, options.start, progress, alpha), smoothing)
        ), settings
    choices = _cross_validated(roots, menu, options, progress)
    ways = choices.select("grower", "confidence").unique().sort("grower", "confidence").rows()
    is_mixed = len({menu.growers[grower].criterion == "gini" for grower, _ in ways}) > 1
    tables = []
    for grower, confidence in ways:
        settings = replace(
            menu.growers[grower],
            prune="cost_complexity" if confidence is None else "pessimistic",
            confidence=confidence,
        )
        wanted = (choices["grower"] == grower) & choices["confidence"].eq_missing(confidence)
        roots = replace(Roots.of(data, settings), wanted=wanted)
        nodes = build(
            roots,
            options.start,
            progress,
            choices["ccp_alpha"].fill_null(0.0) if confidence is None else None,
        )
        if is_mixed and settings.criterion == "gini":  # one table has one measure of impurity
            roots = replace(Roots.of(data, replace(settings, criterion="gain")), wanted=wanted)
            nodes = replay(roots, Plan(nodes, nodes["node_id"]))
        tables.append(node_table(roots.level.forest, nodes, choices["smoothing"]))
    chosen = choices.drop("root").unique()
    if len(chosen) == 1:
        settings = replace(
            settings, ccp_alpha=chosen["ccp_alpha"][0], smoothing=chosen["smoothing"][0] or None
        )
    return believed(_joined(tables)), settings if len(chosen) == 1 else menu.growers[0]


def _cross_validated(roots: Roots, menu: Menu, options: Options, progress: Progress) -> pl.DataFrame:
    """The best trial of each root, in order. A root too small for any is not pruned."""
    forest = roots.level.forest
    data, count, groups = forest.data, len(forest.roots), len(forest.data.header.by)
    hands = deal(roots.entered(), list(range(groups, len(data.codings))), FOLDS, options.seed)
    trials = try_all(Folds(data, hands, FOLDS, count, groups), menu, options.start, progress)
    every = pl.DataFrame({"root": positions(count)})
    untried = every.with_columns(
        grower=0, smoothing=menu.smoothings[0], confidence=pl.lit(None, pl.Float64), ccp_alpha=0.0
    )
    if trials.is_empty():
        return untried
    best = best_trials(trials, forest.roots[SIZE], options.scoring, is_regression=options.is_regression)
    return pl.concat([best, untried.join(best, on="root", how="anti")]).sort("root")


def _joined(tables: list[NodeTable]) -> NodeTable:
    """One tree from several with the same top levels, each of which grew some of the groups."""
    if len(tables) == 1:
        return tables[0]
    top = int((tables[0].nodes["depth"] <= len(tables[0].header.by)).sum())
    source, below, first = positions(top) + 0, [], top
    for index, table in enumerate(tables):
        grown = positions(top).filter(~table.nodes["is_leaf"].head(top))
        source.scatter(grown, grown + index * top)
        moved = (pl.col(name) + (pl.col(name) >= top) * (first - top) for name in ("node_id", "parent_id"))
        below.append(table.nodes.slice(top).with_columns(moved))
        first += len(below[-1])
    tops = pl.concat(table.nodes.head(top) for table in tables)[source]
    return tables[0].with_nodes(in_breadth_first_order(pl.concat([tops, *below], rechunk=True)))
