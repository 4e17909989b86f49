"""Finding the features of many values that say no more about the target than chance would."""

from __future__ import annotations

from dataclasses import replace

import polars as pl

from polars_id3.model.shape import sum_by
from polars_id3.training.encoding.dataset import Dataset
from polars_id3.training.growth.descent import Roots
from polars_id3.training.routing.router import route, splits_on
from polars_id3.training.spec.frames import SIZE, WEIGHT
from polars_id3.training.spec.settings import PRESETS
from polars_id3.vectors import filled

MANY_VALUES = 20
STANDARD_ERRORS = 3.0


def noise_features(data: Dataset) -> dict[int, pl.Series]:
    """For each such feature, the roots in whose rows it is noise.

    A branch for each of m random values explains a share of n cases' Gini impurity or variance.
    That share times n - 1 has a mean of m - 1, and a variance of about twice that or less.
    """
    suspects = [
        i for i in data.searched if data.codings[i].feature.nominal and data.codings[i].width > MANY_VALUES
    ]
    if not suspects:
        return {}
    untilted = replace(data, header=replace(data.header, class_weight=None, costs=None))
    frontier = Roots.of(untilted, replace(PRESETS["id3"], criterion="gini")).entered()
    roots, count, found = frontier.nodes, len(frontier.nodes), {}
    for feature in suspects:
        values = route(frontier, splits_on(feature, count), 0).nodes
        freedom = sum_by(values["root"], filled(1.0, len(values), pl.Float64), count) - 1
        left = sum_by(values["root"], values[WEIGHT] * values["impurity"], count)
        explained = (1 - left / (roots[WEIGHT] * roots["impurity"])).fill_nan(0.0) * (roots[SIZE] - 1)
        found[feature] = (freedom + 1 >= MANY_VALUES) & (
            explained < freedom + (freedom * 2).sqrt() * STANDARD_ERRORS
        )
    return found
