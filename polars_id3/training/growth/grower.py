"""The one grower: ID3, C4.5 and CART differ only in its settings."""

from __future__ import annotations

import math

import polars as pl

from polars_id3.measures.impurity import TIE
from polars_id3.training.encoding.dataset import Dataset
from polars_id3.training.growth.leaf_budget import LeafBudget
from polars_id3.training.growth.progress import Progress
from polars_id3.training.routing.descent import Descent
from polars_id3.training.spec.settings import Settings
from polars_id3.training.splitting.search import C45_SLACK, Splitter
from polars_id3.training.splitting.segments import Limits

_C45_MIN_LEAF = 2


def grow(data: Dataset, settings: Settings, progress: Progress) -> pl.DataFrame:
    """The nodes of the unpruned tree, in breadth-first order."""
    limits = _limits(data, settings)
    descent, splitter = Descent(data, settings), Splitter(data, settings, limits)
    budget = LeafBudget(settings.max_leaves)
    while len(frontier := descent.enter(_may_split(descent, limits) & budget.affords(descent.level))):
        progress.level(descent.depth, frontier)
        splits = splitter.choose(descent.shards, frontier, budget.most_branches(descent.depth))
        if splits.is_empty():
            break
        descent.divide(splits, splitter.counter.counts_behind(splits))
        budget.add(frontier, splits, descent.level)
    return budget.trim(descent.nodes())


def _limits(data: Dataset, settings: Settings) -> Limits:
    min_leaf = settings.min_samples_leaf
    if min_leaf is None and settings.follows_c45:
        min_leaf = _C45_MIN_LEAF
    if min_leaf is None and settings.missing == "fractional":
        # Crumbs of rows could otherwise be split without end.
        min_leaf = min(1.0, data.lightest)
    return Limits(min_leaf or 0.0, follows_c45=settings.follows_c45)


def _may_split(descent: Descent, limits: Limits) -> pl.Series:
    level, settings = descent.level, descent.settings
    weight = level["n_samples"]
    if "class_counts" in level:
        is_mixed = weight - level["class_counts"].arr.max() > (C45_SLACK if settings.follows_c45 else 0)
    else:
        is_mixed = level["impurity"] > 0
    least = max(settings.min_samples_split or 0, 2 * limits.min_leaf) * (1 - 100 * TIE)
    return is_mixed & (weight >= (math.inf if descent.depth == settings.max_depth else least))
