"""What a branch asks of a value, defined once and worded by a `Language` as text or as SQL."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import lru_cache

import polars as pl

from polars_id3 import dtypes
from polars_id3.model.header import Feature
from polars_id3.model.table import ABOVE, AT_MOST, IN, NULL, NodeTable

_NEEDS_QUOTES = r"""^$|^\s|\s$|[,{}"\\\p{C}\p{Zl}\p{Zp}]|^null$| and | or """


def conditions(table: NodeTable) -> pl.DataFrame:
    """The condition of every branch: the known values it takes, and whether it takes null.

    A known value passes when it is one of `values`, or lies `above` one bound and `at_most`
    another; a null field asks nothing. No known value passes unless `takes_known`.
    An ordinal feature's condition has both its bound and the `values` that meet it.
    """
    operator, threshold = pl.col("operator"), pl.col("threshold")
    values = pl.when(operator == IN).then(pl.col("values"))
    for feature in table.tested_features:
        if feature.order is not None:
            order = pl.lit(pl.Series([feature.order], dtype=pl.List(pl.String))).first()
            lower = threshold.cast(pl.Enum(feature.order), strict=False).to_physical().cast(pl.Int64) + 1
            first = pl.when(operator == ABOVE).then(lower).otherwise(0)
            count = pl.when(operator == AT_MOST).then(lower).otherwise(len(feature.order))
            is_own = (pl.col("tested") == feature.name) & (operator != NULL)
            values = values.when(is_own).then(order.list.slice(first, count))
    return table.branches.select(
        "node_id",
        "parent_id",
        "tested",
        "takes_null",
        takes_known=operator != NULL,
        values=values,
        above=pl.when(operator == ABOVE).then(threshold),
        at_most=pl.when(operator == AT_MOST).then(threshold),
    )


class Language(ABC):
    """The words of conditions. Each method works on whole columns of text."""

    @abstractmethod
    def subject(self, feature: Feature) -> str:
        """How a condition refers to a feature."""

    @abstractmethod
    def literals(self, values: pl.Series) -> pl.Series:
        """Typed values as they appear in a condition."""

    @abstractmethod
    def is_null(self, feature: Feature, *, negated: bool = False) -> str: ...

    @abstractmethod
    def one_of(self, subject: pl.Expr, listed: pl.Expr) -> pl.Expr: ...

    @abstractmethod
    def either(self, known: pl.Expr, is_null: str) -> pl.Expr: ...

    def render(self, table: NodeTable, asked: pl.DataFrame) -> pl.Series:
        """Word each row of a frame like that of `conditions`."""
        parts = asked.with_row_index("position").partition_by("tested", as_dict=True)
        worded = [self._render(table.header.feature_named[name], part) for (name,), part in parts.items()]
        if not worded:
            return pl.Series(dtype=pl.String)
        return pl.concat(worded).sort("position")["text"]

    def _render(self, feature: Feature, asked: pl.DataFrame) -> pl.DataFrame:
        def literals(stored: pl.Series) -> pl.Series:
            distinct = stored.drop_nulls().unique()
            worded = self.literals(dtypes.from_stored(distinct, feature.dtype))
            return stored.replace_strict(distinct, worded, default=None, return_dtype=pl.String)

        subject = pl.lit(self.subject(feature))
        if feature.nominal:
            each = asked.select("position", "values").explode("values", empty_as_null=True, keep_nulls=True)
            listed = each.with_columns(literals(each["values"])).group_by("position", maintain_order=True)
            asked = asked.with_columns(listed.agg(pl.col("values"))["values"])
            values = pl.col("values")
            known = (
                pl.when(values.list.len() == 1)
                .then(subject + " = " + values.list.first())
                .otherwise(self.one_of(subject, values.list.join(", ")))
            )
        else:
            asked = asked.with_columns(literals(asked["above"]), literals(asked["at_most"]))
            above, at_most = pl.col("above"), pl.col("at_most")
            known = pl.coalesce(
                above + " < " + subject + " <= " + at_most,
                subject + " <= " + at_most,
                subject + " > " + above,
                pl.lit(self.is_null(feature, negated=True)),
            )
        text = (
            pl.when(~pl.col("takes_known"))
            .then(pl.lit(self.is_null(feature)))
            .when("takes_null")
            .then(self.either(known, self.is_null(feature)))
            .otherwise(known)
        )
        return asked.select("position", text=text)


class Prose(Language):
    """Conditions for people: `outlook = sunny`, `30 < age <= 45`."""

    def __init__(self, *, name_features: bool = True) -> None:
        self.name_features = name_features

    def subject(self, feature: Feature) -> str:
        return readable_name(feature.name) if self.name_features else ""

    def literals(self, values: pl.Series) -> pl.Series:
        return readable(values)

    def is_null(self, feature: Feature, *, negated: bool = False) -> str:
        return f"{self.subject(feature)} is {'not ' if negated else ''}null"

    def one_of(self, subject: pl.Expr, listed: pl.Expr) -> pl.Expr:
        return subject + " in {" + listed + "}"

    def either(self, known: pl.Expr, is_null: str) -> pl.Expr:
        return known + " or null"


def readable(values: pl.Series) -> pl.Series:
    """Values for prose. Text that could be mistaken for syntax or for null is quoted."""
    shown = dtypes.show(values)
    if values.dtype != pl.String:
        return shown
    as_json = pl.struct(v=pl.lit(shown)).struct.json_encode()
    quoted = as_json.str.strip_prefix('{"v":').str.strip_suffix("}")
    return pl.select(pl.when(shown.str.contains(_NEEDS_QUOTES)).then(quoted).otherwise(shown)).to_series()


@lru_cache(maxsize=4096)
def readable_name(name: str) -> str:
    return str(readable(pl.Series([name])).item())


def condition_texts(table: NodeTable, *, name_features: bool = True) -> pl.Series:
    """The branch that leads to each node, in prose; null for the root."""
    worded = Prose(name_features=name_features).render(table, conditions(table))
    return pl.Series("condition", [None], dtype=pl.String).append(worded).rechunk()
