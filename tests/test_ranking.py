"""`gains` as a query plan and by the grower, its adjustment for chance, and `candidates`."""

import math
import warnings
from datetime import date

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics.cluster import contingency_matrix, expected_mutual_information

import polars_id3 as id3
from tests.tables import PRESETS, random_table, textbook

FIGURES = ["feature", "entropy", "conditional_entropy", "gain", "gain_ratio", "threshold_text"]


def planned(frame, **options):
    plan = frame.lazy().id3.gains("y", **options)
    assert "PYTHON SCAN" not in plan.explain()
    return plan.collect()


def test_the_plan_shows_its_scan_and_pushes_work_into_it(tmp_path):
    frame = random_table(0, 200, nominal=4)
    frame.write_parquet(tmp_path / "rows")
    rows = pl.scan_parquet(tmp_path / "rows").filter(pl.col("n3") != "v0")
    plan = rows.id3.gains("y", features=["n0", "n1"])
    shown = plan.explain()
    assert shown.count("Parquet SCAN") == 1
    assert all(part in shown for part in ("PROJECT 4/7 COLUMNS", "SELECTION", "AGGREGATE", ".log("))
    assert_frame_equal(plan.collect(), rows.collect().id3.gains("y", features=["n0", "n1"]))


@pytest.mark.parametrize("by", [None, "n0", ["x1", "n0"]])
@pytest.mark.parametrize(
    ("weights", "kind"), [(None, None), ("whole", None), ("whole", "importance"), ("float", None)]
)
def test_the_plan_equals_the_grower(by, weights, kind):
    frame = random_table(5, 400, nominal=5, nulls=0.1, values=40, weights=weights).drop("x0")
    frame = frame.with_columns(pl.when(pl.int_range(400) % 9 > 0).then("y"), pl.col("n0").str.head(2))
    options = {"by": by, "weight": weights and "w", "weight_kind": kind, "nominal": "x1", "base": 3}
    assert_frame_equal(planned(frame, **options), frame.id3.gains("y", **options), abs_tol=1e-9)


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
def test_the_plan_takes_any_dtype_and_name(engine):
    columns = {
        "*": [True, False, None, True],
        "^a.*$": pl.Series(["b", "a", "a", None], dtype=pl.Enum(["b", "a"])),
        "count": pl.Series(list("uuvw"), dtype=pl.Categorical),
        "value": [0.0, -0.0, math.nan, None],
        "label": [b"\xff", b"\xfe", b"\xff", None],
        "0": [date(2020, 1, 1), date(2020, 1, 2)] * 2,
        "": [None] * 4,
    }
    frame = pl.DataFrame(columns | {"y": [0.0, 1, 1, 1]})
    for by in (None, *columns):
        options = {"nominal": ["value", "0"], "by": by}
        found = frame.lazy().id3.gains("y", **options).collect(engine=engine)
        assert_frame_equal(found, frame.id3.gains("y", **options), abs_tol=1e-12)


def test_a_filter_on_the_result_changes_no_screening():
    frame = pl.select(
        g=pl.int_range(60) // 20, x=pl.format("c{}", pl.int_range(60) % 20), y=pl.int_range(60) % 2
    )
    assert frame.lazy().id3.gains("y", by="g").filter(g=1).select("gain").collect().item() == 1


ROWS = pl.DataFrame({"x": list("ab") * 15, "y": list("ppq") * 10, "w": 1.0})
COUNTING = pl.int_range(30)


@pytest.mark.parametrize(
    "frame",
    [
        ROWS.clear(),
        ROWS.with_columns(y=None),
        ROWS.with_columns(w=0),
        *(
            ROWS.with_columns(w=pl.when(COUNTING != 4).then("w").otherwise(bad))
            for bad in (-1, None, math.nan, math.inf)
        ),
        ROWS.with_columns(y=COUNTING * 10),
        ROWS.with_columns(y=COUNTING.clip(0, 1) / 2),
        ROWS.with_columns(pl.col("y").replace("q", "P ") + "x").with_columns(
            y=pl.when(COUNTING > 0).then("y").otherwise(pl.lit("PX"))
        ),
        ROWS.with_columns(z=pl.format("${}", COUNTING)),
        ROWS.with_columns(z=pl.format("u{}", COUNTING)),
        ROWS.with_columns(x=pl.format("u{}", COUNTING)),
        ROWS.with_columns(z=pl.when(COUNTING > 0).then("x").otherwise(pl.lit("a "))),
        ROWS.with_columns(
            z=pl.when(COUNTING > 0).then(pl.format("{}", COUNTING % 7)).otherwise(pl.lit("kg"))
        ),
        ROWS.with_columns(
            pl.when(COUNTING > 0).then("y"),
            z=pl.when(COUNTING > 0).then(pl.format("{}", COUNTING % 7)).otherwise(pl.lit("-")),
        ),
    ],
)
def test_the_plan_screens_and_refuses_as_the_grower_does(frame):
    def outcome(call):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                return call()["feature"].to_list(), [str(each.message) for each in caught]
            except id3.ID3Error as error:
                return None, [str(error)]

    features, messages = outcome(lambda: frame.id3.gains("y", weight="w"))
    assert len(messages) == 1
    assert outcome(frame.lazy().id3.gains("y", weight="w").collect) == (features, messages)


def test_the_plan_refuses_more_labels_than_it_has_codes():
    frame = pl.select(x=pl.lit("a"), y=pl.format("label {}", pl.int_range(2**16 + 2)))
    with pytest.raises(id3.ID3Error, match="more than 10,000 classes"):
        planned(frame)


def test_regression_gains_are_variances():
    frame = random_table(1, 100, classes=0)
    table = frame.id3.gains("y", task="regression").filter(feature="n0")
    left = frame.select((pl.col("y") - pl.col("y").mean().over("n0")).pow(2).mean()).item()
    assert table.select("entropy", "conditional_entropy").row(0) == pytest.approx(
        (frame["y"].var(ddof=0), left)
    )
    with pytest.raises(id3.ID3Error, match="base=10 is for entropy"):
        frame.id3.gains("y", task="regression", base=10)


@pytest.mark.parametrize(("rows", "values"), [(14, 3), (60, 60), (300, 40), (5000, 900), (5000, 4)])
def test_chance_is_the_expected_mutual_information(rows, values):
    draw = np.random.default_rng(rows)
    x, y = draw.zipf(1.3, rows) % values, draw.choice(3, rows, p=[0.7, 0.25, 0.05])
    found = pl.DataFrame({"x": x, "y": y}).id3.gains("y", nominal="x", base=math.e)
    expected = expected_mutual_information(contingency_matrix(y, x, sparse=True), rows)
    assert (found["gain"] - found["adjusted_gain"]).item() == pytest.approx(expected, rel=0.005)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"task": "regression"},
        {"missing": "fractional"},
        {"missing": "learned"},
        {"weight": "w"},
        {"max_bins": 8},
    ],
    ids=str,
)
def test_noise_has_an_adjusted_gain_near_zero(options):
    draw, groups, rows = np.random.default_rng(0), 150, 80
    count = groups * rows
    noise = {f"{kind}{size}": draw.integers(size, size=count) for kind in "no" for size in (2, 6, 40, 10**6)}
    target = draw.normal(size=count) if "task" in options else draw.choice(3, count, p=[0.6, 0.3, 0.1])
    frame = pl.DataFrame(noise).select(pl.when(pl.lit(pl.Series(draw.random(count) > 0.15))).then(pl.all()))
    frame = frame.with_columns(g=np.arange(count) // rows, y=target, w=draw.uniform(0.2, 2, count))
    table = frame.id3.gains("y", by="g", features=list(noise), nominal=list(noise)[:4], **options)
    means = table.group_by("feature").agg(pl.col("gain", "adjusted_gain").mean())
    assert means.filter(pl.col("adjusted_gain").abs() > 0.25 * pl.col("gain")).rows() == []


def test_adjusted_gain_ranks_signal_over_many_values():
    draw = np.random.default_rng(1)
    y = draw.random(400) < 0.5
    frame = pl.DataFrame({"code": draw.integers(150, size=400), "hint": y ^ (draw.random(400) < 0.3), "y": y})
    table = frame.id3.gains("y", nominal="code")
    assert (table["feature"][0], table.sort("adjusted_gain")["feature"][-1]) == ("code", "hint")


def rows_of_nodes(frame, tree):
    """For each node, the rows that pass through it."""
    parents = tree.nodes["parent_id"].to_list()
    rows = {node: [] for node in range(len(parents))}
    for row, node in enumerate(frame.select(tree.node_expr()).to_series()):
        while node is not None:
            rows[node].append(row)
            node = parents[node]
    return rows


@pytest.mark.parametrize("algorithm", PRESETS)
@pytest.mark.parametrize("case", ["plain", "weights", "regression", "groups", "new rows"])
def test_candidates_are_the_gains_of_each_nodes_rows(algorithm, case):
    nulls = 0 if algorithm == "c45" else 0.1  # its rows with nulls are in many nodes at once
    frame = random_table(4, 150, classes=0 if case == "regression" else 3, nulls=nulls, weights="float")
    shared = {"weights": {"weight": "w"}, "regression": {"task": "regression"}}.get(case, {})
    features = ["n1", "x0", "x1"] if case == "groups" else ["n0", "n1", "x0", "x1"]
    by = "n0" if case == "groups" else None
    tree = frame.id3.fit(
        "y", algorithm=algorithm, max_depth=2 if by else 3, features=features, by=by, **shared
    )
    if case == "new rows":
        frame = random_table(9, 40, nulls=nulls, values=8).reverse()[:, ::-1].cast({"x1": pl.Int8})
    table = frame.id3.candidates(tree, weight=shared.get("weight"))
    splits = tree.nodes.filter(~pl.col("is_leaf"), pl.col("depth") >= (by is not None))
    assert table.filter("chosen").select("node_id", "feature").equals(splits.select("node_id", "feature"))
    rows, columns = rows_of_nodes(frame, tree), [*features, "y", *frame.select("^w$").columns]
    for (node,), found in table.group_by("node_id"):
        if not rows[node]:
            assert found["entropy"].to_list() == [0] * len(features)
            continue
        own = frame[rows[node]].select(columns)
        expected = own.id3.gains("y", features=features, missing=tree.settings["missing"], **shared)
        assert_frame_equal(found.select(FIGURES), expected.select(FIGURES), abs_tol=1e-9)


def test_candidates_share_out_nulls_as_the_fit_does():
    frame = random_table(2, 200, ordered=0, nominal=4, nulls=0.2)
    tree = frame.id3.fit("y", algorithm="c45", prune=None)
    chosen = frame.id3.candidates(tree).filter("chosen")
    splits = tree.nodes.filter(~pl.col("is_leaf"))
    assert len(splits) > 5
    assert_frame_equal(chosen.select("entropy", "gain"), splits.select("gain", entropy="impurity")[:, ::-1])
    assert chosen["reason"].str.contains("gain ratio").all()


@pytest.mark.parametrize("algorithm", [*PRESETS, "auto"])
def test_candidates_lazily_and_out_of_core(algorithm, tmp_path):
    frame = random_table(6, 3000, nulls=0.05)
    tree = frame.id3.fit("y", algorithm=algorithm, max_depth=2)
    plan = pl.scan_parquet(tmp_path / "rows", schema=frame.schema).id3.candidates(tree, memory_limit=1)
    frame.write_parquet(tmp_path / "rows")
    assert_frame_equal(plan.collect(), frame.id3.candidates(tree))


def test_the_loan_table():
    loans = textbook("loan")
    table = loans.id3.candidates(loans.id3.fit(loans.columns[-1]))
    assert table["gain"].round(3).to_list() == [0.42, 0.363, 0.324, 0.083, 0.918, 0.474, 0.252, 0]
    assert table["chosen"].to_list() == [True, False, False, False] * 2
    assert table["reason"].null_count() == 8


def test_reasons_name_the_rules_of_c45():
    frame = pl.DataFrame(
        {
            "good": list("aaaaaaabbbbbbbba"),
            "twin": list("aaaaaaabbbbbbbba"),
            "weak": list("aaaabbbaaaabbbbb"),
            "single": list("abbbbbbbbbbbbbbb"),
            "noise": [1, 3, 5, 7, 9, 11, 13, 2, 4, 6, 8, 10, 12, 14, 15, 16],
            "y": list("pppppppqqqqqqqqq"),
        }
    )
    table = frame.id3.candidates(frame.id3.fit("y", algorithm="c45")).filter(node_id=0)
    assert dict(table.select("feature", "reason").rows()) == {
        "good": "tie in gain ratio: the first column wins",
        "twin": "tie in gain ratio: an earlier column wins",
        "weak": "its gain is below the average",
        "single": "no split has two branches that are large enough",
        "noise": "its gain does not pay for the choice among 13 cuts",
    }


def test_a_lower_gain_that_won_has_its_grounds():
    frame = pl.DataFrame({"fine": list("aabbccdd"), "coarse": list("uuuuvvvv"), "y": list("ppppqqpp")})
    table = frame.id3.candidates(frame.id3.fit("y", min_samples_leaf=3))
    assert table.select("feature", "reason").rows() == [
        ("fine", None),
        ("coarse", "chosen under min_samples_leaf"),
    ]


def test_candidates_of_a_leaf_and_of_a_frame_that_lacks_a_column():
    frame = random_table(0)
    leaf = frame.id3.fit("y", max_depth=0)
    assert frame.id3.candidates(leaf).schema == frame.lazy().id3.candidates(leaf).collect_schema()
    with pytest.raises(id3.ID3Error, match="feature 'x1'.*is not a column"):
        frame.drop("x1").lazy().id3.candidates(leaf)


@pytest.mark.parametrize("weight", [1e-200, 1e200])
def test_extreme_weights_leave_the_figures_finite(weight):
    frame = random_table(1, ordered=0).with_columns(w=weight)
    found = frame.id3.gains("y", weight="w")
    assert found["adjusted_gain"].is_finite().all()
    assert_frame_equal(planned(frame, weight="w"), found)


def test_candidates_of_an_ordinal_feature_given_as_text():
    sizes = ["small", "mid", "large"]
    frame = pl.DataFrame({"size": sizes * 2, "y": list("ppq") * 2})
    tree = frame.cast({"size": pl.Enum(sizes)}).id3.fit("y", ordinal="size")
    assert frame.id3.candidates(tree).select("threshold_text", "conditional_entropy").rows() == [("mid", 0)]
