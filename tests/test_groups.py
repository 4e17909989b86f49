"""Many roots in one descent: a tree for each group, and growth from the leaves of a start tree."""

from dataclasses import replace

import polars as pl
import pytest

import polars_id3 as id3
from tests import naive
from tests.tables import (
    AS_IF_LARGE,
    PRESETS,
    assert_same_tree,
    conditions_of,
    fit_with,
    predictions,
    random_table,
    splits_of,
)

FEATURES = ["n0", "n1", "x0", "x1"]


def grouped(classes=3):
    """Groups of two classes, of one class, of nulls alone, of one row, of a null key, and a plain one."""

    def table(seed, rows, key, classes=classes):
        frame = random_table(seed, rows, classes=classes, nulls=0.1, values=4 + seed, weights="float")
        return frame.with_columns(g=pl.lit(key, pl.String))

    alike = table(4, 12, "alike").with_columns(pl.col("y").first())
    nulls = table(5, 12, "nulls").with_columns(pl.when(False).then(name).alias(name) for name in FEATURES)
    two = table(3, 60, "two", classes and 2)
    return pl.concat([table(1, 90, "a"), table(2, 50, None), two, alike, nulls, table(6, 1, "one")]).sample(
        fraction=1, shuffle=True, seed=0
    )


def assert_groups_are_separate_fits(frame, **options):
    options |= {"features": FEATURES}
    tree = frame.id3.fit("y", by="g", **options)
    assert id3.Tree.from_arrow(tree.to_arrow()) == tree
    for (key,), rows in frame.partition_by("g", as_dict=True).items():
        alone = rows.id3.fit("y", **options)
        assert splits_of(tree.group(key)) == splits_of(alone), key
        assert predictions(rows, tree) == pytest.approx(predictions(rows, alone))
    return tree


@pytest.mark.parametrize("algorithm", PRESETS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_depth": 2, "min_samples_split": 0.3},
        {"max_leaves": 5, "min_gain": 0.02},
        {"min_samples_leaf": 0.08, "weight": "w", "class_weight": "balanced"},
        {"ccp_alpha": 0.02, "max_depth": 4},
        {"prune": "pessimistic", "max_depth": 4},
        {"prune": "cv", "max_depth": 3},
        {"task": "regression", "max_depth": 3, "weight": "w"},
    ],
    ids=str,
)
def test_each_group_has_the_tree_of_a_separate_fit(algorithm, options):
    assert_groups_are_separate_fits(grouped(0 if "task" in options else 3), algorithm=algorithm, **options)


def test_auto_chooses_for_each_group():
    assert_groups_are_separate_fits(grouped().filter(pl.col("g") != "two"), algorithm="auto", max_depth=3)


def test_each_group_is_pruned_on_its_own_validation_rows():
    frame = grouped()
    train, validation = frame[:150], frame[150:]
    tree = train.id3.fit("y", by="g", features=FEATURES, validation=validation)
    alone = train.filter(g="a").id3.fit("y", features=FEATURES, validation=validation.filter(g="a"))
    assert splits_of(tree.group("a")) == splits_of(alone)
    assert tree.nodes["depth"].eq(1).sum() == train["g"].n_unique()


@pytest.mark.parametrize("options", [{"algorithm": "c45"}, {"algorithm": "cart", "prune": "cv"}], ids=str)
def test_groups_in_many_shards(options):
    frame, options = grouped(), options | {"by": ["g", "n1"], "max_depth": 2}
    spilled = fit_with(AS_IF_LARGE, list(frame.iter_slices(80)), memory_limit=1, **options)
    assert_same_tree(spilled, frame.id3.fit("y", **options))


def test_an_unseen_group_takes_the_overall_distribution():
    frame = pl.DataFrame({"g": list("aaab"), "x": [1, 2, 2, 1], "y": list("pqqq")})
    tree = frame.id3.fit("y", by="g", algorithm="c45")
    new = pl.DataFrame({"g": ["z", None], "x": [1, 1]})
    assert new.id3.predict_proba(tree)["probability"].to_list() == [{"p": 0.25, "q": 0.75}] * 2
    assert frame.filter(g="a").id3.fit("y", by="g").nodes["feature"][0] == "g"


@pytest.mark.large
def test_100_000_groups():
    row = pl.int_range(400_000)
    frame = pl.select(g=row // 4, x=row % 4).with_columns(y=pl.col("x") > pl.col("g") % 3)
    tree = frame.id3.fit("y", by="g", algorithm="cart")
    assert (tree.n_leaves, tree.depth) == (200_000, 2)
    assert tree.group(99_998).to_dict() == {"x": {"<= 2": False, "> 2": True}}
    assert frame.id3.evaluate(tree).accuracy == 1


@pytest.mark.parametrize("algorithm", PRESETS)
@pytest.mark.parametrize("classes", [0, 3])
def test_growing_on_from_a_tree_s_own_top_gives_that_tree(algorithm, classes):
    frame = random_table(1, 300, classes=classes, nulls=0.1)
    options = {"algorithm": algorithm, "task": "classification" if classes else "regression", "prune": None}
    whole = frame.id3.fit("y", max_depth=4, **options)
    for depth in (0, 2):
        start = whole.prune(max_depth=depth)
        assert_same_tree(frame.id3.fit("y", start=start, max_depth=4, **options), whole)
    assert_same_tree(fit_with(AS_IF_LARGE, frame, start=start, max_depth=4, memory_limit=1, **options), whole)


@pytest.mark.parametrize(
    "options",
    [{"ccp_alpha": 1}, {"prune": "cv"}, {"algorithm": "c45"}, {"algorithm": "auto"}, {"max_bins": 2}],
    ids=str,
)
def test_a_start_tree_s_tests_are_kept_and_counted_again(options):
    start = random_table(2, 200).id3.fit("y", algorithm="cart", max_depth=2)
    frame = random_table(2, 200)[:150].with_columns(pl.col("y").shuffle(0))
    tree = frame.id3.fit("y", start=start, max_depth=3, **options)
    assert conditions_of(tree)[: len(start.nodes)] == conditions_of(start)
    for node, rows, _ in naive.visit(tree, frame.to_dicts()):
        assert node["class_counts"] == [naive.class_counts(rows)[label] for label in tree.classes]
    pruned = frame.id3.fit("y", start=start, validation=frame.with_columns(y=pl.lit(frame["y"].mode().min())))
    assert conditions_of(pruned)[: len(start.nodes)] == conditions_of(start)


def test_a_start_tree_keeps_empty_branches_and_gains_new_ones():
    old = pl.DataFrame({"n": list("aabbcc"), "x": [1, 9, 1, 1, 1, 1], "y": list("pqqqpp")})
    new = pl.DataFrame({"n": ["b", "b", "c", "d", None], "x": [1, 5, 1, 1, 1], "y": list("pqppq")})
    tree = new.id3.fit("y", start=old.id3.fit("y"))
    assert tree.to_dict() == {
        "n": {"a": {"x": {"<= 5": "p", "> 5": "p"}}, "b": {"x": {"<= 3": "p", "> 3": "q"}}}
        | {"c": "p", "d": "p", None: "q"}
    }
    assert tree.nodes["n_samples"].to_list() == [5, 0, 2, 1, 1, 1, 0, 0, 1, 1]
    assert id3.Tree.from_arrow(tree.to_arrow()) == tree


def test_limits_count_the_start_tree():
    frame = random_table(3, 300)
    start = frame.id3.fit("y", algorithm="cart", features="x1", max_leaves=3)
    tree = frame.id3.fit("y", algorithm="cart", start=start, exclude="x1", max_leaves=6)
    assert (tree.n_leaves, tree.nodes["feature"].eq("x1").sum()) == (6, 2)
    by_group = frame.id3.fit("y", algorithm="cart", start=start, by="n0", max_leaves=4)
    assert {by_group.group(key).nodes["condition"][1] for key in frame["n0"].unique()} == {
        start.nodes["condition"][1]
    }
    for options, message in [
        ({"max_leaves": 2}, "start already needs max_leaves=3"),
        ({"start": by_group}, "tree.group"),
        ({"nominal": "x1"}, "start tests 'x1' in another way"),
        ({"by": "x1"}, "'x1' is a by column"),
    ]:
        with pytest.raises(id3.ID3Error, match=message):
            frame.id3.fit("y", **{"start": start} | options)
    with pytest.raises(id3.ID3Error, match="start tests 'x1', which is not a column"):
        frame.drop("x1").id3.fit("y", start=start)


@pytest.mark.parametrize("options", [{}, {"max_leaves": 12}, {"task": "regression"}], ids=str)
def test_a_level_may_be_entered_a_run_of_nodes_at_a_time(options):
    frame = random_table(4, 300, nominal=4, ordered=1, nulls=0.5, classes=0 if "task" in options else 3)
    options = options | {"algorithm": "c45", "max_depth": 4}
    in_runs = fit_with(
        replace(AS_IF_LARGE, fewest_entries=100, smallest_shard_bytes=1 << 20),
        frame,
        memory_limit=1,
        **options,
    )
    assert_same_tree(in_runs, frame.id3.fit("y", **options))


def test_a_start_threshold_that_the_dtype_cannot_hold_is_named():
    frame = pl.DataFrame({"x": [0.1, 0.2, 0.5, 0.6], "y": list("aabb")})
    with pytest.raises(id3.ID3Error, match=r"at 0.35, .* Float32, can't hold; cast it to Float64"):
        frame.cast({"x": pl.Float32}).id3.fit("y", start=frame.id3.fit("y"))
