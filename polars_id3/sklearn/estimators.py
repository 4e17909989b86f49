"""`fit` and the predictions, in the shape that scikit-learn expects."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d

from polars_id3.errors import ID3Error, check_number
from polars_id3.sklearn.columns import (
    Layout,
    by_name,
    column_names,
    for_each_column,
    name_at,
    to_series,
    validated_columns,
)
from polars_id3.training.fitting import fit_table
from polars_id3.training.spec.checks import checked
from polars_id3.tree import Tree


class _TreeEstimator(BaseEstimator):  # type: ignore[misc]
    _task: ClassVar[str]

    def __init__(
        self,
        *,
        algorithm: str = "id3",
        criterion: str | None = None,
        nominal_split: str | None = None,
        missing: str | None = None,
        prune: str | None = "preset",
        nominal: Any = None,
        max_depth: int | None = None,
        max_leaves: int | None = None,
        min_samples_split: float | None = None,
        min_samples_leaf: float | None = None,
        min_weight_fraction_leaf: float = 0.0,
        min_gain: float | None = None,
        confidence: float | None = None,
        ccp_alpha: float | None = None,
        max_bins: int | None = None,
        class_weight: Any = None,
        ordinal: Any = None,
        monotone: Any = None,
        lookahead: int | None = None,
        weight_kind: str | None = None,
        positive: Any = None,
        smoothing: float | None = None,
        scoring: str | None = None,
        costs: Any = None,
        random_state: Any = None,
    ) -> None:
        self.algorithm = algorithm
        self.criterion = criterion
        self.nominal_split = nominal_split
        self.missing = missing
        self.prune = prune
        self.nominal = nominal
        self.max_depth = max_depth
        self.max_leaves = max_leaves
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.min_gain = min_gain
        self.confidence = confidence
        self.ccp_alpha = ccp_alpha
        self.max_bins = max_bins
        self.class_weight = class_weight
        self.ordinal = ordinal
        self.monotone = monotone
        self.lookahead = lookahead
        self.weight_kind = weight_kind
        self.positive = positive
        self.smoothing = smoothing
        self.scoring = scoring
        self.costs = costs
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree, which is then in `tree_`. `sample_weight` has a weight a row, or one for all."""
        columns = validated_columns(self, X, reset=True)
        names = column_names(self, columns)
        self._layout = Layout.of(names, columns, self._ordinal_names(names))
        frame = self._layout.to_fit(columns)
        if y is None:
            raise ID3Error(f"{type(self).__name__} requires y to be passed, but the target y is None")
        name = getattr(y, "name", None)
        target = _unused(name if isinstance(name, str) and name else "y", frame)
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        check_consistent_length(frame, y)
        frame = frame.with_columns(self._target(y).alias(target))
        keywords = self._keywords(names)
        if sample_weight is None:
            keywords["weight_kind"] = None
        else:
            weights = _weights(sample_weight, len(y))
            keywords["weight"] = _unused("sample_weight", frame)
            frame = frame.with_columns(pl.Series(keywords["weight"], weights))
            y = y[weights > 0]
        fraction = keywords.pop("min_weight_fraction_leaf")
        check_number("min_weight_fraction_leaf", fraction, 0, 0.5)
        options = checked(keywords | self._class_keywords(y))
        self.tree_ = Tree(fit_table(frame, target, replace(options, min_weight_fraction_leaf=fraction)))
        return self

    def apply(self, X: Any) -> Any:
        """The id of each row's node in `tree_.nodes`."""
        return self._evaluate(X, "node_expr").to_numpy(writable=True)

    def get_depth(self) -> int:
        """The number of tests on the longest path."""
        check_is_fitted(self)
        return self.tree_.depth

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        check_is_fitted(self)
        return self.tree_.n_leaves

    @property
    def feature_importances_(self) -> Any:
        """Each column's share of the tree's gain, in the order of X."""
        check_is_fitted(self)
        importance = dict(self.tree_.importances().select("feature", "importance").iter_rows())
        return np.array([importance.get(name, 0.0) for name in self._layout.names])

    def _ordinal_names(self, names: list[str]) -> list[str]:
        return [name for name in by_name("ordinal", self.ordinal, names) if isinstance(name, str)]

    def _keywords(self, names: list[str]) -> dict[str, Any]:
        """The parameters, as `fit` spells them."""
        keywords: dict[str, Any] = self.get_params(deep=False)
        seed = keywords.pop("random_state")
        if self.prune == "preset":
            del keywords["prune"]
        return keywords | {
            "task": self._task,
            "seed": seed.randint(2**31 - 1) if isinstance(seed, np.random.RandomState) else seed,
            "nominal": [*by_name("nominal", self.nominal, names), *self._layout.nominal],
            "ordinal": by_name("ordinal", self.ordinal, names) or None,
            "monotone": _monotone(self.monotone, names),
        }

    def _class_keywords(self, weighed: Any) -> dict[str, Any]:
        return {}

    def _target(self, y: Any) -> pl.Series:
        return pl.Series(y.astype(float))

    def _evaluate(self, X: Any, expression: str) -> pl.Series:
        check_is_fitted(self)
        frame = self._layout.to_predict(validated_columns(self, X, reset=False)).lazy()
        return frame.select(getattr(self.tree_, expression)()).collect().to_series()


class ID3Classifier(ClassifierMixin, _TreeEstimator):  # type: ignore[misc]
    """A classification tree. The parameters are the options of `fit`, but for these.

    Parameters
    ----------
    nominal, ordinal
        Columns, by name, by position or as a mask. A pandas categorical is nominal, unless it is
        ordered and named in `ordinal`.
    monotone
        A mapping from a column's name or position to 1 or -1, or a list with 1, 0 or -1 for each column.
    min_weight_fraction_leaf
        The least share of the total weight in a leaf, class weights included.
    random_state
        The `seed`, or a RandomState to draw it from.

    Examples
    --------
    >>> model = ID3Classifier().fit([["sun"], ["rain"]], ["play", "stay"])
    >>> model.predict([["rain"]]).tolist()
    ['stay']
    """

    _task = "classification"

    def predict(self, X: Any) -> Any:
        """Each row's most probable class or, under `costs`, the class of least expected cost."""
        predicted = self._evaluate(X, "predict_expr").to_numpy()
        return predicted.astype(self.classes_.dtype)

    def predict_proba(self, X: Any) -> Any:
        """A column for each of `classes_`."""
        shares = self._evaluate(X, "proba_expr").struct.unnest().to_numpy()
        # A class whose rows all have weight 0 is only in classes_, and an absent Boolean only in the tree.
        column_of = {label: index for index, label in enumerate(self.tree_.classes)}
        padded = np.pad(shares, ((0, 0), (0, 1)))
        return padded[:, [column_of.get(label, -1) for label in to_series(self.classes_)]]

    def predict_log_proba(self, X: Any) -> Any:
        """The natural logarithm of `predict_proba`, with -inf for 0."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def _target(self, y: Any) -> pl.Series:
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        self.n_classes_ = len(self.classes_)
        return to_series(y)

    def _class_keywords(self, weighed: Any) -> dict[str, Any]:
        """The options that name classes, without the classes that a resample of the rows has lost."""
        present = set(np.unique(weighed).tolist())
        absent = set(self.classes_.tolist()) - present
        keywords: dict[str, Any] = {"positive": None} if self.positive in tuple(absent) else {}
        if isinstance(self.class_weight, Mapping):
            # As in scikit-learn, other names are no mistake if every class has its weight.
            is_complete = present <= set(self.class_weight)
            keywords["class_weight"] = {
                label: factor
                for label, factor in self.class_weight.items()
                if label in present or not (is_complete or label in absent)
            }
        if isinstance(self.costs, Mapping):
            keywords["costs"] = {
                error: cost
                for error, cost in self.costs.items()
                if absent.isdisjoint(error if isinstance(error, tuple) else [error])
            }
        return keywords


class ID3Regressor(RegressorMixin, _TreeEstimator):  # type: ignore[misc]
    """A regression tree, with the parameters of `ID3Classifier` that name no class.

    Examples
    --------
    >>> ID3Regressor().fit([[1], [2], [9]], [1.0, 1.0, 4.0]).predict([[8]]).tolist()
    [4.0]
    """

    _task = "regression"

    def predict(self, X: Any) -> Any:
        """The mean of each row's node."""
        return self._evaluate(X, "predict_expr").to_numpy(writable=True)


def _weights(sample_weight: Any, rows: int) -> Any:
    if isinstance(sample_weight, Real):
        sample_weight = np.full(rows, sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (rows,):
        raise ID3Error(f"sample_weight has shape {weights.shape}, but y has {(rows,)}")
    if not weights.any():
        raise ID3Error("sample_weight is zero for every row")
    return weights


def _monotone(given: Any, names: list[str]) -> dict[str, Any] | None:
    if given is None:
        return None
    ways = given if isinstance(given, Mapping) else for_each_column("monotone", given, names)
    return {name_at("monotone", column, names): way for column, way in ways.items() if way != 0}


def _unused(name: str, frame: pl.DataFrame) -> str:
    while name in frame.columns:
        name += "_"
    return name
