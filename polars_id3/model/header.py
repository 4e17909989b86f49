"""What a node table says about the whole tree: its columns, its classes and how it was fitted."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import polars as pl

from polars_id3 import dtypes


@dataclass(frozen=True)
class Feature:
    name: str
    dtype: pl.DataType
    nominal: bool


@dataclass(frozen=True)
class Header:
    """What prediction needs beside the nodes."""

    target: str
    target_dtype: pl.DataType
    stored_classes: tuple[str, ...] | None
    """In sorted order; None for regression."""
    features: tuple[Feature, ...]
    criterion: str
    missing: str

    @property
    def is_regression(self) -> bool:
        return self.stored_classes is None

    @property
    def prediction_dtype(self) -> pl.DataType:
        return pl.Float64() if self.is_regression else self.target_dtype

    @cached_property
    def classes(self) -> pl.Series:
        stored = pl.Series(self.stored_classes or [], dtype=pl.String)
        return dtypes.from_stored(stored, dtypes.value_dtype(self.target_dtype))

    @cached_property
    def class_names(self) -> list[str]:
        return dtypes.show(self.classes).to_list()

    @cached_property
    def feature_named(self) -> dict[str, Feature]:
        return {feature.name: feature for feature in self.features}

    def to_json(self) -> str:
        described = {
            "target": self.target,
            "target_dtype": dtypes.describe(self.target_dtype),
            "classes": self.stored_classes,
            "features": [
                {"name": feature.name, "dtype": dtypes.describe(feature.dtype), "nominal": feature.nominal}
                for feature in self.features
            ],
            "criterion": self.criterion,
            "missing": self.missing,
        }
        return json.dumps(described, ensure_ascii=False)

    @classmethod
    def from_json(cls, text: str) -> Header:
        described = json.loads(text)
        classes = described["classes"]
        return cls(
            target=_checked(described["target"], str),
            target_dtype=dtypes.from_description(described["target_dtype"]),
            stored_classes=None
            if classes is None
            else tuple(_checked(c, str) for c in _checked(classes, list)),
            features=tuple(
                Feature(
                    _checked(feature["name"], str),
                    dtypes.from_description(feature["dtype"]),
                    _checked(feature["nominal"], bool),
                )
                for feature in described["features"]
            ),
            criterion=_checked(described["criterion"], str),
            missing=_checked(described["missing"], str),
        )


@dataclass(frozen=True)
class Notes:
    """How the tree came about. Nothing here changes a prediction."""

    settings: dict[str, Any] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    unlabelled_rows: int = 0

    def to_json(self) -> str:
        return json.dumps(asdict(self), ensure_ascii=False)

    @classmethod
    def from_json(cls, text: str) -> Notes:
        described = json.loads(text)
        return cls(
            _checked(described["settings"], dict),
            {name: _checked(reason, str) for name, reason in _checked(described["skipped"], dict).items()},
            _checked(described["unlabelled_rows"], int),
        )


def _checked(value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"{value!r:.40} should be a {kind.__name__}")
    if isinstance(value, str):
        value.encode()  # JSON can spell half of a surrogate pair, which no column can hold
    return value
