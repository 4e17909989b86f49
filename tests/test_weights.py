"""What a weight means, and what class weights do and don't change."""

import numpy as np
import polars as pl
import pytest
from sklearn.tree import DecisionTreeClassifier

import polars_id3 as id3
from tests.tables import PRESETS, conditions_of, needs_reference, noisy_cut, random_table, reference_table


@pytest.mark.parametrize("weight", [1.5, 1234.5, 0.001])
@pytest.mark.parametrize(
    "options", [{"algorithm": "cart", "prune": "cv"}, {"algorithm": "c45"}, {"algorithm": "auto"}], ids=str
)
def test_equal_importance_gives_the_unweighted_tree(weight, options):
    frame = noisy_cut()
    tree = frame.with_columns(w=weight).id3.fit("y", weight="w", **options)
    assert conditions_of(tree) == conditions_of(frame.id3.fit("y", **options))
    assert (tree.n_leaves, tree.nodes["n_samples"][0]) == (2, pytest.approx(100 * weight))


@pytest.mark.parametrize(
    "options",
    [
        {"algorithm": "c45"},
        {"algorithm": "c45", "min_samples_leaf": 6, "class_weight": "balanced"},
        {"min_samples_split": 20, "max_leaves": 9},
        {"algorithm": "cart", "scoring": "log_loss", "max_depth": 4},
        {"missing": "fractional", "ccp_alpha": 0.01},
    ],
    ids=str,
)
def test_scaling_importance_changes_no_split_and_no_probability(options):
    frame = random_table(1, 200, nulls=0.1, weights="float")
    first, *others = (
        frame.with_columns(pl.col("w") * scale).id3.fit("y", weight="w", weight_kind="importance", **options)
        for scale in (1, 1e-9, 1e30)
    )
    for other in others:
        assert conditions_of(other) == conditions_of(first)
        np.testing.assert_allclose(
            *(tree.nodes["probabilities"].to_list() for tree in (first, other)), atol=1e-9
        )


def test_limits_count_rows_under_importance_and_weight_under_frequency():
    frame = pl.select(x=pl.int_range(20)).with_columns(y=pl.col("x") >= 2, w=0.05, many=5)
    assert frame.id3.fit("y", features="x", weight="w", min_samples_leaf=2).n_leaves == 2
    options = {"features": "x", "weight": "many", "min_samples_leaf": 4, "max_depth": 1}
    assert frame.id3.fit("y", **options).nodes["condition"][1] == "x <= 1"
    assert frame.id3.fit("y", **options, weight_kind="importance").nodes["condition"][1] == "x <= 3"


@pytest.mark.parametrize("algorithm", PRESETS)
def test_a_limit_below_one_is_a_share_of_the_rows(algorithm):
    frame, options = noisy_cut(), {"algorithm": algorithm, "prune": None}
    tree = frame.id3.fit("y", min_samples_leaf=0.1, **options)
    assert tree == frame.id3.fit("y", min_samples_leaf=10, **options)
    assert tree.nodes["n_samples"].min() >= 10
    assert frame.id3.fit("y", min_samples_split=0.4, **options) == frame.id3.fit(
        "y", min_samples_split=40, **options
    )


@pytest.mark.parametrize("class_weight", ["balanced", {0: 3, 2: 0.2}])
@pytest.mark.parametrize("weighted", [False, True])
def test_class_weights_tilt_as_scikit_learn_s_do(class_weight, weighted):
    draw = np.random.default_rng(0)
    X = draw.normal(size=(2000, 3)).astype(np.float32)
    y, w = np.digitize(X @ [1, 0.7, 0.3] + draw.normal(size=2000), [0, 2.5]), draw.uniform(1, 2, 2000)
    w = w if weighted else np.ones(2000)
    frame = pl.DataFrame(X).with_columns(y=y, w=w)
    limits = {"max_depth": 4, "min_samples_leaf": 30, "ccp_alpha": 0.002}
    tree = frame.id3.fit("y", algorithm="cart", weight="w", class_weight=class_weight, **limits)
    factors = (
        {c: 1 / w[y == c].sum() for c in range(3)} if class_weight == "balanced" else {1: 1} | class_weight
    )
    peer = DecisionTreeClassifier(class_weight=factors, random_state=0, **limits).fit(X, y, w)
    shares = frame.id3.predict_proba(tree)["probability"].struct.unnest().to_numpy()
    np.testing.assert_allclose(shares, peer.predict_proba(X), atol=1e-9)
    real = frame.id3.explain(tree).group_by("node_id").agg(pl.col("w").sum()).sort("node_id")
    assert tree.nodes.filter("is_leaf")["n_samples"].to_list() == pytest.approx(real["w"].to_list())


@pytest.mark.parametrize("algorithm", [*PRESETS, "auto"])
def test_only_the_ratios_of_class_weights_matter(algorithm):
    frame = pl.DataFrame({"x": list("aaaaabbbbb"), "y": list("pppqqppqqq")})
    assert frame.id3.fit("y", algorithm=algorithm, class_weight={"p": 10, "q": 10}) == frame.id3.fit(
        "y", algorithm=algorithm
    )
    varied = random_table(2, 150, classes=2, nulls=0.1)
    trees = [
        varied.id3.fit("y", algorithm=algorithm, max_depth=3, class_weight={"c0": 3 * s, "c1": s})
        for s in (1, 64)
    ]
    assert trees[0] == trees[1]


def test_a_class_of_weight_zero_is_counted_and_never_predicted():
    frame = pl.DataFrame({"x": range(9), "y": list("pppqqqrrr")})
    tree = frame.id3.fit("y", class_weight={"r": 0})
    assert (tree.to_dict(), tree.nodes["class_counts"][0].to_list()) == (
        {"x": {"<= 2": "p", "> 2": "q"}},
        [3, 3, 3],
    )
    assert id3.Tree.from_arrow(tree.to_arrow()) == tree


@needs_reference
def test_rules_report_real_patients():
    frame = reference_table("hypothyroid")
    tree = frame.id3.fit("class", algorithm="cart", max_leaves=6, class_weight="balanced")
    rows = frame.id3.explain(tree).id3.predict(tree).group_by("node_id")
    real = rows.agg(pl.len(), right=(pl.col("class") == pl.col("prediction")).mean()).sort("node_id")
    assert tree.rules()["support"].to_list() == real["len"].to_list()
    assert tree.rules()["confidence"].to_list() == pytest.approx(real["right"].to_list())
    assert (24, pytest.approx(2 / 24)) in tree.rules().select("support", "confidence").rows()
    counts = dict(frame["class"].value_counts().iter_rows())
    assert tree.settings["class_weight"] == pytest.approx({c: len(frame) / 4 / n for c, n in counts.items()})
