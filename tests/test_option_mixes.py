"""What must hold under any mix of options. POLARS_ID3_MIXES=100 tries a hundred times as many."""

import io
import math
import os
import pickle
import re
import sys
from functools import cache
from itertools import count, islice, pairwise
from zlib import crc32

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pytest import approx

import polars_id3 as id3
from tests.databases import select
from tests.mixes import mix
from tests.tables import AS_IF_LARGE, conditions_of, fit_with, predictions, random_table

pytestmark = pytest.mark.filterwarnings("ignore::polars_id3.ID3Warning")

REFUSALS = "start (already )?needs|is 0 for every|but the classes are|no usable feature"


@cache
def fitted(seed):
    """A mix and its tree, which is None if the mix asks for the impossible."""
    case = mix(seed)
    return case, fit_unless_refused(case.frame, case.target, **case.options)


def fit_unless_refused(frame, target, **options):
    try:
        return id3.fit(frame, target, **options)
    except id3.ID3Error as error:
        if not re.search(REFUSALS, str(error)):
            raise
        return None


def on_mixes(number, given=(), lacking=(), rows=1):
    """Run a check of (case, tree) on mixes of its own, which have the `given` options and none `lacking`."""

    def suits(seed):
        case = mix(seed)
        has_options = set(given) <= set(case.options) and not set(lacking) & set(case.options)
        return has_options and len(case.frame) >= rows and fitted(seed)[1] is not None

    def decorate(check):
        @pytest.mark.parametrize("turn", range(number * int(os.environ.get("POLARS_ID3_MIXES", 1))))
        def test(turn):
            seed = next(filter(suits, count(crc32(check.__name__.encode()) + 1000 * turn)))
            print("the seed of the mix is", seed)
            check(*fitted(seed))

        return test

    return decorate


def without(frame, *names):
    return pl.DataFrame({column.name: column for column in frame if column.name not in names})


def positive_of(tree):
    return tree.classes[0] if tree.classes and tree.positive is None else tree.positive


def values(tree, frame, **options):
    """Each row's probability of one class, or its mean."""
    value = (
        tree.proba_expr(positive=positive_of(tree), **options)
        if tree.classes
        else tree.predict_expr(**options)
    )
    return frame.with_columns(found=value)["found"].to_list()


def assert_alike(case, tree, other):
    assert conditions_of(other) == conditions_of(tree)
    assert values(other, case.later) == approx(values(tree, case.later), abs=1e-7)


def assert_sound(case, tree):
    """It reloads, it can be shown, it is as monotone as it was asked to be, and its exports agree."""
    file = io.BytesIO()
    tree.save(file)
    loaded = id3.load(io.BytesIO(file.getvalue()))
    assert loaded == tree == pickle.loads(pickle.dumps(tree))
    assert loaded.settings == tree.settings
    assert tree.diff(loaded).is_empty()
    assert len(tree.rules()) == tree.n_leaves
    assert not re.search(r"\bnan\b", tree.to_text() + tree.to_dot() + tree.to_mermaid(), re.IGNORECASE)
    for name, way in case.options.get("monotone", {}).items():
        assert_monotone(case.later, tree, name, way)
    assert_exports_agree(pl.concat([case.frame, case.later]), tree)


def assert_monotone(frame, tree, name, way):
    if steps := len(sweep := frame[name].alias("x").drop_nulls().drop_nans().unique().sort()):
        rows = without(frame, name)[[row for row in range(len(frame)) for _ in range(steps)]]
        found = values(tree, rows.hstack([pl.concat([sweep] * len(frame)).alias(name)]))
        assert all((b - a) * way > -1e-9 for at, (a, b) in enumerate(pairwise(found), 1) if at % steps)


def assert_exports_agree(frame, tree):
    nodes, value = frame.id3.explain(tree)["node_id"].to_list(), approx(values(tree, frame))
    decided = predictions(frame, tree) if tree.classes else value
    native = frame.with_columns(tree.node_expr(native=True), tree.predict_expr(native=True))
    assert native["node_id"].to_list() == nodes
    assert native["prediction"].to_list() == decided
    assert values(tree, frame, native=True) == value
    if "" not in tree.required_columns:  # which DuckDB can't name
        of_value = {"output": "probability", "positive": positive_of(tree)} if tree.classes else {}
        queries = [tree.to_sql("duckdb", **asked) for asked in ({"output": "node_id"}, {}, of_value)]
        assert list(map(list, zip(*select("duckdb", queries, frame), strict=True))) == [nodes, decided, value]


@on_mixes(10)
def test_a_fitted_tree_is_sound(case, tree):
    assert_sound(case, tree)


@on_mixes(3, given=["monotone"], rows=40)
def test_updated_and_pruned_trees_are_sound(case, tree):
    assert_sound(case, tree.update(case.later, decay=0.5).prune(ccp_alpha=0.01))
    assert_sound(case, tree.update(case.frame.head(2), decay=0).prune(validation=case.later))


@on_mixes(12)
def test_limits_hold_and_counts_are_real(case, tree):
    levels = len(case.options.get("by", []))
    assert tree.depth - levels <= case.options.get("max_depth", math.inf)
    assert levels or tree.n_leaves <= case.options.get("max_leaves", math.inf)
    assert tree.nodes["n_samples"][0] == approx(sum(case.weights(case.frame)))
    recounted = tree.update(case.frame, decay=0, weight=case.weight)
    for name in ("n_samples", "impurity"):
        assert recounted.nodes[name].to_list() == approx(tree.nodes[name].to_list(), abs=1e-9)


@on_mixes(4, given=["costs"])
def test_the_prediction_has_the_least_expected_cost(case, tree):
    costs, rows = case.options["costs"], case.later.id3.predict_proba(tree)["probability"]
    for row, decided in zip(rows, predictions(case.later, tree), strict=True):
        chances = dict(zip(tree.classes, row.values(), strict=True))
        expected = {
            said: sum(
                p * costs.get((true, said), costs.get(true, 1)) for true, p in chances.items() if true != said
            )
            for said in tree.classes
        }
        assert expected[decided] == approx(min(expected.values()), abs=1e-7)


@on_mixes(5)
def test_reports_add_up(case, tree):
    frame, weight, positive = case.later, case.weight, positive_of(tree)
    total = sum(case.weights(frame))
    assert frame.id3.segments(tree, positive=positive, weight=weight)["rows"].sum() == approx(total)
    assert (case.frame.id3.drift(tree, weight=weight)["psi"] < 1e-6).all()

    report = frame.id3.evaluate(tree, weight=weight)
    rows = zip(predictions(frame, tree), frame[case.target], case.weights(frame), strict=True)
    score = sum(w * (said == true if tree.classes else abs(said - true)) for said, true, w in rows) / total
    assert (report.accuracy if tree.classes else report.mae) == approx(score)

    root = tree.nodes.row(0, named=True)
    base = root["probabilities"][tree.classes.index(positive)] if tree.classes else root["prediction"]
    reasons = frame.id3.explain(tree, reasons=9, positive=positive)["reasons"].to_list()
    assert [base + sum(each["effect"] for each in row) for row in reasons] == approx(values(tree, frame))

    splits = tree.nodes.filter(~pl.col("is_leaf"), pl.col("depth") >= len(case.options.get("by", [])))
    chosen = case.frame.id3.candidates(tree, weight=weight).filter("chosen")
    assert chosen["feature"].to_list() == splits["feature"].to_list()


@on_mixes(4)
def test_updates_in_turn_equal_one_update(case, tree):
    first = tree.update(case.later.head(9), weight=case.weight)
    whole = tree.update(case.later, weight=case.weight)
    second = first.update(case.later.slice(9).lazy(), weight=case.weight)
    # What a distilled tree was taught is held within bounds at each update.
    beliefs = ["probabilities", "prediction"] if case.options["algorithm"] == "auto" else []
    assert_frame_equal(*(each.nodes.drop("notes", *beliefs) for each in (second, whole)), abs_tol=1e-9)


@on_mixes(4, given=["by"], lacking=["validation", "max_bins", "costs"], rows=40)
def test_a_group_is_a_fit_of_its_own_rows(case, tree):
    options = dict(case.options)
    by = options.pop("by")
    keys = list(
        zip(*([None if value != value else value for value in case.frame[n]] for n in by), strict=True)
    )
    for key in islice(dict.fromkeys(k for k, w in zip(keys, case.weights(case.frame), strict=True) if w), 2):
        rows = case.frame.filter(pl.Series([each == key for each in keys]))
        assert values(tree.group(*key), rows) == approx(values(tree, rows))
        if alone := fit_unless_refused(without(rows, *by), case.target, **options):
            assert conditions_of(alone) == conditions_of(tree.group(*key))


@on_mixes(3, lacking=["max_bins", "start"], rows=40)
def test_a_fold_is_a_fit_without_it(case, tree):
    fold = pl.Series("turn", [row % 2 for row in range(len(case.frame))])
    scores = (
        case.frame.hstack([fold])
        .id3.cross_validate(case.target, folds="turn", **case.options)
        .row(0, named=True)
    )
    assert scores["n_samples"] == approx(sum(case.weights(case.frame)[::2]))
    alone = fit_unless_refused(case.frame.filter(fold == 1), case.target, **case.options)
    if alone and alone.classes == tree.classes:
        assert scores["n_leaves"] == alone.n_leaves
        metrics = case.frame.filter(fold == 0).id3.evaluate(alone, weight=case.weight).metrics()
        assert {name: scores[name] for name in metrics} == approx(metrics, abs=1e-7)


@on_mixes(4, rows=14)
def test_row_order_partitions_and_size_switches_change_nothing(case, tree):
    rows = case.frame.reverse()
    assert_alike(
        case,
        tree,
        fit_with(AS_IF_LARGE, [rows.head(3).lazy(), rows.slice(3).lazy()], case.target, **case.options),
    )


@on_mixes(5, given=["weight"], lacking=["validation"], rows=14)
def test_weights_mean_what_their_kind_says(case, tree):
    weights, plain = case.weights(case.frame), without(case.frame, case.weight)
    options = {name: value for name, value in case.options.items() if not name.startswith("weight")}
    if tree.settings["weight_kind"] == "importance":
        scaled = plain.with_columns(scaled=pl.Series(weights) * 1234.5)
        assert_alike(
            case, tree, id3.fit(scaled, case.target, weight="scaled", weight_kind="importance", **options)
        )
    elif isinstance(weights[0], int):
        repeated = plain[[row for row, times in enumerate(weights) for _ in range(times)]]
        assert_alike(case, tree, id3.fit(repeated, case.target, **options))
    else:
        assert tree.nodes["n_samples"][0] == approx(sum(weights))


@on_mixes(3, lacking=["by", "max_depth", "max_leaves"], rows=14)
def test_any_tree_can_start_a_fit_on_other_rows(case, tree):
    grown = id3.fit(case.later, case.target, **case.options | {"start": tree})
    assert set(tree.nodes["condition"]) <= set(grown.nodes["condition"])
    assert_sound(case, grown)


# What the mixes have found.


@pytest.mark.parametrize("x", [["p", "q", "p", "q"], [1, 2, 1, 2]])
def test_a_group_whose_only_subgroup_is_null(x):
    frame = pl.DataFrame({"g": list("aabb"), "h": [None, None, "u", "v"], "x": x, "y": list("pqrs")})
    tree = frame.id3.fit("y", by=["g", "h"])
    assert predictions(frame, tree) == list("pqrs")
    assert tree.group("a", None).n_leaves == 2
    assert frame.head(1).with_columns(h=pl.lit("v")).id3.explain(tree)["node_id"].to_list() == [1]


def test_monotone_with_one_class():
    tree = pl.DataFrame({"x": [1, 2], "y": ["a", "a"]}).id3.fit("y", monotone={"x": 1}, positive="a")
    assert tree.nodes["probabilities"].to_list() == [[1.0]]


@pytest.mark.parametrize("option", ["class_weight", "costs"])
def test_rows_whose_only_class_counts_for_nothing(option):
    frame = pl.DataFrame({"x": [1, 2, 3], "y": [True, True, False]})
    tree = frame.id3.fit("y", **{option: {True: 0}})
    for found in (tree.update(frame.head(2), decay=0), frame.head(2).id3.fit("y", **{option: {True: 0}})):
        assert found.nodes.select("class_counts", "probabilities").row(0) == ([0, 2], [0, 1])


def test_new_branches_of_a_start_tree_count_toward_max_leaves():
    frame = pl.DataFrame({"x": list("abc") * 4, "y": list("pqr") * 4})
    start = frame.head(2).id3.fit("y")
    for call in (id3.fit, id3.cross_validate):
        with pytest.raises(id3.ID3Error, match="start needs max_leaves=3"):
            call(frame, "y", start=start, max_leaves=2)
    assert frame.id3.fit("y", start=start, max_leaves=3).n_leaves == 3


def test_the_baseline_of_a_group_that_a_fold_lacks_is_that_folds_majority():
    frame = pl.DataFrame({"fold": [0, 0, 0, 1], "g": list("aaab"), "x": 1, "y": list("pppq")})
    assert frame.id3.cross_validate("y", folds="fold", by="g")["baseline_accuracy"].to_list() == [0, 0]


def test_an_update_keeps_what_a_distilled_tree_was_taught():
    frame = random_table(1, 60, classes=2)
    tree = frame.id3.fit("y", algorithm="auto")
    taught, counted = (pl.Series(values(each, frame)) for each in (tree, tree.update(frame, decay=0)))
    assert (taught - counted).abs().max() > 0.02
    assert tree.update(frame.clear()) == tree
    # Half of the rows are old, and the counts are as they were.
    halfway = tree.update(frame.with_columns(w=0.5), decay=0.5, weight="w")
    assert values(halfway, frame) == approx(((taught + counted) / 2).to_list())
    widened = tree.update(frame.head(1).with_columns(y=pl.lit("a"), w=1e-9), weight="w")
    assert widened.classes == ["a", "c0", "c1"]
    assert values(widened, frame) == approx(taught.to_list())


def test_a_tree_can_recount_any_target_that_it_was_fitted_on():
    frame = pl.DataFrame({"x": [1, 2], "y": [0.0, 1e120]})
    assert predictions(frame, frame.id3.fit("y", task="regression").update(frame)) == [0.0, 1e120]


def test_null_groups_of_gains_keep_their_dtypes():
    keys = {"g": pl.lit(None, pl.String), "h": pl.lit(None, pl.Date)}
    frame = pl.DataFrame({"x": [1, 2], "y": ["a", "b"]}).with_columns(**keys)
    assert frame.lazy().id3.gains("y", by=["g", "h"]).collect().dtypes[:2] == [pl.String, pl.Date]


@pytest.mark.parametrize("lookahead", [None, 2])
def test_the_greatest_limits_are_no_limits(lookahead):
    frame = pl.DataFrame({"x": range(20), "y": [x > 7 for x in range(20)]})
    assert frame.id3.fit("y", max_depth=10**30, max_leaves=sys.maxsize, lookahead=lookahead).n_leaves == 2


def test_by_takes_only_names():
    with pytest.raises(id3.ID3Error, match="by must be the name of a column"):
        random_table(0).id3.fit("y", by=[pl.col("n0")])
