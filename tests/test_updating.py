"""`Tree.update`, against a count of one row at a time."""

import math
from collections import defaultdict

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_id3 as id3
from tests import naive
from tests.tables import PRESETS, assert_same_tree, predictions, random_table
from tests.test_prediction import coded_table

each_kind = pytest.mark.parametrize(
    ("algorithm", "classes"), [(algorithm, classes) for algorithm in PRESETS for classes in (0, 3)]
)


def fitted(frame, algorithm, classes, **options):
    task = "classification" if classes else "regression"
    return frame.id3.fit("y", algorithm=algorithm, task=task, max_depth=3, **options)


def reaching(tree, frame):
    """The rows at each node, each with the weight that gets there."""
    nodes, children = naive.families(tree)
    reached = defaultdict(list, {0: [{"w": 1} | row for row in frame.to_dicts() if row["y"] is not None]})
    for node in nodes:
        for child in children[node["node_id"]]:
            for row in reached[node["node_id"]]:
                if row[node["feature"]] is None and child["share"] is not None:
                    reached[child["node_id"]].append(row | {"w": row["w"] * child["share"]})
                elif naive.takes(child, row[node["feature"]]):
                    reached[child["node_id"]].append(row)
    return reached


def assert_counts(tree, frame):
    reached, (nodes, children) = reaching(tree, frame), naive.families(tree)
    criterion = tree.settings["criterion"] if tree.classes else "variance"
    for node in nodes:
        rows = [row for row in reached[node["node_id"]] if row["w"]]
        weight = naive.weight(rows)
        assert node["n_samples"] == pytest.approx(weight)
        if tree.classes:
            counts = [naive.weight([row for row in rows if row["y"] == label]) for label in tree.classes]
            assert node["class_counts"] == pytest.approx(counts)
        elif rows:
            assert node["prediction"] == pytest.approx(sum(row["w"] * row["y"] for row in rows) / weight)
        if not rows:
            assert (node["impurity"], node["prediction"]) == (0, nodes[node["parent_id"]]["prediction"])
            continue
        assert node["impurity"] == pytest.approx(naive.impurity(rows, criterion), abs=1e-9)
        if not node["is_leaf"]:
            lacking = [row for row in rows if row[node["feature"]] is None]
            assert node["n_missing"] == pytest.approx(naive.weight(lacking))
            groups = [[row for row in reached[c["node_id"]] if row["w"]] for c in children[node["node_id"]]]
            passed = [row for group in groups for row in group]
            before, *after = (
                naive.weight(each) * naive.impurity(each, criterion) if each else 0
                for each in (passed, *groups)
            )
            assert node["gain"] == pytest.approx((before - sum(after)) / weight, abs=1e-9)
    assert id3.Tree.from_arrow(tree.to_arrow()) == tree


@each_kind
def test_counting_afresh(algorithm, classes):
    tree = fitted(random_table(1, 150, nulls=0.1, classes=classes), algorithm, classes)
    later = random_table(2, 40, nulls=0.2, values=8, classes=classes, weights="whole")
    later = later.with_columns(y=pl.when(pl.int_range(pl.len()) % 9 > 0).then("y"))
    assert_counts(tree.update(later.lazy(), decay=0, weight="w"), later)


def test_a_wide_split_with_nulls():
    tree, later = coded_table(0, 800, 30, 7).id3.fit("y", algorithm="c45"), coded_table(1, 300, 33, 7)
    assert_counts(tree.update(later, decay=0), later)


@each_kind
def test_partitions_in_turn_equal_one_recount(algorithm, classes):
    frame = random_table(3, 480, nulls=0.2, classes=classes)
    months = list(frame.iter_slices(40))
    first = fitted(months[0], algorithm, classes)
    tree = first
    for month in months[1:]:
        tree = tree.update(month)
    assert_same_tree(tree, first.update(frame, decay=0))


@each_kind
def test_decay_weighs_the_old_rows(algorithm, classes):
    frame = random_table(4, 200, nulls=0.1, classes=classes)
    tree = fitted(frame[:100], algorithm, classes).update(frame[100:], decay=0.25)
    assert_counts(tree, frame.with_columns(w=pl.Series([0.25] * 100 + [1.0] * 100)))


def test_a_new_class_moves_what_goes_by_class():
    frame = pl.DataFrame({"x": list("aabbcc"), "y": list("ppqqrr")})
    costs = {"q": 4, ("r", "p"): 7}
    tree = frame.id3.fit("y", positive="q", costs=costs, class_weight={"p": 2})
    later = tree.update(pl.DataFrame({"x": ["c"] * 30, "y": "a"}))
    assert (later.classes, later.positive) == (list("apqr"), "q")
    assert later.settings["costs"] == {"a": 1, "p": 1, "r": 1} | costs
    assert later.settings["class_weight"] == {"a": 1, "p": 2, "q": 1, "r": 1}
    assert later.nodes["probabilities"][0].to_list() == pytest.approx([n / 38 for n in (30, 4, 2, 2)])
    assert later.nodes["class_counts"][0].to_list() == [30, 2, 2, 2]
    assert predictions(frame, later) == list("ppqqaa")
    assert id3.Tree.from_arrow(later.to_arrow()) == later


@pytest.mark.parametrize("found", [pl.String, pl.Enum(["q", "p", "a"])])
def test_an_enum_target_grows(found):
    tree = pl.DataFrame({"x": [1, 2], "y": pl.Series(["p", "q"], dtype=pl.Enum(["q", "p"]))}).id3.fit("y")
    rows = pl.DataFrame({"x": [1, 2], "y": pl.Series(["a", "q"], dtype=found)})
    predicted = rows.id3.predict(tree.update(rows, decay=0))["prediction"]
    assert (predicted.to_list(), predicted.dtype) == (["a", "q"], pl.Enum(["q", "p", "a"]))


def test_an_empty_partition_only_decays():
    frame = random_table(5)
    tree = frame.id3.fit("y", algorithm="cart", max_depth=2)
    assert_counts(tree.update(frame.clear(), decay=0.5), frame.with_columns(w=0.5))


@pytest.mark.parametrize("class_weight", ["balanced", {"c0": 3}])
def test_the_training_rows_give_the_fitted_tree_again(class_weight):
    frame = random_table(6, 200, nulls=0.1)
    options = {"costs": {("c1", "c2"): 4}, "smoothing": 5, "monotone": {"x0": -1}, "positive": "c1"}
    tree = frame.id3.fit("y", algorithm="cart", max_depth=4, class_weight=class_weight, **options)
    again = tree.update(random_table(7)).update(frame, decay=0)
    assert_same_tree(again, tree)
    assert again.settings["class_weight"] == pytest.approx(tree.settings["class_weight"])


def test_a_large_offset_keeps_the_variance():
    frame = pl.DataFrame({"x": [1, 1, 2, 2], "y": [1e12 + step for step in (0, 2, 10, 14)]})
    tree = frame.id3.fit("y", task="regression")
    assert_frame_equal(tree.update(frame).nodes["impurity", "gain"], tree.nodes["impurity", "gain"])


def test_bad_updates():
    frame = pl.DataFrame({"x": [1, 2], "y": pl.Series([0, 1], dtype=pl.Int8)})
    tree, regression = frame.id3.fit("y"), frame.id3.fit("y", task="regression")
    for decay in (-0.1, 1.5, math.nan, None, "1"):
        with pytest.raises(id3.ID3Error, match="decay=.* from 0 to 1"):
            tree.update(frame, decay=decay)
    for message, update in {
        "target 'y'.* not a column": lambda: tree.update(frame.drop("y")),
        "feature 'x'.* not a column": lambda: tree.update(frame.drop("x")),
        "new class 300": lambda: tree.update(frame.with_columns(y=300)),
        "new class 0.5": lambda: tree.update(frame.with_columns(y=0.5)),
        "holds inf": lambda: regression.update(frame.with_columns(y=math.inf)),
        "no rows": lambda: tree.update(frame.clear(), decay=0),
        "weight": lambda: tree.update(frame.with_columns(w=-1), weight="w"),
    }.items():
        with pytest.raises(id3.ID3Error, match=message):
            update()


@pytest.mark.parametrize(("labels", "new"), [([1, 3], 2), ([True, True], False), ([b"a", b"c"], b"b")])
def test_classes_that_are_not_text(labels, new):
    frame = pl.DataFrame({"x": [1, 2], "y": labels})
    tree = frame.id3.fit("y", nominal="x").update(pl.DataFrame({"x": [1] * 3, "y": [new] * 3}))
    assert tree.classes == sorted({*labels, new})
    assert predictions(frame, tree)[0] == new
