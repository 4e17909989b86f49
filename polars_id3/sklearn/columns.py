"""From an estimator's X to a Polars frame, in the same way at the fit and at each prediction."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from sklearn.utils.validation import validate_data

from polars_id3.dtypes import fold, nan_as_null
from polars_id3.errors import ID3Error, listing
from polars_id3.training.encoding.screening.disguises import HINT

_PLAIN_CATEGORIES = ("string", "integer", "floating", "boolean", "empty")


def validated_columns(estimator: Any, X: Any, *, reset: bool) -> list[Any]:
    """X's columns, each still in its own library's form."""
    if isinstance(X, pl.LazyFrame):
        X = X.collect()
    if hasattr(X, "iloc") and hasattr(X, "columns"):
        validate_data(estimator, X, reset=reset, skip_check_array=True)
        return [X.iloc[:, index] for index in range(X.shape[1])]
    if hasattr(X, "__arrow_c_stream__"):
        frame = pl.DataFrame(X)
        validate_data(estimator, frame, reset=reset, skip_check_array=True)
        return frame.get_columns()
    # NumPy would turn the numbers of a list of mixed rows into text.
    if isinstance(X, list) and np.asarray(X).dtype.kind == "U":
        X = np.array(X, dtype=object)
    return list(validate_data(estimator, X, reset=reset, dtype=None, ensure_all_finite=False).T)


def column_names(estimator: Any, columns: list[Any]) -> list[str]:
    # scikit-learn 1.7 does not see the names of a Polars 2 frame.
    own = [each.name if isinstance(each, pl.Series) else f"x{index}" for index, each in enumerate(columns)]
    return [str(name) for name in getattr(estimator, "feature_names_in_", own)]


@dataclass(frozen=True)
class Layout:
    """The columns that an estimator was fitted on."""

    names: list[str]
    nominal: list[str]
    """pandas categoricals that a tree might otherwise take for numbers or dates."""
    spellings: dict[str, dict[Any, str]]
    """For pandas categoricals that Polars can't hold as they are, each category's text, in order."""

    @classmethod
    def of(cls, names: list[str], columns: list[Any], ordinal: Collection[str]) -> Layout:
        nominal, spellings = [], {}
        for name, column in zip(names, columns, strict=True):
            if not _is_categorical(column):
                continue
            categories = column.dtype.categories
            if name in ordinal and not column.dtype.ordered:
                raise ID3Error(f"ordinal column {name!r} has no order; give it one with cat.as_ordered()")
            if name in ordinal or categories.inferred_type not in _PLAIN_CATEGORIES:
                spellings[name] = {category: str(category) for category in categories}
            is_prose = categories.inferred_type == "string" and not (
                fold(pl.Series(categories.tolist(), dtype=pl.String)).str.contains(HINT).any()
            )
            if name not in ordinal and not is_prose:
                nominal.append(name)
        return cls(names, nominal, spellings)

    def to_fit(self, columns: list[Any]) -> pl.DataFrame:
        series = self._series(columns)
        for name, spelling in self.spellings.items():
            series[name] = series[name].cast(pl.Enum([*dict.fromkeys(spelling.values())]))
        return pl.DataFrame(series)

    def to_predict(self, columns: list[Any]) -> pl.DataFrame:
        """A column with no value has whatever dtype its library guessed, so it is given none."""
        given = [each.name for each in columns if isinstance(each, pl.Series)]
        if given != self.names and set(given) == set(self.names):
            raise ID3Error(f"X must have its columns in the order of the fit: {listing(self.names)}")
        return pl.DataFrame(
            {
                name: values if nan_as_null(values).count() else pl.Series(dtype=pl.Null).clear(len(values))
                for name, values in self._series(columns).items()
            }
        )

    def _series(self, columns: list[Any]) -> dict[str, pl.Series]:
        return {
            name: _spelt(column, self.spellings[name]) if name in self.spellings else to_series(column)
            for name, column in zip(self.names, columns, strict=True)
        }


def to_series(values: Any) -> pl.Series:
    if isinstance(values, pl.Series):
        return values
    if isinstance(values, np.ndarray) and values.dtype != object:
        return pl.Series(values)
    try:
        array = pa.array(values, from_pandas=True)
    except pa.ArrowException as error:
        raise ID3Error(f"a column mixes kinds of value: {error}") from error
    return pl.Series(array.cast(array.type.value_type) if pa.types.is_dictionary(array.type) else array)


def _is_categorical(column: Any) -> bool:
    return hasattr(column, "iloc") and column.dtype == "category"


def _spelt(column: Any, spelling: dict[Any, str]) -> pl.Series:
    import pandas as pd  # type: ignore[import-untyped]

    codes, values = pd.factorize(column if hasattr(column, "iloc") else np.asarray(column))
    words = pl.Series([spelling.get(value, str(value)) for value in values] + [None], dtype=pl.String)
    return words.gather(codes)  # a missing value has code -1


def by_name(option: str, chosen: Any, names: list[str]) -> list[Any]:
    """The columns that an option gives as names, selectors, positions or a mask, with no positions left."""
    if chosen is None:
        return []
    items = (
        list(chosen) if isinstance(chosen, Iterable) and not isinstance(chosen, str | pl.Expr) else [chosen]
    )
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        return [name for name, is_chosen in for_each_column(option, items, names).items() if is_chosen]
    return [name_at(option, item, names) for item in items]


def name_at(option: str, column: Any, names: list[str]) -> Any:
    if not isinstance(column, int | np.integer):
        return column
    if not -len(names) <= column < len(names):
        raise ID3Error(f"{option} names column {column}, but X has {len(names)} columns, counted from 0")
    return names[column]


def for_each_column(option: str, values: Any, names: list[str]) -> dict[str, Any]:
    if np.shape(values) != (len(names),):
        raise ID3Error(f"{option}={values!r} must have one entry for each of the {len(names)} columns")
    return dict(zip(names, np.asarray(values).tolist(), strict=True))
