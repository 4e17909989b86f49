"""Figures from the textbooks and from Weka."""

import polars as pl
import pytest

from polars_id3.training.pruning.pessimistic import estimated_errors
from tests.tables import (
    PRESETS,
    REFERENCE,
    REFERENCE_TABLES,
    needs_reference,
    reference_figures,
    reference_table,
    textbook,
)


def gains_of(frame, target, **options):
    return {row["feature"]: row for row in frame.id3.gains(target, **options).to_dicts()}


@pytest.mark.parametrize(
    ("name", "target", "entropy", "gains", "leaves"),
    [
        ("weather", "play", 0.940, [0.247, 0.029, 0.152, 0.048], 5),
        ("loan", "类别", 0.971, [0.083, 0.324, 0.420, 0.363], 3),
        ("watermelon2", "好瓜", 0.998, [0.108, 0.143, 0.141, 0.381, 0.289, 0.006], 8),
    ],
)
def test_textbook_gains_and_trees(name, target, entropy, gains, leaves):
    frame = textbook(name)
    found, features = gains_of(frame, target), frame.columns[:-1]
    assert [round(found[feature]["gain"], 3) for feature in features] == gains
    assert round(found[features[0]]["entropy"], 3) == entropy
    tree = frame.id3.fit(target=target)
    assert (tree.nodes["feature"][0], tree.n_leaves) == (features[gains.index(max(gains))], leaves)


def test_watermelon_thresholds():
    found = gains_of(textbook("watermelon3"), "好瓜")
    figures = [(round(found[name]["gain"], 3), found[name]["threshold"]) for name in ("密度", "含糖率")]
    assert figures == [(0.262, 0.3815), (0.349, 0.126)]


def test_watermelon_with_missing_values():
    frame = textbook("watermelon2a")
    assert round(gains_of(frame, "好瓜", missing="fractional")["纹理"]["gain"], 3) == 0.424
    root = frame.id3.fit("好瓜", missing="fractional").nodes.row(0, named=True)
    assert (root["feature"], round(root["gain"], 3)) == ("纹理", 0.424)


def test_pessimistic_costs():
    costs = estimated_errors(
        pl.Series([1, 6, 16, 14, 3.5], strict=False), pl.Series([0.0, 0, 1, 5, 0.5]), 0.25
    )
    assert costs.to_list() == pytest.approx([0.75, 1.23780, 2.47571, 6.76112, 1.63079], abs=1e-5)


@needs_reference
@pytest.mark.parametrize(
    ("name", "leaves"),
    {
        "car": 296,
        "contact-lenses": 9,
        "kr-vs-kp": 49,
        "nursery": 839,
        "splice": 385,
        "tic-tac-toe": 218,
        "connect-4": 20_146,  # Weka differs here, through ties and its zero-gain stop
    }.items(),
)
def test_id3_leaves(name, leaves):
    assert reference_table(name).id3.fit("class").n_leaves == leaves


@needs_reference
@pytest.mark.parametrize("name", REFERENCE_TABLES)
def test_c45_matches_j48(name):
    frame, figures = reference_table(name), reference_figures(name)
    for key, options in (("j48", {}), ("j48u", {"prune": None})):
        tree = frame.id3.fit("class", algorithm="c45", **options)
        assert tree.n_leaves == figures[key]["nonempty_leaves"]
        assert frame.id3.evaluate(tree).accuracy == pytest.approx(figures[key]["train_accuracy"], abs=1e-12)


@needs_reference
@pytest.mark.parametrize("algorithm", PRESETS)
def test_flights_fit_as_they_are(algorithm):
    flights = pl.scan_parquet(REFERENCE / "flights.parquet")
    late = flights.with_columns(late=pl.col("arr_delay") > 15).drop("arr_delay")
    assert late.id3.evaluate(late.id3.fit("late", algorithm=algorithm, max_depth=3)).accuracy > 0.88
    delay = flights.id3.fit("arr_delay", task="regression", algorithm=algorithm, max_depth=3)
    assert flights.id3.evaluate(delay).r2 > 0.75
