"""A tree as one SQL expression that gives what `predict`, `predict_proba` or `node_expr` gives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias, get_args

import polars as pl

from polars_id3.errors import ID3Error, check_choice, listing
from polars_id3.export.sql_conditions import Sql
from polars_id3.export.sql_literals import Literals
from polars_id3.export.sql_mixtures import Mixtures
from polars_id3.export.sql_plan import Plan, is_settled
from polars_id3.model.table import NodeTable

Output: TypeAlias = Literal["prediction", "probability", "node_id"]


def to_sql(
    table: NodeTable, dialect: str, output: Output, positive: Any, qualifier: str | Sequence[str] | None
) -> str:
    spell = Literals(dialect)
    values = _outputs(table, output, positive)
    plan = Plan(Sql(table, spell, _parts(qualifier)))
    is_number = output == "probability" or (output == "prediction" and table.header.is_regression)
    is_fixed = is_settled(table.nodes, values)
    for_nulls: dict[int, str] = {}
    # A row's node is the last that the whole of it reaches, so that needs no mixture.
    if output != "node_id" and table.nodes["share"].is_not_null().any():
        mixtures = Mixtures(plan, is_needed=~is_fixed)
        mixed = mixtures.means(values) if is_number else mixtures.decisions()
        for start, text in zip(mixtures.starts, mixed, strict=True):
            for_nulls[start] = f"WHEN {mixtures.has_nulls(start)} THEN {text}"
    text = _cases(plan, spell.results(values).to_list(), is_fixed.to_list(), for_nulls)
    plan.check_length(len(text))
    return f"CAST({text} AS {spell.double})" if is_number else text


def _outputs(table: NodeTable, output: Output, positive: Any) -> pl.Series:
    """The value for a row that ends at each node."""
    check_choice("output", output, get_args(Output))
    position = table.header.positive_position(positive)
    if output != "probability":
        return table.nodes[output]
    if table.header.is_regression:
        raise ID3Error("a regression tree has no probabilities; use output='prediction'")
    if position is None:
        classes = listing(table.header.classes.to_list())
        raise ID3Error(f"output='probability' is that of one class; give positive=, one of {classes}")
    return table.probabilities.arr.get(position)


def _parts(qualifier: str | Sequence[str] | None) -> list[str]:
    parts = [] if qualifier is None else [qualifier] if isinstance(qualifier, str) else qualifier
    if not isinstance(parts, Sequence) or not all(isinstance(part, str) for part in parts):
        raise ID3Error(
            f"table={qualifier!r} must be a name or an alias, or a list such as ['sales', 'loans']"
        )
    return list(parts)


def _cases(plan: Plan, result: list[str], is_fixed: list[bool], for_nulls: dict[int, str]) -> str:
    """A CASE for each split. Its ELSE is for the values that have no branch, or whose branch changes nothing.

    Parsers limit nesting. So a deep tree's largest child goes on in its parent's CASE, behind a
    guard; only smaller children nest, which keeps the nesting below log2 of the number of nodes.
    """
    if is_fixed[0]:
        return result[0]
    lines = ["CASE"]
    waiting: list[tuple[int, str] | str] = ["END", (0, "  ")]
    while waiting:
        item = waiting.pop()
        if isinstance(item, str):
            lines.append(item)
            continue
        node, indent = item
        children = [
            each for each in plan.children[node] if not is_fixed[each] or result[each] != result[node]
        ]
        continues = plan.is_deep and not is_fixed[children[-1]]
        steps: list[tuple[int, str] | str] = [indent + for_nulls[node]] if node in for_nulls else []
        for child in children[: -1 if continues else None]:
            when = f"{indent}WHEN {plan.condition[child]} THEN"
            steps += (
                [f"{when} {result[child]}"]
                if is_fixed[child]
                else [f"{when} CASE", (child, indent + "  "), f"{indent}END"]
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
