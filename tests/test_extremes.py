"""Rare classes, heavy ties and extreme values at real sizes: in one frame, in several, and spilled."""

import numpy as np
import polars as pl
import pytest
from sklearn.tree import DecisionTreeClassifier

import polars_id3 as id3
from tests.tables import PRESETS, assert_same_tree

pytestmark = pytest.mark.large


def fitted_every_way(frame, memory_limit=4 << 20, **options):
    tree = frame.id3.fit("y", **options)
    assert_same_tree(id3.fit([frame[:70_001], frame[70_001:]], "y", **options), tree)
    assert_same_tree(frame.id3.fit("y", memory_limit=memory_limit, **options), tree)
    return tree


def test_two_stray_labels_are_fenced_off():
    X = np.random.default_rng(0).normal(size=(200_000, 3)).astype(np.float32)
    y = X[:, 0] > 1.5
    y[[5, 77]] ^= True
    tree = fitted_every_way(pl.DataFrame(X).with_columns(y=y), algorithm="cart", min_samples_leaf=5)
    peer = DecisionTreeClassifier(min_samples_leaf=5, random_state=0).fit(X, y)
    assert abs(tree.n_leaves - peer.get_n_leaves()) <= 3


@pytest.mark.parametrize("algorithm", ["id3", "cart"])
@pytest.mark.parametrize("positive", [80_000, 120_000])
def test_one_positive_row(algorithm, positive):
    frame = pl.select(x=pl.int_range(200_000)).with_columns(y=pl.col("x") == positive)
    tree = fitted_every_way(frame, algorithm=algorithm)
    assert set(tree.nodes["threshold"].drop_nulls()) == {str(positive - 1), str(positive)}


@pytest.mark.parametrize(
    "options", [{"algorithm": "cart"}, {"algorithm": "id3", "class_weight": "balanced"}], ids=str
)
@pytest.mark.parametrize("classes", [2, 6])
def test_rare_classes_among_heavy_ties(options, classes):
    draw, rows = np.random.default_rng(classes), 100_000
    frame = pl.DataFrame(
        {
            "even": draw.normal(size=rows),
            "skewed": np.round(draw.pareto(0.7, size=rows) * (draw.random(rows) < 0.4), 1),
            "word": draw.zipf(2, size=rows).clip(max=30).astype(str),
            "y": (draw.random(rows) < 0.001) * draw.integers(1, classes, size=rows),
        }
    ).with_columns(twin=pl.col("even") * 3, skewed=pl.when(pl.col("even") < 1).then("skewed"))
    tree = fitted_every_way(frame, 16 << 20, max_depth=6, nominal="word", **options)
    assert tree.n_leaves > 6
    assert "twin" not in tree.nodes["feature"]


@pytest.mark.parametrize("extreme", [1e20, -9.97e36])
def test_one_extreme_target_leaves_the_other_means_alone(extreme):
    draw = np.random.default_rng(1)
    X = draw.random((100_000, 2))
    y = 0.1 + 0.8 * X[:, 0] + 0.1 * draw.random(len(X))
    y[1234] = extreme
    frame = pl.DataFrame(X).with_columns(y=y)
    tree = fitted_every_way(frame, algorithm="cart", task="regression", max_depth=7)
    scored = frame.id3.explain(tree).id3.predict(tree).with_columns(mean=pl.col("y").mean().over("node_id"))
    np.testing.assert_allclose(scored["prediction"], scored["mean"], rtol=1e-9)
    assert (scored["prediction"] - scored["y"]).abs().quantile(0.9) < 0.1


@pytest.mark.parametrize("algorithm", PRESETS)
@pytest.mark.parametrize("heavy", [1e13, 1e25])
def test_one_huge_weight_drowns_no_split(algorithm, heavy):
    X = np.random.default_rng(2).integers(1000, size=(100_000, 2))
    frame = pl.DataFrame(X).with_columns(
        y=(X[:, 0] > 300) ^ (X[:, 1] > 600), w=np.r_[heavy, np.ones(len(X) - 1)]
    )
    tree = fitted_every_way(frame, algorithm=algorithm, weight="w", max_depth=30)
    assert frame.id3.evaluate(tree).accuracy > (0.999 if algorithm == "c45" else 1 - 1e-9)
    assert tree.depth < 20
