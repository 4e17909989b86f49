"""Checking a node table from outside. Whatever passes is a tree that every reader can trust."""

from __future__ import annotations

import polars as pl

from polars_id3 import dtypes
from polars_id3.errors import ID3Error, listing
from polars_id3.measures.impurity import majority
from polars_id3.model.header import Header, Notes
from polars_id3.model.table import ABOVE, AT_MOST, FORMAT_VERSION, IN, NOT_NULL, NULL, NodeTable, node_schema

_CRITERIA = ("gain", "gain_ratio", "gini", "variance")
_MISSING = ("branch", "fractional", "learned")


def validated(frame: pl.DataFrame) -> NodeTable:
    _check_version(frame)
    frame = _with_schema(frame, {"node_id": pl.Int64(), "model": pl.String(), "notes": pl.String()})
    frame = frame if frame["node_id"].is_sorted() else frame.sort("node_id")
    _require(
        frame,
        pl.col("node_id") == pl.int_range(pl.len()),
        "a node is lost or repeated: ids must run from 0 without gaps",
    )
    header, notes = _read_header(frame["model"][0], frame["notes"][0])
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


def _check_version(frame: pl.DataFrame) -> None:
    versions = _with_schema(frame, {"format_version": pl.Int64()})["format_version"].unique().to_list()
    if not versions:
        raise _invalid("it has no rows")
    if newer := [version for version in versions if (version or 0) > FORMAT_VERSION]:
        raise ID3Error(
            f"the tree has format version {newer[0]}, newer than this release's {FORMAT_VERSION}; "
            "upgrade polars_id3"
        )
    if versions != [FORMAT_VERSION]:
        raise _invalid(f"format version {listing(versions)} is not known")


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


def _read_header(model: str | None, noted: str | None) -> tuple[Header, Notes]:
    try:
        header, notes = Header.from_json(model or ""), Notes.from_json(noted or "")
        classes = header.classes if not header.is_regression else None
        if classes is not None:
            classes.cast(header.target_dtype)
    except (
        ValueError,
        LookupError,
        TypeError,
        OverflowError,
        RecursionError,
        pl.exceptions.PolarsError,
    ) as error:
        raise _invalid(f"the root's model or notes can't be read ({error!r:.200})") from error
    problems = {
        "its criterion or missing mode is not known": header.criterion not in _CRITERIA
        or header.missing not in _MISSING,
        "a feature is listed twice": len(header.feature_named) < len(header.features),
        "a feature's dtype does not suit it": any(
            f.dtype != dtypes.value_dtype(f.dtype) or not (f.nominal or dtypes.is_ordered(f.dtype))
            for f in header.features
        ),
        "its classes are not distinct values": classes is not None
        and (not len(classes) or dtypes.nan_as_null(classes).has_nulls() or not classes.is_unique().all()),
    }
    for problem, is_there in problems.items():
        if is_there:
            raise _invalid(problem)
    return header, notes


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
    _require(nodes, weight.is_between(0, 1e300, closed="none"), "n_samples must be a positive number")
    _require(nodes, pl.col("impurity").is_between(0, 1e300), "impurity must be a number, at least 0")
    _require(
        nodes,
        pl.col("gain").is_between(0, 1e300).fill_null(pl.col("is_leaf")),
        "a split's gain must be a number, at least 0",
    )
    of_parent = weight.gather("parent_id")
    adds_up = (weight.sum().over("parent_id") - of_parent).abs() <= 1e-6 * of_parent + 1e-9 * weight.first()
    _require(
        nodes, adds_up.fill_null(True), "children's n_samples don't add up to their parent's; one may be lost"
    )
    if header.is_regression:
        _require(nodes, pl.col("prediction").is_finite(), "a prediction is not a number")
        return
    counts = pl.col("class_counts").list
    is_whole = (counts.len() == len(header.classes)) & (counts.drop_nulls().list.len() == len(header.classes))
    _require(nodes, is_whole & (counts.min() >= 0), "class_counts must hold a count for each class")
    _require(nodes, (counts.sum() - weight).abs() <= 1e-9 * weight, "class_counts don't add up to n_samples")
    _require(
        nodes,
        nodes["prediction"] == header.classes[majority(table.counts)],
        "a prediction is not the heaviest class",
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
        low=operator.is_in([AT_MOST, NOT_NULL]).sum(),
        high=operator.is_in([ABOVE, NOT_NULL]).sum(),
        agree=pl.col("threshold").min().eq_missing(pl.col("threshold").max()),
    )
    covers = pl.col("nominal") | ((pl.col("low") == 1) & (pl.col("high") == 1) & pl.col("agree"))
    most_nulls = 0 if table.header.missing == "fractional" else 1
    _require(
        families,
        covers & (pl.col("len") > 1) & (pl.col("takes_null") <= most_nulls),
        "a split's branches overlap or leave a gap",
    )


def _check_values(table: NodeTable) -> None:
    known = table.branches.filter(pl.col("operator").is_in([IN, AT_MOST])).explode("values")
    known = known.select("node_id", "parent_id", "tested", stored=pl.coalesce("threshold", "values"))
    for (name,), branches in known.partition_by("tested", as_dict=True).items():
        dtype = table.header.feature_named[name].dtype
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
