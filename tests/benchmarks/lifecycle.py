"""A fitted tree at work: update, diff, groups, loading, and prediction with fractional nulls."""

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

import polars_id3 as id3
from polars_id3.model import walking
from tests.benchmarks.measuring import duration, header, measure, row
from tests.benchmarks.tables import made_up

FILE_ROWS, COPIES = 2_000_000, 20
UPDATES = {
    "cart": ("mixed", 2, 0.0, {"algorithm": "cart", "max_depth": 8}),
    "regression": ("float", 0, 0.0, {"algorithm": "cart", "max_depth": 8, "task": "regression"}),
    "c45, 5% null": ("mixed", 2, 0.05, {"algorithm": "c45", "max_depth": 5}),
}


def with_nulls(frame, share, seed, names):
    draw = np.random.default_rng(seed)
    return frame.with_columns(
        frame[name].set(pl.Series(draw.random(len(frame)) < share), None) for name in names
    )


def many_classes(seed):
    frame = made_up("float", 100_000, seed, features=10, classes=0)
    frame = frame.with_columns(y="class " + (pl.col("y").rank("ordinal") % 100_000 // 100).cast(pl.String))
    tree = frame.head(20_000).id3.fit("y", algorithm="c45", criterion="gain", max_depth=5, prune=None)
    return with_nulls(frame, 0.3, seed, tree.features), tree


def many_branches(seed):
    draw = np.random.default_rng(seed)
    code, age = draw.integers(5000, size=100_000), draw.integers(18, 90, size=100_000)
    is_positive = draw.random(100_000) < draw.random(5000)[code]
    frame = pl.DataFrame({"code": [f"code {each}" for each in code], "age": age, "y": is_positive})
    tree = frame.id3.fit("y", algorithm="c45", criterion="gain", max_depth=3, prune=None)
    return with_nulls(frame, 0.2, seed, ["code"]), tree


def calling(folder, call, copies=1):
    tree, rows = id3.load(folder / "tree"), pl.scan_parquet([folder / "rows"] * copies)

    def drained(plan):
        return lambda: plan.select(pl.last().null_count()).collect(engine="streaming").item()

    if call in ("predict", "predict_proba", "explain"):
        return drained(getattr(rows.id3, call)(tree))
    return {
        "one probability": lambda: drained(rows.id3.predict_proba(tree, positive=tree.classes[0]))(),
        "evaluate": lambda: rows.id3.evaluate(tree).n_samples,
        "update": lambda: tree.update(rows).n_leaves,
    }[call]


def predicting_small(seed, leaves, is_native):
    walking._MOST_NATIVE_NODES = 1000 * is_native
    frame = made_up("float", FILE_ROWS, seed, features=8)
    tree = frame.head(50_000).id3.fit("y", algorithm="cart", max_leaves=leaves)
    return lambda: len(frame.id3.predict(tree))


def comparing(folder):
    before, after = id3.load(folder / "before"), id3.load(folder / "after")
    return lambda: f"{before.n_leaves:,} and {after.n_leaves:,} leaves, {len(before.diff(after)):,} rows"


def refusing(path):
    def load():
        try:
            id3.load(path)
        except id3.ID3Error:
            return f"{path.stat().st_size:,} bytes, refused"

    return load


def report(name, found, note=""):
    row(name, duration(found.seconds), f"{found.total_megabytes:,.0f} MB", note)


def stored(folder, frame, tree):
    frame.write_parquet(folder / "rows")
    tree.save(folder / "tree")


def run(folder, is_wanted, seed, data):
    header("Case", "Time", "Peak memory", "Note")
    for name, (kind, classes, nulls, options) in UPDATES.items():
        if is_wanted(case := f"update {FILE_ROWS * COPIES:,} rows, {name}"):
            frame = made_up(kind, FILE_ROWS, seed, classes=classes)
            frame = with_nulls(frame, nulls, seed, frame.columns[:-1])
            stored(folder, frame, frame.head(100_000).id3.fit("y", **options))
            predict, update = (
                measure(calling, folder, call, COPIES, repeat=False) for call in ("predict", "update")
            )
            report(
                case, update, f"{update.seconds / predict.seconds:.2f}x predict's {duration(predict.seconds)}"
            )
    for name, make, calls in (
        (
            "1,000 classes, 30% null",
            many_classes,
            ["predict", "one probability", "explain", "evaluate", "update"],
        ),
        (
            "5,000 branches, 20% null",
            many_branches,
            ["predict", "predict_proba", "explain", "evaluate", "update"],
        ),
    ):
        if calls := [call for call in calls if is_wanted(f"{name}: {call}")]:
            frame, tree = make(seed)
            stored(folder, frame, tree)
            for call in calls:
                report(
                    f"{name}: {call}",
                    measure(calling, folder, call, repeat=False),
                    f"{len(tree.nodes):,} nodes",
                )
    for leaves in (4, 13, 32):
        if is_wanted(case := f"small tree of {leaves} leaves, native"):
            walked, native = (
                measure(predicting_small, seed, leaves, is_native) for is_native in (False, True)
            )
            report(case, native, f"walking takes {duration(walked.seconds)}")
    if is_wanted("diff"):
        for part, name in enumerate(("before", "after")):
            frame = made_up("mixed", 120_000, seed, features=10, classes=0, part=part)
            frame.id3.fit("y", algorithm="cart", task="regression", max_leaves=100_000).save(folder / name)
        found = measure(comparing, folder, repeat=False)
        report("diff", found, found.result)
    if is_wanted(case := "load one 1 MB string in 8,000 rows"):
        repeated = pa.DictionaryArray.from_arrays(pa.array([0] * 8000, pa.int32()), ["a" * 2**20])
        pq.write_table(
            pa.table({"feature": repeated}), folder / "bomb", compression="zstd", store_schema=False
        )
        found = measure(refusing, folder / "bomb", repeat=False)
        report(case, found, found.result)
