import polars as pl

from tests.tables import random_table


def test_cross_validation_by_a_column():
    frame = random_table(2, 200).with_columns(part=pl.int_range(200) % 3)
    scores = (
        frame.lazy()
        .id3.cross_validate("y", folds="part", algorithm="cart", features=pl.selectors.numeric())
        .collect()
    )
    for fold, accuracy, leaves in scores.select("fold", "accuracy", "n_leaves").rows():
        tree = frame.filter(pl.col("part") != fold).id3.fit("y", algorithm="cart", features=["x0", "x1"])
        assert (accuracy, leaves) == (frame.filter(part=fold).id3.evaluate(tree).accuracy, tree.n_leaves)
    assert len(scores) == 3


def test_cross_validation_is_stratified_and_seeded():
    frame = pl.DataFrame({"x": [0] * 100, "y": list("p" * 80 + "q" * 20)})
    assert frame.id3.cross_validate("y").select("accuracy", "n_samples").rows() == [(0.8, 20)] * 5
    varied = random_table(3, classes=0)
    runs = [varied.id3.cross_validate("y", task="regression", max_depth=2, seed=seed) for seed in (1, 1, 2)]
    assert runs[0].equals(runs[1])
    assert not runs[0].equals(runs[2])
