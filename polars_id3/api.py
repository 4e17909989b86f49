"""The typed functions behind `frame.id3`. A lazy frame gives a lazy frame, and an eager one an eager one."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar, Unpack

import polars as pl

from polars_id3.dtypes import column
from polars_id3.errors import ID3Error
from polars_id3.model import evaluation, matching
from polars_id3.model.evaluation import ClassificationReport, RegressionReport
from polars_id3.model.prediction import Unseen
from polars_id3.sources import Frame, schema_of
from polars_id3.training.cross_validation import cross_validation_table
from polars_id3.training.fitting import fit_table
from polars_id3.training.gains import gains_table
from polars_id3.training.options import FitOptions, GainsOptions, check_names
from polars_id3.tree import Tree

FrameT = TypeVar("FrameT", pl.DataFrame, pl.LazyFrame)

_WORTH_STREAMING = 20_000


def fit(frame: Frame | Sequence[Frame], target: str, **options: Unpack[FitOptions]) -> Tree:
    """Grow a decision tree. The frame is read once, and need not fit in memory.

    Parameters
    ----------
    frame
        A DataFrame or LazyFrame, or a list of them with one schema.
    target
        The column to predict. Rows where it is null or NaN are left out.
    **options
        `algorithm` is `"id3"`, `"c45"`, `"cart"` or `"auto"`; docs/api.md lists the rest.

    Examples
    --------
    >>> frame = pl.DataFrame({"age": [20, 30, 50, 60], "buys": ["yes", "yes", "no", "no"]})
    >>> fit(frame, target="buys").to_dict()
    {'age': {'<= 40': 'yes', '> 40': 'no'}}
    """
    return Tree(fit_table(frame, target, options))


def gains(
    frame: FrameT,
    target: str,
    *,
    by: str | Sequence[str] | None = None,
    base: float = 2,
    **options: Unpack[GainsOptions],
) -> FrameT:
    """Rank the features by their information gain about the target, best first.

    Parameters
    ----------
    frame, target
        As for `fit`.
    by
        Columns whose groups are ranked separately.
    base
        Of the logarithm: 2 gives bits.
    **options
        `features`, `exclude`, `nominal`, `weight`, `missing`, `max_bins`, `memory_limit` and
        `temp_dir`, as for `fit`. By default null and NaN count as one more value.

    Examples
    --------
    >>> frame = pl.DataFrame({"a": ["u", "v", "u", "v"], "b": [1, 2, 7, 9], "y": ["p", "p", "q", "q"]})
    >>> gains(frame, target="y").select("feature", "gain", "threshold").rows()
    [('b', 1.0, 4.0), ('a', 0.0, None)]
    """
    check_names(options, GainsOptions)
    groups = [by] if isinstance(by, str) else list(by or [])
    return gains_table(frame, target, groups, base, options)  # type: ignore[return-value]


def predict(frame: FrameT, tree: Tree, *, alias: str = "prediction", unseen: Unseen = "stop") -> FrameT:
    """The frame with one more column: each row's prediction, in the target's dtype.

    Parameters
    ----------
    frame
        Needs the columns that the tree tests, in any order.
    tree
        A fitted tree.
    alias
        The new column's name, which the frame must not have yet.
    unseen
        For a value with no branch: `"stop"` at that node and take its prediction, or `"raise"`.

    Examples
    --------
    >>> tree = fit(pl.DataFrame({"x": ["a", "a", "b"], "y": ["p", "p", "q"]}), target="y")
    >>> predict(pl.DataFrame({"x": ["b", "z", None]}), tree)["prediction"].to_list()
    ['q', 'p', 'p']
    """
    _check_scorable(frame, tree, alias=alias)
    return _with_columns(frame, tree.predict_expr(unseen=unseen).alias(alias))


def predict_proba(
    frame: FrameT, tree: Tree, *, alias: str = "probability", unseen: Unseen = "stop"
) -> FrameT:
    """The frame with one more column: a struct with a Float64 field for each class."""
    _check_scorable(frame, tree, alias=alias)
    return _with_columns(frame, tree.proba_expr(unseen=unseen).alias(alias))


def explain(frame: FrameT, tree: Tree, *, node_alias: str = "node_id", rule_alias: str = "rule") -> FrameT:
    """The frame with each row's `node_id` and `rule`, the readable path that decided it.

    Examples
    --------
    >>> tree = fit(pl.DataFrame({"x": ["a", "a", "b"], "y": ["p", "p", "q"]}), target="y")
    >>> explain(pl.DataFrame({"x": ["b"]}), tree).row(0)
    ('b', 2, 'x = b')
    """
    _check_scorable(frame, tree, node_alias=node_alias, rule_alias=rule_alias)
    rule = column(node_alias).map_batches(
        tree._explanations.gather, return_dtype=pl.String, is_elementwise=True
    )
    return _with_columns(frame, tree.node_expr().alias(node_alias), rule.alias(rule_alias))


def evaluate(
    frame: Frame, tree: Tree, *, weight: str | None = None
) -> ClassificationReport | RegressionReport:
    """Score a tree on the rows that have a target, in one streaming pass.

    Examples
    --------
    >>> frame = pl.DataFrame({"x": ["a", "a", "a", "b"], "y": ["p", "p", "q", "q"]})
    >>> evaluate(frame, fit(frame, target="y")).accuracy
    0.75
    """
    _check_scorable(frame, tree)
    return evaluation.evaluate(tree._predictor, evaluation.labelled(tree._predictor, frame, weight))


def cross_validate(
    frame: FrameT, target: str, *, folds: int | str = 5, **options: Unpack[FitOptions]
) -> FrameT:
    """Fit without each fold and score on it: a row for each fold.

    Parameters
    ----------
    frame, target, **options
        As for `fit`.
    folds
        A number of shuffled folds, stratified by class; or a column that names each row's fold.
    """
    return cross_validation_table(frame, target, folds, options)  # type: ignore[return-value]


def scan_partitions(pattern: str | os.PathLike[str], **scan_options: Any) -> list[pl.LazyFrame]:
    """A LazyFrame for each parquet file that a glob matches, or under a folder, for `fit(..., client=...)`.

    Paths are made absolute, and every worker must be able to read them.
    `scan_options` go to `pl.scan_parquet`.
    """
    import glob

    path = Path(pattern).expanduser().absolute()
    if path.is_dir():
        files, scan_options = (
            sorted(map(str, path.rglob("*.parquet"))),
            {"hive_partitioning": True} | scan_options,
        )
    else:
        files = sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207
    if not files:
        raise ID3Error(f"no parquet file matches {os.fspath(pattern)!r}")
    return [pl.scan_parquet(file, glob=False, **scan_options) for file in files]


def _check_scorable(frame: Frame, tree: Tree, **new_columns: str) -> None:
    if not isinstance(tree, Tree):
        raise ID3Error(f"expected a Tree from fit or load, not {type(tree).__name__}")
    schema = schema_of(frame)
    for option, name in new_columns.items():
        if name in schema:
            raise ID3Error(f"the frame already has a column {name!r}; choose another name with {option}=")
    matching.check_columns(tree._table.tested_features, schema)


def _with_columns(frame: FrameT, *columns: pl.Expr) -> FrameT:
    extended = frame.lazy()
    for added in columns:
        extended = extended.with_columns(added)
    if isinstance(frame, pl.LazyFrame):
        return extended
    return extended.collect(engine="streaming" if len(frame) > _WORTH_STREAMING else "in-memory")
