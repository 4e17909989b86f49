"""The calls that apply a tree to rows."""

from __future__ import annotations

import polars as pl

from polars_id3.dtypes import column
from polars_id3.errors import ID3Error
from polars_id3.model import matching
from polars_id3.model.examples import labelled
from polars_id3.model.prediction import Unseen
from polars_id3.reports.evaluation import Report, report
from polars_id3.reports.tallies import tally
from polars_id3.sources import Frame, FrameT, schema_of
from polars_id3.tree import Tree

_WORTH_STREAMING = 20_000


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


def evaluate(frame: Frame, tree: Tree, *, weight: str | None = None) -> Report:
    """Score a tree on the rows that have a target, in one streaming pass.

    Examples
    --------
    >>> frame = pl.DataFrame({"x": ["a", "a", "a", "b"], "y": ["p", "p", "q", "q"]})
    >>> evaluate(frame, fit(frame, target="y")).accuracy
    0.75
    """
    _check_scorable(frame, tree)
    return report(tree._table, tally(tree._predictor, labelled(tree._predictor, frame, weight)))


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
