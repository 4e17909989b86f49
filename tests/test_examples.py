"""The programs in docs/examples run, and do what they say."""

import re
import runpy
import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_id3 as id3

EXAMPLES = Path(__file__).parents[1] / "docs" / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs an example in an empty folder, and gives its variables and what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES)
    return lambda name: (runpy.run_path(str(EXAMPLES / f"{name}.py")), capsys.readouterr().out)


def test_every_example_has_a_test():
    programs = {path.stem for path in EXAMPLES.glob("*.py")} - {"loans"}
    assert {f"test_{name}" for name in programs} <= set(globals())


def test_quickstart(run):
    made, printed = run("quickstart")
    assert re.search(r"outlook +┆ 0\.24675", printed)
    assert "outlook = overcast: yes (4)" in printed
    assert (made["tree"].n_leaves, made["tree"].depth) == (5, 2)


def test_rank_by_segment(run):
    made, printed = run("rank_by_segment")
    best = made["ranked"].collect().group_by("region").agg(pl.col("feature").head(2).sort())
    assert dict(best.rows()) == {"north": ["income", "missed_payments"], "south": ["home", "missed_payments"]}
    assert "gain_of_home" in printed


def test_score_in_duckdb(run):
    made, printed = run("score_in_duckdb")
    assert_frame_equal(made["scored"], made["new"].id3.predict(made["tree"]))
    assert made["scored"]["prediction"].n_unique() == 2
    assert printed.startswith("CASE")


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_credit_policy(run):
    made, printed = run("credit_policy")
    policy, held_out = made["policy"], made["held_out"]
    assert (policy.n_leaves, policy.nodes["feature"][0]) == (8, "missed_payments")
    assert policy.rules()["coverage"].min() >= 0.05
    risk = policy.proba_expr(positive=True)
    assert held_out.select((policy.predict_expr() == (risk > 1 / 6)).all()).item()
    for riskier in (pl.col("amount") * 1.5, pl.col("income") // 2):
        change = held_out.with_columns(riskier).select(risk) - held_out.select(risk)
        assert change["probability"].min() >= 0 < change["probability"].max()
    report = held_out.id3.evaluate(policy)
    assert report.cost < 0.9 * 5 * held_out["defaulted"].mean()
    assert str(report) in printed
    assert re.search(r"rate_low.*The first refusal:.*'effect': 0\.\d", printed, re.DOTALL)
    assert "Chance of default" in Path("policy.svg").read_text(encoding="utf-8")


def test_nightly_pipeline(run):
    made, printed = run("nightly_pipeline")
    saved, scored = id3.load("tree.parquet"), pl.read_parquet("scored.parquet")
    assert saved == made["tree"] != made["yesterday"]
    assert (saved.metadata["trained_through"], saved.metadata["worst_auc"] > 0.85) == (2025, True)
    assert [saved.group(region).n_leaves for region in ("north", "south")] == [4, 4]
    assert_frame_equal(scored, pl.read_parquet("scored_in_sql.parquet"))
    assert len(scored) == 1000 and scored["probability"].min() < 0.1 < 0.9 < scored["probability"].max()
    assert "added" in printed and "removed" in printed


def test_the_nightly_gate_stops_a_null_column(run, monkeypatch):
    import loans

    def broken(count, seed=0, made=loans.applications):
        return made(count, seed).with_columns(pl.when(seed == 0).then("income"))

    monkeypatch.setattr(loans, "applications", broken)
    with pytest.raises(SystemExit, match=r"(?s)unlike those of training.*income"):
        run("nightly_pipeline")
    assert not Path("scored.parquet").exists()
