"""`drift` against plain counting and SciPy, on planted faults, and on rows that have not drifted."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

import polars_id3 as id3
from polars_id3.reports.uncertainty import normal_score, upper_tail
from tests.tables import PRESETS, REFERENCE, needs_reference, random_table

GATE = (pl.col("p_value") < 0.01 / pl.len()) & (pl.col("psi") > 0.01)
FEATURES = ["month", "carrier", "origin", "dest", "sched_dep_time", "distance"]


def counts(**rows):
    """A frame in which each value of x has so many rows and a class of its own."""
    values = [value for value, count in rows.items() for _ in range(count)]
    return pl.DataFrame({"x": values, "y": values})


def test_one_split_by_hand():
    tree = counts(a=600, b=300, c=100).id3.fit("y")
    found = counts(a=250, b=170, c=70, z=10).drop("y").id3.drift(tree)
    then, now = np.array([0.6, 0.3, 0.1, 1e-4]), np.array([0.5, 0.34, 0.14, 0.02])
    assert found.columns == ["node_id", "rule", "feature", "rows", "psi", "p_value", "stopped_share"]
    psi = pytest.approx(((now - then) * np.log(now / then)).sum())
    assert found.drop("p_value").row(0) == (0, "all rows", "x", 500, psi, 0.02)


@pytest.mark.parametrize("now", [(270, 230), (100, 300), (5, 15), (900, 1)])
def test_the_p_value_is_that_of_the_g_test(now):
    found = counts(a=now[0], b=now[1]).id3.drift(counts(a=600, b=400).id3.fit("y"))
    expected = stats.chi2_contingency([(600, 400), now], lambda_="log-likelihood").pvalue
    assert found["p_value"].item() == pytest.approx(expected, rel=0.2, abs=0)


@pytest.mark.parametrize("freedom", [1, 2, 7, 100, 4000])
def test_the_chi_square_tail(freedom):
    tails = [0.99, 0.5, 0.05, 1e-3, 1e-10, 1e-100]
    values = pl.Series([0.0, freedom, *stats.chi2.isf(tails, freedom)])
    found = pl.select(upper_tail(normal_score(pl.lit(values), pl.lit(float(freedom))))).to_series()
    assert found.to_list() == pytest.approx([1, stats.chi2.sf(freedom, freedom), *tails], rel=0.2, abs=0)


@pytest.mark.parametrize("algorithm", PRESETS)
@pytest.mark.parametrize(
    "options",
    [{}, {"task": "regression"}, {"by": "n1"}, {"weight": "w"}, {"class_weight": "balanced"}],
    ids=str,
)
def test_training_rows_have_not_drifted(algorithm, options):
    frame = random_table(1, 400, nulls=0.15, classes=0 if "task" in options else 3, weights="float")
    tree = frame.id3.fit(
        "y", algorithm=algorithm, features=pl.selectors.matches("^[nx]"), max_depth=4, **options
    )
    found = frame.id3.drift(tree, weight=options.get("weight")).sort("node_id")
    splits = tree.nodes.filter(~pl.col("is_leaf"))
    assert found["rows"].to_list() == pytest.approx(splits["n_samples"].to_list())
    assert found.select("psi", "p_value", "stopped_share").unique().rows() == [(0, 1, 0)]


@pytest.mark.parametrize("algorithm", PRESETS)
def test_each_group_is_compared_as_if_alone(algorithm, monkeypatch):
    frame = random_table(2, 2500, nulls=0.1, weights="whole")
    tree = frame[:500].id3.fit("y", algorithm=algorithm, exclude="w", max_depth=3)
    groups = frame.sort("n1", nulls_last=True).partition_by("n1")
    alone = pl.concat(rows.id3.drift(tree, weight="w") for rows in groups)
    monkeypatch.setattr("polars_id3.model.examples._BATCH_CELLS", 1)
    monkeypatch.setattr("polars_id3.reports.drift._NODES_AT_ONCE", 2 * len(tree.nodes))
    assert_frame_equal(frame.id3.drift(tree, by="n1", weight="w").drop("n1"), alone)


def nested(rows, seed=0):
    """The root tests a, and the splits below it test b, which goes with a."""
    draw = np.random.default_rng(seed)
    a = draw.random(rows)
    frame = pl.DataFrame({"a": a, "b": np.where(a + draw.normal(0, 0.05, rows) > 0.6, "high", "low")})
    return frame.with_columns(y=(pl.col("a") > 0.5) * 10.0 + (pl.col("b") == "high"))


@pytest.mark.parametrize("algorithm", PRESETS)
def test_a_shift_does_not_raise_the_splits_below(algorithm):
    tree, frame = nested(5000).id3.fit("y", algorithm=algorithm, task="regression"), nested(5000, 1)
    thinned = frame.filter((pl.col("a") > 0.5) | (pl.int_range(pl.len()) % 4 == 0)).id3.drift(tree)
    assert thinned.filter(pl.col("psi") > 0.02)["feature"].to_list() == ["a"]
    # These send rows down the wrong branch, where b is then unusual too.
    for fault in (pl.col("a") * 1.3, pl.col("a") * 1000, pl.lit(None, pl.Float64)):
        assert frame.with_columns(a=fault).id3.drift(tree).filter(GATE)["feature"].to_list() == ["a"]
    both = frame.with_columns(pl.col("a") * 1.3, b=pl.lit("new")).id3.drift(tree)
    assert set(both.filter(GATE)["feature"]) == {"a", "b"}


def test_nulls_are_seen_in_a_tree_that_did_not_count_them():
    frame = random_table(3, 3000, nulls=0.1)
    table = frame.id3.fit("y", algorithm="c45", max_depth=2)._table
    tree = id3.Tree(replace(table, nodes=table.nodes.with_columns(n_missing=pl.lit(None, pl.Float64))))
    assert frame.id3.drift(tree)["psi"].max() == 0
    root = tree.nodes["feature"][0]
    assert frame.with_columns(pl.lit(None).alias(root)).id3.drift(tree).filter(GATE)["node_id"][0] == 0


def test_the_order_holds_where_p_values_underflow():
    frame = pl.DataFrame({"a": list("ppqq"), "b": list("uvuv"), "y": list("kkmn"), "w": 10**6})
    frame = frame.with_columns(y=pl.Series([0.0, 1.0, 10.0, 11.0]))
    tree = frame.id3.fit("y", weight="w", task="regression")
    found = frame.with_columns(w=pl.Series([12, 8, 15, 5]) * 10**5).id3.drift(tree, weight="w")
    assert found.select("node_id", "p_value").rows() == [(2, 0), (1, 0), (0, 1)]


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("algorithm", PRESETS)
def test_rare_values_and_uneven_weights_raise_no_false_alarm(algorithm, weight):
    draw, rows, samples = np.random.default_rng(0), 2000, 40
    code = draw.zipf(1.5, rows * (samples + 1))
    frame = pl.DataFrame(
        {"code": code, "x": draw.normal(size=len(code)), "w": draw.lognormal(5, 1, len(code))}
    )
    frame = frame.with_columns(y=pl.col("code") % 2 + pl.col("x") + draw.normal(size=len(code)) > 0)
    options = {"features": ["code", "x"], "nominal": "code", "weight": weight, "max_depth": 4}
    tree = frame[:rows].id3.fit("y", algorithm=algorithm, **options)
    later = frame[rows:].with_columns(sample=pl.int_range(pl.len()) % samples)
    fired = later.id3.drift(tree, by="sample", weight=weight).group_by("sample").agg(fired=GATE.any())
    assert fired["fired"].sum() <= 2


def test_splits_that_no_row_reaches_and_a_tree_with_none():
    tree = nested(500).id3.fit("y", task="regression")
    found = pl.DataFrame({"a": [None], "b": ["low"]}).id3.drift(tree)
    assert found.drop("node_id", "rule", "feature").row(-1) == (0, 0, 1, 0)
    leaf = nested(5).id3.drift(tree.prune(max_depth=0))
    assert (leaf.schema, len(leaf)) == (found.schema, 0)


@pytest.fixture(scope="module", params=PRESETS)
def flights(request):
    """A tree, the half of the flights that it was fitted on, and the other half."""
    frame = pl.read_parquet(REFERENCE / "flights.parquet").select(*FEATURES, late=pl.col("arr_delay") > 15)
    frame = frame.with_columns(pl.col("late").fill_null(True)).sample(fraction=1, shuffle=True, seed=0)
    fitted, other = frame[: len(frame) // 2], frame[len(frame) // 2 :]
    limit = {"id3": {"max_depth": 3}, "c45": {"max_depth": 6}, "cart": {"max_depth": 9}}[request.param]
    return fitted.id3.fit("late", algorithm=request.param, **limit), fitted, other


@needs_reference
def test_flights_that_have_not_drifted(flights):
    tree, fitted, other = flights
    assert fitted.id3.drift(tree)["psi"].max() == 0
    for rows in (fitted, other):
        halves = (rows.sample(fraction=0.5, seed=seed) for seed in range(5))
        assert [half.id3.drift(tree).filter(GATE).height for half in halves] == [0] * 5


@needs_reference
def test_planted_faults_in_flights(flights):
    tree, _, other = flights
    faults = [
        (other.with_columns(carrier=None), {"carrier"}),
        (other.with_columns(pl.col("sched_dep_time") // 100), {"sched_dep_time"}),
        (other.with_columns(pl.col("carrier").replace("UA", "United")), {"carrier"}),
        (other.filter(pl.col("month") != 12), {"month"}),
        (other.with_columns(month="sched_dep_time", sched_dep_time="month"), {"month", "sched_dep_time"}),
    ]
    for rows, changed in faults:
        found = rows.id3.drift(tree)
        assert found["feature"][0] in changed
        assert found.filter(GATE).height
