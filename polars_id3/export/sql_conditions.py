"""A tree's conditions in SQL, written so that a column's type or collation can't change the answer."""

from __future__ import annotations

import re
from collections import Counter

import polars as pl

from polars_id3.errors import listing
from polars_id3.export.sql_literals import Literals
from polars_id3.model.conditions import Language
from polars_id3.model.header import Feature
from polars_id3.model.table import NodeTable

_IMPOSSIBLE_NAME = {
    "sqlite": r"\0",
    "spark": r"\0|\A\Z|\$\{",
    "bigquery": r"""\A\Z|[\0-\x1f!"$()*,./;?@\[\\\]^`{}~]|.{301}""",
    "snowflake": r"(?s)\0|\A\Z|.{256}",
}
_POSTGRES_NAME_BYTES = 63
_SNOWFLAKE_LONGEST_LIST = 200_000
_BY_CODE_POINT = {
    "duckdb": "CAST({} AS TEXT) COLLATE C",
    "sqlite": "{} COLLATE BINARY",
    "postgres": 'CAST({} AS TEXT) COLLATE "C"',
    "spark": "CAST({} AS STRING)",
}
"""Text without its column's collation, which might ignore case."""


class Sql(Language):
    def __init__(self, table: NodeTable, spell: Literals, qualifier: list[str]) -> None:
        super().__init__(table)
        self.spell, self.dialect = spell, spell.dialect
        self._prefix = "".join(self._name(part, "table") + "." for part in qualifier)
        self._check_names_differ()

    def subject(self, feature: Feature) -> str:
        column, dtype = self._column(feature), feature.dtype
        if dtype == pl.String:
            if self.dialect == "postgres" and self.table.words(feature.name).str.ends_with(" ").any():
                return f'{column} COLLATE "C"'  # a cast would strip the padding of a char(n)
            return _BY_CODE_POINT.get(self.dialect, "{}").format(column)
        if self.dialect == "sqlite":
            return self._sqlite_subject(feature)
        if self.dialect == "postgres" and dtype == pl.Float64:
            return f"({column} + CAST(0 AS REAL))"  # a real stays one, and any other number becomes a double
        return f"CAST({column} AS {self.spell.double})" if dtype.is_float() else column

    def literals(self, feature: Feature, values: pl.Series) -> pl.Series:
        return self.spell.compared(values)

    def is_null(self, feature: Feature, *, negated: bool = False) -> str:
        column = self._column(feature)
        if not self._may_be_nan(feature):
            return f"{column} IS {'NOT ' if negated else ''}NULL"
        if self.dialect == "bigquery":
            test = f"{'NOT ' if negated else ''}IS_NAN({column})"
        else:
            test = f"{column} {'<>' if negated else '='} CAST('NaN' AS {self.spell.double})"
        return test if negated else f"({column} IS NULL OR {test})"

    def either(self, known: pl.Expr, is_null: str) -> pl.Expr:
        return "(" + known + f" OR {is_null})"

    def known(self, feature: Feature, asked: pl.DataFrame) -> pl.Series:
        subject, is_known = self.subject(feature), self.is_null(feature, negated=True)
        if feature.is_matched_by_value:
            return self._membership(subject, self.worded(feature, asked["values"]))
        above = f"{subject} > " + pl.lit(self.worded(feature, asked["above"]))
        if self._may_be_nan(feature):  # which sorts above every number
            above = "(" + above + f" AND {is_known})"
        at_most = f"{subject} <= " + pl.lit(self.worded(feature, asked["at_most"]))
        return pl.select(pl.coalesce(at_most, above, pl.lit(is_known))).to_series()

    def _membership(self, subject: str, values: pl.Series) -> pl.Series:
        count = values.list.len()
        text = f"{subject} IN (" + values.list.join(", ") + ")"
        if self.dialect == "snowflake":
            most = _SNOWFLAKE_LONGEST_LIST
            for row in (count > most).arg_true():
                lists = (", ".join(values[row][at : at + most]) for at in range(0, count[row], most))
                text[row] = "(" + " OR ".join(f"{subject} IN ({each})" for each in lists) + ")"
        return text.zip_with(count > 1, f"{subject} = " + values.list.first()).fill_null("FALSE")

    def _may_be_nan(self, feature: Feature) -> bool:
        """A tree fitted on integers may meet doubles. SQLite stores NaN as null."""
        return feature.dtype.is_numeric() and self.dialect != "sqlite"

    def _sqlite_subject(self, feature: Feature) -> str:
        """SQLite has dates and times only as ISO 8601 text, and decimals only as doubles."""
        column, dtype = self._column(feature), feature.dtype
        if feature.nominal and dtype in (pl.Datetime, pl.Time, pl.Decimal):
            raise self.spell.refusal(f"it can't match {dtype} values of {feature.name!r} exactly")
        if dtype == pl.Datetime:
            # DATETIME brings any zone to UTC, but would round the fraction, which is therefore kept apart.
            zone = f"LTRIM(SUBSTR({column}, 20), '.0123456789')"
            fraction = f"REPLACE(SUBSTR({column}, 20), {zone}, '')"
            return f"DATETIME(SUBSTR({column}, 1, 19) || {zone}) || {fraction}"
        if dtype == pl.Time:
            return f"RTRIM({column}, 'Z')"
        if dtype == pl.Date:
            return f"SUBSTR({column}, 1, 10)"
        return f"CAST({column} AS REAL)" if dtype == pl.Decimal else column

    def _column(self, feature: Feature) -> str:
        return self._prefix + self._name(feature.name, "column")

    def _name(self, name: str, kind: str) -> str:
        if re.search(_IMPOSSIBLE_NAME.get(self.dialect, r"\0|\A\Z"), name):
            mend = "rename it before the fit" if kind == "column" else "give the table an alias"
            raise self.spell.refusal(f"no {kind} there can be named {name!r}; {mend}")
        return self.spell.identifier(name)

    def _check_names_differ(self) -> None:
        tested = [feature.name for feature in self.table.tested_features]
        if self.dialect == "postgres":
            why = f"it cuts names at {_POSTGRES_NAME_BYTES} bytes"
            read_as = {
                name: name.encode()[:_POSTGRES_NAME_BYTES].decode(errors="ignore")
                for name in self.table.header.feature_named
            }
        else:
            why = "it ignores case"
            read_as = {name: name if self.dialect == "snowflake" else name.lower() for name in tested}
        uses = Counter(read_as.values())
        shared = {read_as[name] for name in tested if uses[read_as[name]] > 1}
        if twins := [name for name, read in read_as.items() if read in shared]:
            raise self.spell.refusal(
                f"it can't tell the columns {listing(twins)} apart, since {why}; rename them before the fit"
            )
