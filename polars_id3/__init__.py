"""Decision trees that live inside Polars. Importing this package adds `.id3` to frames and expressions."""

from polars_id3 import namespace as _namespace
from polars_id3.api.fitting import cross_validate, fit
from polars_id3.api.partitions import scan_partitions
from polars_id3.api.ranking import candidates, gains
from polars_id3.api.reporting import drift, evaluate, segments
from polars_id3.api.scoring import explain, predict, predict_proba
from polars_id3.errors import ID3Error, ID3Warning
from polars_id3.reports.evaluation import ClassificationReport, RegressionReport, Report
from polars_id3.tree import Tree, load
from polars_id3.version import VERSION

__version__ = VERSION

__all__ = [
    "ClassificationReport",
    "ID3Error",
    "ID3Warning",
    "RegressionReport",
    "Report",
    "Tree",
    "candidates",
    "cross_validate",
    "drift",
    "evaluate",
    "explain",
    "fit",
    "gains",
    "load",
    "predict",
    "predict_proba",
    "scan_partitions",
    "segments",
]

_namespace.register()
