"""Estimators for scikit-learn's pipelines and searches. They take Polars, pandas, Arrow and NumPy input."""

from polars_id3.errors import require

require("sklearn", "sklearn")

from polars_id3.sklearn.estimators import ID3Classifier, ID3Regressor  # noqa: E402

__all__ = ["ID3Classifier", "ID3Regressor"]
