"""A tree as one SQL expression that gives what `predict` gives."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from polars_id3.errors import listing
from polars_id3.export.sql_dialects import Sql
from polars_id3.model.conditions import conditions
from polars_id3.model.shape import subtree_sums
from polars_id3.model.table import NodeTable
from polars_id3.vectors import filled

MAX_SQL_CHARACTERS = 200_000_000
_MOST_CHARACTERS = {"bigquery": 1_024_000}
_MOST_MIXED_DEPTH = {"sqlite": 40}
_MIXED_DEPTH = 200
_NESTED_DEPTH = 8
"""A tree up to this deep is written as plain nested CASEs."""
_TERMS_IN_A_ROW = 32


@dataclass(frozen=True)
class _Plan:
    """The nodes as plain lists, since each one becomes its own piece of text."""

    sql: Sql
    table: NodeTable
    condition: list[str]
    children: list[list[int]]
    """With the largest subtree last."""


def to_sql(table: NodeTable, dialect: str) -> str:
    sql, nodes = Sql(dialect), table.nodes
    names = [feature.name for feature in table.tested_features]
    folded = pl.Series(names, dtype=pl.String).str.to_lowercase()
    if sql.dialect not in ("postgres", "snowflake") and folded.is_duplicated().any():
        twins = [name for name, is_twin in zip(names, folded.is_duplicated(), strict=True) if is_twin]
        raise sql.refusal(f"it can't tell the columns {listing(twins)} apart")
    is_deep = nodes["depth"][-1] > _NESTED_DEPTH
    order = subtree_sums(nodes, filled(1, len(nodes), pl.Int64)) if is_deep else nodes["node_id"]
    children: list[list[int]] = [[] for _ in range(len(nodes))]
    for node, parent in (
        nodes.select("node_id", "parent_id", order=order)
        .slice(1)
        .sort("order", "node_id")
        .drop("order")
        .iter_rows()
    ):
        children[parent].append(node)
    plan = _Plan(sql, table, ["", *sql.render(table, conditions(table))], children)
    text = _cases(plan, flatten=is_deep)
    if table.header.missing == "fractional" and names:
        any_null = _joined([sql.is_null(feature) for feature in table.tested_features], "OR")
        text = f"CASE WHEN {any_null} THEN\n{_mixture(plan)}\nELSE\n{text}\nEND"
    _check_length(sql, len(text))
    return f"CAST({text} AS {sql.double})" if table.header.is_regression else text


def _check_length(sql: Sql, length: int) -> None:
    if length > (most := _MOST_CHARACTERS.get(sql.dialect, MAX_SQL_CHARACTERS)):
        raise sql.refusal(f"it would take more than {most:,} characters; prune it first")


def _cases(plan: _Plan, *, flatten: bool) -> str:
    """A CASE for each split, whose ELSE is for the values that have no branch.

    Parsers limit nesting. So a deep tree's largest child goes on in its parent's CASE, behind a
    guard; only smaller children nest, which keeps the nesting below log2 of the number of nodes.
    """
    result = plan.sql.results(plan.table.nodes["prediction"]).to_list()
    if not plan.children[0]:
        return str(result[0])
    lines = ["CASE"]
    waiting: list[tuple[int, str] | str] = ["END", (0, "  ")]
    while waiting:
        item = waiting.pop()
        if isinstance(item, str):
            lines.append(item)
            continue
        node, indent = item
        children = plan.children[node]
        continues = flatten and bool(plan.children[children[-1]])
        steps: list[tuple[int, str] | str] = []
        for child in children[: -1 if continues else None]:
            when = f"{indent}WHEN {plan.condition[child]} THEN"
            steps += (
                [f"{when} CASE", (child, indent + "  "), f"{indent}END"]
                if plan.children[child]
                else [f"{when} {result[child]}"]
            )
        if continues:
            steps += [
                f"{indent}WHEN NOT COALESCE({plan.condition[children[-1]]}, FALSE) THEN {result[node]}",
                (children[-1], indent),
            ]
        else:
            steps.append(f"{indent}ELSE {result[node]}")
        waiting += reversed(steps)
    return "\n".join(lines)


def _mixture(plan: _Plan) -> str:
    """The prediction for rows with nulls, which go down every branch by its share."""
    sql, table = plan.sql, plan.table
    if table.nodes["depth"][-1] > (most := _MOST_MIXED_DEPTH.get(sql.dialect, _MIXED_DEPTH)):
        raise sql.refusal(
            f"with fractional missing values it can be at most {most} levels deep; prune it first"
        )
    if table.header.is_regression:
        return _expectation(plan, table.nodes["prediction"])
    classes, shares = sql.results(table.header.classes).to_list(), table.probabilities
    if len(classes) == 2:
        lead = _expectation(plan, shares.arr.get(1) - shares.arr.get(0))
        return f"CASE WHEN {lead} > 1e-12 THEN {classes[1]} ELSE {classes[0]} END"
    scores: list[str] = []
    for index in range(len(classes)):
        # Rounded, so that the first class wins a tie however the sums were ordered.
        scores.append(f"ROUND(({_expectation(plan, shares.arr.get(index))}) * 1e11)")
        _check_length(sql, 2 * sum(map(len, scores)))
    greatest, function = scores, "MAX" if sql.dialect == "sqlite" else "GREATEST"
    while len(greatest) > 1:
        greatest = [f"{function}({', '.join(group)}, 0)" for group in _groups(greatest)]
    whens = "".join(f"\nWHEN {score} THEN {name}" for score, name in zip(scores, classes, strict=True))
    return f"CASE {greatest[0]}{whens}\nEND"


def _expectation(plan: _Plan, values: pl.Series) -> str:
    """The mean of a node value over the places where a row's parts end."""
    sql, table = plan.sql, plan.table
    is_null = {feature.name: sql.is_null(feature) for feature in table.tested_features}
    is_nominal = {feature.name: feature.nominal for feature in table.tested_features}
    features, shares, value = (
        table.nodes["feature"].to_list(),
        [1.0, *table.branches["share"]],
        values.to_list(),
    )
    has_weight = subtree_sums(table.nodes, (values != 0).cast(pl.Int64)) > 0
    text: dict[int, str] = {}
    for node in has_weight.arg_true().reverse():
        if not plan.children[node]:
            text[node] = repr(value[node])
            continue
        null = is_null[features[node]]
        # The deepest term goes first, where it costs a parser's stack the least.
        terms = [
            f"{text.pop(child)} * CAST(CASE WHEN {null} THEN {shares[child]!r} "
            f"WHEN {plan.condition[child]} THEN 1 ELSE 0 END AS {sql.double})"
            for child in reversed(plan.children[node])
            if child in text
        ]
        if is_nominal[features[node]] and value[node]:
            taken = _joined([null, *(plan.condition[child] for child in plan.children[node])], "OR")
            terms.append(f"CAST(CASE WHEN {taken} THEN 0 ELSE {value[node]!r} END AS {sql.double})")
        text[node] = f"({_joined(terms or ['0'], '+')})"
    return text.get(0, "0")


def _joined(terms: Sequence[str], operator: str) -> str:
    """Terms joined by an operator. A long chain is bracketed, since it would be parsed into a deep tree."""
    while len(terms) > _TERMS_IN_A_ROW:
        terms = [f"({f' {operator} '.join(group)})" for group in _groups(terms)]
    return f" {operator} ".join(terms)


def _groups(terms: Sequence[str]) -> list[Sequence[str]]:
    return [terms[start : start + _TERMS_IN_A_ROW] for start in range(0, len(terms), _TERMS_IN_A_ROW)]
