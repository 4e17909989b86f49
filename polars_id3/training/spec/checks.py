"""From a caller's keywords to `Options`: each value is checked, and so is each combination."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, get_args

from polars_id3.errors import ID3Error, check_choice, check_number, plain, suggest
from polars_id3.measures.impurity import CriterionName
from polars_id3.sources import Frame
from polars_id3.training.spec import options as kinds
from polars_id3.training.spec.options import FitOptions, Options
from polars_id3.training.spec.settings import PRUNING_OF
from polars_id3.tree import Tree

MAX_BINS = 65_534
MAX_LOOKAHEAD = 64
_NO_LIMIT = (1 << 31) - 1
"""No tree is so large, and a limit such as `sys.maxsize` would not fit the counters."""

_CHOICES: dict[str, tuple[str | None, ...]] = {
    "algorithm": get_args(kinds.Algorithm),
    "task": get_args(kinds.Task),
    "criterion": get_args(CriterionName),
    "nominal_split": get_args(kinds.NominalSplit),
    "missing": get_args(kinds.Missing),
    "prune": (None, *get_args(kinds.Pruning)),
    "weight_kind": get_args(kinds.WeightKind),
    "scoring": get_args(kinds.Scoring),
}
_TYPES: dict[str, tuple[Any, str]] = {
    "weight": (str, "the name of a column"),
    "by": (str | list | tuple, "the name of a column, or a list of names"),
    "start": (Tree, "a Tree from fit or load"),
    "validation": (Frame, "a Polars DataFrame or LazyFrame"),
    "costs": (Mapping, "a mapping from a class, or a pair (true, predicted), to a cost"),
    "monotone": (Mapping, "a mapping from a column to 1 or -1"),
    "progress": (bool, "True or False"),
    "temp_dir": (str | os.PathLike, "the path of a folder"),
}
_FOR_CLASSES = ("class_weight", "confidence", "positive", "costs")


def checked(keywords: Mapping[str, Any], known: type = FitOptions) -> Options:
    for name in keywords:
        if name not in known.__annotations__:
            raise ID3Error(f"{name!r} is not an option{suggest(name, known.__annotations__)}")
    # None asks for the default, except that prune=None turns a preset's pruning off.
    given = {name: value for name, value in keywords.items() if value is not None or name == "prune"}
    _check_values(given)
    _check_mappings(given)
    _check_prunings(given)
    _check_combinations(given)
    given = {name: plain(value) for name, value in given.items()}
    given |= {name: min(given[name], _NO_LIMIT) for name in ("max_depth", "max_leaves") if name in given}
    if "by" in given:
        given["by"] = (given["by"],) if isinstance(given["by"], str) else tuple(given["by"])
    if "start" in given:
        given["start"] = given["start"]._table
    return Options(**given)


def _check_values(given: Mapping[str, Any]) -> None:
    for name, choices in _CHOICES.items():
        if name in given:
            check_choice(name, given[name], choices)
    for name, (kind, wanted) in _TYPES.items():
        if name in given and not isinstance(given[name], kind):
            raise ID3Error(f"{name} must be {wanted}, not {type(given[name]).__name__} {given[name]!r:.40}")
    if odd := [name for name in given.get("by", ()) if not isinstance(name, str)]:
        raise ID3Error(f"by must be {_TYPES['by'][1]}, but it holds {odd[0]!r:.40}")
    for name, least in (("max_depth", 0), ("max_leaves", 1), ("memory_limit", 1), ("seed", 0)):
        check_number(name, given.get(name), least, whole=True)
    for name in ("min_samples_split", "min_samples_leaf", "min_gain", "ccp_alpha", "smoothing"):
        check_number(name, given.get(name), 0)
    check_number("max_bins", given.get("max_bins"), 2, MAX_BINS, whole=True)
    check_number("lookahead", given.get("lookahead"), 0, MAX_LOOKAHEAD, whole=True)
    check_number("confidence", given.get("confidence"), 1e-9, 0.5)


def _check_mappings(given: Mapping[str, Any]) -> None:
    class_weight = given.get("class_weight", {})
    if not (
        isinstance(class_weight, Mapping) or (isinstance(class_weight, str) and class_weight == "balanced")
    ):
        raise ID3Error(f"class_weight={class_weight!r} must be a mapping from class to weight, or 'balanced'")
    for name in ("class_weight", "costs"):
        if isinstance(given.get(name), Mapping):
            for label, price in given[name].items():
                check_number(f"{name}[{label!r}]", "None" if price is None else price, 0, 1e100)
    for column, way in given.get("monotone", {}).items():
        if type(plain(way)) not in (int, float) or way not in (1, -1):
            raise ID3Error(f"monotone[{column!r}]={way!r} must be 1 (never falls) or -1 (never rises)")


def _check_prunings(given: Mapping[str, Any]) -> None:
    prunings = {pruning: name for name, pruning in PRUNING_OF.items() if name in given}
    if given.get("scoring") == "log_loss":
        prunings["cv"] = "scoring"
    if len(prunings) > 1:
        raise ID3Error(f"{' and '.join(prunings.values())} belong to different prunings; give only one")
    for pruning, name in prunings.items():
        if given.get("prune", pruning) != pruning:
            raise ID3Error(f"{name} works with prune={pruning!r}, not with prune={given['prune']!r}")
    for name in ("ccp_alpha", "validation"):
        if given.get("prune") == PRUNING_OF[name] and name not in given:
            raise ID3Error(f"prune={given['prune']!r} needs {name}; prune='cv' needs no other option")
    if given.get("algorithm") == "auto" and (named := [n for n in (*PRUNING_OF, "prune") if n in given]):
        raise ID3Error(
            f"algorithm='auto' chooses its own pruning; leave out {named[0]}, or name an algorithm"
        )


def _check_combinations(given: Mapping[str, Any]) -> None:
    if given.get("lookahead", 0) > 1 and "max_depth" not in given and "max_leaves" not in given:
        raise ID3Error("lookahead judges splits by the trees that they lead to; give max_depth or max_leaves")
    if "weight_kind" in given and "weight" not in given:
        raise ID3Error("weight_kind says what the weight column means; give weight too")
    if given.get("task") != "regression":
        if given.get("criterion") == "variance":
            raise ID3Error("criterion='variance' needs task='regression'")
        return
    for name, allowed in (
        {"criterion": "variance", "scoring": "error"} | dict.fromkeys(_FOR_CLASSES)
    ).items():
        if given.get(name, allowed) != allowed:
            raise ID3Error(f"{name}={given[name]!r} is for classes and can't be used with task='regression'")
    if given.get("prune") == "pessimistic":
        raise ID3Error("prune='pessimistic' counts wrong classes; with task='regression' use prune='cv'")
