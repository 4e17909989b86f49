"""The options of `fit`: their presets, their checks and the combinations that are refused."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, TypedDict

import polars as pl

from polars_id3.errors import ID3Error, check_choice, check_number, plain, suggest
from polars_id3.sources import Frame

Columns: TypeAlias = str | pl.Expr | Iterable[str | pl.Expr]
Missing: TypeAlias = Literal["branch", "fractional", "learned"]

MAX_BINS = 65_534

PRESETS: dict[str, dict[str, Any]] = {
    "id3": {"criterion": "gain", "nominal_split": "multiway", "missing": "branch", "prune": None},
    "c45": {
        "criterion": "gain_ratio",
        "nominal_split": "multiway",
        "missing": "fractional",
        "prune": "pessimistic",
    },
    "cart": {"criterion": "gini", "nominal_split": "subset", "missing": "learned", "prune": None},
}
_CHOICES: dict[str, tuple[str | None, ...]] = {
    "algorithm": (*PRESETS, "auto"),
    "task": ("classification", "regression"),
    "criterion": ("gain", "gain_ratio", "gini", "variance"),
    "nominal_split": ("multiway", "subset"),
    "missing": ("branch", "fractional", "learned"),
    "prune": (None, "pessimistic", "reduced_error", "cost_complexity", "cv"),
}
_PRUNING_OF = {"confidence": "pessimistic", "ccp_alpha": "cost_complexity", "validation": "reduced_error"}


class GainsOptions(TypedDict, total=False):
    """The keyword options of `gains`."""

    features: Columns | None
    exclude: Columns | None
    nominal: Columns | None
    weight: str | None
    missing: Missing | None
    max_bins: int | None
    memory_limit: int | None
    temp_dir: str | os.PathLike[str] | None


class FitOptions(GainsOptions, total=False):
    """The keyword options of `fit`; docs/api.md explains each."""

    algorithm: Literal["id3", "c45", "cart", "auto"]
    task: Literal["classification", "regression"]
    criterion: Literal["gain", "gain_ratio", "gini", "variance"] | None
    nominal_split: Literal["multiway", "subset"] | None
    prune: Literal["pessimistic", "reduced_error", "cost_complexity", "cv"] | None
    max_depth: int | None
    max_leaves: int | None
    min_samples_split: float | None
    min_samples_leaf: float | None
    min_gain: float | None
    confidence: float | None
    ccp_alpha: float | None
    validation: Frame | None
    class_weight: Mapping[Any, float] | Literal["balanced"] | None
    client: Any
    progress: bool | None
    seed: int


@dataclass(frozen=True)
class Settings:
    """What the grower and the pruners follow, with the preset filled in."""

    criterion: str
    nominal_split: str
    missing: str
    prune: str | None
    max_depth: int | None = None
    max_leaves: int | None = None
    min_samples_split: float | None = None
    min_samples_leaf: float | None = None
    min_gain: float | None = None
    confidence: float | None = None
    ccp_alpha: float | None = None

    @property
    def follows_c45(self) -> bool:
        """Whether C4.5's rules on sizes, thresholds and the choice of feature apply."""
        return self.criterion == "gain_ratio"

    @property
    def counts_cases(self) -> bool:
        return self.follows_c45 or self.prune == "pessimistic"


def check_names(options: Mapping[str, Any], kind: type) -> None:
    for name in options:
        if name not in kind.__annotations__:
            raise ID3Error(f"{name!r} is not an option{suggest(name, kind.__annotations__)}")


def checked(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that were given, once each is known to be valid."""
    check_names(options, FitOptions)
    # None asks for the default, except that prune=None turns a preset's pruning off.
    given = {name: value for name, value in options.items() if value is not None or name == "prune"}
    for name, choices in _CHOICES.items():
        if name in given:
            check_choice(name, given[name], choices)
    for name, least in (("max_depth", 0), ("max_leaves", 1), ("memory_limit", 1), ("seed", 0)):
        check_number(name, given.get(name), least, whole=True)
    for name in ("min_samples_split", "min_samples_leaf", "min_gain", "ccp_alpha"):
        check_number(name, given.get(name), 0)
    check_number("max_bins", given.get("max_bins"), 2, MAX_BINS, whole=True)
    check_number("confidence", given.get("confidence"), 1e-9, 0.5)
    _check_types(given)
    _check_combinations(given)
    return {name: plain(value) for name, value in given.items()}


def settings_for(options: Mapping[str, Any], preset: str, **overrides: Any) -> Settings:
    """A preset, under the overrides, under the options that the user gave."""
    chosen = PRESETS[preset] | overrides
    if options.get("task") == "regression":
        chosen["criterion"] = "variance"
        if chosen["prune"] == "pessimistic":
            chosen["prune"] = None
        if preset == "c45":
            chosen.setdefault("min_samples_leaf", 2)
    chosen["prune"] = next((way for name, way in _PRUNING_OF.items() if name in options), chosen["prune"])
    return Settings(**chosen | {name: options[name] for name in Settings.__annotations__ if name in options})


def _check_types(given: Mapping[str, Any]) -> None:
    kinds: dict[str, tuple[Any, str]] = {
        "weight": (str, "the name of a column"),
        "validation": (Frame, "a Polars DataFrame or LazyFrame"),
        "progress": (bool, "True or False"),
        "temp_dir": (str | os.PathLike, "the path of a folder"),
    }
    for name, (kind, wanted) in kinds.items():
        if name in given and not isinstance(given[name], kind):
            raise ID3Error(f"{name} must be {wanted}, not {type(given[name]).__name__} {given[name]!r:.40}")
    class_weight = given.get("class_weight", {})
    if isinstance(class_weight, Mapping):
        for label, factor in class_weight.items():
            check_number(f"class_weight[{label!r}]", "None" if factor is None else factor, 0)
    elif not isinstance(class_weight, str) or class_weight != "balanced":
        raise ID3Error(f"class_weight={class_weight!r} must be a mapping from class to weight, or 'balanced'")


def _check_combinations(given: Mapping[str, Any]) -> None:
    prunings = {pruning: name for name, pruning in _PRUNING_OF.items() if name in given}
    if len(prunings) > 1:
        raise ID3Error(f"{' and '.join(prunings.values())} belong to different prunings; give only one")
    for pruning, name in prunings.items():
        if given.get("prune", pruning) != pruning:
            raise ID3Error(f"{name} works with prune={pruning!r}, not with prune={given['prune']!r}")
    for name in ("ccp_alpha", "validation"):
        if given.get("prune") == _PRUNING_OF[name] and name not in given:
            raise ID3Error(f"prune={given['prune']!r} needs {name}; prune='cv' needs no other option")
    if given.get("algorithm") == "auto" and (prunings or "prune" in given):
        name = next(iter(prunings.values()), "prune")
        raise ID3Error(f"algorithm='auto' chooses its own pruning; leave out {name}, or name an algorithm")
    if given.get("task") != "regression":
        if given.get("criterion") == "variance":
            raise ID3Error("criterion='variance' needs task='regression'")
        return
    for name, allowed in (("criterion", "variance"), ("class_weight", None), ("confidence", None)):
        if given.get(name, allowed) != allowed:
            raise ID3Error(f"{name}={given[name]!r} is for classes and can't be used with task='regression'")
    if given.get("prune") == "pessimistic":
        raise ID3Error("prune='pessimistic' counts wrong classes; with task='regression' use prune='cv'")
