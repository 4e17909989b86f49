"""Tables for the tests: the textbooks', seeded random ones, and the reference data where it is present."""

import json
import random
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest

import polars_id3 as id3
from polars_id3.training.fitting import fit_table
from polars_id3.training.spec.checks import checked
from polars_id3.training.spec.switches import Switches

REFERENCE = Path(__file__).parents[2] / "shared" / "data"
needs_reference = pytest.mark.skipif(not REFERENCE.is_dir(), reason="the reference data is absent")
REFERENCE_TABLES = sorted(path.stem for path in REFERENCE.glob("classification/*.parquet"))
PRESETS = ["id3", "c45", "cart"]


def reference_table(name):
    return pl.read_parquet(REFERENCE / "classification" / f"{name}.parquet").drop("fold")


def reference_figures(name):
    return json.loads((REFERENCE / "reference.json").read_text())["sets"][name]


def textbook(name):
    """weather is Quinlan's (1986), loan is Li Hang's, and the watermelons are Zhou Zhihua's."""
    return pl.read_csv(Path(__file__).parent / "textbook" / f"{name}.csv")


def random_table(seed, rows=80, *, nominal=2, ordered=2, classes=3, nulls=0.0, values=5, weights=None):
    """Features n0.. and x0.., a noisy target y (a quantity if `classes` is 0) and perhaps a weight w."""
    draw = random.Random(seed)
    columns, signal = {}, [draw.gauss(0, 0.7) for _ in range(rows)]
    for index in range(nominal):
        effects = {f"v{value}": draw.gauss(0, 1) for value in range(draw.randint(2, values))}
        columns[f"n{index}"] = draw.choices(list(effects), k=rows)
        signal = [s + effects[value] for s, value in zip(signal, columns[f"n{index}"], strict=True)]
    for index in range(ordered):
        numbers = [draw.gauss(0, 1) for _ in range(rows)]
        columns[f"x{index}"] = [round(3 * x) for x in numbers] if index % 2 else numbers
        signal = [s + x * draw.choice([1, 1, 1, -1]) for s, x in zip(signal, numbers, strict=True)]
    frame = pl.DataFrame(columns)
    frame = frame.with_columns(c.set(pl.Series([draw.random() < nulls for _ in c]), None) for c in frame)
    target = [f"c{int(s * classes / 4 // 1) % classes}" for s in signal] if classes else signal
    frame = frame.with_columns(y=pl.Series(target))
    if weights == "whole":
        return frame.with_columns(w=pl.Series([draw.randint(0, 4) for _ in signal]))
    if weights == "float":
        return frame.with_columns(w=pl.Series([draw.uniform(0.5, 3) for _ in signal]))
    return frame


def predictions(frame, tree, **options):
    return frame.id3.predict(tree, **options)["prediction"].to_list()


def assert_same_tree(left, right):
    """Equal but for the last digits of sums of floats."""
    from polars.testing import assert_frame_equal

    assert_frame_equal(left.nodes.drop("notes"), right.nodes.drop("notes"), rel_tol=1e-8, abs_tol=1e-9)


AS_IF_LARGE = Switches(
    most_ranks=6,
    buckets=7,
    lone_shard_buckets=7,
    rows_a_node_to_rank=0,
    smallest_shard_bytes=8000,
    fewest_entries=400,
)
"""A few hundred rows then take the paths of a large table: buckets, many shards, many passes."""


def fit_with(switches, frame, target="y", **options):
    return id3.Tree(fit_table(frame, target, replace(checked(options), switches=switches)))


def noisy_cut():
    """One real cut, at x = 49, with every fifth label flipped."""
    x = pl.int_range(100)
    return pl.select(x=x, y=(x > 49) ^ (x % 5 == 0))


def splits_of(tree):
    """The tests and the weights, which say nothing of the classes or of what is believed."""
    return tree.nodes.select("parent_id", "condition", pl.col("n_samples").round_sig_figs(8)).rows()


def conditions_of(tree):
    return tree.nodes.select("parent_id", "condition").rows()
