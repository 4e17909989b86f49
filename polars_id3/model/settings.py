"""How a tree was fitted, in the form that `fit` takes."""

from __future__ import annotations

import copy
from typing import Any

from polars_id3.model.table import NodeTable


def settings_of(table: NodeTable) -> dict[str, Any]:
    """What the notes record, and the options that live in the header. Classes are typed values."""
    header, settings = table.header, copy.deepcopy(table.notes.settings)
    classes = [] if header.is_regression else header.classes.to_list()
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
