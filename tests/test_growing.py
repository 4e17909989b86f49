"""The grower against row-by-row searches, on seeded random tables."""

import itertools
import math

import polars as pl
import pytest

from polars_id3.training.encoding.grid import Grid
from polars_id3.training.spec.switches import Switches
from tests import naive
from tests.tables import AS_IF_LARGE, PRESETS, assert_same_tree, fit_with, predictions, random_table

FORMS = list(itertools.product(["multiway", "subset"], ["branch", "fractional", "learned"]))


@pytest.mark.parametrize("seed", range(25))
def test_id3_is_the_textbook_recursion(seed):
    frame = random_table(seed, 20 + 8 * seed, nominal=5, ordered=0, classes=2 + seed % 6, nulls=seed % 3 / 10)
    assert frame.id3.fit("y").to_dict() == naive.id3(frame.to_dicts(), frame.columns[:-1])


@pytest.mark.parametrize(("nominal_split", "missing"), FORMS)
@pytest.mark.parametrize("criterion", ["gain", "gini", "variance"])
@pytest.mark.parametrize("seed", range(4))
def test_every_split_is_the_best_there_is(seed, criterion, nominal_split, missing):
    is_regression = criterion == "variance"
    classes = 0 if is_regression else [2, 3, 7, 4][seed]
    weights = [None, "float", None, "whole"][seed]
    frame = random_table(seed, 90, classes=classes, nulls=0.15, values=7, weights=weights)
    # An ordering finds the best subset only where no size limit rules some out.
    min_leaf = 3 if nominal_split == "multiway" and seed % 2 else 0
    options = {
        "task": "regression" if is_regression else "classification",
        "weight": weights and "w",
        "weight_kind": weights and "frequency",
        "min_samples_leaf": min_leaf,
        "max_depth": 4,
    }
    forms = {"criterion": criterion, "nominal_split": nominal_split, "missing": missing}
    tree = frame.id3.fit("y", **forms, **options)
    rows = [row for row in frame.to_dicts() if row.get("w", 1)]
    for node, here, groups in naive.visit(tree, rows):
        assert node["n_samples"] == pytest.approx(naive.weight(here))
        assert node["impurity"] == pytest.approx(naive.impurity(here, criterion), abs=1e-9)
        best = naive.best_gain(here, tree.features, criterion, nominal_split, missing, min_leaf)
        if node["is_leaf"]:
            assert node["depth"] == 4 or best is None or node["impurity"] < 1e-12
        else:
            assert naive.gain(here, groups, criterion) == pytest.approx(best, abs=1e-8)
            assert node["gain"] == pytest.approx(best, abs=1e-8)
    assert_same_tree(fit_with(AS_IF_LARGE, frame, "y", **forms, **options, memory_limit=1), tree)


def c45_choice(rows, features, nominal_split, missing, classes):
    """The best gain ratio among the features of at least average gain."""
    total, scores = naive.weight(rows), {}
    for feature in features:
        known = naive.weight([row for row in rows if row[feature] is not None])
        least = min(max(0.1 * known / classes, 2), 25) if feature.startswith("x") else 2
        valid, cuts = [], 0
        for index, (way, is_cut) in enumerate(naive.divisions(rows, feature, nominal_split, missing)):
            sizes = [naive.weight(group) for group in way]
            is_binary = feature.startswith("x") or nominal_split == "subset"
            enough = sum(
                size >= (least if is_cut else 2) - 1e-7 for size in sizes[: 2 if is_binary else None]
            )
            if enough >= 2:
                has_twin = missing == "learned" and known < total and index % 2
                cuts += is_cut and not has_twin
                valid.append(
                    (naive.gain(rows, way, "gain"), naive.entropy([*sizes, max(total - sum(sizes), 0)]))
                )
        if valid:
            gain, information = next(v for v in valid if v[0] >= max(valid)[0] - 1e-9)
            net = gain - math.log2(cuts or 1) / total
            if not cuts or net > 1e-6:
                scores[feature] = (net, net / information)
    average = sum(net for net, _ in scores.values()) / max(len(scores), 1)
    return {feature: ratio for feature, (net, ratio) in scores.items() if net >= average - 1e-3}


@pytest.mark.parametrize(("nominal_split", "missing"), FORMS)
@pytest.mark.parametrize("seed", range(3))
def test_gain_ratio_follows_c45(seed, nominal_split, missing):
    frame = random_table(seed, 200, classes=[3, 4, 6][seed], nulls=0.1, weights="float")
    options = {"criterion": "gain_ratio", "nominal_split": nominal_split, "missing": missing, "max_depth": 2}
    options["weight_kind"] = "frequency"
    tree = frame.id3.fit("y", weight="w", **options)
    assert tree.n_leaves > 1
    for node, here, _ in naive.visit(tree, frame.to_dicts()):
        if not node["is_leaf"]:
            ratios = c45_choice(here, tree.features, nominal_split, missing, len(tree.classes))
            assert ratios[node["feature"]] == pytest.approx(max(ratios.values()))
    assert_same_tree(fit_with(AS_IF_LARGE, frame, "y", weight="w", **options, memory_limit=1), tree)


@pytest.mark.parametrize("classes", [0, 2, 3, 9])
def test_buckets_give_the_tree_of_ranks(classes):
    frame = random_table(1, 40_000, nominal=4, ordered=3, classes=classes, nulls=0.05)
    options = {"algorithm": "cart", "task": "classification" if classes else "regression"}
    bucketed = frame.id3.fit("y", max_depth=3, **options)
    ranked = Switches(rows_a_node_to_rank=len(frame), rows_for_dense_tables=len(frame))
    assert_same_tree(fit_with(ranked, frame, max_depth=3, **options), bucketed)
    root = bucketed.nodes.row(0, named=True)
    criterion = "gini" if classes else "variance"
    _, rows, groups = next(naive.visit(bucketed, frame.to_dicts()))
    assert root["gain"] == pytest.approx(naive.gain(rows, groups, criterion))


def test_many_values_and_classes_are_split_by_a_heuristic():
    frame = pl.DataFrame({"n": [f"v{i % 30}" for i in range(600)], "y": [i % 30 % 3 for i in range(600)]})
    tree = frame.id3.fit("y", algorithm="cart")
    assert tree.n_leaves == 3
    assert predictions(frame, tree) == frame["y"].to_list()


@pytest.mark.parametrize("algorithm", [*PRESETS, "auto"])
def test_whole_weights_are_repeated_rows(algorithm):
    frame = random_table(3, 120, nulls=0.1, weights="whole")
    repeated = frame.select(pl.exclude("w").repeat_by("w").explode(empty_as_null=False))
    options = {"algorithm": algorithm, "min_samples_split": 7}
    assert_same_tree(frame.id3.fit("y", weight="w", **options), repeated.id3.fit("y", **options))


@pytest.mark.parametrize("algorithm", ["id3", "cart"])
@pytest.mark.parametrize("scale", [1e-200, 1 / 80, 1e200])
def test_scaling_the_weights_changes_nothing(algorithm, scale):
    frame = random_table(4, nulls=0.1, weights="float")
    scaled = frame.with_columns(pl.col("w") * scale)
    trees = [each.id3.fit("y", weight="w", algorithm=algorithm).to_dict() for each in (frame, scaled)]
    assert trees[0] == trees[1]


@pytest.mark.parametrize("algorithm", PRESETS)
def test_limits(algorithm):
    frame = random_table(6, 400, nulls=0.05)

    def nodes(**limit):
        return frame.id3.fit("y", algorithm=algorithm, prune=None, **limit).nodes

    assert nodes(max_depth=2)["depth"].max() == 2
    assert len(nodes(max_depth=0)) == 1
    assert nodes(min_samples_split=40).filter(~pl.col("is_leaf"))["n_samples"].min() >= 40
    root_gain = nodes()["gain"][0]
    assert nodes(min_gain=root_gain)["gain"].min() >= root_gain
    assert len(nodes(min_gain=root_gain * 1.01)) == 1
    for most in (1, 2, 3, 9):
        assert min(most, 2) <= nodes(max_leaves=most)["is_leaf"].sum() <= most
    # C4.5 asks the least size of two branches, and the others ask it of all.
    heavy = nodes(min_samples_leaf=15).slice(1).group_by("parent_id").agg(ok=pl.col("n_samples") >= 15)["ok"]
    assert (heavy.list.sum() >= 2).all() if algorithm == "c45" else heavy.list.all().all()


@pytest.mark.parametrize("offset", [1e9, -1e12])
def test_regression_under_a_large_offset(offset):
    frame = random_table(7, 300, classes=0).with_columns((pl.col("y") * 64).round() / 64)
    plain, shifted = (
        frame.with_columns(pl.col("y") + added).id3.fit("y", task="regression", max_depth=4).nodes
        for added in (0, offset)
    )
    assert shifted["condition"].equals(plain["condition"])
    assert (shifted["prediction"] - offset - plain["prediction"]).abs().max() < abs(offset) * 1e-15
    assert shifted["impurity"].to_list() == pytest.approx(plain["impurity"].to_list())


def test_regression_on_a_tiny_scale():
    frame = random_table(8, classes=0)
    trees = [frame.with_columns(pl.col("y") * s).id3.fit("y", task="regression").nodes for s in (1, 1e-12)]
    assert trees[0]["condition"].equals(trees[1]["condition"])


def test_max_bins_cuts_only_at_quantiles():
    frame = random_table(9, 20_000, nominal=0, ordered=1, classes=2, nulls=0.02)
    tree = frame.id3.fit("y", max_bins=8)
    thresholds = tree.nodes["threshold"].drop_nulls().unique().cast(pl.Float64).sort()
    shares = [(frame["x0"] <= threshold).mean() for threshold in thresholds]
    assert shares == pytest.approx([step / 8 for step in range(1, 8)], abs=0.02)
    assert frame.reverse().id3.fit("y", max_bins=8, memory_limit=1_000_000) == tree
    few = frame.with_columns(pl.col("x0").round())
    assert few.id3.fit("y", max_bins=16) == few.id3.fit("y")


def test_presets_are_only_settings():
    frame = random_table(10, 200, nulls=0.1)
    spelled = frame.id3.fit("y", criterion="gain_ratio", missing="fractional", prune="pessimistic")
    assert spelled == frame.id3.fit("y", algorithm="c45")
    spelled = frame.id3.fit(
        "y", algorithm="c45", criterion="gini", nominal_split="subset", missing="learned", prune=None
    )
    assert spelled == frame.id3.fit("y", algorithm="cart")


def test_a_grid_copes_with_many_uneven_edges():
    values = (random_table(11, 20_000, nominal=0, ordered=1)["x0"] * 40).exp()
    edges = values.unique().sort()
    assert Grid.over(edges).below(values).equals(edges.search_sorted(values, side="left"))


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64, pl.Int64, pl.UInt8])
def test_a_grid_finds_the_buckets_that_a_search_does(dtype):
    values = random_table(11, 5000, nominal=0, ordered=1)["x0"].exp().clip(0, 8) * 30
    values = values.cast(dtype) + (2**54 if dtype == pl.Int64 else 0)
    edges = values.unique().sort().gather_every(max(1, values.n_unique() // 100))
    ends = [values.lower_bound(), values.upper_bound()]
    values = pl.concat([values, *ends])
    assert Grid.over(edges).below(values).equals(edges.search_sorted(values, side="left"))


@pytest.mark.parametrize("algorithm", PRESETS)
def test_subtracting_siblings_changes_nothing(algorithm):
    frame = random_table(12, 6000, nominal=3, ordered=4, classes=2).drop("x0", "x2")
    frame = frame.with_columns(n2=pl.when(pl.col("x3") != 0).then("n2"))
    expected = frame.id3.fit("y", algorithm=algorithm, prune=None)
    assert fit_with(Switches(rows_to_subtract=0), frame, algorithm=algorithm, prune=None) == expected
