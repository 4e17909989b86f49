"""How each SQL dialect spells names and values, and what it can't spell."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from decimal import Decimal
from functools import cache

import polars as pl

from polars_id3 import dtypes
from polars_id3.errors import ID3Error, check_choice, require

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
_NEEDS_ESCAPE = re.compile(r"[\x00-\x1f\\']|\$(?=\{)")
"""In the dialects that have backslash escapes. Spark would replace `${name}` with a variable."""
_SHORT_ESCAPES = {"\\": r"\\", "'": r"\'", "\n": r"\n", "\r": r"\r", "\t": r"\t"}
_LOCAL_TIMESTAMP = {"spark": "TIMESTAMP_NTZ", "bigquery": "DATETIME", "snowflake": "TIMESTAMP_NTZ"}
_ZONED_TIMESTAMP = {"spark": "TIMESTAMP", "bigquery": "TIMESTAMP", "snowflake": "TIMESTAMP_TZ"}


class Literals:
    """Values as one dialect spells them."""

    def __init__(self, dialect: str) -> None:
        check_choice("dialect", dialect, DIALECTS)
        self.dialect = "postgres" if dialect == "postgresql" else dialect
        self._exp = require("sqlglot", "sql").exp
        self._writer = require("sqlglot", "sql").Dialect.get_or_raise(self.dialect).generator()
        self.double = self._writer.sql(self._exp.DataType.build("DOUBLE"))

    def refusal(self, what: str) -> ID3Error:
        return ID3Error(f"this tree can't be written for {self.dialect}: {what}")

    def identifier(self, name: str) -> str:
        if self.dialect == "sqlite":  # it reads an unknown name in double quotes as a string
            return "`" + name.replace("`", "``") + "`"
        return str(self._writer.sql(self._exp.to_identifier(name, quoted=True)))

    def compared(self, values: pl.Series) -> pl.Series:
        """Values to compare a column with."""
        if self.dialect == "sqlite" and isinstance(values.dtype, pl.Decimal):
            return _each(values, self._between_decimals)
        if self.dialect == "duckdb" and values.dtype == pl.Time:  # it won't compare TIME with TIME_NS
            return "'" + values.dt.to_string("%H:%M:%S%.9f") + "'"
        if self.dialect == "postgres" and values.dtype == pl.Float64:
            return self._in_the_columns_precision(values)
        return self.results(values)

    def results(self, values: pl.Series) -> pl.Series:
        """Values for the expression to give."""
        dtype = values.dtype
        if dtype == pl.String:
            return _each(values, self._string)
        if dtype == pl.Binary:
            return _each(dtypes.to_stored(values), _BINARY[self.dialect].format)
        if dtype.is_float():
            return _each(values, self.number)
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
        if self.dialect in ("spark", "bigquery", "snowflake"):
            return f"'{_NEEDS_ESCAPE.sub(_escape, value)}'"
        return str(self._writer.sql(self._exp.Literal.string(value)))

    def number(self, value: float) -> str:
        if self.dialect == "sqlite":
            return _sqlite_float(value)
        if math.isinf(value) or self.dialect == "snowflake":  # which takes even 1.0e27 as an exact NUMBER
            return f"CAST('{value}' AS {self.double})"
        # With an exponent it is read as a double, and not as a decimal that is then converted.
        return repr(value) if "e" in repr(value) else f"{value!r}e0"

    def _in_the_columns_precision(self, values: pl.Series) -> pl.Series:
        """PostgreSQL hands out a `real` as its shortest digits, so a tree may have been fitted on 0.1
        where the column holds 0.10000000149. A literal in quotes takes the column's own type.
        """
        single = values.cast(pl.Float32)
        handed_out, held = single.cast(pl.String).cast(pl.Float64), single.cast(pl.Float64)
        is_a_real = (handed_out == values) | ((handed_out < values) & (values < held))
        quoted = "'" + values.cast(pl.String) + "'"
        return quoted.zip_with(is_a_real, "CAST(" + quoted + f" AS {self.double})")

    def _between_decimals(self, value: Decimal) -> str:
        """SQLite holds decimals as doubles, so compare with a point halfway to the next one."""
        _, digits, exponent = value.as_tuple()
        if len(digits) >= _DIGITS_IN_A_DOUBLE:
            raise self.refusal(f"it holds decimals as doubles, too coarse for the threshold {value}")
        return f"{value + Decimal((0, (5,), int(exponent) - 1)):f}"

    def _temporal(self, values: pl.Series) -> pl.Series:
        dtype, dialect = values.dtype, self.dialect
        is_zoned = isinstance(dtype, pl.Datetime) and dtype.time_zone is not None
        if (dtype == pl.Duration and dialect not in ("duckdb", "postgres")) or (
            dtype == pl.Time and dialect == "spark"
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
            zone = "" if dialect == "sqlite" else "+00:00"
            text = values.dt.convert_time_zone("UTC").dt.to_string(f"%Y-%m-%d {clock}{zone}")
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


def _escape(found: re.Match[str]) -> str:
    return _SHORT_ESCAPES.get(found[0], f"\\u{ord(found[0]):04x}")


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
