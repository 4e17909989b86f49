"""`Tree.diff` matches rules by the rows that they let through."""

import itertools
from collections import defaultdict

import polars as pl
import pytest

import polars_id3 as id3
from tests import naive
from tests.tables import PRESETS, random_table


def regions(tree, values):
    """Each leaf's prediction, by the values of each feature that its path lets through."""
    nodes, _ = naive.families(tree)
    allowed = defaultdict(dict)
    for node in nodes[1:]:
        above, feature = allowed[node["parent_id"]], nodes[node["parent_id"]]["feature"]
        left = frozenset(value for value in above.get(feature, values[feature]) if naive.takes(node, value))
        allowed[node["node_id"]] = above | {feature: left}
    return {frozenset(allowed[n["node_id"]].items()): n for n in nodes if n["is_leaf"]}


@pytest.mark.parametrize("algorithm", PRESETS)
@pytest.mark.parametrize("seed", range(3))
def test_against_the_values_that_pass(algorithm, seed):
    frame = random_table(seed, 300, nulls=0.1).drop("x0")
    values = {name: [None, *(f"v{i}" for i in range(5))] for name in ("n0", "n1")} | {
        "x1": [None, *range(-20, 20)]
    }
    trees = [rows.id3.fit("y", algorithm=algorithm) for rows in (frame, frame[6:])]
    trees[1] = trees[1].update(frame.head(100), decay=0)
    old, new = (regions(tree, values) for tree in trees)
    right = {("removed", old[key]["node_id"], None) for key in old.keys() - new.keys()}
    right |= {("added", None, new[key]["node_id"]) for key in new.keys() - old.keys()}
    right |= {
        ("changed", old[key]["node_id"], new[key]["node_id"])
        for key in old.keys() & new.keys()
        if old[key]["prediction"] != new[key]["prediction"]
    }
    assert right
    assert set(trees[0].diff(trees[1]).select("change", "node_id_before", "node_id_after").rows()) == right
    assert trees[0].diff(trees[0]).is_empty()


def test_the_order_of_tests_and_dtypes_do_not_matter():
    cells = [{"a": a, "b": b, "y": f"{a}{b}"} for a, b in itertools.product([1, 3, 5], "uv")]
    frame = pl.DataFrame([cell for cell in cells if cell["b"] == "u"] * 40 + cells)
    other = pl.DataFrame([cell for cell in cells if cell["a"] == 5] * 40 + cells).cast({"a": pl.Float32})
    first, second = frame.id3.fit("y", algorithm="id3"), other.id3.fit("y", algorithm="id3")
    assert (first.nodes["feature"][0], second.nodes["feature"][0]) == ("a", "b")
    assert first.diff(second).is_empty()


def test_the_columns_and_the_direction():
    frame = pl.DataFrame({"x": [1, 3, 5], "y": [1.0, 2.0, 9.0]})
    tree = frame.id3.fit("y", task="regression")
    assert tree.diff(tree.update(frame.with_columns(pl.col("y") + 1e-15))).is_empty()
    later = tree.prune(max_depth=1).update(frame.tail(1).with_columns(y=11.0))
    assert tree.diff(later).drop("node_id_before", "node_id_after").rows() == [
        ("changed", "x > 4", 9, 10, 1, 2),
        ("added", "x <= 4", None, 1.5, None, 2),
        ("removed", "x <= 2", 1, None, 1, None),
        ("removed", "2 < x <= 4", 2, None, 1, None),
    ]
    assert tree.diff(tree).schema == tree.diff(later).schema
    assert tree.prune(max_depth=0).diff(later.prune(max_depth=0))["rule"].to_list() == ["all rows"]
    for other in ("tree", frame.cast(pl.Int64).id3.fit("y")):
        with pytest.raises(id3.ID3Error, match="compare"):
            tree.diff(other)
