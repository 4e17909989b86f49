"""A node's figures, and how numbers are written for people: short, and with no false digit."""

from __future__ import annotations

from collections.abc import Iterable

import polars as pl

from polars_id3.model.costs import decide
from polars_id3.model.table import NodeTable

_DIGITS_IN_A_DOUBLE = 15


def predicted_counts(table: NodeTable) -> pl.Series:
    """Each node's real rows of the class that it predicts, which need not be the majority."""
    return table.counts.arr.get(decide(table.header.costs, table.probabilities))


def of_rows(table: NodeTable, counts: pl.Series) -> pl.Series:
    """Counts as shares of each node's real rows; null where it has none."""
    return (counts / table.nodes["n_samples"]).fill_nan(None).clip(upper_bound=1.0)


def spreads(table: NodeTable) -> pl.Series:
    """The standard deviation of the target at each node of a regression; null where it has no rows."""
    return table.nodes["impurity"].sqrt().set(table.nodes["n_samples"] == 0, None)


def rounded(value: float, digits: int, separator: str = "") -> str:
    """A number to some significant digits, or to all its whole ones: zeros in their place would be false."""
    text = f"{value + 0.0:{separator}.{digits}g}"
    return f"{value:{separator}.0f}" if "e+" in text and abs(value) < 10**_DIGITS_IN_A_DOUBLE else text


def amounts(weights: pl.Series) -> pl.Series:
    """Weights: whole where they are, otherwise with two decimals or three digits."""
    text = weights.round(2).cast(pl.String).str.strip_suffix(".0")
    odd = ((weights > 0) & ~weights.is_between(1, 10**_DIGITS_IN_A_DOUBLE)).arg_true()
    return text.scatter(odd, [rounded(weight, 3) for weight in weights[odd]]) if len(odd) else text


def rows(weight: float, digits: int = 3) -> str:
    text = rounded(weight, digits, ",")
    return f"{text} {'row' if text == '1' else 'rows'}"


def counted(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"


def percent(share: float) -> str:
    """A share with two digits or more, so that only a pure node reads 0% or 100%."""
    distance = min(share, 1 - share)
    if 1e-12 < distance < 1e-5:
        return "<0.001%" if share < 0.5 else ">99.999%"
    digits = 2 if share < 0.99 else 3 + (distance < 1e-3) + (distance < 1e-4)
    return rounded(100 * round(share, 11), digits) + "%"


def means(table: NodeTable, values: Iterable[float], digits: int, separator: str = "") -> list[str]:
    """Values of a regression's target, with more digits where its spread is small beside its size."""
    deviation = table.nodes["impurity"][0] ** 0.5
    offset = abs(table.nodes["prediction"][0]) / deviation if deviation else 10**_DIGITS_IN_A_DOUBLE
    digits = min(_DIGITS_IN_A_DOUBLE, digits + len(f"{offset // 1:.0f}"))
    return [rounded(value, digits, separator) for value in values]
