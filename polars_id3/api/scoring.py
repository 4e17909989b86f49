"""The calls that apply a tree to rows."""

from __future__ import annotations

from typing import Any

import polars as pl

from polars_id3.api.checks import check_scorable
from polars_id3.dtypes import column
from polars_id3.errors import ID3Error, check_number
from polars_id3.keywords import with_known_options
from polars_id3.model.prediction import Unseen
from polars_id3.reports.reasons import Reasons
from polars_id3.sources import FrameT
from polars_id3.tree import Tree

_WORTH_STREAMING = 20_000


@with_known_options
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
    >>> tree = pl.DataFrame({"x": ["a", "a", "b"], "y": ["p", "p", "q"]}).id3.fit(target="y")
    >>> pl.DataFrame({"x": ["b", "z", None]}).id3.predict(tree)["prediction"].to_list()
    ['q', 'p', 'p']
    """
    check_scorable(frame, tree, alias=alias)
    return _with_columns(frame, tree.predict_expr(unseen=unseen).alias(alias))


@with_known_options
def predict_proba(
    frame: FrameT, tree: Tree, *, positive: Any = None, alias: str = "probability", unseen: Unseen = "stop"
) -> FrameT:
    """The frame with one more column: a struct with a Float64 field for each class.

    Parameters
    ----------
    frame, tree, alias, unseen
        As for `predict`.
    positive
        A class. The column is then that class's probability alone, as Float64.

    Examples
    --------
    >>> tree = pl.DataFrame({"x": ["a", "a", "b"], "y": ["p", "q", "q"]}).id3.fit(target="y")
    >>> pl.DataFrame({"x": ["a", "b"]}).id3.predict_proba(tree, positive="q")["probability"].to_list()
    [0.5, 1.0]
    """
    check_scorable(frame, tree, alias=alias)
    return _with_columns(frame, tree.proba_expr(positive=positive, unseen=unseen).alias(alias))


@with_known_options
def explain(
    frame: FrameT,
    tree: Tree,
    *,
    reasons: int | None = None,
    positive: Any = None,
    node_alias: str = "node_id",
    rule_alias: str = "rule",
    reasons_alias: str = "reasons",
) -> FrameT:
    """The frame with each row's `node_id` and `rule`, the readable path that decided it.

    Parameters
    ----------
    frame, tree
        As for `predict`.
    reasons
        Adds a list of up to this many structs of `feature` and `effect`, the largest in size first: how far
        that feature's tests moved the probability or the mean. The root's value and all the effects add up
        to the row's value, so ask for `len(tree.features)` to leave none out.
    positive
        The class whose probability the reasons are about. By default the tree's, or else the predicted one.
    node_alias, rule_alias, reasons_alias
        The new columns' names, which the frame must not have yet.

    Examples
    --------
    >>> tree = pl.DataFrame({"x": ["a", "a", "a", "b"], "y": ["p", "p", "p", "q"]}).id3.fit(target="y")
    >>> pl.DataFrame({"x": ["b"]}).id3.explain(tree).row(0)
    ('b', 2, 'x = b')
    >>> pl.DataFrame({"x": ["b"]}).id3.explain(tree, reasons=3)["reasons"].to_list()
    [[{'feature': 'x', 'effect': 0.75}]]
    """
    check_number("reasons", reasons, 1, whole=True)
    if reasons is None and positive is not None:
        raise ID3Error("positive names the class that the reasons are about; give reasons too")
    asked = {} if reasons is None else {"reasons_alias": reasons_alias}
    check_scorable(frame, tree, node_alias=node_alias, rule_alias=rule_alias, **asked)
    node = column(node_alias)
    rule = node.alias("polars_id3.explain").map_batches(
        tree._explanations.gather, pl.String, is_elementwise=True
    )
    added = [tree.node_expr().alias(node_alias), rule.alias(rule_alias)]
    if reasons is not None:
        largest = Reasons(tree._predictor, tree._table.header.positive_position(positive), int(reasons))
        added.append(largest.expression(node).alias(reasons_alias))
    return _with_columns(frame, *added)


def _with_columns(frame: FrameT, *columns: pl.Expr) -> FrameT:
    extended = frame.lazy()
    for added in columns:
        extended = extended.with_columns(added)
    if isinstance(frame, pl.LazyFrame):
        return extended
    return extended.collect(engine="streaming" if len(frame) > _WORTH_STREAMING else "in-memory")
