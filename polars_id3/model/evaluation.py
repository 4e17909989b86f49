"""Scoring a tree against labelled rows, in one streaming pass."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import polars as pl

from polars_id3 import dtypes
from polars_id3.errors import ID3Error, suggest
from polars_id3.measures.impurity import majority
from polars_id3.model import matching
from polars_id3.model.header import Feature, Header
from polars_id3.model.prediction import Predictor
from polars_id3.model.pruning import by_reduced_error
from polars_id3.model.table import NodeTable
from polars_id3.sources import Frame, batches, checked_weights, schema_of
from polars_id3.vectors import filled, number, spread

_BATCH_CELLS = 1 << 21
_SMALLEST_PROBABILITY = 1e-15


@dataclass(frozen=True)
class Examples:
    """A batch of labelled rows."""

    columns: Sequence[pl.Series]
    """The predictor's inputs."""
    target: pl.Series
    weight: pl.Series


@dataclass(frozen=True, eq=False)
class ClassificationReport:
    """How well a tree predicts classes. Counts are weights."""

    n_samples: float
    accuracy: float
    log_loss: float
    """In nats, with probabilities kept above 1e-15."""
    per_class: pl.DataFrame
    """`class`, `precision`, `recall`, `f1` and `support`."""
    confusion: pl.DataFrame
    """`actual`, `predicted` and `count`, for each pair that occurs."""

    def metrics(self) -> dict[str, float]:
        macro_f1 = number(self.per_class["f1"].mean())
        return {"accuracy": self.accuracy, "log_loss": self.log_loss, "macro_f1": macro_f1}

    def __repr__(self) -> str:
        names = dtypes.show(self.per_class["class"].cast(dtypes.value_dtype(self.per_class["class"].dtype)))
        width = max(5, *map(len, names))
        lines = [
            f"accuracy {self.accuracy:.4f}, log loss {self.log_loss:.4f}, on {self.n_samples:,.10g} rows",
            f"{'class':<{width}}  precision  recall      f1     support",
        ]
        for name, (_, precision, recall, f1, support) in zip(names, self.per_class.iter_rows(), strict=True):
            lines.append(f"{name:<{width}}  {precision:9.4f}  {recall:6.4f}  {f1:6.4f}  {support:10,.10g}")
        return "\n".join(lines)


@dataclass(frozen=True)
class RegressionReport:
    """How well a tree predicts a quantity."""

    n_samples: float
    rmse: float
    mae: float
    r2: float

    def metrics(self) -> dict[str, float]:
        return {"rmse": self.rmse, "mae": self.mae, "r2": self.r2}

    def __repr__(self) -> str:
        return f"RMSE {self.rmse:.6g}, MAE {self.mae:.6g}, R² {self.r2:.4f}, on {self.n_samples:,.10g} rows"


def labelled(predictor: Predictor, frame: Frame, weight: str | None) -> Iterator[Examples]:
    """A frame's rows that have a target, in batches."""
    header, schema = predictor.table.header, schema_of(frame)
    matching.check_columns(predictor.table.tested_features, schema)
    target_dtype = schema.get(header.target)
    if not (header.is_regression and target_dtype is not None and target_dtype.is_numeric()):
        matching.check_columns([Feature(header.target, header.target_dtype, True)], schema, "target")
    if weight is not None and not (weight in schema and schema[weight].is_numeric()):
        raise ID3Error(f"weight {weight!r} is not a numeric column{suggest(weight, schema)}")
    read_as = pl.Float64() if header.is_regression else dtypes.value_dtype(schema[header.target])
    columns = [
        dtypes.column(header.target).cast(read_as).alias("target"),
        (pl.lit(1.0) if weight is None else dtypes.column(weight).cast(pl.Float64)).alias("weight"),
        *predictor.inputs(),
    ]
    is_empty = True
    names = {header.target, *predictor.names, *([] if weight is None else [weight])}
    for read in batches(frame, names, max(1024, _BATCH_CELLS // (len(columns) + len(header.classes)))):
        batch = read.select(columns)
        batch = batch.filter(dtypes.nan_as_null(batch["target"]).is_not_null())
        batch = batch.filter(checked_weights(batch["weight"], weight or "") > 0)
        if len(batch):
            is_empty = False
            target, weights, *inputs = batch.get_columns()
            yield Examples(inputs, target, weights)
    if is_empty:
        raise ID3Error(f"there are no rows with a value of target {header.target!r} to score")


def evaluate(predictor: Predictor, examples: Iterable[Examples]) -> ClassificationReport | RegressionReport:
    if predictor.table.header.is_regression:
        return _regression_report(predictor, examples)
    header = predictor.table.header
    count = len(header.classes)
    pairs: list[pl.DataFrame] = []
    for batch in examples:
        probabilities, label = predictor.probabilities(batch.columns), _labels(header, batch.target)
        of_actual = probabilities.arr.get(label.fill_null(count), null_on_oob=True).fill_null(0.0)
        scored = pl.DataFrame(
            {
                "actual": batch.target,
                "label": label,
                "predicted": majority(probabilities),
                "count": batch.weight,
                "loss": -of_actual.clip(lower_bound=_SMALLEST_PROBABILITY).log() * batch.weight,
            }
        )
        pairs = [pl.concat([*pairs, scored]).group_by("actual", "label", "predicted").sum()]
    return _classification_report(header, pairs[0])


def _labels(header: Header, target: pl.Series) -> pl.Series:
    stored = pl.Series(header.stored_classes, dtype=pl.String)
    return matching.coder(stored, dtypes.value_dtype(header.target_dtype), target.dtype)(target)


def _classification_report(header: Header, pairs: pl.DataFrame) -> ClassificationReport:
    total, count = number(pairs["count"].sum()), pl.col("count")
    pairs = pairs.with_columns(
        hits=count * pl.col("label").eq_missing(pl.col("predicted")),
        predicted=header.classes[pairs["predicted"]],
    )
    if pairs["actual"].dtype != pairs["predicted"].dtype:
        pairs = pairs.with_columns(pl.col("predicted").cast(pairs["actual"].dtype, strict=False))
    actual = pairs.group_by(pl.col("actual").alias("class")).agg(pl.col("hits").sum(), support=count.sum())
    predicted = pairs.group_by(pl.col("predicted").alias("class")).agg(called=count.sum())
    hits, support, called = (pl.col(name).fill_null(0.0) for name in ("hits", "support", "called"))
    per_class = actual.join(predicted, on="class", how="full", coalesce=True).select(
        "class",
        precision=(hits / called).fill_nan(0.0),
        recall=(hits / support).fill_nan(0.0),
        f1=2 * hits / (support + called),
        support=support,
    )
    return ClassificationReport(
        n_samples=total,
        accuracy=min(1.0, number(pairs["hits"].sum()) / total),
        log_loss=number(pairs["loss"].sum()) / total,
        per_class=per_class.sort("class"),
        confusion=pairs.select("actual", "predicted", "count").sort("actual", "predicted"),
    )


def _regression_report(predictor: Predictor, examples: Iterable[Examples]) -> RegressionReport:
    total = squared = absolute = mean = scatter = 0.0
    for batch in examples:
        error, weight = predictor.predictions(batch.columns) - batch.target, batch.weight
        squared += number((error * error).dot(weight))
        absolute += number(error.abs().dot(weight))
        added = number(weight.sum())
        # Pool the batches' variances; raw squares would cancel under a large offset.
        own_mean = batch.target[0] + number((batch.target - batch.target[0]).dot(weight)) / added
        scatter += number(((batch.target - own_mean) ** 2).dot(weight))
        scatter += (own_mean - mean) ** 2 * total * added / (total + added)
        total += added
        mean += (own_mean - mean) * (added / total)
    r2 = 1 - squared / scatter if scatter else float(squared == 0)
    return RegressionReport(total, math.sqrt(squared / total), absolute / total, r2)


def pruned_on(
    table: NodeTable, validation: Frame, weight: str | None, class_factors: pl.Series | None = None
) -> NodeTable:
    """Reduced-error pruning. The fit's class weights count for the validation rows too."""
    predictor = Predictor(table)
    examples = labelled(predictor, validation, weight)
    if class_factors is not None:
        examples = (
            replace(
                batch, weight=batch.weight * class_factors[_labels(table.header, batch.target)].fill_null(1.0)
            )
            for batch in examples
        )
    return replace(table, nodes=by_reduced_error(table.nodes, node_losses(predictor, examples)))


def node_losses(predictor: Predictor, examples: Iterable[Examples]) -> pl.DataFrame:
    """Each node's loss on the rows that reach it (`as_leaf`), and on those that end there (`stopped`).

    Loss is the weight of wrong classes, or the squared error.
    """
    table = predictor.table
    header, count = table.header, len(table.nodes)
    outcome = table.nodes["prediction"] if header.is_regression else majority(table.counts)
    parent = table.nodes["parent_id"].cast(pl.UInt32)
    predicted, actual = pl.lit(outcome).gather("node"), pl.col("actual")
    loss = pl.col("weight") * (
        (predicted - actual) ** 2 if header.is_regression else predicted.ne_missing(actual)
    )

    def by_node(rows: pl.DataFrame) -> pl.Series:
        sums = rows.select("node", loss=loss).group_by("node").sum()
        return spread(sums["node"], sums["loss"], count, 0.0)

    as_leaf = stopped = filled(0.0, count, pl.Float64)
    for batch in examples:
        target = batch.target if header.is_regression else _labels(header, batch.target)
        for parts in predictor.landings(batch.columns):
            row = parts["row"]
            rows = parts.select("node", actual=target[row], weight=batch.weight[row] * parts["share"])
            stopped, visits = stopped + by_node(rows), []
            while len(rows):
                rows = rows.group_by("node", "actual").sum()
                visits.append(rows)
                rows = rows.with_columns(node=parent[rows["node"]]).drop_nulls("node")
            as_leaf = as_leaf + by_node(pl.concat(visits))
    return pl.DataFrame({"as_leaf": as_leaf, "stopped": stopped})
