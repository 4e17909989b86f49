"""Reports against scikit-learn's metrics."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics
from sklearn.tree import DecisionTreeClassifier

import polars_id3 as id3
from tests.tables import PRESETS, predictions, random_table


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr("polars_id3.model.examples._BATCH_CELLS", 1)


@pytest.mark.parametrize("algorithm", PRESETS)
def test_classification_report(algorithm):
    frame = random_table(0, 3000, nulls=0.1, weights="float")
    tree = frame[:600].id3.fit("y", algorithm=algorithm, exclude="w", max_depth=2, min_samples_leaf=20)
    report, predicted, weights = (
        frame.lazy().id3.evaluate(tree, weight="w"),
        predictions(frame, tree),
        frame["w"].to_numpy(),
    )
    scored = {"y_true": frame["y"].to_list(), "sample_weight": weights}
    shares = frame.id3.predict_proba(tree)["probability"].struct.unnest().to_numpy()
    assert report.accuracy == pytest.approx(metrics.accuracy_score(y_pred=predicted, **scored))
    assert report.log_loss == pytest.approx(metrics.log_loss(frame["y"], shares, sample_weight=weights))
    expected = metrics.precision_recall_fscore_support(
        y_pred=predicted, average=None, zero_division=0, **scored
    )
    np.testing.assert_allclose(report.per_class.drop("class").to_numpy().T, expected)
    matrix = metrics.confusion_matrix(y_pred=predicted, **scored)
    np.testing.assert_allclose(report.confusion["count"], matrix[matrix > 0])
    assert f"accuracy {report.accuracy:.4f}" in str(report)


def test_new_classes_are_wrong_and_null_targets_are_left_out():
    tree = pl.DataFrame({"x": [1, 2], "y": list("pq")}).id3.fit("y")
    report = pl.DataFrame({"x": [1, 2, 2], "y": ["p", "new", None]}).id3.evaluate(tree)
    assert (report.accuracy, report.confusion.rows()) == (0.5, [("new", "q", 1), ("p", "p", 1)])
    with pytest.raises(id3.ID3Error, match="target 'y'"):
        pl.DataFrame({"x": [1]}).id3.evaluate(tree)


def test_regression_report():
    frame = random_table(1, 3000, classes=0).with_columns(pl.col("y") + 1e9)
    tree = frame[:300].id3.fit("y", task="regression", max_depth=3)
    report, pair = frame.id3.evaluate(tree), (frame["y"], predictions(frame, tree))
    expected = [
        metrics.root_mean_squared_error(*pair),
        metrics.mean_absolute_error(*pair),
        metrics.r2_score(*pair),
    ]
    assert [report.rmse, report.mae, report.r2] == pytest.approx(expected)


def test_importances():
    frame = random_table(4, 2000, nominal=0, ordered=3).drop("x1").cast({"x0": pl.Float32, "x2": pl.Float32})
    peer = DecisionTreeClassifier(max_depth=3).fit(frame.drop("y").to_numpy(), frame["y"])
    found = frame.with_columns(unused=0).id3.fit("y", algorithm="cart", max_depth=3).importances()
    assert found.sort("feature")["importance"].to_list() == pytest.approx([0, *peer.feature_importances_])
    assert found["importance"].is_sorted(descending=True)
