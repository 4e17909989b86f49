"""Scoring a tree against labelled rows, in one streaming pass."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from polars_id3 import dtypes
from polars_id3.model.costs import decide
from polars_id3.model.examples import Examples, labels_of
from polars_id3.model.header import Header
from polars_id3.model.losses import SMALLEST_PROBABILITY
from polars_id3.model.prediction import Predictor
from polars_id3.vectors import number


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


def evaluate(predictor: Predictor, examples: Iterable[Examples]) -> ClassificationReport | RegressionReport:
    if predictor.table.header.is_regression:
        return _regression_report(predictor, examples)
    header = predictor.table.header
    count = len(header.classes)
    pairs: list[pl.DataFrame] = []
    for batch in examples:
        probabilities, label = predictor.probabilities(batch.columns), labels_of(header, batch.target)
        of_actual = probabilities.arr.get(label.fill_null(count), null_on_oob=True).fill_null(0.0)
        scored = pl.DataFrame(
            {
                "actual": batch.target,
                "label": label,
                "predicted": decide(header.costs, probabilities),
                "count": batch.weight,
                "loss": -of_actual.clip(lower_bound=SMALLEST_PROBABILITY).log() * batch.weight,
            }
        )
        pairs = [pl.concat([*pairs, scored]).group_by("actual", "label", "predicted").sum()]
    return _classification_report(header, pairs[0])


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
