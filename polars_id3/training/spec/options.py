"""The options of `fit`: as keywords for callers, and as one typed value for the engine."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, TypedDict

import polars as pl

from polars_id3.measures.impurity import CriterionName
from polars_id3.model.table import NodeTable
from polars_id3.sources import Frame
from polars_id3.training.spec.switches import Switches
from polars_id3.tree import Tree

Columns: TypeAlias = str | pl.Expr | Iterable[str | pl.Expr]
Algorithm: TypeAlias = Literal["id3", "c45", "cart", "auto"]
Task: TypeAlias = Literal["classification", "regression"]
NominalSplit: TypeAlias = Literal["multiway", "subset"]
Missing: TypeAlias = Literal["branch", "fractional", "learned"]
Pruning: TypeAlias = Literal["pessimistic", "reduced_error", "cost_complexity", "cv"]
WeightKind: TypeAlias = Literal["frequency", "importance"]
Scoring: TypeAlias = Literal["error", "log_loss"]
ClassWeight: TypeAlias = Mapping[Any, float] | Literal["balanced"]


class GainsOptions(TypedDict, total=False):
    """The keyword options of `gains`."""

    features: Columns | None
    exclude: Columns | None
    nominal: Columns | None
    ordinal: Columns | None
    task: Task | None
    weight: str | None
    weight_kind: WeightKind | None
    missing: Missing | None
    max_bins: int | None
    memory_limit: int | None
    temp_dir: str | os.PathLike[str] | None


class FitOptions(GainsOptions, total=False):
    """The keyword options of `fit`; docs/api.md explains each."""

    algorithm: Algorithm
    criterion: CriterionName | None
    nominal_split: NominalSplit | None
    prune: Pruning | None
    max_depth: int | None
    max_leaves: int | None
    min_samples_split: float | None
    min_samples_leaf: float | None
    min_gain: float | None
    confidence: float | None
    ccp_alpha: float | None
    validation: Frame | None
    class_weight: ClassWeight | None
    by: str | Sequence[str] | None
    start: Tree | None
    positive: Any
    smoothing: float | None
    scoring: Scoring | None
    costs: Mapping[Any, float] | None
    monotone: Mapping[str, int] | None
    lookahead: int | None
    client: Any
    progress: bool | None
    seed: int


@dataclass(frozen=True, kw_only=True)
class Controls:
    """The numbers that limit a tree's growth, and set the strength of its pruning."""

    max_depth: int | None = None
    max_leaves: int | None = None
    min_samples_split: float | None = None
    min_samples_leaf: float | None = None
    min_weight_fraction_leaf: float | None = None
    """The estimators' limit on a leaf's share of the weight, class weights included."""
    min_gain: float | None = None
    lookahead: int | None = None
    confidence: float | None = None
    ccp_alpha: float | None = None
    smoothing: float | None = None


@dataclass(frozen=True)
class Options(Controls):
    """What the caller asked for, once it is known to be valid. None is an option that was not given."""

    features: Columns | None = None
    exclude: Columns | None = None
    nominal: Columns | None = None
    ordinal: Columns | None = None
    task: Task | None = None
    weight: str | None = None
    weight_kind: WeightKind | None = None
    by: tuple[str, ...] = ()
    start: NodeTable | None = None

    algorithm: Algorithm = "id3"
    criterion: CriterionName | None = None
    nominal_split: NominalSplit | None = None
    missing: Missing | None = None
    max_bins: int | None = None

    prune: Pruning | Literal["preset"] | None = "preset"
    """None turns a preset's pruning off."""
    validation: Frame | None = None
    scoring: Scoring = "error"
    seed: int = 0

    class_weight: ClassWeight | None = None
    positive: Any = None
    costs: Mapping[Any, float] | None = None
    monotone: Mapping[str, int] = field(default_factory=dict)

    memory_limit: int | None = None
    temp_dir: str | os.PathLike[str] | None = None
    client: Any = None
    progress: bool | None = None
    switches: Switches = field(default_factory=Switches)

    @property
    def is_regression(self) -> bool:
        return self.task == "regression"
