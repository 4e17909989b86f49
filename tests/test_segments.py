"""`segments` against plain counting, and its intervals in simulation."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

import polars_id3 as id3
from tests.tables import PRESETS, random_table

COLUMNS = ["node_id", "rule", "rows", "share", "rate", "rate_low", "rate_high", "lift"]
ONE_LEAF = pl.DataFrame({"x": [0, 0], "y": [False, True]}).id3.fit("y")
ONE_MEAN = pl.DataFrame({"x": [0, 0], "y": [0.5, 1.5]}).id3.fit("y", task="regression")


@pytest.mark.parametrize("algorithm", PRESETS)
@pytest.mark.parametrize("classes", [0, 3])
def test_against_counting_each_rows_node(algorithm, classes, monkeypatch):
    monkeypatch.setattr("polars_id3.model.examples._BATCH_CELLS", 1)
    frame = random_table(2, 2500, nulls=0.1, classes=classes, weights="float")
    task, positive = ("classification", "c1") if classes else ("regression", None)
    tree = frame[:400].id3.fit("y", algorithm=algorithm, task=task, exclude="w", max_depth=3)
    frame = frame.with_columns(pl.col("n0").replace("v0", "new"), pl.col("y").shift(5))
    value, weight = (pl.col("y") == positive) if classes else pl.col("y"), pl.col("w")
    rate, rows = pl.col("rate"), pl.col("rows")
    expected = (
        frame.drop_nulls("y")
        .id3.explain(tree)
        .group_by("n1", "node_id", "rule")
        .agg(rows=weight.sum(), rate=(value * weight).sum() / weight.sum())
        .with_columns(
            share=rows / rows.sum().over("n1"), lift=rate / ((rate * rows).sum() / rows.sum()).over("n1")
        )
    )
    found = frame.lazy().id3.segments(tree, positive=positive, by="n1", weight="w").collect()
    assert found.columns == ["n1", *COLUMNS]
    assert_frame_equal(found.select(expected.columns), expected, check_row_order=False)
    assert found.select(
        (rate.diff().over("n1") <= 0).all() & rate.is_between("rate_low", "rate_high").all()
    ).item()


def test_rows_that_stop_get_a_row():
    tree = pl.DataFrame({"x": ["a", "b"], "y": [False, True]}).id3.fit("y")
    frame = pl.DataFrame({"x": ["a", "z", None, "b"], "y": [False, True, False, None]})
    assert frame.id3.segments(tree).select("node_id", "rows", "rate").rows() == [(0, 2, 0.5), (1, 1, 0)]
    assert frame.head(1).id3.segments(tree)["lift"].to_list() == [None]


def test_intervals_are_wilsons_and_students():
    found = pl.DataFrame({"y": [True] * 12 + [False] * 88}).id3.segments(ONE_LEAF)
    wilson = stats.binomtest(12, 100).proportion_ci(method="wilson")
    assert found.select("rate_low", "rate_high").row(0) == pytest.approx(tuple(wilson))
    for count in (2, 3, 5, 40):
        half = np.random.default_rng(count).normal(size=count // 2)
        values = np.concatenate([half, -half, [0.0] * (count % 2)])
        found = pl.DataFrame({"y": values + 1e9}).id3.segments(ONE_MEAN)
        reach = stats.sem(values) * stats.t.ppf(0.975, count - 1)
        assert (found["rate_high"] - found["rate"]).item() == pytest.approx(reach, rel=0.003)
    assert pl.DataFrame({"y": [1.0]}).id3.segments(ONE_MEAN)["rate_low"].to_list() == [None]


@pytest.mark.parametrize(("tree", "values"), [(ONE_LEAF, [True, False, False]), (ONE_MEAN, [1.0, 2.0, 7.0])])
def test_kinds_of_weight(tree, values):
    frame = pl.DataFrame({"y": values, "w": [5, 20, 3]})
    repeated = frame.select(pl.col("y").repeat_by("w").explode(empty_as_null=False))
    assert_frame_equal(frame.id3.segments(tree, weight="w"), repeated.id3.segments(tree))
    told = frame.id3.segments(tree, weight="w", weight_kind="importance")
    scaled = frame.with_columns(pl.col("w") * 1234.567).id3.segments(tree, weight="w")
    assert_frame_equal(told.drop("rows"), scaled.drop("rows"))
    assert told["rate_high"].item() > repeated.id3.segments(tree)["rate_high"].item()


@pytest.mark.parametrize(
    ("rate", "rows", "weights"),
    [
        (0.3, 50, "none"),
        (0.002, 100, "none"),
        (0.01, 400, "none"),
        (0.05, 200, "skewed"),
        (0.3, 100, "heavy positives"),
        (0.3, 300, "light positives"),
        (0.01, 100, "heavy positives"),
        (0.05, 20, "heavy positives"),
        (None, 5, "none"),
        (None, 100, "skewed"),
    ],
)
def test_intervals_cover_the_truth(rate, rows, weights):
    draw, trials = np.random.default_rng(0), 1500
    y = draw.normal(size=trials * rows) if rate is None else draw.random(trials * rows) < rate
    factor = {"heavy positives": 10.5, "light positives": 0.1}.get(weights, 1.0)
    weight = draw.lognormal(size=len(y)) if weights == "skewed" else np.where(y == 1, factor, 1.0)
    truth = 0.0 if rate is None else rate * factor / (rate * factor + 1 - rate)
    frame = pl.DataFrame({"trial": np.arange(len(y)) % trials, "y": y, "w": weight})
    found = frame.id3.segments(ONE_MEAN if rate is None else ONE_LEAF, by="trial", weight="w")
    covered = ((found["rate_low"] <= truth) & (truth <= found["rate_high"])).mean()
    # With under one case expected, counts are too coarse for any interval to cover exactly 95%.
    assert 0.925 < covered < (0.995 if rate and rate * rows <= 1 else 0.975)


def test_a_class_that_never_occurs_has_no_known_weight():
    frame = pl.DataFrame({"y": [False] * 3, "w": [0.5, 1.0, 2.5]})
    for labels, expected in ((pl.col("y"), (0, None)), (~pl.col("y"), (None, 1))):
        found = frame.with_columns(labels).id3.segments(ONE_LEAF, weight="w")
        assert found.select("rate_low", "rate_high").row(0) == expected


@pytest.mark.parametrize("rows", [5, 20, 100])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(("shape", "mean"), [("normal", 0), ("exponential", 1), ("lognormal", np.exp(0.5))])
@pytest.mark.parametrize("sign", [1, -1])
def test_intervals_cover_the_means_of_skewed_leaves(shape, mean, sign, rows, is_weighted):
    draw, leaves, trials = np.random.default_rng(1), 10, 200
    index = np.arange(leaves * trials * rows)
    scale = sign * (1 + index % leaves / leaves)
    frame = pl.DataFrame({"x": index % leaves, "trial": index // leaves % trials, "truth": mean * scale})
    frame = frame.with_columns(
        y=getattr(draw, shape)(size=len(index)) * scale,
        w=draw.uniform(0.5, 2, len(index)) if is_weighted else 1,
    )
    tree = frame.with_columns(y=pl.col("x") / 2).id3.fit("y", features=["x"], task="regression")
    truths = frame.id3.explain(tree).select("node_id", "truth").unique()
    found = frame.id3.segments(tree, by="trial", weight="w").join(truths, on="node_id")
    assert len(found) == leaves * trials
    assert 0.925 < found.select(pl.col("truth").is_between("rate_low", "rate_high").mean()).item() < 0.975


def test_the_skew_of_a_mean_is_the_same_in_any_batches(monkeypatch):
    values = np.random.default_rng(0).exponential(size=5000)
    monkeypatch.setattr("polars_id3.model.examples._BATCH_CELLS", 1)
    found = pl.DataFrame({"y": np.sort(values) + 1e6}).id3.segments(ONE_MEAN)
    quantile = stats.t.ppf(0.975, len(values) - 1)
    lean = stats.skew(values, bias=False) * (2 * quantile**2 + 1) / (6 * len(values) ** 0.5)
    assert (found["rate_high"] + found["rate_low"] - 2 * found["rate"]).item() == pytest.approx(
        lean * stats.sem(values), rel=1e-4
    )


def test_refusals():
    frame = random_table(0)
    tree = frame.id3.fit("y", max_depth=1)
    for options, message in [
        ({}, "give positive=, one of 'c0', 'c1', 'c2'"),
        ({"positive": "c9"}, "positive names 'c9'"),
        ({"positive": "c0", "by": "n9"}, "by 'n9' is not a column"),
        ({"positive": "c0", "by": "rate"}, "'rate' would be in the result twice"),
        ({"positive": "c0", "weight": "n0"}, "not a numeric column"),
        ({"positive": "c0", "weight_kind": "importance"}, "give weight too"),
    ]:
        with pytest.raises(id3.ID3Error, match=message):
            frame.lazy().with_columns(rate=1).id3.segments(tree, **options)


@pytest.mark.parametrize("classes", [2, 0])
@pytest.mark.parametrize("power", [-1, 1])
def test_importances_may_have_any_scale_whose_squares_are_floats(classes, power):
    frame = random_table(1, 600, classes=classes, weights="float")
    tree = frame.id3.fit("y", task="classification" if classes else "regression", max_depth=1)

    def bounds(scale):
        scaled = frame.with_columns(pl.col("w") * scale**power)
        found = scaled.id3.segments(tree, weight="w", weight_kind="importance")
        return [*found["rate_low"], *found["rate_high"]]

    assert bounds(1e139) == pytest.approx(bounds(1.0))
    with pytest.raises(id3.ID3Error, match="scale them nearer to 1"):
        bounds(1e170)
