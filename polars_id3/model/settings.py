"""What a tree records about itself: how it was fitted, and what its user saved with it."""

from __future__ import annotations

import copy
import json
import math
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

from polars_id3.errors import ID3Error, plain
from polars_id3.model.table import NodeTable

_VERSION_KEY = "polars_id3_version"


def settings_of(table: NodeTable) -> dict[str, Any]:
    """What the notes record, and the options that live in the header. Classes are typed values."""
    header, settings = table.header, copy.deepcopy(table.notes.settings)
    classes = header.classes
    if isinstance(factors := settings.get("class_weight"), dict):
        typed = dict(zip(header.stored_classes or (), classes, strict=True))
        settings["class_weight"] = {typed.get(text, text): factor for text, factor in factors.items()}
    if header.costs is not None:
        pairs = {(classes[true], classes[called]): cost for true, called, cost in header.costs.pairs}
        settings["costs"] = dict(zip(classes, header.costs.missed, strict=True)) | pairs
    named = {
        "monotone": dict(header.monotone),
        "by": list(header.by),
        "ordinal": [feature.name for feature in header.features if feature.order is not None],
    }
    return settings | {option: value for option, value in named.items() if value}


def metadata_of(table: NodeTable) -> dict[str, Any]:
    return copy.deepcopy(table.notes.metadata) | {_VERSION_KEY: table.notes.version}


def with_metadata(table: NodeTable, metadata: Mapping[str, Any]) -> NodeTable:
    if not isinstance(metadata, Mapping):
        raise ID3Error(f"metadata must be a dict of JSON values, not {type(metadata).__name__}")
    try:
        own = _as_json({key: value for key, value in metadata.items() if key != _VERSION_KEY}, "metadata")
        json.dumps(own, ensure_ascii=False).encode()
    except (RecursionError, UnicodeError) as error:
        raise ID3Error(f"metadata can't be written as JSON: {error}") from error
    return replace(table, notes=replace(table.notes, metadata=own))


def _as_json(value: Any, place: str) -> Any:
    """Refuses what would not load as it was saved. JSON alone would turn the key 1 into "1"."""
    if isinstance(value, Mapping):
        if odd := [key for key in value if not isinstance(key, str)]:
            raise ID3Error(f"{place} has the key {odd[0]!r}, but JSON's keys are strings")
        return {key: _as_json(each, f"{place}[{key!r}]") for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(each, f"{place}[{index}]") for index, each in enumerate(value)]
    if value is None or isinstance(value, str) or (isinstance(value, Real) and abs(plain(value)) < math.inf):
        return plain(value)
    raise ID3Error(f"{place} is {value!r:.60}, which JSON can't hold; pass it as a str, or as None")
