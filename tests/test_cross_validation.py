"""Folds: how they are dealt, and that each scores as a separate fit would."""

import itertools
from dataclasses import replace

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from polars_id3 import ID3Error
from polars_id3.training.cross_validation import cross_validation_table
from polars_id3.training.encoding.sampling import row_hashes
from polars_id3.training.spec.checks import checked
from polars_id3.training.spec.switches import Switches
from tests.tables import AS_IF_LARGE, random_table


def test_cross_validation_by_a_column():
    frame = random_table(2, 200).with_columns(part=pl.int_range(200) % 3)
    scores = (
        frame.lazy()
        .id3.cross_validate("y", folds="part", algorithm="cart", features=pl.selectors.numeric())
        .collect()
    )
    for fold, accuracy, leaves in scores.select("fold", "accuracy", "n_leaves").rows():
        tree = frame.filter(pl.col("part") != fold).id3.fit("y", algorithm="cart", features=["x0", "x1"])
        assert (accuracy, leaves) == (frame.filter(part=fold).id3.evaluate(tree).accuracy, tree.n_leaves)
    assert len(scores) == 3


def test_cross_validation_is_stratified_and_seeded():
    frame = pl.DataFrame({"x": [0] * 100, "y": list("p" * 80 + "q" * 20)})
    assert frame.id3.cross_validate("y").select("accuracy", "n_samples").rows() == [(0.8, 20)] * 5
    varied = random_table(3, classes=0)
    runs = [varied.id3.cross_validate("y", task="regression", max_depth=2, seed=seed) for seed in (1, 1, 2)]
    assert runs[0].equals(runs[1])
    assert not runs[0].equals(runs[2])


COUNTS = pl.DataFrame({"x": list("aabb"), "y": list("pqpq"), "w": [90, 10, 10, 90]})


def test_a_table_of_counts_scores_as_its_rows_do():
    rows = COUNTS.select(pl.col("x", "y").repeat_by("w").explode())
    scores = COUNTS.id3.cross_validate("y", weight="w", folds=2)
    assert scores["accuracy"].to_list() == [0.9, 0.9]
    assert_frame_equal(scores, rows.id3.cross_validate("y", folds=2))


def test_an_important_row_stays_in_one_fold():
    scores = COUNTS.id3.cross_validate("y", weight="w", weight_kind="importance", folds=4)
    assert sorted(scores["n_samples"]) == [10, 10, 90, 90]


@pytest.mark.parametrize("exactly", [1 << 20, 30])
@pytest.mark.parametrize("weights", [None, "whole", "float"])
def test_folds_depend_on_neither_order_nor_batches(exactly, weights, tmp_path):
    frame = random_table(4, 600, weights=weights, nulls=0.1).with_columns(pl.col("x0").round())
    options = checked({"weight": weights and "w", "max_depth": 2, "seed": 3})
    switches = Switches(cases_to_deal_exactly=exactly)
    expected = cross_validation_table(frame, "y", 3, replace(options, switches=switches))
    frame.reverse().write_parquet(tmp_path / "rows", row_group_size=70)
    small = replace(options, memory_limit=1, switches=replace(AS_IF_LARGE, cases_to_deal_exactly=exactly))
    assert_frame_equal(
        cross_validation_table(pl.scan_parquet(tmp_path / "rows"), "y", 3, small).collect(), expected
    )
    assert expected["n_samples"].sum() == pytest.approx(frame["w"].sum() if weights else 600)
    assert expected["n_samples"].min() > 0.8 * expected["n_samples"].max()


def test_zero_weights_and_a_class_that_a_fold_lacks():
    frame = random_table(5, 100, classes=2).with_columns(w=(pl.int_range(100) < 12).cast(pl.Int8))
    frame[0, "y"] = "rare"
    scores = frame.id3.cross_validate("y", weight="w", class_weight={"rare": 5})
    assert sorted(scores["n_samples"]) == [2, 2, 2, 3, 3]


def test_r2_of_a_fold_of_one_row_is_null():
    frame = pl.DataFrame({"x": [1, 2, 3], "y": [1.5, 2.5, 9.0]})
    assert frame.id3.cross_validate("y", task="regression", folds=3)["r2"].to_list() == [None] * 3


@pytest.mark.parametrize(
    "options",
    [
        {"algorithm": "c45", "class_weight": "balanced"},
        {"algorithm": "auto", "max_depth": 3},
        {"by": "n1", "max_leaves": 4, "costs": {"c0": 3}},
        {"validation": random_table(6, 90, nulls=0.1)},
        {"algorithm": "cart", "task": "regression", "prune": "cv", "min_samples_leaf": 0.05},
    ],
    ids=lambda options: "-".join(options),
)
def test_each_fold_scores_as_a_separate_fit(options):
    frame = random_table(6, 240, nulls=0.1, classes=0 if "task" in options else 3)
    parted = frame.with_columns(part=pl.Series(list("cab") * 80))
    scores = parted.id3.cross_validate("y", folds="part", **options)
    assert scores["fold"].to_list() == list("abc")
    for score in scores.to_dicts():
        is_held = parted["part"] == score["fold"]
        tree = frame.filter(~is_held).id3.fit("y", **options)
        expected = frame.filter(is_held).id3.evaluate(tree).metrics() | {
            "n_leaves": tree.n_leaves,
            "depth": tree.depth,
        }
        assert {name: score[name] for name in expected} == pytest.approx(expected)


def test_a_null_hashes_like_no_small_number():
    values = [None, *range(-50, 50)]
    columns = [pl.Series(each) for each in zip(*itertools.product(values, values), strict=True)]
    assert row_hashes(columns, len(columns[0])).n_unique() == len(values) ** 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": "part", "features": ["x", "part"]}, "'part' is the folds column"),
        ({"folds": "part", "weight": "part"}, "both folds and the weight"),
        ({"folds": "part", "exclude": "x"}, "beside the target and 'part'"),
        ({"folds": "x"}, "holds nulls or NaN"),
    ],
)
def test_a_message_about_the_folds_column_names_it(options, message):
    frame = pl.DataFrame({"x": [1.0, 2.0, 3.0, float("nan")], "y": list("abab"), "part": [1, 1, 2, 2]})
    with pytest.raises(ID3Error, match=message):
        frame.id3.cross_validate("y", **options)


@pytest.mark.parametrize("kind", [pl.DataFrame.clone, pl.DataFrame.lazy])
def test_folds_and_groups_of_an_enum_come_in_its_order(kind):
    months = pl.Series("month", ["jan", "feb", "mar"], dtype=pl.Enum(["jan", "feb", "mar"]))
    frame = random_table(2, 90, ordered=0).with_columns(months[pl.int_range(90, eager=True) % 3])
    scores = kind(frame).id3.cross_validate("y", folds="month").lazy().collect()
    assert scores["fold"].to_list() == months.to_list()
    apart = [frame.filter(month=each).drop("month").id3.gains("y") for each in months]
    assert_frame_equal(
        kind(frame).id3.gains("y", by="month").lazy().collect().drop("month"), pl.concat(apart)
    )
