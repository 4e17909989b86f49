"""The ways of saving time that large tables switch on must change no tree and no prediction."""

from dataclasses import replace

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from polars_id3.training.counting import counts, packed_keys, presorted, subtraction
from polars_id3.training.counting.blocks import Method
from polars_id3.training.encoding.shard import Shard
from polars_id3.training.ranking import candidates
from polars_id3.training.routing import levels, steps
from polars_id3.training.spec.options import Options
from polars_id3.training.spec.switches import Switches
from polars_id3.training.splitting import multiway
from tests.tables import AS_IF_LARGE, PRESETS, assert_same_tree, fit_with, random_table

NEVER = 1 << 60
PLAIN = Switches(
    rows_for_dense_tables=NEVER,
    rows_to_presort=NEVER,
    entries_for_running_sums=NEVER,
    candidates_to_thin=NEVER,
    rows_to_look_up_words=NEVER,
)
"""Every value ranked, every table sorted, and every multiway split scored by the lazy aggregations."""
EAGER = Switches(
    batch_rows=300,
    rows_to_look_up_words=0,
    rows_for_dense_tables=0,
    entries_a_block=2500,
    cells_worth_a_block=0,
    rows_to_bundle=0,
    cells_for_value_lists=0,
    rows_to_presort=0,
    values_to_presort=0,
    rows_a_node_to_presort=0,
    rows_to_subtract=0,
    rows_a_subtracted_key=0,
    entries_for_running_sums=0,
    candidates_to_thin=0,
    classes_to_set_aside=0,
)
BUCKETS = replace(
    EAGER,
    most_ranks=20,
    buckets=15,
    lone_shard_buckets=15,
    rows_a_node_to_rank=0,
    cells_for_value_lists=NEVER,
)


@pytest.mark.parametrize("algorithm", PRESETS)
@pytest.mark.parametrize(
    ("classes", "nulls", "weights", "more"),
    [
        (2, 0, None, {}),
        (2, 0.1, None, {"class_weight": "balanced", "min_samples_leaf": 3, "monotone": {"x0": 1}}),
        (3, 0.1, None, {"nominal_split": "multiway"}),
        (7, 0, None, {}),
        (2, 0, "whole", {}),
        (4, 0.1, "float", {"min_samples_leaf": 2}),
        (0, 0.1, None, {}),
    ],
)
def test_shortcuts_change_nothing(algorithm, classes, nulls, weights, more):
    frame = random_table(classes, 1000, nominal=4, ordered=4, classes=classes, nulls=nulls, weights=weights)
    task = "classification" if classes else "regression"
    options = {"algorithm": algorithm, "task": task, "weight": weights and "w", "max_depth": 7, "prune": None}
    expected = fit_with(PLAIN, frame, **options, **more)
    for switches in (EAGER, BUCKETS):
        assert_same_tree(fit_with(switches, frame, **options, **more), expected)


@pytest.mark.parametrize("weights", [None, "float"])
@pytest.mark.parametrize(
    "target", [(pl.col("y") * 2).exp(), pl.col("y") + 1e9 * (pl.col("x0") > 0), pl.col("y").sign()]
)
def test_bounds_hold_for_skewed_quantities(target, weights):
    frame = random_table(1, 3000, nominal=1, ordered=5, classes=0, weights=weights).with_columns(y=target)
    options = {"algorithm": "cart", "task": "regression", "weight": weights and "w", "max_depth": 6}
    assert_same_tree(fit_with(BUCKETS, frame, **options), fit_with(PLAIN, frame, **options))


@pytest.mark.parametrize("algorithm", ["cart", "c45"])
@pytest.mark.parametrize("missing", ["learned", "fractional"])
@pytest.mark.parametrize(
    ("dtype", "common"),
    [
        (pl.Float64, -0.0),
        (pl.Float64, -float("inf")),
        (pl.Float64, float("inf")),
        (pl.Float32, 0),
        (pl.Float32, 130.7),
        (pl.Int8, -128),
        (pl.UInt64, 0),
        (pl.Int64, 120),
        (pl.Decimal(5, 2), -999.99),
    ],
)
def test_a_common_value_needs_no_opening(dtype, common, missing, algorithm, monkeypatch):
    frame = random_table(8, 1500, nominal=1, ordered=3, nulls=0.03)
    spread = (pl.col("x0") * 12 + 60).clip(0, 127) * (1 if dtype == pl.Int8 else 2)
    is_common = (pl.col("x2") > -0.3) | (pl.col("y") == "c0")
    frame = frame.with_columns(x0=pl.when(is_common).then(float(common)).otherwise(spread).cast(dtype)).drop(
        "x2"
    )
    options = {"algorithm": algorithm, "missing": missing, "max_depth": 5, "features": ["x0", "n0"]}
    expected, fetched, keys_of = fit_with(PLAIN, frame, **options), [], Shard.order_keys
    monkeypatch.setattr(
        Shard, "order_keys", lambda it, feature, row: fetched.append(len(row)) or keys_of(it, feature, row)
    )
    assert_same_tree(fit_with(BUCKETS, frame, **options), expected)
    assert algorithm == "c45" or 0 < fetched[0] < len(frame) / 2  # C4.5 ranks a lone shard
    assert_same_tree(fit_with(AS_IF_LARGE, frame, **options, memory_limit=50_000), expected)


@pytest.mark.parametrize("buckets", [64, 101])
@pytest.mark.parametrize("missing", ["branch", "learned", "fractional"])
@pytest.mark.parametrize(("classes", "weights"), [(2, None), (6, "float"), (0, None)])
def test_candidates_are_the_same_from_buckets_that_widen(classes, weights, missing, buckets, monkeypatch):
    frame = random_table(5, 3000, ordered=3, classes=classes, nulls=0.05, weights=weights)
    task, weight = "classification" if classes else "regression", weights and "w"
    table = frame.id3.fit(
        "y", algorithm="cart", task=task, weight=weight, missing=missing, max_depth=5
    )._table
    depths, widen = set(), levels.Frontier.in_wider_buckets
    monkeypatch.setattr(
        levels.Frontier, "in_wider_buckets", lambda it, some: depths.add(it.depth) or widen(it, some)
    )
    monkeypatch.setattr(candidates, "_BUCKETS_A_ROOT", 1)

    def found(switches):
        options = Options(weight=weight, switches=switches)
        source, roles = candidates.prepared(frame, table, options)
        return candidates.candidates_table(source, table, roles, options)

    assert_frame_equal(found(replace(BUCKETS, fine_buckets=buckets)), found(PLAIN), abs_tol=1e-9)
    assert max(depths) > 0


def test_those_switches_reach_the_shortcuts(monkeypatch):
    taken = set()

    def watch(owner, name, describe=None):
        original = getattr(owner, name)

        def watched(*arguments):
            taken.add(describe(*arguments) if describe else name)
            return original(*arguments)

        monkeypatch.setattr(owner, name, watched)

    watch(counts.Counts, "_entries", lambda counts, block, counted: block.method)
    watch(
        presorted.PresortedLevel,
        "_sort",
        lambda level, feature, block: feature in level._inherited and "kept",
    )
    watch(subtraction.Subtraction, "_completed")
    watch(packed_keys._Counter, "_count_bundled")
    watch(multiway, "_by_aggregation")
    watch(steps.TakeBranch, "branches", lambda step, split, code, *settle: not settle and "recalled")
    watch(multiway, "_by_running_sums")
    frame = random_table(2, 1000, nominal=4, ordered=4, classes=2)
    fit_with(PLAIN, frame)
    assert taken == {False, Method.SORTED_KEYS, "_by_aggregation"}
    taken.clear()
    for switches in (EAGER, BUCKETS):
        fit_with(switches, frame, algorithm="cart")
    fit_with(EAGER, frame, max_depth=1)
    assert taken | {False, Method.SORTED_KEYS} == {
        False,
        *Method,
        "kept",
        "recalled",
        "_completed",
        "_count_bundled",
        "_by_running_sums",
    }


@pytest.mark.parametrize("words", [255, 256, 257, 700])
@pytest.mark.parametrize("kind", [pl.DataFrame, pl.LazyFrame])
def test_a_word_list_may_outgrow_a_byte_in_any_batch(words, kind):
    values = [None if row % 11 == 0 else f"w{row * words // 2000}" for row in range(2000)]
    frame = kind({"x": values, "y": [int(value[1:]) % 3 if value else 0 for value in values]})
    tree = fit_with(EAGER, frame)
    assert tree.to_dict() == {"x": {value: int(value[1:]) % 3 if value else 0 for value in values}}


def test_a_useless_split_gains_exactly_nothing():
    frame = pl.DataFrame({"a": list("xxyy") * 25, "b": list("xyxy") * 25, "y": [0, 1, 1, 0] * 25})
    assert frame.id3.gains("y")["gain"].to_list() == [0, 0]
    assert frame.id3.fit("y").nodes["gain"].drop_nulls().to_list() == [0, 1, 1]


@pytest.mark.parametrize(
    "options",
    [
        {"max_leaves": 40, "algorithm": "cart"},
        {"max_depth": 4, "algorithm": "c45", "weight": "w"},
        {"max_depth": 3, "algorithm": "cart", "lookahead": 4},
        {"max_depth": 4, "by": "x0", "class_weight": "balanced"},
        {"memory_limit": 1 << 20},
    ],
)
def test_counts_of_many_classes_come_back_to_their_nodes(options):
    frame = random_table(3, 3000, nominal=3, ordered=3, classes=70, nulls=0.1, weights="whole")
    aside, in_place = (
        fit_with(Switches(classes_to_set_aside=classes), frame, task="classification", **options)
        for classes in (0, NEVER)
    )
    assert aside.n_leaves > 1 and aside == in_place
