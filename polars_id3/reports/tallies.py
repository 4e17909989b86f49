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
from polars_id3.model.examples import Examples, labels_of
from polars_id3.model.header import Header
from polars_id3.model.losses import SMALLEST_PROBABILITY
from polars_id3.model.prediction import Predictor
from polars_id3.model.table import NodeTable
from polars_id3.reports.pooling import Pool, pooled, summed
from polars_id3.threads import parallel_stream
from polars_id3.vectors import find, named, number, positions, spread, tile

_CELLS_AT_ONCE = 1 << 20
_MOST_SCORES = 1 << 20
_ROWS_AT_ONCE = 1 << 21
_PAIR, _SCORE = ("group", "actual", "predicted"), ("group", "ranked", "score")
_PLACE = ("group", "node", "actual")
_COUNT = pl.col("count")


def tally(predictor: Predictor, examples: Iterable[Examples], positive: int | None = None) -> pl.DataFrame:
    """`positive` is the position of a class to rank in place of the tree's own. No rows, no tally."""
    header = predictor.table.header
    if header.is_regression:
        return pooled(parallel_stream(partial(_errors, predictor), examples), merge)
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
    scores = summed([stacked.drop_nulls("ranked").select(*_SCORE, "count", "hits")], _SCORE)
    # Rows that mix several leaves can each have a score of their own, so past a point scores are rounded.
    for digits in (5, 4, 3):
        if len(scores) > _MOST_SCORES and number(scores["group"].unique_counts().max()) > _MOST_SCORES:
            scores = summed([scores.with_columns(pl.col("score").round_sig_figs(digits))], _SCORE)
    pairs = summed([stacked.drop_nulls("predicted").drop("ranked", "score")], _PAIR)
    return pl.concat([pairs, scores], how="diagonal")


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
        rows = named(group=batch.groups, node=place, actual=batch.target, count=batch.weight)
        if shared is None:
            return rows, pl.DataFrame()
        rows = summed([rows], _PLACE)
        is_kind = pl.col("node") >= len(table.nodes)
        kinds = rows.filter(is_kind).with_columns(kind=pl.col("node") - len(table.nodes))
        kinds = kinds.with_columns(node=shared.starts["node"][kinds["kind"]])
        mixtures = (each for parts in shared.parts() for each in shared.mixtures(parts, table.probabilities))
        scored = (
            score(kinds.join(named(kind=kind, source=positions(len(kind))), on="kind"), mixed)
            for kind, mixed in mixtures
        )
        return rows.filter(~is_kind), pooled(scored, merge)

    def score_nodes(rows: pl.DataFrame) -> pl.DataFrame:
        nodes = rows["node"].unique(maintain_order=True)
        return score(rows.with_columns(source=find(nodes, rows["node"])), table.probabilities[nodes])

    # With many nodes and classes, the rows of one batch have too few repeats to be worth adding up.
    whole, waiting = Pool(lambda parts: summed(parts, _PLACE) if parts[1:] else parts[0]), []
    for rows, scored in parallel_stream(count, examples):
        waiting.append(rows)
        if sum(map(len, waiting)) > _ROWS_AT_ONCE:
            whole.add(summed(waiting, _PLACE))
            waiting.clear()
        yield scored
    if waiting:
        whole.add(summed(waiting, _PLACE))
    if len(counted := whole.total()):
        slices = counted.sort("node").iter_slices(max(1, _CELLS_AT_ONCE // len(table.header.classes)))
        yield from parallel_stream(score_nodes, slices)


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
    return pl.concat([summed([pairs], _PAIR), scores.select(*_SCORE, "count", "hits")], how="diagonal")


def _scores_of_every_class(rows: pl.DataFrame, beliefs: pl.Series, classes: int) -> pl.DataFrame:
    """Every row counts under its score for each class, and is a hit under that for its own."""
    alike = rows.with_row_index().group_by("group", "source").agg(_COUNT.sum(), "index")
    members = alike.select("index").with_row_index("owner").explode("index")
    owner = spread(members["index"], members["owner"], len(rows), 0)
    hits = named(cell=owner * classes + rows["ranked"], hits=rows["count"]).drop_nulls()
    each = positions(len(alike) * classes) // classes
    return named(
        group=alike["group"][each],
        ranked=tile(positions(classes), len(alike)),
        score=beliefs[alike["source"]].reshape((-1,)),
        count=alike["count"][each],
        hits=spread(hits["cell"], hits["hits"], len(each), 0.0),
    )
