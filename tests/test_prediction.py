"""Prediction inside lazy plans, and rows whose nulls go down many branches."""

import random

import polars as pl
import pytest

import polars_id3 as id3
from polars_id3.model import sharing
from tests import naive
from tests.tables import predictions, random_table

ENGINES = ["in-memory", "streaming"]


@pytest.fixture(scope="module")
def letters():
    return pl.DataFrame({"x": ["aa", "aa", "bb"], "y": ["p", "p", "q"]}).id3.fit("y")


def dropping_plans(folder):
    frame = pl.DataFrame({"x": ["aa", "zz", "bb", "AA"], "k": [1, 2, 3, 4]})
    frame.write_parquet(folder / "rows")
    known = pl.LazyFrame({"k": [1, 3]})
    for rows in (frame.lazy(), pl.scan_parquet(folder / "rows")):
        yield rows.filter(pl.col("x").is_in(["aa", "bb"]))
        yield rows.join(known, on="k")
        yield known.join(rows, on="k", how="left")
        yield rows.join(known, on="k", how="semi")
        yield pl.concat([rows, rows.clear()]).sort("k").remove(pl.col("k") % 2 == 0).with_columns(one=1)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("options", [{"unseen": "raise"}, {}, {"unseen": "raise", "native": True}], ids=str)
def test_dropped_rows_neither_raise_nor_warn(letters, engine, options, tmp_path, recwarn):
    tests = [
        letters.predict_expr(**options) == "p",
        letters.proba_expr(positive="p", **options) > 0.5,
        letters.node_expr(**options) == 1,
    ]
    for plan in dropping_plans(tmp_path):
        for test in tests:
            assert plan.filter(test).collect(engine=engine)["k"].to_list() == [1]
    assert not recwarn.list


def test_rows_that_are_kept_still_raise_and_warn(letters):
    rows = pl.LazyFrame({"x": ["aa", "AA"]})
    with pytest.raises(id3.ID3Error, match="'x' holds 'AA'"):
        rows.filter(letters.predict_expr(unseen="raise") == "p").collect()
    with pytest.warns(id3.ID3Warning, match="'AA'"):
        rows.filter(letters.predict_expr() == "p").collect()


def test_a_plan_names_the_step_and_streams(letters):
    rows = pl.LazyFrame({"x": ["aa", "bb"]})
    assert "polars_id3.predict" in rows.id3.predict(letters).explain()
    assert "polars_id3.predict_proba" in rows.id3.predict_proba(letters).explain()
    assert "polars_id3.node_id" in rows.select(letters.node_expr()).explain()
    for options in ({"unseen": "raise"}, {"native": True}):
        plan = rows.with_columns(letters.predict_expr(**options))
        graph = plan.show_graph(engine="streaming", plan_stage="physical", raw_output=True)
        assert "in-memory-map" not in graph
        assert "columnar-function" not in graph


def test_expressions_work_in_groups(letters):
    rows = pl.DataFrame({"x": ["aa", "bb", "bb"], "g": [1, 1, 2]})
    for native in (False, True):
        rate = letters.proba_expr(positive="q", native=native).mean()
        assert rows.group_by("g").agg(rate).sort("g")["probability"].to_list() == [0.5, 1]


@pytest.mark.parametrize(("labels", "last"), [([True, False], True), ([1, 0], 1)])
def test_false_and_zero_are_classes(labels, last):
    frame = pl.DataFrame({"x": [1, 2], "y": labels})
    assert frame.id3.fit("y").positive == last
    tree = frame.id3.fit("y", positive=labels[1])
    assert repr(tree.positive) == repr(labels[1])
    assert frame.select(tree.proba_expr(positive=labels[1]))["probability"].to_list() == [0, 1]
    assert frame.select(tree.proba_expr()).dtypes[0] == pl.Struct


def coded_table(seed, rows, codes, classes):
    """A code of many values that sets the class rate, and an age; both often null."""
    draw = random.Random(seed)
    code, age = draw.choices(range(codes), k=rows), draw.choices(range(20, 30), k=rows)
    label = [(c + (a > 22 + c % 5) + (draw.random() < 0.1)) % classes for c, a in zip(code, age, strict=True)]
    frame = pl.DataFrame({"code": [f"c{c}" for c in code], "age": age, "y": [f"k{k}" for k in label]})
    gaps = {name: pl.Series([draw.random() < 0.2 for _ in code]) for name in ("code", "age")}
    return frame.with_columns(frame[name].set(gap, None) for name, gap in gaps.items())


@pytest.mark.parametrize("frame", [coded_table(0, 800, 30, 7), random_table(3, 300, ordered=4, nulls=0.3)])
def test_shared_rows_do_not_depend_on_how_many_parts_fit(frame, monkeypatch):
    tree = frame.id3.fit("y", algorithm="c45", prune=None)
    whole = frame.id3.predict_proba(tree)["probability"]
    for found, right in zip(whole, naive.distributions(tree, frame.to_dicts()), strict=True):
        assert list(found.values()) == pytest.approx(right)
    monkeypatch.setattr(sharing, "PARTS_AT_ONCE", 200)
    monkeypatch.setattr(sharing, "_CELLS_AT_ONCE", 300)
    assert frame.id3.predict_proba(tree)["probability"].equals(whole)
    assert frame.select(tree.proba_expr(positive=tree.classes[1])).to_series().equals(whole.struct[1])
    right = sum(map(str.__eq__, predictions(frame, tree), frame["y"])) / len(frame)
    assert frame.id3.evaluate(tree).accuracy == pytest.approx(right)
