"""Checks of the arguments that several calls share. None reads any data."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, get_args

from polars_id3 import dtypes
from polars_id3.errors import ID3Error, check_choice, suggest
from polars_id3.model import matching
from polars_id3.sources import Frame, schema_of
from polars_id3.training.spec.options import WeightKind
from polars_id3.tree import Tree


def check_scorable(frame: Frame, tree: Tree, **new_columns: str) -> None:
    """`new_columns` are the options that name columns to add."""
    if not isinstance(tree, Tree):
        raise ID3Error(f"expected a Tree from fit or load, not {type(tree).__name__}")
    schema, taken = schema_of(frame), dict[str, str]()
    for option, name in new_columns.items():
        if not isinstance(name, str):
            raise ID3Error(f"{option} must be the name of a column, not {name!r:.40}")
        if name in schema:
            raise ID3Error(f"the frame already has a column {name!r}; choose another name with {option}=")
        if taken.setdefault(name, option) != option:
            raise ID3Error(f"{taken[name]} and {option} are both {name!r}; give them different names")
    matching.check_columns(tree._table.tested_features, schema)


def checked_weight_kind(weight: str | None, weight_kind: str | None) -> str | None:
    """None leaves the kind to be found from the weights."""
    check_choice("weight_kind", weight_kind, (None, *get_args(WeightKind)))
    if weight is None and weight_kind is not None:
        raise ID3Error("weight_kind says what the weight column means; give weight too")
    return "frequency" if weight is None else weight_kind


def group_columns(frame: Frame, by: str | Sequence[str] | None, own: Collection[str]) -> list[str]:
    """The names that `by` gives, for a result that has its `own` columns beside them."""
    names: list[Any] = [] if by is None else list(by) if isinstance(by, list | tuple) else [by]
    schema = schema_of(frame)
    for name in names:
        if not isinstance(name, str):
            raise ID3Error(f"by must be the name of a column, or a list of names, not {name!r:.40}")
        if name not in schema:
            raise ID3Error(f"by {name!r} is not a column{suggest(name, schema)}")
        if name in own or names.count(name) > 1:
            raise ID3Error(f"by column {name!r} would be in the result twice; rename it")
        if not dtypes.is_usable(schema[name]):
            raise ID3Error(f"by column {name!r} is {schema[name]}, which can't name a group; cast it")
    return names
