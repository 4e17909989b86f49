"""What a branch asks of a value, defined once and worded by a `Language` as text or as SQL."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import lru_cache

import polars as pl

from polars_id3 import dtypes
from polars_id3.model.header import Feature
from polars_id3.model.table import ABOVE, AT_MOST, IN, NULL, NodeTable

_NEEDS_QUOTES = r"""^$|^\s|\s$|[,{}"\\\p{C}\p{Zl}\p{Zp}]|^null$|^<unseen>$| and | or """
# JSON may leave these as they are, but they break lines, or are not allowed in XML.
_UNPRINTABLE = {chr(code): f"\\u{code:04x}" for code in (*range(0x7F, 0xA0), 0x2028, 0x2029, 0xFFFE, 0xFFFF)}
_UNSEEN = "<unseen>"
"""Stands for every value that no branch of the tree names."""
_LONG_LIST = 6


def conditions(table: NodeTable) -> pl.DataFrame:
    """The condition of every branch: the known values it takes, and whether it takes null.

    A known value passes when it is one of `values`, or lies `above` one bound and `at_most`
    another; a null field asks nothing. No known value passes unless `takes_known`.
    An ordinal feature's condition has both its bound and the `values` that meet it.
    """
    operator, threshold = pl.col("operator"), pl.col("threshold")
    values: pl.Expr = pl.when(operator == IN).then(pl.col("values"))
    for feature in table.tested_features:
        if feature.order is not None:
            order = pl.lit(pl.Series([feature.order], dtype=pl.List(pl.String))).first()
            lower = threshold.cast(pl.Enum(feature.order), strict=False).to_physical().cast(pl.Int64) + 1
            first = pl.when(operator == ABOVE).then(lower).otherwise(0)
            count = pl.when(operator == AT_MOST).then(lower).otherwise(len(feature.order))
            is_own = (pl.col("tested") == feature.name) & (operator != NULL)
            values = pl.when(is_own).then(order.list.slice(first, count)).otherwise(values)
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
    """The words of a tree's conditions. Each method works on whole columns of text."""

    def __init__(self, table: NodeTable) -> None:
        self.table = table

    @abstractmethod
    def subject(self, feature: Feature) -> str:
        """How a condition refers to a feature."""

    @abstractmethod
    def literals(self, feature: Feature, values: pl.Series) -> pl.Series:
        """Typed values as they appear in a condition."""

    @abstractmethod
    def is_null(self, feature: Feature, *, negated: bool = False) -> str: ...

    @abstractmethod
    def known(self, feature: Feature, asked: pl.DataFrame) -> pl.Series:
        """What each condition asks of a value that is not null."""

    @abstractmethod
    def either(self, known: pl.Expr, is_null: str) -> pl.Expr: ...

    def render(self, asked: pl.DataFrame) -> pl.Series:
        """Word each row of a frame like that of `conditions`."""
        parts = asked.with_row_index("position").partition_by("tested", as_dict=True)
        features = self.table.header.feature_named
        worded = [self._render(features[name], part) for (name,), part in parts.items()]
        if not worded:
            return pl.Series(dtype=pl.String)
        return pl.concat(worded).sort("position")["text"]

    def worded(self, feature: Feature, stored: pl.Series) -> pl.Series:
        """Stored values, or lists of them, as literals."""
        is_listed = stored.dtype == pl.List
        each = stored.explode(empty_as_null=True, keep_nulls=True) if is_listed else stored
        distinct = each.drop_nulls().unique()
        literals = self.literals(feature, dtypes.from_stored(distinct, feature.dtype))
        spelt = (pl.element() if is_listed else pl.first()).replace_strict(
            distinct, literals, default=None, return_dtype=pl.String
        )
        return stored.list.eval(spelt) if is_listed else stored.to_frame().select(spelt).to_series()

    def _render(self, feature: Feature, asked: pl.DataFrame) -> pl.DataFrame:
        known = pl.col("known")
        text = (
            pl.when(~pl.col("takes_known"))
            .then(pl.lit(self.is_null(feature)))
            .when("takes_null")
            .then(self.either(known, self.is_null(feature)))
            .otherwise(known)
        )
        return asked.with_columns(known=self.known(feature, asked)).select("position", text=text)


class Prose(Language):
    """Conditions for people: `outlook = sunny`, `30 < age <= 45`, `size <= "mid"`."""

    def __init__(
        self, table: NodeTable, *, name_features: bool = True, most_values: int | None = None
    ) -> None:
        super().__init__(table)
        self.name_features, self.most_values = name_features, most_values

    def subject(self, feature: Feature) -> str:
        return readable_name(feature.name) if self.name_features else ""

    def literals(self, feature: Feature, values: pl.Series) -> pl.Series:
        return readable(values) if feature.order is None else _quoted(values)

    def is_null(self, feature: Feature, *, negated: bool = False) -> str:
        return f"{self.subject(feature)} is {'not ' if negated else ''}null"

    def either(self, known: pl.Expr, is_null: str) -> pl.Expr:
        return known + " or null"

    def known(self, feature: Feature, asked: pl.DataFrame) -> pl.Series:
        subject = self.subject(feature)
        if feature.nominal:
            return subject + self._membership(feature, asked["values"])
        above, at_most = (pl.lit(self.worded(feature, asked[bound])) for bound in ("above", "at_most"))
        bounded = pl.coalesce(
            above + f" < {subject} <= " + at_most,
            f"{subject} <= " + at_most,
            f"{subject} > " + above,
            pl.lit(self.is_null(feature, negated=True)),
        )
        return pl.select(bounded).to_series()

    def _membership(self, feature: Feature, stored: pl.Series) -> pl.Series:
        """The values that pass or, where that is shorter, those that don't."""
        values, count = self.worded(feature, stored), stored.list.len()
        text = (" = " + values.list.first()).zip_with(count == 1, " in {" + self._listed(values) + "}")
        if not (count >= _LONG_LIST).any():
            return text
        words = self.table.words(feature.name)
        rows = ((count >= _LONG_LIST) & (2 * count > len(words))).arg_true()
        if rows.is_empty():
            return text
        words = words[dtypes.from_stored(words, feature.dtype).arg_sort()]
        taken = pl.DataFrame({"row": rows, "word": stored[rows]}).explode("word")
        pairs = rows.to_frame("row").join(words.to_frame("word"), how="cross", maintain_order="left_right")
        left = pairs.join(taken, on=["row", "word"], how="anti", maintain_order="left")
        lists = rows.to_frame("row").join(
            left.group_by("row").agg("word"), "row", "left", maintain_order="left"
        )
        others = self.worded(feature, lists["word"].fill_null([]))
        negated = (" not in {" + self._listed(others) + f", {_UNSEEN}}}").str.replace(
            r"^ not in \{, ", " not in {"
        )
        saved = values[rows].list.join(", ").str.len_chars().cast(pl.Int64)
        is_shorter = saved > others.list.join(", ").str.len_chars() + len(f"not , {_UNSEEN}")
        return text.scatter(rows, negated.zip_with(is_shorter, text[rows]))

    def _listed(self, values: pl.Series) -> pl.Series:
        if self.most_values is None:
            return values.list.join(", ")
        rest = values.list.len().cast(pl.Int64) - self.most_values + 1
        cut = values.list.head(self.most_values - 1).list.join(", ") + ", …+" + rest.cast(pl.String)
        return cut.zip_with(rest > 1, values.list.join(", "))


def readable(values: pl.Series) -> pl.Series:
    """Values for prose. Text that could be mistaken for syntax or for null is quoted."""
    shown = dtypes.show(values)
    if values.dtype != pl.String or not (is_awkward := shown.str.contains(_NEEDS_QUOTES)).any():
        return shown
    return _quoted(shown).zip_with(is_awkward, shown)


def _quoted(texts: pl.Series) -> pl.Series:
    as_json = texts.to_frame("v").to_struct(texts.name).struct.json_encode()
    return as_json.str.strip_prefix('{"v":').str.strip_suffix("}").str.replace_many(_UNPRINTABLE)


@lru_cache(maxsize=4096)
def readable_name(name: str) -> str:
    return str(readable(pl.Series([name])).item())


def condition_texts(table: NodeTable, *, name_features: bool = True) -> pl.Series:
    """The branch that leads to each node, in prose; null for the root."""
    worded = Prose(table, name_features=name_features).render(conditions(table))
    return pl.Series("condition", [None], dtype=pl.String).append(worded).rechunk()
