"""Fitting every root of a dataset: as the options say, by cross-validation, or as "auto" sees fit."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from polars_id3.model.beliefs import believed
from polars_id3.model.shape import joined
from polars_id3.model.table import NodeTable
from polars_id3.training.encoding.dataset import Dataset
from polars_id3.training.growth.descent import Roots
from polars_id3.training.growth.finishing import node_table
from polars_id3.training.growth.progress import Progress
from polars_id3.training.pruning.building import build
from polars_id3.training.selection.distilling import distilled, gains_from_distilling
from polars_id3.training.selection.noise import noise_features
from polars_id3.training.selection.trials import Menu
from polars_id3.training.selection.tuning import FOLDS, Fitted, tuned
from polars_id3.training.spec.frames import SIZE
from polars_id3.training.spec.options import Options
from polars_id3.training.spec.settings import PRESETS, Settings, settings_for
from polars_id3.vectors import filled, named

CONFIDENCES = (0.5, 0.25, 0.1, 0.02, 0.002)
SMOOTHINGS = (2.0, 5.0, 12.0, 30.0, 80.0)
AUTO_LOOKAHEAD = 16
LEAF_PENALTY = 0.1
_DEEPEST_AUTO_LOOKAHEAD = 6
"""Lookahead gains nothing on larger trees, and its time grows with the square of their depth."""
_MOST_CASES_A_TAUGHT_LEAF = 200
"""With more for each leaf that is allowed, made-up rows only blur the real ones."""
_CASES_TO_HOLD_OUT = 12_000
""""auto" holds out folds in turn until it has scored about so many cases."""
_AUTO_GROWERS = (
    replace(PRESETS["cart"], criterion="gain", prune="cv"),
    replace(PRESETS["cart"], criterion="gain_ratio", prune="cv"),
    replace(PRESETS["cart"], prune="cv"),
    replace(PRESETS["c45"], prune="cv"),
)


def growers_for(options: Options) -> list[Settings]:
    if options.algorithm != "auto":
        return [settings_for(options, PRESETS[options.algorithm])]
    presets = list(_AUTO_GROWERS)
    if _levels_allowed(options) <= _DEEPEST_AUTO_LOOKAHEAD:
        presets[0] = replace(presets[0], lookahead=AUTO_LOOKAHEAD)
    return list(dict.fromkeys(settings_for(options, preset) for preset in presets))


def fit_dataset(data: Dataset, options: Options, progress: Progress) -> tuple[NodeTable, dict[str, object]]:
    """The tree, and its settings as far as all of its groups share them."""
    growers = growers_for(options)
    roots = Roots.of(data, growers[0])
    if options.algorithm == "auto":
        fitted = list(_automatically(roots, growers, options, progress))
    elif growers[0].prune == "cv":
        fitted = list(tuned(roots, Menu(growers, _smoothings(options), (), FOLDS), options, progress))
    else:
        strengths = (growers[0].ccp_alpha, growers[0].smoothing)
        alpha, smoothing = (
            None if each is None else filled(float(each), len(roots.wanted), pl.Float64) for each in strengths
        )
        return believed(
            node_table(roots.level.forest, build(roots, options, progress, alpha), smoothing)
        ), vars(growers[0])
    nodes = joined([each.table.nodes for each in fitted], [each.roots for each in fitted], roots.depth)
    first = fitted[0].settings
    shared = {
        name: value
        for name, value in first.items()
        if all(each.settings.get(name) == value for each in fitted)
    }
    return fitted[0].table.with_nodes(nodes), shared


def _automatically(
    roots: Roots, growers: list[Settings], options: Options, progress: Progress
) -> Iterator[Fitted]:
    """The roots that are of a size, and that have the same noise, are fitted together."""
    forest = roots.level.forest
    data, noise = forest.data, noise_features(forest.data)
    folds = (_CASES_TO_HOLD_OUT * FOLDS / forest.roots[SIZE]).ceil().clip(1, FOLDS).cast(pl.Int64)
    is_sparse = (forest.roots[SIZE] / _MOST_CASES_A_TAUGHT_LEAF).log(2) <= _levels_allowed(options)
    kinds = named(
        distils=gains_from_distilling(roots, options) & is_sparse,
        folds=folds,
        **{str(i): each for i, each in noise.items()},
    )
    for kind in kinds.unique(maintain_order=True).iter_rows(named=True):
        wanted = kinds.select(
            pl.all_horizontal(pl.col(name) == value for name, value in kind.items())
        ).to_series()
        searched = [feature for feature in data.searched if not kind.get(str(feature))] or data.searched
        own_forest = replace(forest, data=replace(data, searched=searched))
        own = replace(roots, level=replace(roots.level, forest=own_forest), wanted=wanted)
        if kind["distils"]:
            results = distilled(own, options, progress)
        else:
            menu = Menu(
                growers,
                _smoothings(options),
                () if options.is_regression else CONFIDENCES,
                kind["folds"],
                LEAF_PENALTY,
            )
            results = tuned(own, menu, options, progress)
        ignored = [data.codings[feature].feature.name for feature in data.searched if feature not in searched]
        yield from (replace(each, settings=each.settings | {"noise": ignored or None}) for each in results)


def _levels_allowed(options: Options) -> float:
    """The depth of the largest balanced two-way tree within the limits."""
    depths = [options.max_depth, options.max_leaves and (options.max_leaves - 1).bit_length()]
    return min((depth for depth in depths if depth is not None), default=math.inf)


def _smoothings(options: Options) -> tuple[float, ...]:
    is_chosen = options.smoothing is None and (options.algorithm == "auto" or options.scoring == "log_loss")
    return SMOOTHINGS if is_chosen else (float(options.smoothing or 0),)
