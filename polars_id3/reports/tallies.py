"""What the metrics need to know of labelled rows, as a small frame that merges with others like it.

A regression's tally has a row for each `group`. A classifier's has two kinds of row: one for each
pair of `actual` and `predicted` class, and one for each `score` given to a `ranked` class.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import polars as pl

from polars_id3.measures.moments import moments, pooled_moments
from polars_id3.model.costs import cost_of, decide
from polars_id3.model.examples import Examples, each_batch, labels_of
from polars_id3.model.header import Header
from polars_id3.model.losses import SMALLEST_PROBABILITY
from polars_id3.model.prediction import Predictor
from polars_id3.model.table import NodeTable
from polars_id3.reports.pooling import Pool, pooled, summed
from polars_id3.vectors import find, named, number, positions, tile

_CELLS_AT_ONCE = 1 << 20
_MOST_SCORES = 1 << 20
_KEYS = ("group", "actual", "predicted", "ranked", "score")
_PLACE = ("group", "node", "actual")
_COUNT = pl.col("count")


def tally(predictor: Predictor, examples: Iterable[Examples], positive: int | None = None) -> pl.DataFrame:
    """`positive` is the position of a class to rank in place of the tree's own. No rows, no tally."""
    header = predictor.table.header
    if header.is_regression:
        return pooled(each_batch(partial(_errors, predictor), examples), merge)
    return pooled(_outcomes(predictor, examples, header.positive if positive is None else positive), merge)


def merge(tallies: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """The tally of all the rows behind several tallies."""
    if not any(map(len, tallies)):
        return pl.DataFrame()
    stacked = pl.concat([each for each in tallies if len(each)])
    if "mean" in stacked:
        sums = pl.col("count", "squared_error", "absolute_error").sum()
        span = pl.col("lowest").min(), pl.col("highest").max()
        return stacked.group_by("group").agg(sums, *span, *pooled_moments(_COUNT))
    merged = summed([stacked], _KEYS)
    # Rows that mix several leaves can each have a score of their own, so past a point scores are rounded.
    for digits in (5, 4, 3):
        if len(merged) > _MOST_SCORES and number(merged["group"].unique_counts().max()) > _MOST_SCORES:
            merged = summed([merged.with_columns(pl.col("score").round_sig_figs(digits))], _KEYS)
    return merged


def _errors(predictor: Predictor, batch: Examples) -> pl.DataFrame:
    error = predictor.predictions(batch.columns) - batch.target
    rows = named(
        group=batch.groups,
        target=batch.target,
        count=batch.weight,
        squared_error=error * error * batch.weight,
        absolute_error=error.abs() * batch.weight,
    )
    target = pl.col("target")
    return rows.group_by("group").agg(
        pl.col("count", "squared_error", "absolute_error").sum(),
        target.min().alias("lowest"),
        target.max().alias("highest"),
        *moments(target, _COUNT),
    )


def _outcomes(
    predictor: Predictor, examples: Iterable[Examples], positive: int | None
) -> Iterator[pl.DataFrame]:
    """Rows that end alike share their probabilities, so they are counted first and scored once."""
    table = predictor.table
    score = partial(_scored, table.header, positive, _majorities(table))

    def count(batch: Examples) -> tuple[pl.DataFrame, pl.DataFrame]:
        place, shared = predictor.places(batch.columns)
        rows = summed(
            [named(group=batch.groups, node=place, actual=batch.target, count=batch.weight)], _PLACE
        )
        if shared is None:
            return rows, pl.DataFrame()
        is_kind = pl.col("node") >= len(table.nodes)
        kinds = rows.filter(is_kind).with_columns(kind=pl.col("node") - len(table.nodes))
        kinds = kinds.with_columns(node=shared.starts["node"][kinds["kind"]])
        mixtures = (each for parts in shared.parts() for each in shared.mixtures(parts, table.probabilities))
        scored = (
            score(kinds.join(named(kind=kind, source=positions(len(kind))), on="kind"), mixed)
            for kind, mixed in mixtures
        )
        return rows.filter(~is_kind), pooled(scored, merge)

    whole = Pool(partial(summed, keys=_PLACE))
    for counted, scored in each_batch(count, examples):
        whole.add(counted)
        yield scored
    if len(counted := whole.total()):
        for some in counted.sort("node").iter_slices(max(1, _CELLS_AT_ONCE // len(table.header.classes))):
            nodes = some["node"].unique(maintain_order=True)
            yield score(some.with_columns(source=find(nodes, some["node"])), table.probabilities[nodes])


def _majorities(table: NodeTable) -> pl.Series:
    """For each node, the commonest class among its group's training rows; above the groups, among its own."""
    root = table.nodes["node_id"].zip_with(table.nodes["depth"] < len(table.header.by), table.group_root)
    roots = root.unique().sort()
    return decide(None, table.counts[roots])[find(roots, root)]


def _scored(
    header: Header, positive: int | None, majorities: pl.Series, rows: pl.DataFrame, beliefs: pl.Series
) -> pl.DataFrame:
    """The tally of rows whose probabilities stand at `source` in `beliefs`."""
    classes, source, label = len(header.classes), rows["source"], labels_of(header, rows["actual"])
    predicted = decide(header.costs, beliefs).cast(pl.UInt32)[source]
    of_actual = beliefs.reshape((-1,))[source * classes + label].fill_null(0.0)
    rows = rows.with_columns(predicted=predicted, ranked=label, score=of_actual)
    if positive is None:
        brier = ((beliefs * beliefs).arr.sum()[source] - of_actual**2) + (1 - of_actual) ** 2
        scores = _scores_of_every_class(rows, beliefs, classes)
    else:
        score, is_positive = beliefs.arr.get(positive)[source], label.eq_missing(positive)
        brier = (score - is_positive.cast(pl.Float64)) ** 2
        scores = rows.select(
            "group", "count", ranked=pl.lit(positive, pl.UInt32), score=score, hits=_COUNT * is_positive
        )
    pairs = rows.select(
        *("group", "actual", "predicted", "count"),
        hits=_COUNT * label.eq_missing(predicted),
        baseline_hits=_COUNT * label.eq_missing(majorities[rows["node"]]),
        log_loss=_COUNT * -of_actual.clip(lower_bound=SMALLEST_PROBABILITY).log(),
        brier=_COUNT * brier,
        cost=_COUNT * cost_of(header.costs, label, predicted),
    )
    both = summed([pairs], ("group", "actual", "predicted")), summed([scores], ("group", "ranked", "score"))
    return pl.concat(both, how="diagonal").select(*_KEYS, pl.exclude(_KEYS))


def _scores_of_every_class(rows: pl.DataFrame, beliefs: pl.Series, classes: int) -> pl.DataFrame:
    """Every row counts under its score for each class, and is a hit under that for its own."""
    alike = rows.group_by("group", "source").agg(_COUNT.sum())
    counts = alike[positions(len(alike) * classes) // classes].select(
        "group",
        ranked=tile(positions(classes), len(alike)),
        score=beliefs[alike["source"]].reshape((-1,)),
        count="count",
        hits=0.0,
    )
    hits = rows.drop_nulls("ranked").select("group", "ranked", "score", count=0.0, hits="count")
    return pl.concat([counts, hits])
