"""A fit from end to end: check, encode, grow, prune, and write the node table."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, replace
from functools import partial

from polars_id3.errors import ID3Error
from polars_id3.model.header import Notes
from polars_id3.model.losses import pruned_on
from polars_id3.model.pruning import by_cost_complexity
from polars_id3.model.table import NodeTable
from polars_id3.sources import Frame, schema_of
from polars_id3.training.encoding.dataset import Dataset, open_dataset
from polars_id3.training.encoding.folds import deal_folds
from polars_id3.training.growth.finishing import node_table, place_thresholds
from polars_id3.training.growth.grower import grow
from polars_id3.training.growth.progress import Progress
from polars_id3.training.pruning.pessimistic import collapse, prune_pessimistically
from polars_id3.training.pruning.selecting import CONFIDENCES, best_trial, try_prunings
from polars_id3.training.spec.options import Options
from polars_id3.training.spec.roles import as_partitions, assign_roles
from polars_id3.training.spec.settings import PRESETS, Settings, settings_for

# The ways of growing that "auto" tries: a preset, and what to change in it.
_AUTO_GROWERS: tuple[tuple[str, dict[str, str]], ...] = (
    ("cart", {"criterion": "gain_ratio"}),
    ("cart", {"criterion": "gain"}),
    ("cart", {}),
    ("c45", {}),
)


def fit_table(source: Frame | Sequence[Frame], target: str, options: Options) -> NodeTable:
    partitions = as_partitions(source)
    roles = assign_roles(partitions, target, options)
    if options.validation is not None and target not in schema_of(options.validation):
        raise ID3Error(f"target {target!r} is not a column of the validation frame")
    algorithm = options.algorithm
    if algorithm == "auto":
        growers = list(
            dict.fromkeys(
                settings_for(options, replace(PRESETS[name], prune="cv", **way))
                for name, way in _AUTO_GROWERS
            )
        )
    else:
        growers = [settings_for(options, PRESETS[algorithm])]
    settings = growers[0]
    # C4.5 has to see every distinct value, which buckets would only delay.
    levels = None if settings.follows_c45 else settings.max_depth
    with (
        open_dataset(partitions, roles, options, levels=levels) as data,
        closing(Progress(options.progress)) as progress,
    ):
        if settings.prune == "cv":
            dealt = deal_folds(data, options.seed)
            confidences = CONFIDENCES if algorithm == "auto" and not roles.is_regression else ()
            trials = [
                t
                for grower in growers
                for t in try_prunings(partial(build, progress, options), dealt, grower, confidences)
            ]
            settings = best_trial(trials, data).settings
        table = build(progress, options, data, settings)
    if settings.prune == "reduced_error":
        weight = roles.weight if roles.weight in schema_of(options.validation) else None
        table = pruned_on(table, options.validation, weight)
    recorded = {"algorithm": algorithm} | {
        name: value for name, value in asdict(settings).items() if value is not None
    }
    return replace(table, notes=Notes(recorded, data.skipped, data.census.unlabelled))


def build(progress: Progress, options: Options, data: Dataset, settings: Settings) -> NodeTable:
    """Grow a tree, and prune it in the ways that need no other rows."""
    data = data.counting_cases() if settings.counts_cases else data
    nodes = grow(data, settings, progress)
    if settings.counts_cases:
        nodes = collapse(nodes)
    if settings.ccp_alpha is not None:
        nodes = by_cost_complexity(
            nodes.with_columns(
                risk=nodes["n_samples"] * nodes["impurity"] / nodes["n_samples"][0], is_fixed=False
            ),
            settings.ccp_alpha,
        ).drop("risk", "is_fixed")
    nodes = place_thresholds(data, settings, nodes)
    if settings.prune == "pessimistic":
        nodes = prune_pessimistically(data, settings, nodes)
    return node_table(data, settings, nodes, options)
