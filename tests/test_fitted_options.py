"""What a fitted tree does with its groups, its ordinal features and its settings."""

import datetime as dt
import pickle
from decimal import Decimal

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_id3 as id3
from tests.tables import PRESETS, predictions, random_table
from tests.test_native import assert_agrees

KEYS = ["a", "b", None]
SIZES = pl.Enum(["tiny", "small", "mid", "large", "huge"])


def grouped_table(seed, rows=240, **options):
    frame = random_table(seed, rows, nulls=0.15, **options)
    return frame.with_columns(g=pl.Series(KEYS * (rows // 3)), h=pl.int_range(pl.len()) % 2)


@pytest.mark.parametrize("algorithm", PRESETS)
def test_a_group_predicts_as_the_whole_tree_does(algorithm):
    frame = grouped_table(0)
    tree = frame.id3.fit("y", by=["g", "h"], algorithm=algorithm, max_depth=3, class_weight="balanced")
    for key, rows in frame.group_by("g", "h"):
        own = tree.group(*key)
        assert own == tree.group(key) == pickle.loads(pickle.dumps(own))
        assert own.nodes["n_samples"][0] == len(rows)
        assert rows.drop("g", "h").select(own.proba_expr()).equals(rows.select(tree.proba_expr()))
        assert own.diff(own.update(rows, decay=0)).is_empty()
    strangers = frame.head(20).with_columns(g=pl.lit("z"))
    assert strangers.select(tree.node_expr())["node_id"].to_list() == [0] * 20
    assert_agrees(pl.concat([frame, strangers]), tree)


def test_a_null_key_that_was_never_seen_is_not_shared():
    frame = grouped_table(1).drop_nulls("g")
    tree = frame.id3.fit("y", by="g", algorithm="c45")
    found = frame.with_columns(g=None).select(tree.proba_expr()).unnest("probability").unique()
    assert found.rows() == [tuple(tree.nodes["probabilities"][0])]


@pytest.mark.parametrize(
    ("keys", "asked"),
    [
        (pl.Series([1, 2], dtype=pl.UInt8), 2.0),
        (pl.Series([0.3, 0.1], dtype=pl.Float32), 0.1),
        (pl.Series([Decimal("1.50"), Decimal("2.00")]), 2),
        (pl.Series([True, False]), False),
        (pl.Series(["mid", "tiny"], dtype=SIZES), "tiny"),
        (pl.Series([dt.date(2026, 1, 1), dt.date(2026, 1, 2)]), dt.date(2026, 1, 2)),
        (pl.Series([0, 1000]).cast(pl.Datetime("ms", "Asia/Tokyo")), dt.datetime.fromtimestamp(1, dt.UTC)),
    ],
    ids=lambda value: str(getattr(value, "dtype", "")),
)
def test_keys_match_by_value(keys, asked):
    tree = pl.DataFrame({"g": keys, "x": 1, "y": ["p", "q"]}).id3.fit("y", by="g")
    assert tree.group(asked).nodes["prediction"].to_list() == ["q"]


def test_keys_that_name_no_group():
    frame = grouped_table(2)
    tree = frame.id3.fit("y", by=["g", "h"], max_depth=1)
    for key, message in {
        ("z", 0): "no group has 'g' = 'z'",
        ("a", None): "no group has 'h' = None within 'a'",
        ("a", "0"): "'h' is Int64, so '0'",
        ("a",): "one value for each of 'g', 'h'",
    }.items():
        with pytest.raises(id3.ID3Error, match=message):
            tree.group(*key)
    with pytest.raises(id3.ID3Error, match="no groups"):
        frame.id3.fit("y", max_depth=1).group("a")


def test_pruning_stays_within_each_group():
    frame, later = grouped_table(3).drop("h"), grouped_table(3, 120)
    tree = frame.id3.fit("y", by="g", algorithm="cart", max_depth=4)
    for options in ({"max_depth": 0}, {"max_depth": 2}, {"ccp_alpha": 0.02}, {"ccp_alpha": 9}, {}):
        for key in KEYS:
            assert tree.prune(**options).group(key) == tree.group(key).prune(**options)
    for (key,), rows in later.group_by("g"):
        assert tree.prune(validation=later).group(key) == tree.group(key).prune(validation=rows)
    with pytest.raises(id3.ID3Error, match="node 0 chooses the group"):
        tree.prune(nodes=[0])


def test_pruning_by_node():
    tree = random_table(4, 200).id3.fit("y", algorithm="cart", max_depth=3)
    assert tree.prune(nodes=pl.Series([2, 1, 5])) == tree.prune(max_depth=1)
    assert tree.prune(nodes=[]) == tree.prune(nodes=[len(tree.nodes) - 1]) == tree
    assert tree.diff(tree.prune(nodes=[2])).filter(change="added")["node_id_after"].to_list() == [2]
    for nodes in ([-1], [len(tree.nodes)], [1.5], [True], [None], "1", 1):
        with pytest.raises(id3.ID3Error, match="node ids"):
            tree.prune(nodes=nodes)


@pytest.mark.parametrize("algorithm", PRESETS)
def test_updating_the_whole_is_updating_each_group(algorithm):
    frame, later = grouped_table(5).drop("h"), grouped_table(6, 90).drop_nulls("g")
    tree = frame.id3.fit("y", by="g", algorithm=algorithm, max_depth=2, class_weight="balanced", smoothing=5)
    updated = tree.update(pl.concat([later, later.head(7).with_columns(g=pl.lit("new"))]), decay=0)
    assert updated.nodes["n_samples"][0] == pytest.approx(67)
    for (key,), rows in later.group_by("g"):
        found, right = (
            rows.select(each.proba_expr()).unnest("probability")
            for each in (updated, tree.group(key).update(rows, decay=0))
        )
        assert_frame_equal(found, right)
    assert id3.Tree.from_arrow(updated.to_arrow()) == updated
    with pytest.raises(id3.ID3Error, match="no rows since"):
        updated.group(None)


@pytest.mark.parametrize("algorithm", PRESETS)
def test_an_ordinal_feature_goes_by_its_fitted_order(algorithm):
    frame = pl.DataFrame({"size": pl.Series(["tiny", "mid", "huge"] * 9, dtype=SIZES), "y": list("pqr") * 9})
    tree = frame.id3.fit("y", ordinal="size", algorithm=algorithm)
    assert tree.required_columns == {"size": pl.String}
    rows = pl.DataFrame({"size": ["huge", "tiny", "mid", "small", "other", None]})
    for dtype in (pl.String, pl.Categorical, pl.Enum(rows["size"].drop_nulls())):
        assert predictions(rows.cast(dtype), tree)[:3] == list("rpq")
        assert rows.cast(dtype).select(tree.node_expr()).item(4, 0) == 0
        assert_agrees(rows.cast(dtype), tree)
    assert tree.nodes["is_leaf"][rows.select(tree.node_expr()).item(3, 0)]
    with pytest.warns(id3.ID3Warning, match="'Mid'"):
        predictions(pl.DataFrame({"size": ["Mid"]}), tree)


@pytest.mark.parametrize("by", [{}, {"by": ["g"]}])
@pytest.mark.parametrize("class_weight", ["balanced", {2: 3.0}])
def test_settings_fit_the_same_tree_again(by, class_weight):
    frame = grouped_table(7).with_columns(
        y=pl.col("y").str.slice(1).cast(pl.Int8), n0=pl.col("n0").cast(pl.Enum([f"v{i}" for i in range(5)]))
    )
    options = {"costs": {0: 2, (1, 2): 4}, "monotone": {"x0": 1}, "ordinal": ["n0"], **by}
    tree = frame.id3.fit("y", algorithm="cart", max_depth=3, positive=2, class_weight=class_weight, **options)
    settings = pickle.loads(pickle.dumps(tree)).settings
    assert settings.keys() >= {"class_weight", *options}
    assert predictions(frame, frame.id3.fit("y", positive=2, **settings)) == predictions(frame, tree)


def test_one_key_among_many():
    frame = pl.DataFrame({"g": [None, *(f"é{i}" for i in range(99))], "x": 1, "y": range(100)})
    tree = frame.id3.fit("y", by="g", task="regression")
    assert [tree.group(key).nodes["prediction"].item() for key in frame["g"]] == list(range(100))
    with pytest.raises(id3.ID3Error, match="no group has"):
        tree.group("é99")
