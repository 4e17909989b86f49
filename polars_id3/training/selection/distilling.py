"""Distillation: a tree that is grown on a teacher's beliefs too, and counted on the real rows alone."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from polars_id3.measures.impurity import TIE
from polars_id3.model.beliefs import estimates, with_estimates
from polars_id3.model.shape import joined
from polars_id3.training.encoding.dataset import Dataset
from polars_id3.training.growth.descent import Roots
from polars_id3.training.growth.finishing import node_table
from polars_id3.training.growth.grower import replay
from polars_id3.training.growth.objective import Objective
from polars_id3.training.growth.plans import Plan, keeping_branches
from polars_id3.training.growth.progress import Progress
from polars_id3.training.pruning.building import build
from polars_id3.training.pruning.penalised import tree_losses
from polars_id3.training.routing.levels import Forest
from polars_id3.training.selection.samples import Cases, gathered
from polars_id3.training.selection.teaching import TREES, Lesson, made_up_counts, teach
from polars_id3.training.selection.tuning import Fitted
from polars_id3.training.spec.frames import SIZE, TARGET, WEIGHT
from polars_id3.training.spec.options import Options
from polars_id3.vectors import chain, divide, filled, named, only_where, positions, recast, spread

FEWEST_CASES, MOST_CASES, MOST_CLASSES = 10, 13_000, 100
MADE_UP_SHARE = 0.8
"""Of the student's weight."""
LEAF_PENALTY = 0.3
BITS_WEIGHT = 0.05
"""What a bit of log loss counts for beside an error, so that a split that only changes a rate can stay."""
SMOOTHING = 1.0
_LEAST_PROBABILITY = 0.05
_KEEP_LABEL = 3


def gains_from_distilling(roots: Roots, options: Options) -> pl.Series:
    """For each root, whether it has few enough cases to gain, and enough to teach."""
    forest = roots.level.forest
    data, cases = forest.data, forest.roots[SIZE]
    is_countable = data.is_importance or data.census.whole_weights
    suits = is_countable and not options.is_regression and forest.criterion.labels <= MOST_CLASSES
    return cases.is_between(FEWEST_CASES, MOST_CASES) & forest.roots["classes"].gt(1) & suits


def distilled(roots: Roots, options: Options, progress: Progress) -> Iterator[Fitted]:
    """The wanted roots, as many at a time as fit."""
    forest = roots.level.forest
    data, sizes = forest.data, recast(forest.roots[SIZE], pl.Int64)
    cells = only_where(roots.wanted, (sizes * TREES + made_up_counts(sizes)) * len(data.codings))
    batch = cells.cum_sum() // (4 * data.cells_at_once)
    for each in batch.filter(roots.wanted).unique(maintain_order=True):
        own = replace(roots, wanted=roots.wanted & (batch == each))
        with gathered(own.entered(), options) as cases:
            lesson = teach(cases, progress)
            student, nodes, forms = _student(forest, _student_rows(cases, lesson), options, progress)
        yield _counted(own, student, nodes, lesson, forms)


def _student_rows(cases: Cases, lesson: Lesson) -> Dataset:
    """The cases, then a row for each class of each made-up row. Only the cases count toward size limits."""
    flat, count = lesson.probabilities.reshape((-1,)), len(cases.rows)
    at, label = divide(positions(len(flat)), len(flat) // len(lesson.root))
    # An unlikely class is kept only now and then, with more weight, which leaves every expected count alone.
    present = lesson.probabilities.arr.eval((pl.element() > 0).cum_sum()).reshape((-1,))
    is_kept = cases.draw(_KEEP_LABEL, lesson.place[at], present) * _LEAST_PROBABILITY < flat
    at, label, share = (
        each.filter(is_kept) for each in (at, label, flat.clip(lower_bound=_LEAST_PROBABILITY))
    )
    cases_a_row = (cases.sizes / made_up_counts(cases.sizes))[lesson.root] * cases.rows[WEIGHT][lesson.base]
    examples = named(
        target=chain([cases.rows[TARGET], recast(label, pl.UInt16)]),
        weight=chain([cases.rows[WEIGHT] * (1 - MADE_UP_SHARE), share * cases_a_row[at] * MADE_UP_SHARE]),
        size=chain([filled(1.0, count, pl.Float64), filled(0.0, len(at), pl.Float64)]),
    )
    rows = {feature: chain([positions(count), row[at]]) for feature, row in lesson.rows.items()}
    data = cases.sample(chain([cases.rows["root"], lesson.root[at]]), len(cases.sizes), rows, examples)
    return replace(data, is_importance=True)


def _student(
    real: Forest, data: Dataset, options: Options, progress: Progress
) -> tuple[Forest, pl.DataFrame, set[str]]:
    """Under a limit on depth, a branch for each value may say more than two can: both are tried."""
    settings = replace(real.settings, prune=None, min_samples_leaf=real.settings.min_samples_leaf or 1)
    forms = [settings.nominal_split]
    has_choice = any(
        data.codings[i].feature.nominal and len(data.codings[i].values) > 2 for i in data.searched
    )
    if has_choice and settings.lookahead and options.max_leaves is None and options.nominal_split is None:
        forms.append("multiway")
    count, trees, losses = len(data.codings[0].values), [], []
    for form in forms:
        roots = Roots.of(data, replace(settings, nominal_split=form))
        forest, objective = roots.level.forest, _objective(roots, options)
        trees.append(build(roots, options, progress, objective=objective))
        losses.append(tree_losses(trees[-1].with_columns(loss=objective.as_leaves(forest, trees[-1])), count))
    is_first = losses[0] <= losses[-1] * (1 + TIE)
    chosen = [is_first, ~is_first][: len(forms)]
    return (
        forest,
        joined(trees, chosen, 1),
        {form for form, marks in zip(forms, chosen, strict=True) if marks.any()},
    )


def _objective(roots: Roots, options: Options) -> Objective:
    """The penalty is a share of the heaviest case, or each case of a rare, costly class would get a leaf."""
    figures = roots.level.forest.roots
    penalty = filled(LEAF_PENALTY, len(figures), pl.Float64)
    if "tilt" in figures:
        penalty *= figures["tilt"].arr.max()
    return (
        Objective(penalty, 0.0, 0.5)
        if options.scoring == "log_loss"
        else Objective(penalty, 1.0, BITS_WEIGHT)
    )


def _counted(roots: Roots, student: Forest, nodes: pl.DataFrame, lesson: Lesson, forms: set[str]) -> Fitted:
    """The student's tests with the real rows' counts. It keeps its beliefs, unless `smoothing` is given."""
    forest, count = roots.level.forest, len(lesson.smoothing)
    wanted, given = positions(len(roots.wanted)).filter(roots.wanted), forest.settings.smoothing
    plan = keeping_branches(nodes.with_columns(feature=pl.col("feature") + roots.depth - 1))
    real = replay(roots, Plan(plan, plan["node_id"], spread(wanted, positions(count) + 1, len(roots.wanted))))
    strengths = lesson.smoothing if given is None else filled(float(given), count, pl.Float64)
    table = node_table(forest, real, spread(wanted, strengths, len(roots.wanted), 0.0))
    belief = estimates(table)
    if given is None:
        taught = estimates(node_table(student, nodes, filled(SMOOTHING, count, pl.Float64)))
        belief = chain([taught, belief])[real["source"].fill_null(positions(len(real)) + len(nodes))]
    settings = vars(forest.settings) | {
        "prune": None,
        "nominal_split": min(forms) if len(forms) == 1 else None,
        "smoothing": strengths[0] if strengths.n_unique() == 1 else None,
        "distilled": {"trees": TREES, "leaf_penalty": LEAF_PENALTY},
    }
    return Fitted(with_estimates(table, belief), roots.wanted, settings)
