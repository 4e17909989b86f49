"""Exact CART to depth 8 on tables of awkward shapes, beside LightGBM's bucketed tree."""

import polars as pl

from tests.benchmarks import contenders
from tests.benchmarks.measuring import best_time, duration, header, row
from tests.benchmarks.tables import made_up

ROWS = 1_000_000
FEATURE, NUMBERS, INDEX = pl.col("^f.*$"), pl.col(pl.Float64).exclude("y"), pl.int_range(pl.len())


def with_zipf_words(frame):
    rank = (1000 ** (INDEX.hash(1) % 1000 / 1000)).cast(pl.Int32)
    return frame.with_columns(pl.format("{} {}", name, rank).alias(name) for name in ("f4", "f10"))


def with_nulls(frame):
    names = frame.select(FEATURE).columns
    return frame.with_columns(pl.when(INDEX.hash(i) % 5 > 0).then(name) for i, name in enumerate(names))


SHAPES = {
    "plain": lambda frame: frame,
    "long tails": lambda frame: frame.with_columns((NUMBERS * 3).exp()),
    "mostly zeros": lambda frame: frame.with_columns((NUMBERS - 1).clip(lower_bound=0.0)),
    "whole numbers": lambda frame: frame.with_columns((NUMBERS * 1000).cast(pl.Int64)),
    "skewed words": with_zipf_words,
    "20% null": with_nulls,
    "sorted by a feature": lambda frame: frame.sort("f1"),
    "sorted by the target": lambda frame: frame.sort("y"),
}
TARGETS = {
    "two classes": pl.col("y") > 0,
    "a quantity": pl.col("y"),
}
ODD_TARGETS = {
    "one positive in 500": pl.col("y") > pl.col("y").quantile(0.998),
    "a weak signal": (pl.col("y") * 0.02 + 0.5) * 1000 > INDEX.hash(7) % 1000,
    "noise for a target": INDEX.hash(7) % 2 == 0,
    "a long-tailed quantity": pl.col("y").exp(),
}


def tables(seed):
    """Each name, with a function that makes its table."""
    for kind, target in TARGETS.items():
        for name, shape in SHAPES.items():
            yield (
                f"{name}, {kind}",
                lambda s=shape, y=target: s(made_up("mixed", ROWS, seed, classes=0)).with_columns(y=y),
            )
        yield (
            f"1,000 features of 50,000 rows, {kind}",
            lambda y=target: made_up("mixed", ROWS // 20, seed, features=1000, classes=0).with_columns(y=y),
        )
    yield "five words in 4M rows, two classes", lambda: made_up("text", 4 * ROWS, seed, features=5)
    for name, target in ODD_TARGETS.items():
        yield name, lambda y=target: made_up("mixed", ROWS, seed, classes=0).with_columns(y=y)


def run(folder, is_wanted, seed, data):
    header("1M mixed", "polars_id3", "LightGBM", "Its time over ours")
    for name, make in tables(seed):
        if is_wanted(name):
            (frame := make()).write_parquet(path := folder / "rows")
            task = "regression" if frame["y"].dtype.is_float() else "classification"
            ours = best_time(
                contenders.ours(path, {"algorithm": "cart", "max_depth": 8, "task": task}), runs=3
            )
            theirs = min(best_time(contenders.lightgbm(path, 8, way), runs=2) for way in ("fortran", "arrow"))
            row(name, duration(ours), duration(theirs), f"{theirs / ours:.2f}x")
