"""Pure Polars expressions give what walking the node table gives."""

import math
import subprocess
import sys
from decimal import Decimal

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_id3 as id3
from tests.tables import PRESETS, random_table
from tests.test_dtypes import OTHER_DTYPES, each_series


def outputs(tree, **options):
    found = [tree.predict_expr(**options), tree.node_expr(**options)]
    if tree.classes:
        found += [
            tree.proba_expr(**options),
            tree.proba_expr(positive=tree.classes[0], **options).alias("one"),
        ]
    return found


def assert_agrees(frame, tree):
    native = frame.lazy().select(outputs(tree, native=True))
    assert "python" not in native.explain()
    assert_frame_equal(native.collect(), frame.select(outputs(tree)), rel_tol=1e-12, abs_tol=1e-14)


def strange_rows(seed):
    rows = random_table(seed, 150, nulls=0.2, values=8)
    return rows.with_columns(x0=pl.when(pl.int_range(pl.len()) % 7 == 0).then(math.nan).otherwise("x0"))


@pytest.mark.parametrize("algorithm", PRESETS)
@pytest.mark.parametrize(
    "options", [{"task": "regression"}, {}, {"costs": {"c0": 3, ("c1", "c2"): 5}}], ids=str
)
def test_nulls_nan_and_unseen_values(algorithm, options):
    frame = random_table(4, 120, nulls=0.1, classes=0 if "task" in options else 3)
    tree = frame.id3.fit("y", algorithm=algorithm, max_depth=4, **options)
    rows = strange_rows(5)
    assert_agrees(rows, tree)
    assert_agrees(rows.cast({"x0": pl.Float32, "x1": pl.Decimal(9, 1), "n0": pl.Categorical}), tree)
    assert_agrees(rows.with_columns(x0=None, n0=None), tree)


@each_series
@pytest.mark.parametrize("nominal", [None, "x"])
def test_every_dtype(values, nominal):
    frame = pl.DataFrame({"x": values.extend_constant(None, 1), "y": range(len(values) + 1)})
    tree = pl.concat([frame] * 4).id3.fit("y", nominal=nominal)
    assert frame.select(tree.predict_expr(native=True)).to_series().equals(frame["y"])


@pytest.mark.parametrize(("fitted", "new"), OTHER_DTYPES)
def test_another_dtype(fitted, new):
    tree = pl.DataFrame({"x": fitted, "y": list("pq")}).id3.fit("y")
    assert new.to_frame("x").select(tree.predict_expr(native=True)).to_series().to_list() == list("pq")


NUMBERS = [
    pl.Series([-(2**63), -1, 0, 1, 2**53, 2**53 + 1, 2**53 + 2, 2**63 - 1]),
    pl.Series([0, 1, 2**53 + 1, 2**64 - 1], dtype=pl.UInt64),
    pl.Series([-math.inf, -1e40, -1.0, -0.0, 0.1, 1.0, 2.0**53, 2.0**53 + 2, 1e40]),
    pl.Series([0.1, 1.0, 1.5], dtype=pl.Float32),
    pl.Series([Decimal("-1.00"), Decimal("0.10"), Decimal("0.11"), Decimal("1.00")]),
]


@pytest.mark.parametrize("fitted", NUMBERS, ids=lambda values: str(values.dtype))
@pytest.mark.parametrize("nominal", [None, "x"])
def test_numbers_of_any_dtype(fitted, nominal):
    tree = pl.concat([pl.DataFrame({"x": fitted, "y": range(len(fitted))})] * 4).id3.fit("y", nominal=nominal)
    for new in NUMBERS:
        rows = new.to_frame("x")
        assert rows.select(tree.node_expr(native=True)).equals(rows.select(tree.node_expr())), new.dtype


def test_a_single_leaf_and_no_rows():
    frame = random_table(0, 20)
    tree = frame.id3.fit("y")
    assert_agrees(frame, tree.prune(max_depth=0))
    assert_agrees(frame.clear(), tree)


@pytest.mark.parametrize("name", ["*", "^a.*$", "len", ""])
def test_any_column_name(name):
    frame = pl.DataFrame([pl.Series("a", [0, 0]), pl.Series(name, [1, 2]), pl.Series("y", ["*", "^p$"])])
    assert_agrees(frame, frame.id3.fit("y", algorithm="c45", min_samples_leaf=1, prune=None))


def test_errors_name_their_cause():
    tree = pl.DataFrame({"x": ["1", "a"], "y": ["p", "q"]}).id3.fit("y")
    with pytest.raises(pl.exceptions.InvalidOperationError, match="cast 'x'"):
        pl.DataFrame({"x": [1]}).select(tree.predict_expr(native=True))
    with pytest.raises(pl.exceptions.InvalidOperationError, match="has no branch"):
        pl.DataFrame({"x": ["a", "z"]}).select(tree.predict_expr(native=True, unseen="raise"))
    wide = pl.DataFrame({"x": range(4000), "y": [0, 1] * 2000}).id3.fit("y", nominal="x", features=["x"])
    with pytest.raises(id3.ID3Error, match="at most 4,000 nodes.*4,001 nodes"):
        wide.predict_expr(native=True)


def test_a_plan_runs_without_the_package(tmp_path):
    tree, rows = random_table(4, 120, nulls=0.1).id3.fit("y", algorithm="c45", max_depth=3), strange_rows(6)
    rows.lazy().select(outputs(tree, native=True)).serialize(tmp_path / "plan")
    program = (
        "import sys; sys.modules['polars_id3'] = None; import polars as pl;"
        "pl.LazyFrame.deserialize('plan').sink_parquet('result')"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert_frame_equal(pl.read_parquet(tmp_path / "result"), rows.select(outputs(tree)), rel_tol=1e-12)


@pytest.mark.parametrize("algorithm", PRESETS)
def test_a_small_tree_goes_native_on_large_batches(algorithm):
    tree = random_table(7, 200, nominal=0, nulls=0.1).id3.fit("y", algorithm=algorithm, max_leaves=8)
    rows = strange_rows(8)
    many = pl.concat([rows] * 60, rechunk=True).lazy().select(outputs(tree)).collect(engine="in-memory")
    assert many.tail(len(rows)).equals(rows.select(outputs(tree)))
    assert any(
        vars(walker).get("_native_stops") is not None
        for walker in tree._predictor._walkers._by_dtypes.values()
    )
