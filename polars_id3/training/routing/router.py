"""Sending a frontier's parts down its splits, which gives the next level."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, partial

import polars as pl

from polars_id3.errors import ID3Error
from polars_id3.model.shape import sum_by
from polars_id3.training.counting.counts import Leftovers
from polars_id3.training.encoding.coding import Search
from polars_id3.training.encoding.dataset import MAX_CLASS_COUNTS, Dataset
from polars_id3.training.routing import branching, steps
from polars_id3.training.routing.levels import Forest, Frontier, Level, Record
from polars_id3.training.routing.totals import keys_of, merged, recalled, totals_of
from polars_id3.training.spec.criterion import Criterion
from polars_id3.training.spec.frames import KEY, LABEL, RIGHT, ROWS, SIZE, SPLITS, WEIGHT
from polars_id3.training.spec.settings import Settings
from polars_id3.vectors import (
    chain,
    divide,
    filled,
    frame_of,
    keep,
    key_dtype,
    named,
    number,
    or_zero,
    positions,
    recast,
    replaced,
    run_ends,
    run_index,
    spread,
    stack,
)


def top_level(data: Dataset, settings: Settings) -> Level:
    """The one node that holds every row."""
    forest, zero = Forest(data, settings, data.criterion(settings.criterion)), filled(0, 1, pl.UInt32)
    shards = data.shards.map(partial(steps.start, forest.criterion))
    places = named(node_id=zero, parent_id=filled(None, 1, pl.UInt32), depth=zero, root=zero)
    forest, nodes = _described(forest, places, totals_of(forest.criterion, 1, shards), are_roots=True)
    record = Record(nodes, named(child=zero, branch=zero), pl.DataFrame())
    return Level(forest, record, lambda: shards, zero, zero, 1, None, data.amounts)


def route(frontier: Frontier, splits: pl.DataFrame, first_id: int, counted: Leftovers | None = None) -> Level:
    """The level below these SPLITS, whose nodes get the ids from `first_id`."""
    forest, parents = frontier.forest, frontier.nodes
    criterion, step = forest.criterion, _branch_step(frontier, splits)
    shards = cache(partial(frontier.shards.map, step))
    totals = recalled(criterion.labels, step, splits["node"], counted.tables) if counted else None
    totals = totals_of(criterion, step.space, shards()) if totals is None else totals
    if splits["kept"].count():
        totals = _with_empty_branches(criterion, totals, splits, step)

    key, *amounts = totals.get_columns()
    numbers, label = divide(key, criterion.labels)
    ends = run_ends(numbers)
    taken, run = recast(numbers.filter(ends), key_dtype(step.space)), run_index(ends)
    split, branch = (recast(part, pl.UInt32) for part in divide(taken, step.fan_out))
    # A null key is a group like any other.
    settings = forest.settings if frontier.depth >= 0 else replace(forest.settings, missing="branch")
    child = branching.children_of(split, branch, splits, settings)
    known = totals = named(child=child[run], label=label).hstack(amounts)

    n_missing, nulls, shared = filled(0.0, len(splits), pl.Float64), None, None
    if (is_null := branch == 0).any():
        nulls = keep(totals.hstack(named(split=split[run], branch=taken[run])), is_null[run])
        n_missing = sum_by(nulls["split"], nulls[WEIGHT], len(splits))
    if child.has_nulls():
        known, has_child = totals.drop_nulls("child"), child.is_not_null()
        child, branch, split, taken = (each.filter(has_child) for each in (child, branch, split, taken))
    split_of_child = spread(child, split, int(number(child.max())) + 1, 0)
    count, parent, root = len(split_of_child), splits["node"][split_of_child], parents["root"][splits["node"]]
    _check_size(first_id + count, criterion.labels, forest.data.most_class_counts)

    known_gain = filled(None, len(splits), pl.Float64)
    if nulls is not None and len(known) < len(totals):
        totals, shared = branching.share_out(known, keep(nulls, nulls["child"].is_null()), split_of_child)
        known_gain = _known_gain(forest, known, split_of_child, root).set(n_missing == 0, None)
    are_roots = frontier.depth == -1
    places = named(
        node_id=positions(count) + first_id,
        parent_id=parents["node_id"][parent],
        depth=parents["depth"][parent] + 1,
        root=positions(count) if are_roots else root[split_of_child],
    )
    totals = _keyed(criterion, totals, count, has_repeats=shared is not None or count < len(child))
    forest, nodes = _described(forest, places, totals, are_roots=are_roots)
    owners = {name: parents[name][splits["node"]] for name in ("node_id", WEIGHT)}
    made = splits.hstack(named(**owners, root=root, n_missing=n_missing, known_gain=known_gain))
    record = Record(nodes, named(child=child + first_id, branch=branch), made)
    return Level(forest, record, shards, taken, child, step.space, shared, frontier.amounts)


def splits_on(feature: int, nodes: int) -> pl.DataFrame:
    """SPLITS that give every node a branch for each value of a group column."""
    blank = SPLITS.empty().clear(nodes)
    return blank.with_columns(node=positions(nodes), feature=pl.lit(feature, pl.UInt32), is_fixed=True)


def _branch_step(frontier: Frontier, splits: pl.DataFrame) -> steps.TakeBranch:
    codings, feature, nodes = frontier.forest.data.codings, splits["feature"], len(frontier.nodes)
    is_bucketed = pl.Series([coding.search is Search.BUCKETED for coding in codings])[feature]
    for index in set(feature.filter(is_bucketed)):
        if (lone := codings[index].lone_cuts) is not None:  # such a cut runs through no bucket
            is_bucketed &= (feature != index) | ~splits["cut"].is_in(lone.implode()).fill_null(False)
    tests = named(
        is_ordered=pl.Series([not coding.feature.nominal for coding in codings])[feature],
        is_bucketed=is_bucketed,
        feature=feature,
        cut=splits["cut"],
        code=or_zero(splits["code"]),
    )
    fan_outs = pl.Series([c.width if c.feature.nominal else RIGHT + 1 for c in codings], dtype=pl.UInt64)
    split_of = None if len(splits) == nodes else spread(splits["node"], positions(len(splits)), nodes)
    return steps.TakeBranch(tests, split_of, int(number(fan_outs[feature].max())))


def _with_empty_branches(
    criterion: Criterion, totals: pl.DataFrame, splits: pl.DataFrame, step: steps.TakeBranch
) -> pl.DataFrame:
    """A start tree keeps the branches that no row takes."""
    kept, dtype = branching.kept_branches(splits), totals[KEY].dtype
    key = ((recast(kept["split"], dtype) * step.fan_out + kept["branch"]) * criterion.labels).alias(KEY)
    empty = key.filter(~key.is_in(totals[KEY].implode())).to_frame()
    zeros = [
        pl.lit(None if c.name in ("least", "most") else 0, c.dtype).alias(c.name) for c in totals.drop(KEY)
    ]
    return pl.concat([totals, empty.with_columns(zeros)]).sort(KEY)


def _keyed(criterion: Criterion, totals: pl.DataFrame, children: int, *, has_repeats: bool) -> pl.DataFrame:
    """Totals by `child` and `label`, with a key in place of the two."""
    amounts = [each for each in totals if each.name not in ("child", LABEL)]
    keyed = frame_of([keys_of("child", children, criterion.labels, totals), *amounts])
    return merged(criterion, [keyed]) if has_repeats else keyed


def _described(
    forest: Forest, places: pl.DataFrame, totals: pl.DataFrame, *, are_roots: bool
) -> tuple[Forest, pl.DataFrame]:
    figures = forest.criterion.figures(totals, len(places))
    if SIZE not in figures:
        size = figures[ROWS].cast(pl.Float64) if forest.data.is_importance else figures["n_samples"]
        figures = figures.hstack([size.alias(SIZE)])
    if are_roots:
        forest = replace(forest, roots=forest.criterion.roots(figures))
    return forest, places.hstack(
        forest.criterion.measured(figures, forest.tilt(places["root"])).get_columns()
    )


def _known_gain(forest: Forest, known: pl.DataFrame, split_of_child: pl.Series, root: pl.Series) -> pl.Series:
    """For each split, the cost of the parts whose value was known, less their cost in its children."""
    criterion, count, owners = forest.criterion, len(split_of_child), chain([root[split_of_child], root])
    # Each split's known parts together are one more child, after the real ones.
    undivided = replaced(known, "child", (split_of_child[known["child"]] + count).alias("child"))
    totals = _keyed(criterion, stack([known, undivided]), len(owners), has_repeats=True)
    measured = criterion.measured(criterion.figures(totals, len(owners)), forest.tilt(owners))
    cost = measured[WEIGHT] * measured["impurity"]
    return cost.slice(count) - sum_by(split_of_child, cost.head(count), len(root))


def _check_size(nodes: int, labels: int, most: int) -> None:
    if nodes * labels > most:
        raise ID3Error(
            f"a tree of {nodes:,} nodes and {labels:,} classes is too large to store; "
            "limit it with max_depth or min_samples_leaf, or group the rare classes"
            + (", or raise memory_limit to try such trees on folds" if most < MAX_CLASS_COUNTS else "")
        )
