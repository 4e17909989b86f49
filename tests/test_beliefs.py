"""Smoothing, costs, monotone and ordinal features: what a node believes and decides."""

import itertools

import numpy as np
import polars as pl
import pytest
from sklearn.tree import DecisionTreeRegressor

import polars_id3 as id3
from tests import naive
from tests.tables import PRESETS, conditions_of, predictions, random_table

PRUNINGS = [{}, {"prune": "pessimistic"}, {"prune": "cv"}, {"ccp_alpha": 0.004}, {"algorithm": "auto"}]


@pytest.mark.parametrize("classes", [0, 3])
def test_smoothing_is_hierarchical_shrinkage(classes):
    frame, task = random_table(1, 150, classes=classes), "classification" if classes else "regression"
    tree = frame.id3.fit("y", task=task, smoothing=7)
    assert conditions_of(tree) == conditions_of(frame.id3.fit("y", task=task))
    nodes, expected = tree.nodes.to_dicts(), []
    raw = [np.array(n["class_counts"]) / n["n_samples"] if classes else np.array([n["mean"]]) for n in nodes]
    for node, own in zip(nodes, raw, strict=True):
        parent = node["parent_id"]
        shrink = parent is not None and 1 + 7 / nodes[parent]["n_samples"]
        expected.append(expected[parent] + (own - raw[parent]) / shrink if shrink else own)
    found = [node["probabilities"] or [node["prediction"]] for node in nodes]
    np.testing.assert_allclose(found, expected, atol=1e-12)
    assert not classes or np.min(found) > 0


@pytest.mark.parametrize("costs", [{"c0": 4}, {("c0", "c1"): 9, ("c2", "c0"): 0.2, "c1": 2}], ids=str)
@pytest.mark.parametrize(
    "options", [{"algorithm": "c45"}, {"max_depth": 2}, {"algorithm": "cart", "prune": "cv"}], ids=str
)
def test_the_prediction_has_the_least_expected_cost(costs, options):
    frame = random_table(2, 300, nulls=0.1)
    tree = frame.id3.fit("y", costs=costs, **options)
    matrix = np.array(
        [[(t != p) * costs.get((t, p), costs.get(t, 1)) for p in tree.classes] for t in tree.classes]
    )
    expected = frame.id3.predict_proba(tree)["probability"].struct.unnest().to_numpy() @ matrix
    chosen = [tree.classes.index(label) for label in predictions(frame, tree)]
    np.testing.assert_allclose(expected[range(300), chosen], expected.min(axis=1))
    counts = np.array(tree.nodes["class_counts"].to_list())
    np.testing.assert_allclose(
        tree.nodes["probabilities"].to_list(), counts / counts.sum(axis=1, keepdims=True)
    )
    assert counts[0].sum() == 300


@pytest.mark.parametrize("options", [{"algorithm": "c45"}, {"validation": True}, {"ccp_alpha": 0.1}], ids=str)
def test_pruning_follows_cost(options):
    frame = pl.DataFrame({"x": ["a"] * 300 + ["b"] * 100, "y": [False] * 297 + [True] * 23 + [False] * 80})
    options = {name: frame if value is True else value for name, value in options.items()}
    assert frame.id3.fit("y", **options).n_leaves == 1
    assert frame.id3.fit("y", costs={True: 10}, **options).to_dict() == {"x": {"a": False, "b": True}}


@pytest.mark.parametrize("options", [{"algorithm": "auto"}, {"algorithm": "cart", "prune": "cv"}], ids=str)
def test_a_split_that_changes_only_the_rate_stays(options):
    frame = pl.DataFrame({"x": ["a"] * 900 + ["b"] * 100, "y": [False] * 891 + [True] * 49 + [False] * 60})
    assert frame.id3.fit("y", **options).n_leaves == 2


def assert_monotone(tree, frame, column, way, values):
    swept = (
        frame[:60]
        .drop(column)
        .with_row_index("row")
        .join(values.to_frame(column), how="cross", maintain_order="left_right")
    )
    estimate = tree.proba_expr(positive=tree.positive) if tree.classes else tree.predict_expr()
    steps = swept.select((estimate * way).diff().over("row")).to_series()
    assert steps.min() >= -1e-12
    return steps.max()


@pytest.mark.parametrize(
    ("index", "algorithm", "pruning"),
    [(i, *each) for i, each in enumerate(itertools.product(PRESETS, PRUNINGS[:4]))] + [(12, "auto", {})],
    ids=str,
)
def test_monotone_holds_for_every_row(index, algorithm, pruning):
    classes = [2, 3, 0][index % 3] if pruning != {"prune": "pessimistic"} else 2
    frame = random_table(index, 300, classes=classes, nulls=0.12)
    options = {"positive": "c1", "costs": {"c0": 2}} if classes else {"task": "regression"}
    tree = frame.id3.fit(
        "y",
        algorithm=algorithm,
        monotone={"x0": 1, "x1": -1},
        smoothing=index % 2 * 5,
        max_depth=6,
        **options,
        **pruning,
    )
    for each in (
        tree,
        tree.prune(max_depth=3),
        tree.update(random_table(99, 300, classes=classes), decay=0.1),
    ):
        assert_monotone(each, frame, "x0", 1, pl.Series(np.linspace(-3, 3, 41)))
        assert_monotone(each, frame, "x1", -1, pl.int_range(-9, 10, eager=True))


def test_growth_follows_a_monotone_feature_as_scikit_learn_s_does():
    draw = np.random.default_rng(0)
    x = draw.uniform(0, 10, 2000).astype(np.float32)
    frame = pl.DataFrame({"x": x, "y": np.sin(x) + 0.2 * x + draw.normal(0, 0.1, 2000)})
    options = {"algorithm": "cart", "task": "regression", "max_depth": 1}
    for way in (1, -1):
        part = frame.filter(pl.col("x") < 6)
        tree = part.id3.fit("y", monotone={"x": way}, **options)
        peer = DecisionTreeRegressor(max_depth=1, monotonic_cst=[way]).fit(part[["x"]].to_numpy(), part["y"])
        np.testing.assert_allclose(predictions(part, tree), peer.predict(part[["x"]].to_numpy()))
    tree = frame.id3.fit("y", monotone={"x": 1}, **options | {"max_depth": 5})
    assert assert_monotone(tree, frame, "x", 1, frame["x"].sort()) > 0.1


GRADES = pl.Enum(["low", "mid", "high", "top"])


@pytest.mark.parametrize("algorithm", PRESETS)
def test_an_ordinal_feature_is_split_as_its_positions_are(algorithm):
    frame = random_table(3, 300, nulls=0.1).with_columns((pl.col("x1") // 2 + 2).clip(0, 3))
    graded = frame.with_columns(x1=pl.Series(GRADES.categories, dtype=GRADES)[frame["x1"]])
    tree, by_number = (
        graded.id3.fit("y", algorithm=algorithm, ordinal="x1"),
        frame.id3.fit("y", algorithm=algorithm),
    )
    assert tree.nodes["class_counts"].equals(by_number.nodes["class_counts"])
    assert predictions(graded.cast({"x1": pl.String}), tree) == predictions(frame, by_number)
    assert any(rule.startswith("x1 <= ") for rule in tree.nodes["condition"].drop_nulls())
    assert graded.id3.fit("y", algorithm=algorithm, start=tree.prune(max_depth=3)).features == tree.features
    rising = graded.id3.fit("y", algorithm=algorithm, ordinal="x1", monotone={"x1": 1}, positive="c0")
    assert_monotone(rising, graded, "x1", 1, GRADES.categories)


def test_an_enum_s_branches_come_in_its_declared_order():
    months = ["Jan", "Feb", "Mar", "Apr"]
    frame = pl.DataFrame({"m": pl.Series([*months, None], dtype=pl.Enum(months)), "y": list("pqpqr")})
    assert list(frame.id3.fit("y").to_dict()["m"]) == [*months, None]
    assert list(frame[:4].id3.fit("y", algorithm="cart").to_dict()["m"]) == [("Jan", "Mar"), ("Feb", "Apr")]
    assert list(frame.with_columns(x=1).id3.fit("y", by="m").to_dict()["m"]) == [*months, None]


def test_a_float32_threshold_has_no_false_digits():
    frame = pl.DataFrame({"x": pl.Series([5.3, 5.6], dtype=pl.Float32), "y": list("pq")})
    assert frame.id3.fit("y").nodes["condition"][1] == "x <= 5.45"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"positive": "c9"}, "positive names 'c9', but the classes are 'c0'"),
        ({"costs": {"c9": 2}}, "costs names 'c9'"),
        ({"costs": {("c0", "c0"): 2}}, "prices a right prediction"),
        ({"costs": {"c0": -1}}, r"costs\['c0'\]"),
        ({"monotone": {"x0": 1}}, "which of the 3 classes.*positive"),
        ({"monotone": {"n0": 1}}, "monotone 'n0' has no order"),
        ({"monotone": {"x0": 2}}, "must be 1"),
        ({"monotone": {"x0": 1}, "exclude": "x0"}, "not among the features"),
        ({"ordinal": "n0"}, "ordinal 'n0' has dtype String; cast it to a pl.Enum"),
        ({"scoring": "log_loss", "prune": None}, "scoring works with prune='cv'"),
        ({"weight_kind": "importance"}, "give weight too"),
        ({"task": "regression", "target": "x0", "costs": {1: 2}}, "costs=.* is for classes"),
    ],
    ids=str,
)
def test_a_promise_that_can_t_hold_is_refused(options, message):
    with pytest.raises(id3.ID3Error, match=message):
        random_table(4).id3.fit(**{"target": "y"} | options)


def test_n_missing_and_shares():
    frame = random_table(5, 200, nulls=0.2)
    tree = frame.id3.fit("y", algorithm="c45")
    for node, rows, _ in naive.visit(tree, frame.to_dicts()):
        missing = (
            None if node["is_leaf"] else naive.weight([row for row in rows if row[node["feature"]] is None])
        )
        assert node["n_missing"] == pytest.approx(missing)
    assert tree.nodes["share"].null_count() == 1
    assert frame.id3.fit("y").nodes["share"].count() == 0
