"""Lookahead, and what "auto" builds on it and on distillation."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import polars_id3 as id3
from polars_id3.training.spec.switches import Switches
from tests import naive
from tests.tables import (
    AS_IF_LARGE,
    PRESETS,
    REFERENCE,
    assert_same_tree,
    conditions_of,
    fit_with,
    needs_reference,
    predictions,
    random_table,
    splits_of,
)


def penalised_loss(frame, tree, costs=None):
    wrong = [
        (actual != called) * (costs or {}).get(actual, 1)
        for actual, called in zip(frame["y"], predictions(frame, tree), strict=True)
    ]
    return sum(wrong) + 1.5 * tree.n_leaves


def checkerboard(rows=600, seed=0):
    """The XOR of two cuts, and a decoy that greedy growth takes first."""
    draw = np.random.default_rng(seed)
    a, b = draw.integers(2, size=(2, rows))
    y = a ^ b
    return pl.DataFrame({"decoy": y ^ (draw.random(rows) < 0.3), "a": a, "b": b.astype(str), "y": y})


@pytest.mark.parametrize("algorithm", ["id3", "cart", "auto"])
@pytest.mark.parametrize("limit", [{"max_depth": 2}, {"max_leaves": 4}], ids=str)
def test_lookahead_sees_past_a_decoy(algorithm, limit):
    frame = checkerboard()
    assert frame.id3.evaluate(frame.id3.fit("y", algorithm="cart", **limit)).accuracy < 0.8
    asked = {} if algorithm == "auto" else {"lookahead": 8}
    tree = frame.id3.fit("y", algorithm=algorithm, **asked, **limit)
    assert (frame.id3.evaluate(tree).accuracy, tree.n_leaves) == (1, 4)
    assert tree.settings["lookahead"] >= 8


def test_lookahead_for_a_quantity():
    frame = checkerboard().with_columns(pl.col("y") * 2.5)
    assert frame.id3.evaluate(frame.id3.fit("y", task="regression", max_depth=2, lookahead=8)).rmse == 0


@pytest.mark.parametrize("algorithm", PRESETS)
@pytest.mark.parametrize(
    "limit", [{"max_depth": 3}, {"max_leaves": 6}, {"max_leaves": 7, "max_depth": 2}], ids=str
)
def test_lookahead_is_never_worse_than_greedy(algorithm, limit):
    gains = []
    for seed in range(3):
        frame, options = (
            random_table(seed, 250, classes=2 + 2 * seed),
            {"algorithm": algorithm, "prune": None, **limit},
        )
        tree = frame.id3.fit("y", lookahead=6, **options)
        gains.append(penalised_loss(frame, frame.id3.fit("y", **options)) - penalised_loss(frame, tree))
        assert tree.n_leaves <= limit.get("max_leaves", 999)
        assert tree.depth <= limit.get("max_depth", 999)
    assert min(gains) >= 0
    assert max(gains) > 0


@pytest.mark.parametrize(
    ("classes", "options"),
    [
        (3, {"algorithm": "cart", "weight": "w", "costs": {"c0": 3}, "min_samples_leaf": 5}),
        (2, {"algorithm": "c45", "monotone": {"x0": 1}}),
        (6, {"by": "n0", "max_leaves": 4}),
        (0, {"task": "regression", "nominal_split": "subset"}),
    ],
    ids=str,
)
def test_lookahead_gives_one_tree_however_it_runs(classes, options):
    frame = random_table(
        classes, 240, classes=classes, nulls=0.1, weights="float" if "weight" in options else None
    )
    options = options | {"lookahead": 5, "max_depth": 2}
    expected = frame.id3.fit("y", **options)
    assert_same_tree(fit_with(Switches(cells_at_once=0), frame.reverse(), **options), expected)
    assert_same_tree(fit_with(AS_IF_LARGE, [frame[:100], frame[100:]], memory_limit=1, **options), expected)


def test_lookahead_goes_on_from_a_start_tree():
    frame = checkerboard()
    start = frame.id3.fit("y", max_depth=1)
    tree = frame.id3.fit("y", start=start, lookahead=8, max_leaves=8)
    assert (conditions_of(tree)[:3], frame.id3.evaluate(tree).accuracy) == (conditions_of(start), 1)


def test_lookahead_needs_a_limit():
    with pytest.raises(id3.ID3Error, match="lookahead.*max_depth or max_leaves"):
        checkerboard().id3.fit("y", lookahead=8)


def test_a_distilled_tree_counts_real_rows_and_says_how_it_was_made():
    frame = random_table(1, 200, nulls=0.1)
    tree = frame.id3.fit("y", algorithm="auto", min_samples_leaf=7)
    for node, rows, _ in naive.visit(tree, frame.to_dicts()):
        assert node["class_counts"] == [naive.class_counts(rows)[label] for label in tree.classes]
        assert node["n_samples"] >= 7
        assert min(node["probabilities"]) > 0
    assert tree.settings["distilled"]["trees"] == 30
    assert id3.Tree.from_arrow(tree.to_arrow()) == tree
    assert frame.reverse().id3.fit("y", algorithm="auto", min_samples_leaf=7) == tree
    assert frame.id3.fit("y", algorithm="auto", min_samples_leaf=7, seed=1) != tree


def test_a_given_smoothing_applies_to_the_real_counts():
    tree = random_table(1, 100).id3.fit("y", algorithm="auto", smoothing=0)
    counts = np.array(tree.nodes["class_counts"].to_list())
    np.testing.assert_allclose(
        tree.nodes["probabilities"].to_list(), counts / counts.sum(axis=1, keepdims=True)
    )


@pytest.mark.parametrize("classes", [0, 3])
def test_auto_ignores_many_valued_noise_and_keeps_a_real_feature_of_many_values(classes):
    frame = random_table(2, 900, classes=classes)
    options = {"algorithm": "auto", "max_depth": 8, "task": "classification" if classes else "regression"}
    noisy = frame.with_columns(code=pl.format("k{}", pl.int_range(900).hash(1) % 300))
    tree = noisy.id3.fit("y", **options)
    assert (splits_of(tree), tree.settings["noise"]) == (splits_of(frame.id3.fit("y", **options)), ["code"])
    telling = frame.with_columns(code=pl.format("k{}", pl.col("y").rank("ordinal") // 20))
    assert telling.id3.fit("y", **options).nodes["feature"][0] == "code"


@needs_reference
@pytest.mark.large
def test_auto_ranks_cancelled_flights():
    flights = pl.read_parquet(REFERENCE / "flights.parquet").sample(fraction=1, shuffle=True, seed=0)
    features = ["month", "carrier", "origin", "dest", "sched_dep_time", "distance"]
    flights = flights.select(
        *features, weekday=pl.date("year", "month", "day").dt.weekday(), y=pl.col("dep_time").is_null()
    )
    held, rest = flights[: len(flights) // 5], flights[len(flights) // 5 :]
    tree = rest.id3.fit("y", algorithm="auto")
    assert roc_auc_score(held["y"], held.id3.predict_proba(tree, positive=True)["probability"]) >= 0.78
