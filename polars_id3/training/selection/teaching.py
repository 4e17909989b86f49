"""The teacher of a distilled tree: a bag of smoothed trees, and the made-up rows that it labels."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import polars as pl

from polars_id3.model.beliefs import believed, estimates
from polars_id3.model.prediction import Predictor
from polars_id3.model.shape import sum_by
from polars_id3.model.table import NodeTable
from polars_id3.training.encoding.dataset import Dataset
from polars_id3.training.growth.descent import Roots
from polars_id3.training.growth.finishing import node_table
from polars_id3.training.growth.progress import Progress
from polars_id3.training.pruning.building import build
from polars_id3.training.selection.samples import Cases
from polars_id3.training.spec.frames import TARGET, WEIGHT
from polars_id3.training.spec.options import Options
from polars_id3.training.spec.settings import PRESETS
from polars_id3.vectors import (
    chain,
    filled,
    indicator,
    positions,
    previous,
    recast,
    run_ends,
    run_index,
    run_lengths,
    spread,
)

TREES = 30
STRENGTHS = (1.0, 3.0, 10.0, 30.0, 100.0)
SWAP_SHARE = 0.3
"""Of a made-up row's cells, the share that comes from other rows of its class."""
FEWEST_MADE_UP, MOST_MADE_UP_A_CASE, FEWEST_MADE_UP_A_CASE = 5000, 40, 2
_BOOTSTRAP, _SWAP, _DONOR = range(3)


@dataclass(frozen=True)
class Lesson:
    """Made-up rows, and what the teacher believes of them."""

    root: pl.Series
    place: pl.Series
    base: pl.Series
    """The case that each row began as."""
    rows: dict[int, pl.Series]
    """By feature, the case that each row takes its value from."""
    probabilities: pl.Series
    smoothing: pl.Series
    """By root: the strength with the best out-of-bag Brier score."""


def made_up_counts(sizes: pl.Series) -> pl.Series:
    return (
        (sizes * MOST_MADE_UP_A_CASE)
        .clip(upper_bound=FEWEST_MADE_UP)
        .clip(lower_bound=sizes * FEWEST_MADE_UP_A_CASE)
    )


def teach(cases: Cases, progress: Progress) -> Lesson:
    root, place = cases.places(made_up_counts(cases.sizes))
    base = cases.starts[root] + place % cases.sizes[root]
    rows = {feature: _swapped(cases, base, place, feature) for feature in cases.features}
    bags = [_bootstrap(cases, tree) for tree in range(TREES)]
    roots = Roots.of(_bagged(cases, bags), replace(PRESETS["cart"], criterion="gain"))
    forest = roots.level.forest
    nodes = build(roots, Options(), progress)
    teacher, count = believed(node_table(forest, nodes)), len(cases.rows)
    # Each tree places the real cases, and then the made-up rows.
    everyone = {feature: chain([positions(count), row]) for feature, row in rows.items()}
    reached = _reached(cases, teacher, chain([cases.rows["root"], root]), everyone)

    def smoothed(strength: pl.Series) -> pl.Series:
        by_node = strength[nodes["root"] // TREES] * indicator(nodes["depth"] > 1, pl.Float64)
        return estimates(teacher.with_nodes(teacher.nodes.with_columns(smoothing=by_node)))

    unseen = [indicator(spread(bag, False, count, True, pl.Boolean), pl.Float64) for bag in bags]
    scores = [
        _brier(
            cases,
            smoothed(filled(each, len(cases.sizes), pl.Float64)),
            [at.head(count) for at in reached],
            unseen,
        )
        for each in STRENGTHS
    ]
    best = pl.select(pl.concat_arr([score.round_sig_figs(9) for score in scores]).arr.arg_min()).to_series()
    smoothing = pl.Series(STRENGTHS)[best]
    belief = smoothed(smoothing)
    votes = reduce(add, (belief[at.slice(count)] for at in reached))
    return Lesson(root, place, base, rows, votes / votes.arr.sum(), smoothing)


def _swapped(cases: Cases, base: pl.Series, place: pl.Series, feature: int) -> pl.Series:
    if feature not in cases.data.searched:
        return base
    ends = run_ends(cases.rows["root"]) | run_ends(cases.rows[TARGET])
    sizes, run = run_lengths(ends), run_index(ends)[base]
    column = filled(cases.data.searched.index(feature), len(place), pl.UInt32)
    donor = previous(sizes.cum_sum())[run] + recast(cases.draw(_DONOR, place, column) * sizes[run], pl.UInt32)
    return donor.zip_with(cases.draw(_SWAP, place, column) < SWAP_SHARE, base)


def _bootstrap(cases: Cases, tree: int) -> pl.Series:
    """As many cases as each root has, drawn from them with replacement."""
    root = cases.rows["root"]
    drawn = cases.draw(
        _BOOTSTRAP, positions(len(root)) - cases.starts[root], filled(tree, len(root), pl.UInt32)
    )
    return cases.starts[root] + recast(drawn * cases.sizes[root], pl.UInt32)


def _bagged(cases: Cases, bags: list[pl.Series]) -> Dataset:
    """The teacher believes what the rows say. Class weights, costs and constraints are for its student."""
    row = chain(bags)
    copy = chain([cases.rows["root"][bag] * TREES + tree for tree, bag in enumerate(bags)])
    examples = cases.rows[row][:, [TARGET] if (cases.rows[WEIGHT] == 1).all() else [TARGET, WEIGHT]]
    data = cases.sample(copy, len(cases.sizes) * TREES, dict.fromkeys(cases.features, row), examples)
    return replace(data, header=replace(data.header, class_weight=None, costs=None, monotone=()))


def _reached(
    cases: Cases, teacher: NodeTable, root: pl.Series, rows: dict[int, pl.Series]
) -> list[pl.Series]:
    """For each tree of the bag, the node where each row ends."""
    predictor, codings, shard = Predictor(teacher), cases.data.codings, cases.data.shards.only
    assert shard is not None
    columns = [
        shard.values(i, codings[i], rows[i])
        for i in cases.features
        if codings[i].feature.name in predictor.names
    ]
    return [predictor.nodes([root * TREES + tree, *columns]) for tree in range(TREES)]


def _brier(cases: Cases, belief: pl.Series, reached: list[pl.Series], unseen: list[pl.Series]) -> pl.Series:
    """For each root, the score of each case under the trees that were grown without it."""
    votes = reduce(add, unseen)
    mean = reduce(add, (belief[at] * is_unseen for at, is_unseen in zip(reached, unseen, strict=True))) / (
        votes + 1e-300
    )
    own = mean.arr.get(cases.rows[TARGET])
    return sum_by(
        cases.rows["root"], ((mean * mean).arr.sum() - own * 2) * cases.rows[WEIGHT], len(cases.sizes)
    )
