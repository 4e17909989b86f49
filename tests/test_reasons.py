"""`explain(reasons=)` against a walk of one row at a time, and against the prediction that it explains."""

from collections import Counter

import polars as pl
import pytest

import polars_id3 as id3
from tests.tables import PRESETS, random_table


def troubled(frame):
    """With rows that stop at an unseen value."""
    return frame.with_columns(pl.col("n0").replace("v1", "new"))


def totals(frame, tree, **options):
    reasons = frame.id3.explain(tree, reasons=len(tree.features), **options)["reasons"]
    return reasons.list.eval(pl.element().struct.field("effect")).list.sum()


@pytest.mark.parametrize("algorithm", PRESETS)
@pytest.mark.parametrize("options", [{}, {"smoothing": 10}, {"by": "n1"}], ids=str)
def test_reasons_add_up_to_the_probability(algorithm, options):
    frame = random_table(3, 500, nulls=0.15, classes=2)
    tree, frame = frame.id3.fit("y", algorithm=algorithm, max_depth=4, **options), troubled(frame)
    for position, positive in ((1, None), (0, "c0")):
        moved = totals(frame, tree, positive=positive) + tree.nodes["probabilities"][0][position]
        expected = frame.id3.predict_proba(tree, positive=tree.classes[position])["probability"]
        assert moved.to_list() == pytest.approx(expected.to_list(), abs=1e-12)


@pytest.mark.parametrize("algorithm", PRESETS)
def test_reasons_add_up_to_the_mean(algorithm):
    frame = random_table(4, 500, nulls=0.15, classes=0)
    tree, frame = frame.id3.fit("y", algorithm=algorithm, task="regression", max_depth=4), troubled(frame)
    moved = totals(frame, tree) + tree.nodes["prediction"][0]
    assert moved.to_list() == pytest.approx(frame.id3.predict(tree)["prediction"].to_list())


@pytest.mark.parametrize("algorithm", PRESETS)
def test_among_many_classes_reasons_are_for_the_predicted_one(algorithm):
    frame = random_table(5, 500, nulls=0.15, classes=4)
    tree, frame = frame.id3.fit("y", algorithm=algorithm, max_depth=4), troubled(frame)
    prior = dict(zip(tree.classes, tree.nodes["probabilities"][0], strict=True))
    scored = frame.id3.predict(tree).id3.predict_proba(tree).select("prediction", "probability")
    expected = [shares[label] - prior[label] for label, shares in scored.iter_rows()]
    assert totals(frame, tree).to_list() == pytest.approx(expected, abs=1e-12)


def test_each_effect_and_their_order():
    frame = random_table(6, 400, classes=0)
    tree = frame.id3.fit("y", algorithm="cart", task="regression", max_depth=6)
    nodes = tree.nodes.rows(named=True)
    for node, reasons in (
        frame.lazy().id3.explain(tree, reasons=2).select("node_id", "reasons").collect().rows()
    ):
        effects, child = Counter(), nodes[node]
        while child["parent_id"] is not None:
            parent = nodes[child["parent_id"]]
            effects[parent["feature"]] += child["prediction"] - parent["prediction"]
            child = parent
        largest = sorted(effects.items(), key=lambda pair: -abs(pair[1]))[:2]
        assert reasons == [{"feature": name, "effect": pytest.approx(effect)} for name, effect in largest]


def test_a_null_is_given_none_of_the_credit_below_it():
    frame = pl.DataFrame(
        {"a": list("uuuuuuuuvvvvvvvv"), "b": list("sssstttt" * 2), "y": list("ppppqqqq" + "q" * 8)}
    )
    tree = frame.id3.fit("y", missing="fractional")
    (reasons,) = pl.DataFrame({"a": [None], "b": ["s"]}).id3.explain(tree, reasons=3)["reasons"].to_list()
    assert reasons == [{"feature": "b", "effect": -0.25}, {"feature": "a", "effect": 0.0}]


def test_no_tests_no_rows_and_refusals():
    frame = pl.DataFrame({"x": [1, 2], "y": ["p", "q"]})
    tree = frame.id3.fit("y")
    assert frame.id3.explain(tree.prune(max_depth=0), reasons=3)["reasons"].to_list() == [[], []]
    assert frame.clear().id3.explain(tree, reasons=1).schema == frame.id3.explain(tree, reasons=1).schema
    for options, message in [
        ({"reasons": 0}, "reasons=0 must be a whole number"),
        ({"positive": "p"}, "give reasons too"),
        ({"reasons": 1, "reasons_alias": "x"}, "already has a column 'x'"),
        ({"reasons": 1, "rule_alias": "reasons"}, "both 'reasons'"),
    ]:
        with pytest.raises(id3.ID3Error, match=message):
            frame.id3.explain(tree, **options)
