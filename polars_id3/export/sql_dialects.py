"""How each SQL dialect spells a tree's columns and values, and what it can't spell."""

from __future__ import annotations

import math
from collections.abc import Callable
from decimal import Decimal
from functools import cache

import polars as pl

from polars_id3 import dtypes
from polars_id3.errors import ID3Error, check_choice, require
from polars_id3.model.conditions import Language
from polars_id3.model.header import Feature

DIALECTS = ("duckdb", "sqlite", "postgres", "postgresql", "spark", "bigquery", "snowflake")

_DIGITS_IN_A_DOUBLE = 15
_BINARY = {
    "duckdb": "UNHEX('{}')",
    "sqlite": "X'{}'",
    "postgres": "DECODE('{}', 'hex')",
    "spark": "X'{}'",
    "bigquery": "FROM_HEX('{}')",
    "snowflake": "TO_BINARY('{}', 'HEX')",
}
_LOCAL_TIMESTAMP = {"spark": "TIMESTAMP_NTZ", "bigquery": "DATETIME", "snowflake": "TIMESTAMP_NTZ"}
_ZONED_TIMESTAMP = {"spark": "TIMESTAMP", "bigquery": "TIMESTAMP", "snowflake": "TIMESTAMP_TZ"}


class Sql(Language):
    def __init__(self, dialect: str) -> None:
        check_choice("dialect", dialect, DIALECTS)
        self.dialect = "postgres" if dialect == "postgresql" else dialect
        self._exp = require("sqlglot", "sql").exp
        self._writer = require("sqlglot", "sql").Dialect.get_or_raise(self.dialect).generator()
        self.double = self._writer.sql(self._exp.DataType.build("DOUBLE"))

    def refusal(self, what: str) -> ID3Error:
        return ID3Error(f"this tree can't be written for {self.dialect}: {what}")

    def identifier(self, name: str) -> str:
        is_awkward = self.dialect == "bigquery" and any(character in name for character in "`\\\n\r.")
        if "\0" in name or is_awkward or (not name and self.dialect != "sqlite"):
            raise self.refusal(f"no column there can be named {name!r}; rename it before the fit")
        if self.dialect == "sqlite":  # it reads an unknown name in double quotes as a string
            return "`" + name.replace("`", "``") + "`"
        return str(self._writer.sql(self._exp.to_identifier(name, quoted=True)))

    def subject(self, feature: Feature) -> str:
        """The column, as a double with NaN as null if it holds floats."""
        name, dtype = self.identifier(feature.name), feature.dtype
        if self.dialect == "sqlite":
            if feature.nominal and dtype in (pl.Datetime, pl.Time, pl.Decimal):
                raise self.refusal(f"it can't match {dtype} values of {feature.name!r} exactly")
            if dtype == pl.Datetime:
                return f"REPLACE({name}, 'T', ' ')"
            return f"CAST({name} AS REAL)" if dtype == pl.Decimal else name
        if not dtype.is_float():
            return name
        if self.dialect == "bigquery":
            return f"IF(IS_NAN({name}), NULL, {name})"
        return f"NULLIF(CAST({name} AS {self.double}), CAST('NaN' AS {self.double}))"

    def is_null(self, feature: Feature, *, negated: bool = False) -> str:
        return f"{self.subject(feature)} IS {'NOT ' if negated else ''}NULL"

    def one_of(self, subject: pl.Expr, listed: pl.Expr) -> pl.Expr:
        return subject + " IN (" + listed + ")"

    def either(self, known: pl.Expr, is_null: str) -> pl.Expr:
        return "(" + known + f" OR {is_null})"

    def literals(self, values: pl.Series) -> pl.Series:
        """Values to compare a column with."""
        if self.dialect == "sqlite" and isinstance(values.dtype, pl.Decimal):
            return _each(values, self._between_decimals)
        return self.results(values)

    def results(self, values: pl.Series) -> pl.Series:
        """Values for the expression to give."""
        dtype = values.dtype
        if dtype == pl.String:
            return _each(values, self._string)
        if dtype == pl.Binary:
            return _each(dtypes.to_stored(values), _BINARY[self.dialect].format)
        if dtype.is_float():
            return _each(values, self._float)
        if dtype.is_temporal():
            return self._temporal(values)
        if (
            dtype.is_integer()
            and self.dialect in ("sqlite", "bigquery")
            and values.cast(pl.Int64, strict=False).has_nulls()
        ):
            raise self.refusal("it has no integers beyond 64 bits")
        text = values.cast(pl.String).str.to_uppercase()
        return (
            "CAST('" + text + "' AS BIGNUMERIC)"
            if dtype == pl.Decimal and self.dialect == "bigquery"
            else text
        )

    def _string(self, value: str) -> str:
        if "\0" in value:
            raise self.refusal(f"the value {value!r} holds a NUL character")
        return str(self._writer.sql(self._exp.Literal.string(value)))

    def _float(self, value: float) -> str:
        if self.dialect == "sqlite":
            return _sqlite_float(value)
        if math.isinf(value):
            return f"CAST('{value}' AS {self.double})"
        # With an exponent it is read as a double, and not as a decimal that is then converted.
        return repr(value) if "e" in repr(value) else f"{value!r}e0"

    def _between_decimals(self, value: Decimal) -> str:
        """SQLite holds decimals as doubles, so compare with a point halfway to the next one."""
        _, digits, exponent = value.as_tuple()
        if len(digits) >= _DIGITS_IN_A_DOUBLE:
            raise self.refusal(f"it holds decimals as doubles, too coarse for the threshold {value}")
        return f"{value + Decimal((0, (5,), int(exponent) - 1)):f}"

    def _temporal(self, values: pl.Series) -> pl.Series:
        dtype, dialect = values.dtype, self.dialect
        is_zoned = isinstance(dtype, pl.Datetime) and dtype.time_zone is not None
        if (
            (dtype == pl.Duration and dialect not in ("duckdb", "postgres"))
            or (dtype == pl.Time and dialect == "spark")
            or (is_zoned and dialect == "sqlite")
        ):
            raise self.refusal(f"it has no type for {dtype}; turn that column into a number before the fit")
        if isinstance(dtype, pl.Duration):
            micros = (n * 10**6 // dtypes.TICKS_PER_SECOND[dtype.time_unit] for n in values.to_physical())
            return pl.Series([f"CAST('{n} microseconds' AS INTERVAL)" for n in micros], dtype=pl.String)
        if dtypes.show(values).str.ends_with("from 1970").any():
            raise self.refusal("a date is outside the years 1 to 9999")
        in_nanoseconds = dtype == pl.Time or getattr(dtype, "time_unit", None) == "ns"
        keeps_nanoseconds = dialect in ("sqlite", "snowflake") or (
            dialect == "duckdb" and in_nanoseconds and not is_zoned
        )
        clock = "%H:%M:%S%.9f" if keeps_nanoseconds else "%H:%M:%S%.6f"
        if is_zoned:
            text = values.dt.convert_time_zone("UTC").dt.to_string(f"%Y-%m-%d {clock}+00:00")
            kind = _ZONED_TIMESTAMP.get(dialect, "TIMESTAMPTZ")
        elif dtype == pl.Date:
            text, kind = values.dt.to_string("%Y-%m-%d"), "DATE"
        else:
            text = values.dt.to_string(clock if dtype == pl.Time else f"%Y-%m-%d {clock}")
            kind = "TIME" if dtype == pl.Time else _LOCAL_TIMESTAMP.get(dialect, "TIMESTAMP")
            kind += "_NS" if dialect == "duckdb" and keeps_nanoseconds else ""
        return "'" + text + "'" if dialect == "sqlite" else "CAST('" + text + f"' AS {kind})"


def _each(values: pl.Series, spell: Callable[..., str]) -> pl.Series:
    return pl.Series(values.name, map(cache(spell), values.to_list()), dtype=pl.String)


def _sqlite_float(value: float) -> str:
    """SQLite may misread a decimal by one bit, so give it arithmetic on whole numbers."""
    if math.isinf(value):
        return "9e999" if value > 0 else "-9e999"
    sign, digits, exponent = Decimal(repr(value)).as_tuple()
    if value.as_integer_ratio()[1] <= 16 and len(digits) <= _DIGITS_IN_A_DOUBLE and abs(value) < 1e15:
        return repr(value)
    if len(digits) <= _DIGITS_IN_A_DOUBLE and -_DIGITS_IN_A_DOUBLE <= int(exponent) < 0:
        return f"({Decimal((sign, digits, 0))} / {10 ** -int(exponent)}.0)"
    fraction, power = math.frexp(value)
    whole, rest = divmod(abs(power - 53), 62)
    steps = "".join(f" {'*' if power > 53 else '/'} {1 << bits}" for bits in [62] * whole + [rest])
    return f"(CAST({int(fraction * 2**53)} AS REAL){steps})"
