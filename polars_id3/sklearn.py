"""Estimators for scikit-learn's pipelines and searches. They take Polars, pandas, Arrow and NumPy input."""

from __future__ import annotations

from typing import Any, ClassVar, Self

import polars as pl

from polars_id3.api import fitting
from polars_id3.errors import ID3Error, check_number, require

require("sklearn", "sklearn")

import numpy as np  # noqa: E402
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.utils.class_weight import compute_sample_weight  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import (  # noqa: E402
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

__all__ = ["ID3Classifier", "ID3Regressor"]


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
        random_state: int | None = None,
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
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree, which is then in `tree_`."""
        frame = self._frame(X, reset=True)
        if y is None:
            raise ID3Error(f"{type(self).__name__} requires y to be passed, but the target y is None")
        name = getattr(y, "name", None)
        target = _unused(name if isinstance(name, str) and name else "y", frame)
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        check_consistent_length(frame, y)
        frame = frame.with_columns(self._target(y).alias(target))
        options = self.get_params()
        options |= {"seed": options.pop("random_state"), "task": self._task}
        if self.prune == "preset":
            del options["prune"]
        if self.nominal is not None and not isinstance(self.nominal, str | pl.Expr):
            options["nominal"] = [
                frame.columns[c] if isinstance(c, int | np.integer) else c for c in self.nominal
            ]
        weights = np.ones(len(y))
        if sample_weight is not None:
            weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
            if weights.shape != y.shape:
                raise ID3Error(f"sample_weight has shape {weights.shape}, but y has {y.shape}")
            if not weights.any():
                raise ID3Error("sample_weight is zero for every row")
            options["weight"] = _unused("sample_weight", frame)
            frame = frame.with_columns(pl.Series(options["weight"], weights))
        check_number("min_weight_fraction_leaf", self.min_weight_fraction_leaf, 0, 0.5)
        if fraction := options.pop("min_weight_fraction_leaf"):
            if isinstance(self.class_weight, dict):  # "balanced" keeps the total as it is
                weights = weights * compute_sample_weight(self.class_weight, y)
            options["min_samples_leaf"] = max(fraction * weights.sum(), self.min_samples_leaf or 0)
        self.tree_ = fitting.fit(frame, target, **options)
        return self

    def apply(self, X: Any) -> Any:
        """The id of each row's node in `tree_.nodes`."""
        return self._evaluate(X, "node_expr").to_numpy(writable=True)

    @property
    def feature_importances_(self) -> Any:
        check_is_fitted(self)
        importance = dict(self.tree_.importances().select("feature", "importance").iter_rows())
        return np.array([importance.get(name, 0.0) for name in self._names])

    def _target(self, y: Any) -> pl.Series:
        return pl.Series(y.astype(float))

    def _evaluate(self, X: Any, expression: str) -> pl.Series:
        check_is_fitted(self)
        frame = self._frame(X, reset=False).lazy()
        return frame.select(getattr(self.tree_, expression)()).collect().to_series()

    def _frame(self, X: Any, *, reset: bool) -> pl.DataFrame:
        if isinstance(X, pl.LazyFrame):
            X = X.collect()
        if hasattr(X, "iloc") and hasattr(X, "columns"):
            validate_data(self, X, reset=reset, skip_check_array=True)
            columns = [pl.Series(pl.from_pandas(X.iloc[:, index])) for index in range(X.shape[1])]
        elif hasattr(X, "__arrow_c_stream__"):
            X = pl.DataFrame(X)
            validate_data(self, X, reset=reset, skip_check_array=True)
            columns = X.get_columns()
        else:
            # NumPy would turn the numbers of a list of mixed rows into text.
            is_mixed = isinstance(X, list) and np.asarray(X).dtype.kind == "U"
            X = validate_data(
                self,
                np.array(X, dtype=object) if is_mixed else X,
                reset=reset,
                dtype=None,
                ensure_all_finite=False,
            )
            columns = [_series(values) for values in X.T]
        if reset:
            self._names = [
                str(name)
                for name in getattr(self, "feature_names_in_", [f"x{i}" for i in range(len(columns))])
            ]
        return pl.DataFrame(dict(zip(self._names, columns, strict=True)))


class ID3Classifier(ClassifierMixin, _TreeEstimator):  # type: ignore[misc]
    """A classification tree. The parameters are the options of `fit`; `random_state` is its `seed`.

    Examples
    --------
    >>> model = ID3Classifier().fit([["sun"], ["rain"]], ["play", "stay"])
    >>> model.predict([["rain"]]).tolist()
    ['stay']
    """

    _task = "classification"

    def predict(self, X: Any) -> Any:
        predicted = self._evaluate(X, "predict_expr").to_numpy()
        return self.classes_[np.searchsorted(self.classes_, predicted.astype(self.classes_.dtype))]

    def predict_proba(self, X: Any) -> Any:
        """A column for each of `classes_`."""
        shares = self._evaluate(X, "proba_expr").struct.unnest().to_numpy()
        # A class whose rows all have weight 0 is in classes_, but not in the tree.
        probabilities = np.zeros((len(shares), len(self.classes_)))
        probabilities[
            :, np.searchsorted(self.classes_, np.array(self.tree_.classes, self.classes_.dtype))
        ] = shares
        return probabilities

    def _target(self, y: Any) -> pl.Series:
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        return _series(y)


class ID3Regressor(RegressorMixin, _TreeEstimator):  # type: ignore[misc]
    """A regression tree. The parameters are the options of `fit`; `random_state` is its `seed`."""

    _task = "regression"

    def predict(self, X: Any) -> Any:
        return self._evaluate(X, "predict_expr").to_numpy(writable=True)


def _series(values: Any) -> pl.Series:
    if values.dtype != object:
        return pl.Series(values)
    import pyarrow as pa

    try:
        return pl.Series(pa.array(values, from_pandas=True))
    except pa.ArrowException as error:
        raise ID3Error(f"a column mixes kinds of value: {error}") from error


def _unused(name: str, frame: pl.DataFrame) -> str:
    while name in frame.columns:
        name += "_"
    return name
