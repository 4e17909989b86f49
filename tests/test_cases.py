"""Small inputs that tree libraries are known to get wrong."""

import datetime as dt
import math
import pickle
from decimal import Decimal

import polars as pl
import pytest

import polars_id3 as id3
from tests.databases import execute
from tests.tables import PRESETS, predictions

kinds = pytest.mark.parametrize("kind", [pl.DataFrame, pl.LazyFrame])


def reloaded(tree, tmp_path):
    tree.save(tmp_path / "tree.parquet")
    return id3.load(tmp_path / "tree.parquet")


def test_value_unseen_at_a_node_takes_its_distribution():
    tree = pl.DataFrame({"a": list("uuvvv"), "b": list("ststw"), "y": list("pqrrr")}).id3.fit("y")
    row = pl.DataFrame({"a": ["u"], "b": ["w"]})
    assert row.id3.predict_proba(tree)["probability"][0] == {"p": 0.5, "q": 0.5, "r": 0.0}
    assert predictions(row, tree) == ["p"]


@pytest.mark.parametrize("algorithm", ["id3", "cart"])
def test_value_never_seen(algorithm):
    tree = pl.DataFrame({"x": list("aab"), "y": list("ppq")}).id3.fit("y", algorithm=algorithm)
    new = pl.DataFrame({"x": ["z", None]})
    assert predictions(new, tree) == execute("duckdb", tree, new) == ["p", "p"]
    assert new.id3.explain(tree)["node_id"].to_list() == [0, 0]
    with pytest.raises(id3.ID3Error, match="'x' holds 'z'"):
        new.id3.predict(tree, unseen="raise")


@pytest.mark.parametrize("dtype", [pl.Int8, pl.Int64, pl.Boolean])
def test_integer_and_boolean_targets_are_classes(dtype):
    frame = pl.DataFrame({"x": list("aab"), "y": pl.Series([0, 0, 1]).cast(dtype)})
    assert frame.id3.predict(frame.id3.fit("y"))["prediction"].equals(frame["y"], check_dtypes=True)


@kinds
def test_prediction_needs_only_the_tested_columns(kind):
    train = kind({"a": list("uuvv"), "b": [1, 2, 1, 2], "w": [1, 2, 3, 4], "y": list("pqqp")})
    tree = train.id3.fit("y", weight="w")
    scored = kind({"extra": [0] * 4, "b": [1, 2, 1, 2], "a": list("uuvv")}).id3.predict(tree)
    assert isinstance(scored, kind)
    assert scored.lazy().collect()["prediction"].to_list() == list("pqqp")


@kinds
def test_absent_and_mistyped_columns_are_all_named(kind):
    tree = pl.DataFrame({"a": list("uuvv"), "b": [1, 2, 1, 2], "y": list("pqqp")}).id3.fit("y")
    with pytest.raises(id3.ID3Error, match=r"(?s)'a' \(String\) is not a column.*'b'.*Int64.*String"):
        kind({"b": ["1"]}).id3.predict(tree)
    with pytest.raises(id3.ID3Error, match=r"'b'.*Int64.*String"):
        pl.DataFrame({"a": ["u"], "b": ["1"]}).select(tree.predict_expr())


def test_matching_is_by_value():
    train = pl.DataFrame({"x": pl.Series(list("abc"), dtype=pl.Categorical), "y": list("pqr")})
    for dtype in (pl.String, pl.Enum(list("czba")), pl.Categorical):
        assert predictions(pl.DataFrame({"x": list("cab")}, {"x": dtype}), train.id3.fit("y")) == list("rpq")
    numbers = pl.DataFrame({"x": [1, 2, 2, 3], "y": list("pqqr")})
    assert predictions(pl.DataFrame({"x": [1.0, 3.0, 1.5]}), numbers.id3.fit("y")) == list("prq")
    assert predictions(pl.DataFrame({"x": [1.0, 3.0, 1.5]}), numbers.id3.fit("y", nominal="x")) == list("prq")


@pytest.mark.parametrize("algorithm", [*PRESETS, "auto"])
def test_one_class(algorithm, tmp_path):
    frame = pl.DataFrame({"x": list("abc"), "y": list("ppp")})
    tree = reloaded(frame.id3.fit("y", algorithm=algorithm), tmp_path)
    assert predictions(frame, tree) == execute("sqlite", tree, frame) == list("ppp")
    assert predictions(frame.clear(), tree) == []
    assert (
        frame.select(tree.predict_expr(), tree.proba_expr(), tree.node_expr()).rows()
        == [("p", {"p": 1}, 0)] * 3
    )
    assert (tree.to_dict(), tree.rules()["rule"].to_list()) == ("p", ["all rows"])
    assert all("3 rows" in drawn for drawn in (tree.to_dot(), tree.to_mermaid(), tree.to_html(), str(tree)))


@kinds
@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"x": pl.Series(dtype=pl.String), "y": pl.Series(dtype=pl.String)}, "the frame has no rows"),
        ({"x": ["a", "b"], "y": [None, None]}, "'y' is null in every row"),
        ({"y": ["p", "q"]}, "no usable feature"),
        ({"x": [[1], [2]], "y": ["p", "q"]}, "no usable feature: 'x'.*List"),
        ({"x": list("abcdefghijkl"), "y": list("pq") * 6}, "no usable feature: 'x'.*identifies rows"),
        ({"x": [1, 2], "y": [0.5, 1.0]}, "task='regression'"),
    ],
)
def test_nothing_to_fit(kind, data, message):
    with pytest.raises(id3.ID3Error, match=message):
        kind(data).id3.fit("y")


def test_null_is_not_its_spellings():
    frame = pl.DataFrame({"x": ["", None, "null", "?"], "y": list("pqrs")})
    tree = frame.id3.fit("y")
    assert tree.to_dict() == {"x": {"": "p", None: "q", "null": "r", "?": "s"}}
    assert tree.nodes["condition"].to_list()[1:] == ['x = ""', "x = ?", 'x = "null"', "x is null"]
    assert execute("sqlite", tree, frame) == list("pqrs")


NAMES = ["*", "^a.*$", "len", "count", "node", "distance, km", 'a"b', "", "0", "target", "weight", "fold"]


@kinds
@pytest.mark.parametrize("name", NAMES)
def test_any_column_name(kind, name, tmp_path):
    data = {"a1": [0] * 8, name: list("uvuvuvuv"), "y": list("pqpqpqpq")}
    frame = kind(data)
    tree = reloaded(frame.id3.fit("y", features=[name, "a1"]), tmp_path)
    assert tree.to_dict() == {name: {"u": "p", "v": "q"}}
    assert frame.id3.explain(tree).id3.predict(tree).lazy().collect()["prediction"].to_list() == data["y"]
    assert frame.id3.gains("y").lazy().collect()["feature"][0] == name
    assert frame.id3.gains("y", by=name).lazy().collect()[name].to_list() == ["u", "v"]
    assert frame.id3.evaluate(frame.id3.fit(name)).accuracy == 1
    assert len(frame.id3.cross_validate("y", folds=name).lazy().collect()) == 2
    assert len(frame.id3.cross_validate(name, folds=2).lazy().collect()) == 2
    assert frame.id3.cross_validate("y", folds=2).lazy().collect()["accuracy"].to_list() == [1, 1]
    assert frame.lazy().select(pl.col("y").id3.gain(name)).collect().item() == pytest.approx(1)
    assert execute("sqlite", tree, pl.DataFrame(data)) == data["y"]
    as_classes = pl.DataFrame({"x": [1, 2], "y": [name or "none", "other"]})
    assert as_classes.id3.predict_proba(as_classes.id3.fit("y"))["probability"][0] == {
        name or "none": 1,
        "other": 0,
    }


def test_an_existing_column_is_not_overwritten():
    frame = pl.DataFrame({"x": ["a"], "prediction": [1], "rule": [2], "y": ["p"]})
    tree = frame.id3.fit("y")
    with pytest.raises(id3.ID3Error, match="'prediction'.*alias="):
        frame.id3.predict(tree)
    with pytest.raises(id3.ID3Error, match="'rule'.*rule_alias="):
        frame.id3.explain(tree)
    assert frame.id3.predict(tree, alias="guess").row(0) == ("a", 1, 2, "p", "p")


@pytest.mark.parametrize("algorithm", PRESETS)
@pytest.mark.parametrize("values", [list("aabb") * 3, [1, 1, 2, 2] * 3])
def test_the_first_of_equal_columns_wins(algorithm, values):
    frame = pl.DataFrame({"z": values, "a": values, "y": list("ppqq") * 3})
    assert frame.id3.fit("y", algorithm=algorithm, features=["a", "z"]).nodes["feature"][0] == "z"


@pytest.mark.parametrize("algorithm", ["id3", "cart"])
def test_xor(algorithm):
    frame = pl.DataFrame({"a": [False, False, True, True], "b": [0, 1, 0, 1], "y": list("pqqp")})
    tree = frame.id3.fit("y", algorithm=algorithm)
    assert (tree.n_leaves, predictions(frame, tree)) == (4, list("pqqp"))
    assert frame.id3.fit("y", algorithm=algorithm, min_gain=1e-6).n_leaves == 1


def test_identifiers_are_left_out():
    frame = pl.DataFrame({"id": [f"u{i}" for i in range(1000)], "x": list("ab") * 500, "y": list("pq") * 500})
    with pytest.warns(id3.ID3Warning, match="'id': it identifies rows") as caught:
        tree = frame.id3.fit("y")
    assert [warning.filename for warning in caught] == [__file__]
    assert (list(tree.skipped), tree.features) == (["id"], ["x"])
    assert frame.id3.fit("y", features=["id"]).n_leaves == 1000


def test_one_threshold():
    frame = pl.select(x=pl.int_range(1, 101)).with_columns(y=pl.col("x") > 7)
    assert frame.id3.fit("y").to_dict() == {"x": {"<= 7": False, "> 7": True}}


@pytest.mark.parametrize(
    "pair",
    [
        (0.0, 1e-9),
        (2**53, 2**53 + 1),
        (1e308, 1.7e308),
        (-math.inf, math.inf),
        (0.0, 5e-324),
        (1.0, 1 + 2**-52),
    ],
)
@pytest.mark.parametrize("algorithm", PRESETS)
def test_close_and_extreme_neighbours(pair, algorithm, tmp_path):
    frame = pl.DataFrame({"x": list(pair) * 3, "y": list("pq") * 3})
    tree = reloaded(frame.id3.fit("y", algorithm=algorithm), tmp_path)
    assert (
        predictions(frame, tree)
        == execute("duckdb", tree, frame)
        == execute("sqlite", tree, frame)
        == list("pq") * 3
    )


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64])
def test_float32_threshold_and_its_neighbours(dtype):
    tree = pl.DataFrame({"x": pl.Series([1.8, 2.0], dtype=pl.Float32), "y": list("pq")}).id3.fit("y")
    threshold = float(tree.nodes["threshold"][1])
    step = 2**-23 if dtype == pl.Float32 else 2**-52
    new = pl.DataFrame({"x": [threshold - step, threshold, threshold + step]}, {"x": dtype})
    assert (
        predictions(new, tree) == execute("duckdb", tree, new) == execute("sqlite", tree, new) == list("ppq")
    )
    assert tree.nodes["condition"][1] == "x <= 1.9"


def test_a_printed_rule_selects_its_rows():
    frame = pl.DataFrame({"x": [1e-6, 2e-6], "y": list("pq")})
    rules = frame.id3.fit("y").rules()["rule"]
    assert [frame.filter(pl.sql_expr(rule))["y"].to_list() for rule in rules] == [["p"], ["q"]]


@pytest.mark.parametrize("algorithm", ["id3", "cart"])
def test_split_on_missingness(algorithm):
    frame = pl.DataFrame({"x": [0, 0, -0.0, math.nan, math.nan], "y": list("pppqq")}, strict=False)
    tree = frame.id3.fit("y", algorithm=algorithm)
    assert tree.to_dict() == {"x": {"is not null": "p", None: "q"}}
    assert predictions(frame, tree) == execute("duckdb", tree, frame) == list("pppqq")


def test_fractional_prediction_mixes_the_branches():
    tree = pl.DataFrame({"x": list("aaaabbbbb"), "y": list("ppppppqqq")}).id3.fit(
        "y", algorithm="c45", prune=None
    )
    new = pl.DataFrame({"x": [None]}, {"x": pl.String})
    assert tree.n_leaves == 2
    assert new.id3.predict_proba(tree)["probability"][0]["p"] == pytest.approx(6 / 9)
    assert predictions(new, tree) == execute("duckdb", tree, new) == ["p"]


def test_sizes_count_weight():
    frame = pl.DataFrame({"x": [1, 1, 2, 2], "y": [0, 1, 0, 1], "w": [100, 900, 800, 200]})
    tree = frame.id3.fit("y", weight="w", min_samples_split=5)
    assert tree == frame.select(pl.col("x", "y").repeat_by("w").explode()).id3.fit("y", min_samples_split=5)
    assert tree.n_leaves == 2


@pytest.mark.parametrize("algorithm", [*PRESETS, "auto"])
def test_weights_that_sum_to_one(algorithm):
    frame = pl.DataFrame({"x": range(20), "y": list("p" * 10 + "q" * 10), "w": [0.05] * 20})
    assert frame.id3.fit("y", weight="w", algorithm=algorithm).n_leaves == 2


@pytest.mark.parametrize("bad", [-1.0, None, math.inf, math.nan])
def test_bad_weights(bad):
    with pytest.raises(id3.ID3Error, match="weight column 'cases'"):
        pl.DataFrame({"x": [1, 2], "y": list("pq"), "cases": [1.0, bad]}).id3.fit("y", weight="cases")


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        (pl.Series([dt.date(2024, 1, 1), dt.date(2024, 1, 3)]), "2024-01-02"),
        (
            pl.Series([dt.datetime(2024, 6, 1, 8), dt.datetime(2024, 6, 1, 9)]).dt.replace_time_zone(
                "Asia/Tokyo"
            ),
            "2024-06-01 08:30:00+09:00",
        ),
        (pl.Series([Decimal("1.10"), Decimal("1.40")]), "1.25"),
        (pl.Series([dt.time(8), dt.time(9)]), "08:30:00"),
        (pl.Series([dt.timedelta(hours=1), dt.timedelta(hours=2)]), "1h 30m"),
    ],
)
def test_thresholds_are_shown_in_their_own_type(values, shown, tmp_path):
    frame = pl.DataFrame({"x": values, "y": list("pq")})
    tree = reloaded(frame.id3.fit("y"), tmp_path)
    assert tree.nodes["condition"][1] == f"x <= {shown}"
    assert predictions(frame, tree) == list("pq")


def test_nothing_recurses_on_depth(tmp_path):
    frame = pl.select(x=pl.int_range(1200)).with_columns(y=pl.col("x") % 2)
    tree = pickle.loads(pickle.dumps(reloaded(frame.id3.fit("y"), tmp_path)))
    expected = frame["y"].to_list()
    assert tree.depth == 1199
    assert (
        predictions(frame, tree)
        == execute("duckdb", tree, frame)
        == execute("sqlite", tree, frame)
        == expected
    )
    assert len(tree.to_text().splitlines()) == 2399
    assert len(tree.rules()) == 1200
    assert list(tree.to_dict()) == ["x"]
    assert tree.prune(ccp_alpha=1).n_leaves == 1
    assert all("1 row" in draw(max_depth=1199) for draw in (tree.to_dot, tree.to_html))
