"""`.id3` on frames and expressions. Each method only forwards to a typed function."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from typing import Any

import polars as pl

from polars_id3.api import fitting, ranking, reporting, scoring
from polars_id3.keywords import with_known_options
from polars_id3.measures import expressions


class _Namespace:
    def __init__(self, owner: Any) -> None:
        self._owner = owner


def _forward(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function as a method, whose owner is its first argument. `help` does not show that one."""
    checked = with_known_options(function)

    def method(self: _Namespace, *arguments: Any, **options: Any) -> Any:
        return checked(self._owner, *arguments, **options)

    signature = inspect.signature(checked)
    owner, *others = signature.parameters.values()
    this = inspect.Parameter("self", owner.POSITIONAL_ONLY)
    method.__signature__ = signature.replace(parameters=[this, *others])  # type: ignore[attr-defined]
    method.__module__ = function.__module__
    method.__name__ = method.__qualname__ = function.__name__
    # The owner's entry under Parameters goes, or its name does where it shares the entry.
    method.__doc__ = re.sub(rf"(?<=---\n){owner.name}(, |\n(    .*\n)+)", "", inspect.getdoc(function) or "")
    return method


class FrameNamespace(_Namespace):
    """Decision trees on a DataFrame or a LazyFrame."""

    fit = _forward(fitting.fit)
    gains = _forward(ranking.gains)
    candidates = _forward(ranking.candidates)
    predict = _forward(scoring.predict)
    predict_proba = _forward(scoring.predict_proba)
    explain = _forward(scoring.explain)
    evaluate = _forward(reporting.evaluate)
    segments = _forward(reporting.segments)
    drift = _forward(reporting.drift)
    cross_validate = _forward(fitting.cross_validate)


class ExprNamespace(_Namespace):
    """Information measures of a column. Null is one more value, and NaN counts as null."""

    entropy = _forward(expressions.entropy)
    gini = _forward(expressions.gini)
    joint_entropy = _forward(expressions.joint_entropy)
    conditional_entropy = _forward(expressions.conditional_entropy)
    gain = _forward(expressions.gain)
    gain_ratio = _forward(expressions.gain_ratio)


def register() -> None:
    # Polars' own registration caches the namespace on the frame. The two would then refer to
    # each other, and hold the frame's memory until the next garbage collection.
    for owner, namespace in (
        (pl.DataFrame, FrameNamespace),
        (pl.LazyFrame, FrameNamespace),
        (pl.Expr, ExprNamespace),
    ):
        setattr(owner, "id3", property(namespace))  # noqa: B010
