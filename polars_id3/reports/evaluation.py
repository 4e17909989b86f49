"""The reports that `evaluate` gives."""

from __future__ import annotations

from dataclasses import dataclass

import polars as pl

from polars_id3 import dtypes
from polars_id3.model.table import NodeTable
from polars_id3.reports.metrics import confusion, metric_names, metrics_table, per_class


class Report:
    """What `evaluate` gives: a `ClassificationReport` or a `RegressionReport`, as the tree's task is.

    The fields of both are declared here, so that a type checker knows them whichever it is.
    """

    n_samples: float
    accuracy: float
    log_loss: float
    macro_f1: float
    roc_auc: float | None
    average_precision: float | None
    brier: float
    baseline_accuracy: float
    cost: float | None
    per_class: pl.DataFrame
    confusion: pl.DataFrame
    rmse: float
    mae: float
    r2: float | None

    def metrics(self) -> dict[str, float | None]:
        """Each metric by name, as in the columns of `cross_validate`."""
        names = metric_names(isinstance(self, RegressionReport), getattr(self, "cost", None) is not None)
        return {name: getattr(self, name) for name in names}


@dataclass(frozen=True, eq=False)
class ClassificationReport(Report):
    """How well a tree predicts classes. Counts are weights.

    `roc_auc`, `average_precision` and `brier` set the positive class against all others. Without one,
    the first two are means over the classes that occur, and `brier` is summed over all classes.
    """

    n_samples: float
    accuracy: float
    log_loss: float
    """In nats, with probabilities kept above 1e-15."""
    macro_f1: float
    roc_auc: float | None
    """None unless there are rows both in the class and out of it."""
    average_precision: float | None
    """None unless there are rows in the class."""
    brier: float
    baseline_accuracy: float
    """That of always predicting the commonest class in training, within each group of a grouped tree."""
    cost: float | None
    """The mean for a row; None unless the tree was fitted with `costs`."""
    per_class: pl.DataFrame
    """`class`, `precision`, `recall`, `f1` and `support`."""
    confusion: pl.DataFrame
    """`actual`, `predicted` and `count`, for each pair that occurs."""

    def __repr__(self) -> str:
        names = dtypes.show(self.per_class["class"])
        width = max(5, *map(len, names))
        cost = "" if self.cost is None else f", cost {self.cost:.4g} a row"
        lines = [
            f"accuracy {self.accuracy:.4f}, log loss {self.log_loss:.4f}, on {self.n_samples:,.10g} rows",
            f"baseline accuracy {self.baseline_accuracy:.4f}, ROC AUC {_shown(self.roc_auc)}, "
            f"average precision {_shown(self.average_precision)}, Brier {self.brier:.4f}{cost}",
            f"{'class':<{width}}  precision  recall      f1     support",
        ]
        for name, (_, precision, recall, f1, support) in zip(names, self.per_class.iter_rows(), strict=True):
            lines.append(f"{name:<{width}}  {precision:9.4f}  {recall:6.4f}  {f1:6.4f}  {support:10,.10g}")
        return "\n".join(lines)


@dataclass(frozen=True)
class RegressionReport(Report):
    """How well a tree predicts a quantity."""

    n_samples: float
    rmse: float
    mae: float
    r2: float | None
    """None where the target does not vary, as in a single row."""

    def __repr__(self) -> str:
        return (
            f"RMSE {self.rmse:.6g}, MAE {self.mae:.6g}, R² {_shown(self.r2)}, on {self.n_samples:,.10g} rows"
        )


def report(table: NodeTable, tallied: pl.DataFrame) -> Report:
    """The report on a tally of one group."""
    figures = metrics_table(table, tallied).drop("group").row(0, named=True)
    if table.header.is_regression:
        return RegressionReport(**figures)
    pairs = confusion(table.header, tallied)
    figures.setdefault("cost")
    return ClassificationReport(
        **figures,
        per_class=per_class(pairs).drop("group").sort("class"),
        confusion=pairs.select("actual", "predicted", "count").sort("actual", "predicted"),
    )


def _shown(metric: float | None) -> str:
    return "undefined" if metric is None else f"{metric:.4f}"
