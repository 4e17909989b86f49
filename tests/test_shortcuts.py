"""The ways of saving time that large tables switch on must change no tree and no prediction."""

import polars as pl
import pytest

import polars_id3 as id3
from polars_id3.training.counting import presorted as presorting
from polars_id3.training.counting import subtraction as subtracting
from polars_id3.training.counting import value_lists as grouping
from tests.tables import PRESETS, assert_same_tree, random_table

THRESHOLDS = {
    "threads._WORTH_THREADS": 600,
    "training.splitting.candidates._FEW_CANDIDATES": 0,
    "training.splitting.candidates._GLANCE": 2,
    "training.encoding.coding._WORTH_A_GRID": 0,
    "training.counting.value_lists._FEATURES_AT_ONCE": 2,
    "training.counting.value_lists._FEWEST_CELLS": 0,
    "training.counting.blocks.FEWEST_DENSE_ROWS": 0,
    "training.counting.blocks._CELLS_WORTH_A_BLOCK": 0,
    "training.counting.blocks._ENTRIES_A_BLOCK": 2500,
    "training.counting.presorted._FEWEST_ROWS": 0,
    "training.counting.presorted._FEWEST_VALUES": 0,
    "training.counting.presorted._ROWS_A_NODE_TO_START": 0,
    "training.encoding.reading._MOST_BATCH_ROWS": 300,
    "training.encoding.shard._ROWS_TO_GATHER_APART": 0,
    "training.counting.subtraction._FEWEST_ROWS": 0,
    "training.counting.subtraction._ROWS_A_DERIVED_KEY": 0,
    "training.counting.subtraction._ROWS_A_RECALLED_KEY": 0,
    "training.encoding.wordlists._WORTH_LOOKING_UP": 0,
    "vectors.series._WORTH_A_QUERY": 0,
    "vectors.sorting._DIRECT_LOOKUP_KEYS": 0,
    "vectors.sorting._WORTH_A_RADIX_PASS": 0,
    "vectors.words._FEWEST_TEXTS": 0,
    "vectors.words._SLOTS": 4,
}


@pytest.fixture
def take_shortcuts(monkeypatch):
    def apply():
        for name, value in THRESHOLDS.items():
            monkeypatch.setattr(f"polars_id3.{name}", value)

    return apply


@pytest.mark.parametrize("algorithm", PRESETS)
@pytest.mark.parametrize(
    ("classes", "nulls", "weights"),
    [
        (2, 0, None),
        (2, 0.1, None),
        (3, 0.1, None),
        (7, 0, None),
        (2, 0, "whole"),
        (4, 0.1, "float"),
        (0, 0.1, None),
    ],
)
def test_shortcuts_change_nothing(algorithm, classes, nulls, weights, take_shortcuts):
    frame = random_table(classes, 1000, nominal=4, ordered=4, classes=classes, nulls=nulls, weights=weights)
    options = {
        "task": "classification" if classes else "regression",
        "weight": weights and "w",
        "max_depth": 9,
    }
    expected = frame.id3.fit("y", algorithm=algorithm, prune=None, **options)
    predicted = frame.id3.predict(expected)
    take_shortcuts()
    tree = frame.id3.fit("y", algorithm=algorithm, prune=None, **options)
    assert_same_tree(tree, expected)
    assert frame.id3.predict(id3.Tree.from_arrow(expected.to_arrow())).equals(predicted)


def test_the_thresholds_above_reach_the_shortcuts(take_shortcuts, monkeypatch):
    taken = set()

    def watch(owner, name, is_taken=lambda result, *arguments: True):
        original = getattr(owner, name)

        def watched(*arguments):
            result = original(*arguments)
            if is_taken(result, *arguments):
                taken.add(name)
            return result

        monkeypatch.setattr(owner, name, watched)

    watch(grouping, "_count_slice")
    watch(presorting.SortedLevel, "table", lambda result, level, block: hasattr(level, "_siblings"))
    watch(subtracting.Subtractor, "_completed")
    watch(subtracting.Subtractor, "recall", lambda result, *arguments: result is not None)
    take_shortcuts()
    frame = random_table(2, 1000, nominal=4, ordered=4, classes=2)
    frame.id3.fit("y", algorithm="cart")
    frame.select("^n.*$", "y").id3.fit("y", algorithm="cart")
    assert taken == {"_count_slice", "table", "_completed", "recall"}


@pytest.mark.parametrize("words", [255, 256, 257, 700])
@pytest.mark.parametrize("kind", [pl.DataFrame, pl.LazyFrame])
def test_a_word_list_may_outgrow_a_byte_in_any_batch(words, kind, take_shortcuts):
    take_shortcuts()
    values = [None if row % 11 == 0 else f"w{row * words // 2000}" for row in range(2000)]
    frame = kind({"x": values, "y": [int(value[1:]) % 3 if value else 0 for value in values]})
    tree = frame.id3.fit("y")
    assert tree.to_dict() == {"x": {value: int(value[1:]) % 3 if value else 0 for value in values}}


@pytest.mark.parametrize("classes", [[-3, 0, 5], [2**63 - 2, 2**63 - 1], [0, 1000]])
def test_few_integer_classes_are_all_found(classes, take_shortcuts):
    take_shortcuts()
    frame = pl.DataFrame({"y": classes * 500}).with_columns(x=pl.col("y").rank("dense"))
    assert list(frame.id3.fit("y").classes) == classes


def test_a_useless_split_gains_exactly_nothing():
    frame = pl.DataFrame({"a": list("xxyy") * 25, "b": list("xyxy") * 25, "y": [0, 1, 1, 0] * 25})
    assert frame.id3.gains("y")["gain"].to_list() == [0, 0]
    assert frame.id3.fit("y").nodes["gain"].drop_nulls().to_list() == [0, 1, 1]
