"""What a node table says about the whole tree: its columns, its classes and how it was fitted."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Literal

import polars as pl

from polars_id3 import dtypes
from polars_id3.errors import ID3Error, listing
from polars_id3.model.costs import Costs
from polars_id3.version import VERSION

MAX_CLASSES = 10_000


@dataclass(frozen=True)
class Feature:
    name: str
    dtype: pl.DataType
    nominal: bool
    order: tuple[str, ...] | None = None
    """The values of an ordinal feature, from the lowest."""

    @property
    def is_matched_by_value(self) -> bool:
        """Whether its branches take listed values, where other features' compare with a threshold."""
        return self.nominal or self.order is not None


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
    positive: int | None = None
    """The position of the class of interest."""
    class_weight: tuple[float, ...] | Literal["balanced"] | None = None
    costs: Costs | None = None
    monotone: tuple[tuple[str, int], ...] = ()
    """Features, each with 1 if the estimate may only rise with it, or -1 if it may only fall."""
    by: tuple[str, ...] = ()
    """The group columns, which the top levels test in turn."""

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

    def class_position(self, label: Any, option: str = "positive") -> int:
        return class_position(self.classes, label, option)

    def positive_position(self, positive: Any = None) -> int | None:
        """The position of the class that a caller names, or else of the tree's own class of interest."""
        if positive is not None and self.is_regression:
            raise ID3Error(f"positive={positive!r} names a class, but this is a regression tree")
        return self.positive if positive is None else self.class_position(positive)

    def to_json(self, nodes: int) -> str:
        described = {
            "target": self.target,
            "target_dtype": dtypes.describe(self.target_dtype),
            "classes": self.stored_classes,
            "features": [
                vars(feature) | {"dtype": dtypes.describe(feature.dtype)} for feature in self.features
            ],
            "criterion": self.criterion,
            "missing": self.missing,
            "positive": None if self.positive is None else (self.stored_classes or ())[self.positive],
            "class_weight": self.class_weight,
            "costs": self.costs and asdict(self.costs),
            "monotone": dict(self.monotone),
            "by": self.by,
            "nodes": nodes,
        }
        return json.dumps(described, ensure_ascii=False)

    @classmethod
    def from_json(cls, text: str) -> Header:
        described = json.loads(text)
        classes, positive, costs = described["classes"], described["positive"], described["costs"]
        class_weight = described["class_weight"]
        return cls(
            target=_checked(described["target"], str),
            target_dtype=dtypes.from_description(described["target_dtype"]),
            stored_classes=None if classes is None else _each(classes, str),
            features=tuple(
                Feature(
                    _checked(feature["name"], str),
                    dtypes.from_description(feature["dtype"]),
                    _checked(feature["nominal"], bool),
                    None if feature["order"] is None else _each(feature["order"], str),
                )
                for feature in described["features"]
            ),
            criterion=_checked(described["criterion"], str),
            missing=_checked(described["missing"], str),
            positive=None if positive is None else _checked(classes, list).index(positive),
            class_weight=class_weight if class_weight in (None, "balanced") else _each(class_weight, float),
            costs=None if costs is None else _costs(costs),
            monotone=tuple(
                (name, _checked(way, int)) for name, way in _checked(described["monotone"], dict).items()
            ),
            by=_each(described["by"], str),
        )


@dataclass(frozen=True)
class Notes:
    """How the tree came about. Nothing here changes a prediction."""

    settings: dict[str, Any] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    unlabelled_rows: int = 0
    case_weight: float = 1.0
    """The weight of one observation: the mean weight, where weights mean importance."""
    version: str = VERSION
    """Of the library that fitted the tree."""
    metadata: dict[str, Any] = field(default_factory=dict)

    def to_json(self) -> str:
        return json.dumps(asdict(self), ensure_ascii=False)

    @classmethod
    def from_json(cls, text: str) -> Notes:
        described = json.loads(text)
        return cls(
            _checked(described["settings"], dict),
            {name: _checked(reason, str) for name, reason in _checked(described["skipped"], dict).items()},
            _checked(described["unlabelled_rows"], int),
            _checked(described["case_weight"], float),
            _checked(described["version"], str),
            _checked(described["metadata"], dict),
        )


def class_position(classes: pl.Series, label: Any, option: str) -> int:
    """Where a class that an option names stands among the classes."""
    labels = classes.to_list()
    if label not in labels:
        raise ID3Error(f"{option} names {label!r}, but the classes are {listing(labels)}")
    return labels.index(label)


def _costs(described: Any) -> Costs:
    pairs = (
        (_checked(true, int), _checked(called, int), _checked(cost, float))
        for true, called, cost in described["pairs"]
    )
    return Costs(_each(described["missed"], float), tuple(pairs))


def _each(values: Any, kind: type) -> tuple[Any, ...]:
    return tuple(_checked(value, kind) for value in _checked(values, list))


def _checked(value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"{value!r:.40} should be a {kind.__name__}")
    if isinstance(value, str):
        value.encode()  # JSON can spell half of a surrogate pair, which no column can hold
    return value
