import polars as pl
import pytest

import polars_id3 as id3
from tests import naive
from tests.tables import AS_IF_LARGE, PRESETS, assert_same_tree, fit_with, predictions, random_table


def noisy(rows=3000):
    """One real cut, at x = 500, under 20% of wrong labels."""
    index = pl.int_range(rows)
    return pl.select(
        x=index % 1000, z=index.hash(1) % 997, y=(index % 1000 >= 500) ^ (index.hash(2) % 5 == 0)
    )


@pytest.mark.parametrize("classes", [0, 3])
@pytest.mark.parametrize("algorithm", ["id3", "cart"])
def test_reduced_error_finds_the_best_subtree(algorithm, classes):
    frame = random_table(1, 400, classes=classes, nulls=0.1)
    train, validation = frame[:250], frame[250:]
    options = {"algorithm": algorithm, "task": "classification" if classes else "regression"}
    tree = train.id3.fit("y", **options)
    nodes, children = naive.families(tree)

    def loss(prediction, rows):
        return sum(row["y"] != prediction if classes else (row["y"] - prediction) ** 2 for row in rows)

    def best(node, rows):
        below = children[node["node_id"]]
        parts = [best(c, [row for row in rows if naive.takes(c, row[node["feature"]])]) for c in below]
        stopped = [row for row in rows if not any(naive.takes(c, row[node["feature"]]) for c in below)]
        kept = (loss(node["prediction"], stopped) + sum(p[0] for p in parts), sum(p[1] for p in parts) or 1)
        return min((loss(node["prediction"], rows), 1), kept)

    least, leaves = best(nodes[0], validation.to_dicts())
    pruned = tree.prune(validation=validation.lazy())
    found = sum(
        loss(p, [row]) for p, row in zip(predictions(validation, pruned), validation.to_dicts(), strict=True)
    )
    assert (found, pruned.n_leaves) == (pytest.approx(least), leaves)
    assert leaves < tree.n_leaves
    assert train.id3.fit("y", prune="reduced_error", validation=validation, **options) == pruned


@pytest.mark.parametrize(
    "options", [{"algorithm": "auto"}, *({"algorithm": a, "prune": "cv"} for a in PRESETS)]
)
def test_cross_validation_prunes_the_noise(options):
    frame = noisy()
    tree = frame.id3.fit("y", **options)
    assert tree.nodes["feature"][0] == "x"
    assert tree.n_leaves <= 3
    if "prune" in options:
        assert frame.id3.fit("y", **tree.settings) == tree


def test_cross_validation_on_repeated_rows():
    frame = pl.DataFrame({"x": list("aaabbb") * 500, "y": list("ppqqqp") * 500})
    assert frame.id3.fit("y", prune="cv").to_dict() == {"x": {"a": "p", "b": "q"}}
    assert frame.group_by("x", "y").len().id3.fit("y", weight="len", prune="cv").n_leaves == 2
    varied = random_table(2, 150, ordered=0, nominal=3)
    assert id3.fit([varied[70:], varied[:70]], "y", prune="cv").nodes.equals(
        varied.id3.fit("y", prune="cv").nodes
    )


def test_auto_for_regression_and_for_one_row():
    frame = noisy().with_columns(pl.col("y").cast(pl.Float64))
    assert 2 <= frame.id3.fit("y", algorithm="auto", task="regression", max_depth=6).n_leaves <= 3
    assert frame.head(1).id3.fit("y", algorithm="auto").n_leaves == 1


@pytest.mark.parametrize("algorithm", PRESETS)
@pytest.mark.parametrize("seed", range(3))
def test_raised_subtrees_are_counted_afresh(algorithm, seed):
    frame = random_table(seed, 250, nulls=0.1, classes=2)
    tree = frame.id3.fit("y", algorithm=algorithm, prune="pessimistic")
    criterion = "gini" if algorithm == "cart" else "gain"
    for node, rows, groups in naive.visit(id3.Tree.from_arrow(tree), frame.to_dicts()):
        assert node["class_counts"] == pytest.approx([naive.class_counts(rows)[c] for c in tree.classes])
        assert node["is_leaf"] or node["gain"] == pytest.approx(naive.gain(rows, groups, criterion), abs=1e-9)
    if seed == 0:
        assert_same_tree(
            fit_with(AS_IF_LARGE, [frame[:99], frame[99:]], "y", algorithm=algorithm, prune="pessimistic"),
            tree,
        )


def test_class_weights_count_in_validation():
    frame = pl.DataFrame({"x": list("aaaabbbb"), "y": list("ppppppqq")})
    assert frame.id3.fit("y", validation=frame).n_leaves == 1
    assert frame.id3.fit("y", validation=frame, class_weight={"q": 2}).n_leaves == 2


def test_lower_confidence_prunes_more():
    frame = random_table(4, 400)
    leaves = [frame.id3.fit("y", algorithm="c45", confidence=c).n_leaves for c in (0.5, 0.001)]
    assert leaves[0] > leaves[1]


def test_prune_by_depth_and_by_merging():
    frame = random_table(5, 300)
    tree = frame.id3.fit("y", algorithm="cart", min_samples_leaf=8)
    before = tree.nodes
    assert tree.prune(max_depth=2) == frame.id3.fit("y", algorithm="cart", min_samples_leaf=8, max_depth=2)
    merged = tree.prune()
    assert merged.n_leaves < tree.n_leaves
    assert predictions(frame, merged) == predictions(frame, tree)
    assert tree.nodes.equals(before)
