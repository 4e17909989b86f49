"""Each report against `predict`, and how often the drift gate fires on the flights."""

import polars as pl

import polars_id3 as id3
from tests.benchmarks.lifecycle import COPIES, FILE_ROWS, UPDATES, stored, with_nulls
from tests.benchmarks.measuring import duration, header, measure, row
from tests.benchmarks.tables import made_up, public

TREES = UPDATES | {"26 classes, id3": ("text", 26, 0.0, {"max_depth": 4})}
GATE = (pl.col("p_value") < 0.01 / pl.len()) & (pl.col("psi") > 0.01)
FLIGHT_FEATURES = ["month", "carrier", "origin", "dest", "sched_dep_time", "distance", "tailnum"]
FLIGHT_TREES = {
    "id3 to depth 3": {"max_depth": 3, "features": FLIGHT_FEATURES[:-1]},
    "id3 with tailnum": {"max_depth": 3, "features": FLIGHT_FEATURES},
    "c45": {"algorithm": "c45", "features": FLIGHT_FEATURES[:-1]},
    "cart, 40 leaves": {"algorithm": "cart", "max_leaves": 40, "features": FLIGHT_FEATURES[:-1]},
    "cart to depth 12, with tailnum": {"algorithm": "cart", "max_depth": 12, "features": FLIGHT_FEATURES},
}


def reports(rows, tree):
    """Each gives a LazyFrame or a finished report."""
    positive = tree.classes[-1] if tree.classes else None
    probability = {"predict_proba(positive=)": lambda: rows.id3.predict_proba(tree, positive=positive)}
    return (probability if tree.classes else {}) | {
        "predict": lambda: rows.id3.predict(tree),
        "evaluate": lambda: rows.id3.evaluate(tree),
        "evaluate(by=)": lambda: rows.id3.evaluate(tree, by="shop"),
        "evaluate(by=text)": lambda: rows.id3.evaluate(tree, by="town"),
        "segments": lambda: rows.id3.segments(tree, positive=positive),
        "segments(by=, weight=)": lambda: rows.id3.segments(tree, positive=positive, by="shop", weight="w"),
        "explain(reasons=3)": lambda: rows.id3.explain(tree, reasons=3),
        "drift": lambda: rows.id3.drift(tree),
        "drift(by=)": lambda: rows.id3.drift(tree, by="shop"),
    }


def in_memory(folder, name):
    work = reports(pl.read_parquet(folder / "rows"), id3.load(folder / "tree"))[name]
    return lambda: work() is None


def streamed(folder, name):
    plan = reports(pl.scan_parquet([folder / "rows"] * COPIES), id3.load(folder / "tree"))[name]()
    return lambda: plan.select(pl.last().null_count()).collect(engine="streaming").item()


def against_predict(title, prepare, folder, names, repeat):
    predict = measure(prepare, folder, "predict", repeat=repeat).seconds
    for name in names:
        found = measure(prepare, folder, name, repeat=repeat)
        times = duration(found.seconds), duration(predict), f"{found.seconds / predict:.1f}x"
        row(title, name, *times, f"{found.total_megabytes:,.0f} MB")


def alarms(rows, tree, seed):
    halves = (rows.sample(fraction=0.5, seed=seed + index) for index in range(100))
    return sum(half.id3.drift(tree).select(GATE.any()).item() for half in halves)


def run(folder, is_wanted, seed, data):
    header("Tree", "Call", "Time", "predict", "Ratio", "Peak memory")
    for title, (kind, classes, nulls, options) in TREES.items():
        frame, index = made_up(kind, FILE_ROWS, seed, classes=classes), pl.int_range(pl.len())
        frame = with_nulls(frame, nulls, seed, frame.columns[:-1])
        tree = frame.head(100_000).id3.fit("y", **options)
        frame = frame.with_columns(shop=index.hash(1) % 10, w=(index.hash(2) % 1000 + 1) / 500)
        stored(folder, frame.with_columns(town=pl.format("town {}", "shop")), tree)
        title = f"{title}, {tree.n_leaves:,} leaves"
        if names := [
            name for name in reports(frame, tree) if name != "predict" and is_wanted(f"2M {title} {name}")
        ]:
            against_predict(f"{title}; 2M rows in memory", in_memory, folder, names, True)
        if is_wanted(f"40M {title} drift"):
            against_predict(f"{title}; 40M rows scanned", streamed, folder, ["drift"], False)
    print()
    header("Tree of half the flights", "Splits", "Alarms in 100 halves of its own rows", "Of the other rows")
    for title, options in FLIGHT_TREES.items():
        if is_wanted(f"gate {title}"):
            flights = (
                public(data, "flights")
                .select(*FLIGHT_FEATURES, "y")
                .sample(fraction=1, shuffle=True, seed=seed)
            )
            fitted, other = flights[: len(flights) // 2], flights[len(flights) // 2 :]
            tree = fitted.id3.fit("y", **options)
            row(title, len(tree.nodes) - tree.n_leaves, alarms(fitted, tree, seed), alarms(other, tree, seed))
