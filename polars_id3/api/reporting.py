"""The calls that report on a tree and a frame. Each reads the frame once, in batches."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, overload

import polars as pl

from polars_id3.api.checks import check_scorable, checked_weight_kind, group_columns
from polars_id3.errors import ID3Error, listing
from polars_id3.export.rules import path_rules
from polars_id3.keywords import with_known_options
from polars_id3.model.examples import Rows, labelled
from polars_id3.reports import drift as drifting
from polars_id3.reports import segments as segmenting
from polars_id3.reports.evaluation import Report, report
from polars_id3.reports.metrics import metric_names, metrics_table
from polars_id3.reports.tallies import tally
from polars_id3.sources import Frame, FrameT, schema_of
from polars_id3.training.spec.options import WeightKind
from polars_id3.tree import Tree
from polars_id3.vectors import frame_of

By: TypeAlias = str | Sequence[str]


@overload
def evaluate(
    frame: Frame, tree: Tree, *, by: None = None, positive: Any = None, weight: str | None = None
) -> Report: ...
@overload
def evaluate(
    frame: FrameT, tree: Tree, *, by: By, positive: Any = None, weight: str | None = None
) -> FrameT: ...
@with_known_options
def evaluate(
    frame: Frame, tree: Tree, *, by: By | None = None, positive: Any = None, weight: str | None = None
) -> Report | Frame:
    """Score a tree on the rows that have a target.

    Parameters
    ----------
    frame
        Needs the target and the columns that the tree tests. It is refused if none of its labels is a
        class of the tree, or if one marks a gap or differs from a class only in spaces, case or form.
    tree
        A fitted tree.
    by
        Columns whose groups are scored separately.
    positive
        The class that `roc_auc`, `average_precision` and `brier` are about. By default, the tree's.
    weight
        The column of row weights.

    Returns
    -------
    A `ClassificationReport` or a `RegressionReport`, at once. With `by`, a frame of the same kind as
    the one given: a row for each group, with its metrics (null where undefined) and `n_samples`.

    Examples
    --------
    >>> frame = pl.DataFrame({"x": ["a", "a", "a", "b"], "y": ["p", "p", "q", "q"]})
    >>> tree = frame.id3.fit(target="y")
    >>> frame.id3.evaluate(tree).accuracy
    0.75
    >>> frame.id3.evaluate(tree, by="x").select("x", "roc_auc", "n_samples").rows()
    [('a', 0.5, 3.0), ('b', None, 1.0)]
    """
    check_scorable(frame, tree)
    table, predictor = tree._table, tree._predictor
    position = table.header.positive_position(positive)
    names = metric_names(table.header.is_regression, table.header.costs is not None)
    schema = dict.fromkeys([*names, "n_samples"], pl.Float64())
    groups = group_columns(frame, by, schema)
    examples = labelled(predictor, frame, weight, groups)
    if by is None:
        return report(table, tally(predictor, examples, position))
    return _by_group(
        frame, groups, schema, lambda: metrics_table(table, tally(predictor, examples, position))
    )


@with_known_options
def segments(
    frame: FrameT,
    tree: Tree,
    *,
    positive: Any = None,
    by: By | None = None,
    weight: str | None = None,
    weight_kind: WeightKind | None = None,
) -> FrameT:
    """A row for each place where the labelled rows end, with the rate found there, the highest first.

    A row ends at the node that `explain` gives, so one that stops at a split is counted there.

    Parameters
    ----------
    frame, tree, by, weight
        As for `evaluate`.
    positive
        The class whose rate is wanted. By default, the tree's. For regression the rate is the mean.
    weight_kind
        As for `fit`: `"importance"` makes each row one observation, whatever its weight.

    Returns
    -------
    The `by` columns, `node_id`, `rule`, `rows` (their weight), `share` of the group's rows, `rate`,
    its 95% interval from `rate_low` to `rate_high`, and `lift`, the rate over the whole group's.
    The mean of one row has a null interval, and `lift` is null where the group's rate is 0.

    Examples
    --------
    >>> frame = pl.DataFrame({"x": ["a"] * 6 + ["b"] * 2, "late": [False] * 6 + [True] * 2})
    >>> frame.id3.segments(frame.id3.fit(target="late")).select("rule", "rows", "rate", "lift").rows()
    [('x = b', 2.0, 1.0, 4.0), ('x = a', 6.0, 0.0, 0.0)]
    """
    check_scorable(frame, tree)
    header, kind = tree._table.header, checked_weight_kind(weight, weight_kind)
    position = header.positive_position(positive)
    if position is None and not header.is_regression:
        raise ID3Error(f"a rate is of one class; give positive=, one of {listing(tree.classes)}")
    groups = group_columns(frame, by, segmenting.SCHEMA)
    examples = labelled(tree._predictor, frame, weight, groups)

    def compute() -> pl.DataFrame:
        places = segmenting.segments_table(tree._predictor, examples, kind, position)
        return places.with_columns(rule=tree._explanations[places["node_id"]])

    return _by_group(frame, groups, segmenting.SCHEMA, compute)  # type: ignore[return-value]


@with_known_options
def drift(
    frame: FrameT,
    tree: Tree,
    *,
    by: By | None = None,
    weight: str | None = None,
    weight_kind: WeightKind | None = None,
) -> FrameT:
    """A row for each split: how far its branch shares are from training's, the strongest evidence first.

    Only the rows that reach a split count there, so a shift at one split does not raise those below it.

    Parameters
    ----------
    frame
        Needs the columns that the tree tests, and no target.
    tree
        A fitted tree.
    by
        Columns whose groups are each compared with the whole of training.
    weight, weight_kind
        As for `segments`. Give the weights if the tree was fitted with them.

    Returns
    -------
    The `by` columns, `node_id`, the `rule` that leads to the split, its `feature`, the `rows` that reach
    it, their population stability index `psi`, its `p_value`, and the `stopped_share` that find no branch.
    A split that no row reaches has a `psi` of 0 and a `p_value` of 1.

    Examples
    --------
    >>> frame = pl.DataFrame({"km": range(200), "far": [False] * 100 + [True] * 100})
    >>> tree = frame.id3.fit(target="far")
    >>> gate = (pl.col("p_value") < 0.01 / pl.len()) & (pl.col("psi") > 0.1)
    >>> frame.with_columns(pl.col("km") * 1000).id3.drift(tree).filter(gate)["feature"].to_list()
    ['km']
    """
    check_scorable(frame, tree)
    kind, groups = checked_weight_kind(weight, weight_kind), group_columns(frame, by, drifting.SCHEMA)
    examples = Rows(tree._predictor, frame, weight, groups)

    def compute() -> pl.DataFrame:
        splits = drifting.drift_table(tree._predictor, examples, kind)
        return splits.with_columns(rule=path_rules(tree._table)[splits["node_id"]])

    return _by_group(frame, groups, drifting.SCHEMA, compute)  # type: ignore[return-value]


def _by_group(
    frame: Frame, by: Sequence[str], own: Mapping[str, pl.DataType], compute: Callable[[], pl.DataFrame]
) -> Frame:
    """The `by` columns in place of a result's `group`, then its `own`; deferred if the frame is lazy."""
    source = schema_of(frame)
    schema = {name: source[name] for name in by} | dict(own)

    def finished() -> pl.DataFrame:
        result = compute()
        keys = result["group"].struct.unnest().get_columns() if len(by) > 1 else [result["group"]] * len(by)
        return frame_of([*map(pl.Series.alias, keys, by), *(result[name] for name in own)])

    return finished() if isinstance(frame, pl.DataFrame) else pl.defer(finished, schema=schema)
