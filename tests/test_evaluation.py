"""Reports against scikit-learn's metrics."""

import pickle

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics
from sklearn.tree import DecisionTreeClassifier

import polars_id3 as id3
from polars_id3.dtypes import column
from polars_id3.model.examples import labelled
from polars_id3.reports.metrics import metrics_table
from polars_id3.reports.tallies import merge, tally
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


def scikit_learns(frame, tree, positive):
    """Of one class against the rest; or, with no positive class, over all of them."""
    shares = frame.id3.predict_proba(tree)["probability"].struct.unnest()
    weights = {"sample_weight": frame["w"].to_numpy()}
    if positive is None:
        truth, score = np.array([frame["y"] == label for label in tree.classes]).T, shares.to_numpy()
        brier = metrics.brier_score_loss(frame["y"].to_list(), score, **weights)
    else:
        truth, score = (frame["y"] == positive).to_numpy(), shares[positive].to_numpy()
        brier = metrics.brier_score_loss(truth, score, **weights)
    return {
        "roc_auc": metrics.roc_auc_score(truth, score, **weights),
        "average_precision": metrics.average_precision_score(truth, score, **weights),
        "brier": brier,
    }


@pytest.mark.parametrize("algorithm", PRESETS)
@pytest.mark.parametrize(("classes", "positive"), [(2, None), (2, "c0"), (4, None), (4, "c2")])
def test_metrics_of_probabilities(algorithm, classes, positive):
    frame = random_table(7, 2500, nulls=0.1, classes=classes, weights="float")
    tree = frame[:400].id3.fit("y", algorithm=algorithm, exclude="w", max_depth=3)
    found = frame.id3.evaluate(tree, weight="w", positive=positive).metrics()
    expected = scikit_learns(frame, tree, positive or tree.positive)
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-9)


def test_baseline_and_cost():
    training = pl.DataFrame({"x": list("aaaaabb"), "y": list("pppppqq")})
    tree = training.id3.fit("y", costs={"q": 5, ("p", "q"): 2})
    frame = pl.DataFrame({"x": list("aabbb"), "y": ["q", "q", "q", "p", "new"]})
    report = frame.id3.evaluate(tree)
    assert (report.baseline_accuracy, report.cost) == pytest.approx((1 / 5, (5 + 5 + 0 + 2 + 1) / 5))
    assert report.metrics()["cost"] == report.cost
    plain = frame.id3.evaluate(training.id3.fit("y", class_weight={"q": 100}))
    assert (plain.baseline_accuracy, plain.cost, "cost" in plain.metrics()) == (0.2, None, False)


def test_a_grouped_trees_baseline_is_each_groups_majority():
    frame = pl.DataFrame({"g": list("aaaabbb"), "x": range(7), "y": list("pppqqqp")})
    assert frame.id3.evaluate(frame.id3.fit("y", by="g")).baseline_accuracy == pytest.approx(5 / 7)


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("by", [["*"], ["*", "group"]])
def test_each_group_is_scored_as_if_alone(classes, by):
    frame = random_table(8, 2500, nulls=0.1, classes=classes, values=2, weights="whole")
    task = "classification" if classes else "regression"
    tree = frame[:300].id3.fit("y", algorithm="c45", task=task, exclude="w", max_depth=3)
    frame = frame.with_columns(pl.col("n0").cast(pl.Categorical).alias("*"), group=pl.col("x0") > 0)
    found = frame.lazy().id3.evaluate(tree, by=by, weight="w").collect()
    keys = [column(name).alias(f"key {name}") for name in by]
    groups = dict(iter(frame.group_by(keys)))
    assert len(found) == len(groups)
    for row in found.iter_rows(named=True):
        alone = groups[tuple(row.pop(name) for name in by)].id3.evaluate(tree, weight="w")
        assert row == pytest.approx(alone.metrics() | {"n_samples": alone.n_samples})


def test_undefined_metrics_are_null():
    frame = pl.DataFrame({"x": [1, 2], "y": ["p", "q"], "z": [1.5, 2.5]})
    scores = frame.id3.evaluate(frame.id3.fit("y", features="x"), by="y")
    assert scores.select("roc_auc", "average_precision").rows() == [(None, None), (None, 1.0)]
    tree = frame.id3.fit("z", features="x", task="regression")
    assert "R² undefined" in str(frame.head(1).id3.evaluate(tree))
    assert pl.DataFrame({"x": [1, 2, 2], "z": 0.1}).id3.evaluate(tree).r2 is None
    assert frame.id3.cross_validate("z", folds=2, features="x", task="regression")["r2"].null_count() == 2


@pytest.mark.parametrize("classes", [0, 3])
def test_tallies_of_shards_merge(classes):
    frame = random_table(9, 600, nulls=0.1, classes=classes)
    task = "classification" if classes else "regression"
    tree = frame.id3.fit("y", algorithm="c45", task=task, max_depth=3)
    shards = [labelled(tree._predictor, shard, None, ["n0"]) for shard in frame.iter_slices(250)]
    tallies = [pickle.loads(pickle.dumps(tally(tree._predictor, shard))) for shard in [[], *shards]]
    found = metrics_table(tree._table, merge(tallies)).rename({"group": "n0"})
    assert_frame_equal(found, frame.id3.evaluate(tree, by="n0"))


def test_too_many_scores_are_rounded(monkeypatch):
    frame = random_table(7, 2500, nulls=0.3, classes=2, weights="float")
    tree = frame.id3.fit("y", missing="fractional", exclude="w", max_depth=6)
    exact = tally(tree._predictor, labelled(tree._predictor, frame, None))
    monkeypatch.setattr("polars_id3.reports.tallies._MOST_SCORES", 100)
    assert len(merge([exact])) < len(exact) / 2
    expected = scikit_learns(frame, tree, "c1")["roc_auc"]
    assert frame.id3.evaluate(tree, weight="w").roc_auc == pytest.approx(expected, abs=1e-4)


def test_labels_that_are_not_the_classes_are_refused():
    frame = pl.DataFrame({"x": [1, 2, 3], "y": ["<=50K", ">50K", ">50K"]})
    tree, other = frame.id3.fit("y"), frame.with_columns(y=pl.Series(["low", "high", "high"]))
    for score in (
        lambda rows: rows.id3.evaluate(tree),
        lambda rows: rows.lazy().id3.evaluate(tree, by="x").collect(),
        lambda rows: rows.id3.segments(tree),
        lambda rows: tree.prune(validation=rows),
        lambda rows: frame.id3.fit("y", validation=rows),
    ):
        with pytest.raises(id3.ID3Error, match="frame has 'high', 'low', and the tree has '<=50K', '>50K'"):
            score(other)
        with pytest.raises(id3.ID3Error, match=r"holds '<=50K\.', '>50K\.'.* classes '<=50K', '>50K'"):
            score(frame.with_columns(pl.col("y") + "."))


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_the_mend_for_misspelt_labels_works(dtype):
    frame = pl.DataFrame({"x": [1, 2, 3, 4], "y": ["no", "yes", "yes", "yes"]})
    tree, misspelt = (
        frame.id3.fit("y"),
        frame.with_columns(y=pl.Series(["no", " yes", "YES", "yes"], dtype=dtype)),
    )
    with pytest.raises(id3.ID3Error) as caught:
        misspelt.id3.evaluate(tree)
    mended = eval("misspelt" + str(caught.value).split("mend them with ")[1])
    assert mended.id3.evaluate(tree).accuracy == 1


def test_a_fold_of_new_classes_still_scores():
    frame = pl.DataFrame({"x": [1, 2, 3], "y": list("pqr"), "fold": [0, 0, 1]})
    assert frame.id3.cross_validate("y", folds="fold")["accuracy"].to_list() == [0, 0]


@pytest.mark.parametrize("call", [id3.evaluate, id3.segments, id3.drift])
def test_reports_are_lazy_and_read_once_for_each_collect(call):
    frame, reads = random_table(0, classes=2), []
    tree = frame.id3.fit("y", max_depth=2)
    source = pl.defer(lambda: reads.append(1) or frame, schema=frame.schema)
    plan, expected = call(source, tree, by="n0"), call(frame, tree, by="n0")
    assert (plan.collect_schema(), reads) == (expected.schema, [])
    for engine in ("streaming", "in-memory"):
        assert_frame_equal(plan.collect(engine=engine), expected)
    assert len(reads) == 2
    with pytest.raises(id3.ID3Error, match="there are no rows"):
        call(frame.clear(), tree, by="n0")


@pytest.mark.parametrize("call", [id3.evaluate, id3.segments, id3.drift])
def test_any_names_and_any_dtype_of_group(call, monkeypatch):
    monkeypatch.setattr("polars_id3.reports.pooling._WORTH_STREAMING", 0)
    frame = random_table(1, 200, nulls=0.1, classes=2, weights="float").select("n0", "x0", "y", "w")
    key = pl.Series([0, 1, None, 0] * 50)
    tree = frame.id3.fit("y", algorithm="c45", exclude="w", max_depth=2)
    expected = call(frame.with_columns(key=key), tree, by="key", weight="w").drop("key", "^rule|feature$")
    frame.columns = ["*", "", "^a.*$", "len"]
    tree = frame.id3.fit("^a.*$", algorithm="c45", exclude="len", max_depth=2)
    numbers = [key.cast(dtype) for dtype in (pl.UInt8, pl.Boolean, pl.Date, pl.Float32, pl.Decimal(5, 2))]
    words = [key.cast(pl.String).cast(dtype) for dtype in (pl.Enum(["0", "1"]), pl.Categorical, pl.Binary)]
    for values in numbers + words:
        found = call(frame.lazy().with_columns(node=values), tree, by="node", weight="len").collect()
        assert found.schema["node"] == values.dtype
        assert_frame_equal(found.select(expected.columns), expected)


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
