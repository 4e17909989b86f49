"""Checking a node table from outside. Whatever passes is a tree that every reader can trust."""

from __future__ import annotations

import json
from typing import get_args

import polars as pl

from polars_id3 import dtypes
from polars_id3.errors import ID3Error, listing
from polars_id3.measures.impurity import CriterionName
from polars_id3.model.costs import decide
from polars_id3.model.header import Header, Notes
from polars_id3.model.migration import FORMAT_1_COLUMNS, from_format_1
from polars_id3.model.table import ABOVE, AT_MOST, FORMAT_VERSION, IN, NOT_NULL, NULL, NodeTable, node_schema

_MISSING = ("branch", "fractional", "learned")
_UNREADABLE = (ValueError, LookupError, TypeError, OverflowError, RecursionError, pl.exceptions.PolarsError)


def validated(frame: pl.DataFrame) -> NodeTable:
    version = _version(frame)
    frame = _with_schema(frame, {"node_id": pl.Int64(), "model": pl.String(), "notes": pl.String()})
    frame = frame if frame["node_id"].is_sorted() else frame.sort("node_id")
    _require(
        frame,
        pl.col("node_id") == pl.int_range(pl.len()),
        "a node is lost or repeated: ids must run from 0 without gaps",
    )
    if version == 1:
        frame = _migrated(frame)
    header, notes, count = _read_header(frame["model"][0], frame["notes"][0])
    if count != len(frame):
        raise _invalid(f"a node is lost or added: its model has {count!r:.20} nodes, and it has {len(frame)}")
    schema = node_schema(header)
    table = NodeTable(_with_schema(frame, schema).select(list(schema)).rechunk(), header, notes)
    _check_shape(table.nodes)
    _check_figures(table)
    _check_branches(table)
    _check_values(table)
    return table


def _invalid(problem: str) -> ID3Error:
    return ID3Error(f"not a valid node table: {problem}")


def _require(frame: pl.DataFrame, holds: pl.Expr | pl.Series, problem: str) -> None:
    failing = frame.filter(~holds.fill_null(False))
    if len(failing):
        raise _invalid(f"{problem} (node {failing['node_id'][0]})")


def _version(frame: pl.DataFrame) -> int:
    versions = _with_schema(frame, {"format_version": pl.Int64()})["format_version"].unique().to_list()
    if not versions:
        raise _invalid("it has no rows")
    if newer := [version for version in versions if (version or 0) > FORMAT_VERSION]:
        raise ID3Error(
            f"the tree has format version {newer[0]}, newer than this release's {FORMAT_VERSION}; "
            "upgrade polars_id3"
        )
    if versions not in ([1], [FORMAT_VERSION]):
        raise _invalid(f"format version {listing(versions)} is not known")
    return int(versions[0])


def _migrated(frame: pl.DataFrame) -> pl.DataFrame:
    frame = _with_schema(frame, FORMAT_1_COLUMNS)
    try:
        return from_format_1(frame)
    except _UNREADABLE as error:
        raise _invalid(f"it is not of format 1, as it claims ({error!r:.200})") from error


def _with_schema(frame: pl.DataFrame, schema: dict[str, pl.DataType]) -> pl.DataFrame:
    """Other engines may change an integer's width, or forget the type of a null column."""
    found = frame.schema
    if absent := [name for name in schema if name not in found]:
        raise _invalid(f"it lacks the columns {listing(absent)}")
    for name, dtype in schema.items():
        alike = found[name] in (dtype, pl.Null) or (dtype.is_integer() and found[name].is_integer())
        if not (alike or (name == "prediction" and dtype.is_temporal() and found[name].is_temporal())):
            raise _invalid(f"column {name!r} is {found[name]}, not {dtype}")
    return frame.cast(schema)  # type: ignore[arg-type]


def _read_header(model: str | None, noted: str | None) -> tuple[Header, Notes, object]:
    try:
        header, notes = Header.from_json(model or ""), Notes.from_json(noted or "")
        count = json.loads(model or "")["nodes"]
        notes.to_json().encode()  # what loads must save again
        classes = header.classes if not header.is_regression else None
        if classes is not None:
            classes.cast(header.target_dtype)
    except _UNREADABLE as error:
        raise _invalid(f"the root's model or notes can't be read ({error!r:.200})") from error
    recorded = notes.settings.get("class_weight")
    problems = {
        "its criterion or missing mode is not known": header.criterion not in get_args(CriterionName)
        or header.missing not in _MISSING,
        "a feature is listed twice": len(header.feature_named) < len(header.features),
        "a feature's dtype does not suit it": any(
            f.dtype != dtypes.value_dtype(f.dtype)
            or not (f.is_matched_by_value or dtypes.is_ordered(f.dtype))
            for f in header.features
        ),
        "a feature's order does not suit it": any(
            f.order is not None and (f.nominal or f.dtype != pl.String or len(set(f.order)) < len(f.order))
            for f in header.features
        ),
        "its class weights or costs do not suit its classes": not _prices_suit(header),
        "its monotone features are not ordered ones, each with 1 or -1": any(
            name not in header.feature_named
            or header.feature_named[name].nominal
            or way not in (1, -1)
            or (header.positive is None and not header.is_regression)
            for name, way in header.monotone
        ),
        "its group columns are not nominal features": any(
            name not in header.feature_named or not header.feature_named[name].nominal for name in header.by
        ),
        "the class weights in its settings are not numbers": isinstance(recorded, dict)
        and not all(isinstance(factor, int | float) and 0 <= factor < 1e300 for factor in recorded.values()),
        "its case weight is not a positive number": not 0 < notes.case_weight < 1e300,
        "its classes are not distinct values": classes is not None
        and (not len(classes) or dtypes.nan_as_null(classes).has_nulls() or not classes.is_unique().all()),
    }
    for problem, is_there in problems.items():
        if is_there:
            raise _invalid(problem)
    return header, notes, count


def _prices_suit(header: Header) -> bool:
    classes, costs = range(len(header.stored_classes or ())), header.costs
    lists = [header.class_weight] if isinstance(header.class_weight, tuple) else []
    lists += [] if costs is None else [costs.missed]
    pairs = () if costs is None else costs.pairs
    return (
        (len(classes) > 0 or (header.class_weight is None and costs is None))
        and all(len(each) == len(classes) and all(0 <= price < 1e300 for price in each) for each in lists)
        and all(a in classes and b in classes and a != b and 0 <= cost < 1e300 for a, b, cost in pairs)
    )


def _check_shape(nodes: pl.DataFrame) -> None:
    node, parent, depth = pl.col("node_id"), pl.col("parent_id"), pl.col("depth")
    _require(
        nodes, parent.is_null() == (node == 0), "node 0 must be the one root, with no parent and in no cycle"
    )
    _require(nodes.slice(1), parent.is_between(0, len(nodes) - 1), "a node's parent is lost")
    _require(nodes.slice(1), parent < node, "a parent must come before its child, or there could be a cycle")
    _require(nodes, parent.diff().fill_null(0) >= 0, "the nodes are not in breadth-first order")
    _require(nodes, depth == (depth.gather(parent) + 1).fill_null(0), "a depth is not its parent's plus one")
    _require(
        nodes,
        pl.col("is_leaf") != node.is_in(parent.implode()),
        "a leaf has children, or a split has lost them",
    )
    _require(
        nodes, pl.col("is_leaf") == pl.col("feature").is_null(), "splits, and only they, must name a feature"
    )


def _check_figures(table: NodeTable) -> None:
    nodes, header, weight = table.nodes, table.header, pl.col("n_samples")
    _require(
        nodes, weight.is_between(0, 1e300) & (weight.first() > 0), "n_samples must be a number, at least 0"
    )
    _require(nodes, pl.col("smoothing").is_between(0, 1e300), "smoothing must be a number, at least 0")
    _require(nodes, pl.col("n_missing").is_between(0, 1e300).fill_null(True), "n_missing must be at least 0")
    _require(nodes, pl.col("impurity").is_between(0, 1e300), "impurity must be a number, at least 0")
    _require(
        nodes,
        pl.col("gain").is_between(0, 1e300).fill_null(pl.col("is_leaf")),
        "a split's gain must be a number, at least 0",
    )
    of_parent = weight.gather("parent_id")
    fits = weight.sum().over("parent_id") - of_parent <= 1e-6 * of_parent + 1e-9 * weight.first()
    _require(nodes, fits.fill_null(True), "children's n_samples add up to more than their parent's")
    if header.is_regression:
        _require(
            nodes,
            pl.col("prediction").is_finite() & pl.col("mean").is_finite(),
            "a prediction or mean is not a number",
        )
        return
    for name, total in (("class_counts", weight), ("probabilities", pl.lit(1.0))):
        each, classes = pl.col(name).list, len(header.classes)
        is_whole = (each.len() == classes) & (each.drop_nulls().list.len() == classes)
        _require(nodes, is_whole & (each.min() >= 0), f"{name} must hold a number for each class")
        _require(nodes, (each.sum() - total).abs() <= 1e-9 * total, f"{name} don't add up as they should")
    _require(
        nodes,
        nodes["prediction"] == header.classes[decide(header.costs, table.probabilities)],
        "a prediction does not follow from its probabilities",
    )


def _check_branches(table: NodeTable) -> None:
    features = table.header.features
    _require(
        table.nodes,
        pl.col("feature").is_in([f.name for f in features]).fill_null(True),
        "a feature is not in the model's list",
    )
    branches, operator = table.branches, pl.col("operator")
    is_nominal = pl.col("tested").is_in(
        pl.Series([f.name for f in features if f.nominal], dtype=pl.String).implode()
    )
    suits = (
        pl.when(is_nominal)
        .then(operator.is_in([IN, NULL]))
        .otherwise(operator.is_in([AT_MOST, ABOVE, NOT_NULL, NULL]))
    )
    _require(branches, suits, "an operator does not suit its feature")
    _require(
        branches,
        (pl.col("values").list.len() > 0).fill_null(False) == (operator == IN),
        "values must go with 'in'",
    )
    _require(
        branches,
        pl.col("threshold").is_not_null() == operator.is_in([AT_MOST, ABOVE]),
        "a threshold must go with '<=' or '>'",
    )
    _require(branches, pl.col("takes_null") >= (operator == NULL), "takes_null does not suit the operator")
    families = branches.group_by(node_id="parent_id").agg(
        pl.len(),
        is_nominal.first().alias("nominal"),
        pl.col("takes_null").sum(),
        shares=pl.col("share").count(),
        shared=pl.col("share").sum(),
        low=operator.is_in([AT_MOST, NOT_NULL]).sum(),
        high=operator.is_in([ABOVE, NOT_NULL]).sum(),
        agree=pl.col("threshold").min().eq_missing(pl.col("threshold").max()),
    )
    covers = pl.col("nominal") | ((pl.col("low") == 1) & (pl.col("high") == 1) & pl.col("agree"))
    is_grouping = table.prunable["is_fixed"][families["node_id"]]
    is_shared = pl.col("shares") > 0
    _require(
        families,
        covers & ((pl.col("len") > 1) | is_grouping) & (pl.col("takes_null") + is_shared <= 1),
        "a split's branches overlap or leave a gap",
    )
    adds_up = (pl.col("shares") == pl.col("len")) & ((pl.col("shared") - 1).abs() <= 1e-5)
    _require(branches, pl.col("share").is_between(0, 1 + 1e-5).fill_null(True), "a share is not from 0 to 1")
    _require(families, ~is_shared | adds_up, "the shares of a split's branches don't add up to 1")
    is_in_groups = table.nodes["depth"].slice(1) > len(table.header.by)
    _require(branches, pl.col("share").is_null() | is_in_groups, "a null key can't be shared among groups")
    group_column = pl.Series(table.header.by, dtype=pl.String).gather(table.nodes["depth"], null_on_oob=True)
    _require(
        table.nodes,
        group_column.is_null() | (group_column == table.nodes["feature"]),
        "the top levels must test the group columns in turn",
    )


def _check_values(table: NodeTable) -> None:
    known = table.branches.filter(pl.col("operator").is_in([IN, AT_MOST])).explode("values")
    known = known.select("node_id", "parent_id", "tested", stored=pl.coalesce("threshold", "values"))
    for (name,), branches in known.partition_by("tested", as_dict=True).items():
        dtype, order = table.header.feature_named[name].dtype, table.header.feature_named[name].order
        if order is not None:
            _require(branches, pl.col("stored").is_in(order), "a threshold is not in its feature's order")
        try:
            values = dtypes.nan_as_null(dtypes.from_stored(branches["stored"], dtype))
        except pl.exceptions.PolarsError as error:
            raise _invalid(f"a value of feature {name!r} is not a {dtype}") from error
        is_first = pl.struct("parent_id", "value").is_first_distinct()
        _require(
            branches.with_columns(value=values),
            values.is_not_null() & is_first,
            "a branch's value is null or repeated",
        )
