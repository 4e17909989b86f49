"""What each Polars dtype means to a tree, and how its values are stored as text and shown."""

from __future__ import annotations

import math
from typing import Any

import polars as pl
import polars.selectors as cs

TICKS_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}
# Days from 1970 to the years 1 and 9999. Calendars, Python and SQL all end about there.
CALENDAR_DAYS = (-719_160, 2_932_894)

_PLAIN_DTYPES = {
    str(dtype): dtype
    for dtype in (
        *(pl.Int8(), pl.Int16(), pl.Int32(), pl.Int64(), pl.Int128()),
        *(pl.UInt8(), pl.UInt16(), pl.UInt32(), pl.UInt64(), pl.UInt128()),
        *(pl.Float16(), pl.Float32(), pl.Float64()),
        *(pl.String(), pl.Boolean(), pl.Binary(), pl.Date(), pl.Time(), pl.Categorical()),
    )
}


def column(name: str) -> pl.Expr:
    """The column of exactly this name; `pl.col` would read `*` and `^a.*$` as patterns."""
    return cs.by_name(name).as_expr()


def is_text(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.String | pl.Categorical | pl.Enum)


def is_ordered(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype.is_temporal()


def is_usable(dtype: pl.DataType) -> bool:
    return is_text(dtype) or is_ordered(dtype) or isinstance(dtype, pl.Boolean | pl.Binary | pl.Null)


def value_dtype(dtype: pl.DataType) -> pl.DataType:
    """The dtype in which a tree holds a column's values: text by value, never by code."""
    if is_text(dtype) or dtype == pl.Null:
        return pl.String()
    return pl.Float32() if dtype == pl.Float16 else dtype


def nan_as_null(values: pl.Series) -> pl.Series:
    # The sum is a quick first look: it is NaN if any value is.
    may_have_nan = values.dtype.is_float() and math.isnan(values.sum())
    return values.fill_nan(None) if may_have_nan else values


def sortable(values: pl.Series) -> pl.Series:
    """The values in a dtype that sorts and searches as they do."""
    if values.dtype == pl.Boolean:
        return values.cast(pl.UInt8)
    return values.to_physical() if values.dtype.is_temporal() or values.dtype.is_decimal() else values


def gaps_among(labels: pl.Series) -> list[str]:
    """The words that mark a missing label. Those such as "none" and "-" are often real classes."""
    markers = ["", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n"]
    return labels.filter(fold(labels).is_in(markers)).to_list()


def fold(words: pl.Series) -> pl.Series:
    """Words without their spare spaces, full stop, case and Unicode form. One letter keeps its case."""
    visible = words.str.normalize("NFKC").str.replace_all(r"\p{Cf}|(\s)\s+|(.)\x00+$", "$1$2")
    trimmed = visible.str.strip_chars().str.strip_suffix(".")
    return trimmed.str.to_lowercase().zip_with(trimmed.str.len_chars() > 1, trimmed)


def ticks_per_day(dtype: pl.Datetime) -> int:
    return 86_400 * TICKS_PER_SECOND[dtype.time_unit]


def describe(dtype: pl.DataType) -> list[Any]:
    """A dtype as JSON: its name, then its parameters."""
    if isinstance(dtype, pl.Datetime):
        return ["Datetime", dtype.time_unit, dtype.time_zone]
    if isinstance(dtype, pl.Duration):
        return ["Duration", dtype.time_unit]
    if isinstance(dtype, pl.Decimal):
        return ["Decimal", dtype.precision, dtype.scale]
    if isinstance(dtype, pl.Enum):
        return ["Enum", dtype.categories.to_list()]
    return [type(dtype).__name__]


def from_description(description: list[Any]) -> pl.DataType:
    """The inverse of `describe`."""
    name, *parameters = description
    if not parameters:
        return _PLAIN_DTYPES[name]
    kinds = {"Datetime": pl.Datetime, "Duration": pl.Duration, "Decimal": pl.Decimal, "Enum": pl.Enum}
    dtype: pl.DataType = pl.Series(dtype=kinds[name](*parameters)).dtype
    return dtype


def to_stored(values: pl.Series) -> pl.Series:
    """Values as text from which `from_stored` gets them back exactly."""
    if values.dtype == pl.Binary:
        return values.bin.encode("hex")
    if values.dtype.is_float():
        return values.cast(pl.Float64).cast(pl.String)
    return (values.to_physical() if values.dtype.is_temporal() else values).cast(pl.String)


def from_stored(text: pl.Series, dtype: pl.DataType) -> pl.Series:
    """The inverse of `to_stored`."""
    if dtype == pl.Binary:
        return text.str.decode("hex")
    if dtype == pl.Boolean:
        return text.replace_strict({"false": False, "true": True}, return_dtype=pl.Boolean)
    if dtype.is_float():
        return text.cast(pl.Float64).cast(dtype)
    return (text.cast(pl.Int64) if dtype.is_temporal() else text).cast(dtype)


def show(values: pl.Series) -> pl.Series:
    """Values as people read them, with no digit lost."""
    dtype = values.dtype
    if isinstance(dtype, pl.Date | pl.Datetime):
        return _show_on_calendar(values)
    if dtype == pl.Duration:
        return values.dt.to_string("polars")
    if dtype == pl.Time:
        return values.dt.to_string("%H:%M:%S%.f")
    return "0x" + to_stored(values) if dtype == pl.Binary else values.cast(pl.String)


def _show_on_calendar(values: pl.Series) -> pl.Series:
    dtype, ticks = values.dtype, values.to_physical().cast(pl.Int64)
    if isinstance(dtype, pl.Datetime):
        days, unit = ticks // ticks_per_day(dtype), str(dtype.time_unit)
        layout = "%Y-%m-%d %H:%M:%S%.f" + ("%:z" if dtype.time_zone else "")
    else:
        days, unit, layout = ticks, "days", "%Y-%m-%d"
    on_calendar = pl.select(pl.when(days.is_between(*CALENDAR_DAYS)).then(values)).to_series()
    return on_calendar.dt.to_string(layout).fill_null(ticks.cast(pl.String) + f" {unit} from 1970")
