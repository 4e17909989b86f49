"""`.id3` on frames and expressions. Each method only forwards to a typed function."""

from __future__ import annotations

from collections.abc import Callable
from functools import update_wrapper
from typing import Any

import polars as pl

from polars_id3.api import fitting, ranking, scoring
from polars_id3.measures import expressions


class _Namespace:
    def __init__(self, owner: Any) -> None:
        self._owner = owner


def _forward(function: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: _Namespace, *arguments: Any, **options: Any) -> Any:
        return function(self._owner, *arguments, **options)

    return update_wrapper(method, function)


class FrameNamespace(_Namespace):
    """Decision trees on a DataFrame or a LazyFrame."""

    fit = _forward(fitting.fit)
    gains = _forward(ranking.gains)
    predict = _forward(scoring.predict)
    predict_proba = _forward(scoring.predict_proba)
    explain = _forward(scoring.explain)
    evaluate = _forward(scoring.evaluate)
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
