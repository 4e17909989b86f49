"""`gains`, `candidates` and the measure expressions: their time, and the memory that they add."""

import polars as pl

import polars_id3  # noqa: F401  (registers .id3)
from tests.benchmarks.measuring import duration, header, measure, row
from tests.benchmarks.tables import made_up

ROWS = 2_000_000
FITS = {
    "2M text, ID3 to depth 4": ("text", {"max_depth": 4}),
    "2M floats, CART to depth 8": ("floats", {"algorithm": "cart", "max_depth": 8}),
    "2M mixed, CART to depth 8": ("mixed", {"algorithm": "cart", "max_depth": 8}),
    "2M mixed, C4.5 to depth 4": ("mixed", {"algorithm": "c45", "max_depth": 4}),
}


def scanned_gains(paths, options):
    return lambda: len(pl.scan_parquet(paths).id3.gains("y", **options).collect())


def loaded_gains(kind, seed):
    frame = made_up(kind, ROWS, seed)
    return lambda: len(frame.id3.gains("y"))


def streamed_gain(path):
    return lambda: pl.scan_parquet(path).select(pl.col("y").id3.gain("x")).collect(engine="streaming").item()


def fit_or_candidates(name, seed, is_fit):
    kind, options = FITS[name]
    frame = made_up(kind, ROWS, seed)
    if is_fit:
        return lambda: frame.id3.fit("y", **options).n_leaves
    tree = frame.id3.fit("y", **options)
    return lambda: len(frame.id3.candidates(tree))


def run(folder, is_wanted, seed, data):
    text, pairs, index = folder / "text.parquet", folder / "pairs.parquet", pl.int_range(10 * ROWS).hash(seed)
    cases = {
        "gains, 2M text from parquet": (scanned_gains, [text], {}),
        "gains, 2M text from parquet, by the grower": (scanned_gains, [text], {"memory_limit": 1 << 30}),
        "gains, 20M text from parquet": (scanned_gains, [text] * 10, {}),
        "gains, 2M text in memory": (loaded_gains, "text", seed),
        "gains, 2M floats in memory": (loaded_gains, "floats", seed),
        "gain expression, 20M rows of 30 pairs": (streamed_gain, pairs),
    }
    cases = {name: case for name, case in cases.items() if is_wanted(name)}
    if cases:
        made_up("text", ROWS, seed).write_parquet(text)
        pl.select(x=pl.format("value {}", index % 10), y=index // 10 % 3).write_parquet(pairs)
        header("Case", "Time", "Memory added", "Peak memory")
    for name, case in cases.items():
        found = measure(*case)
        row(name, duration(found.seconds), f"{found.megabytes:.0f} MB", f"{found.total_megabytes:.0f} MB")
    print()
    header("candidates", "Fit", "candidates", "Ratio")
    for name in FITS:
        if is_wanted(f"candidates, {name}"):
            fit, report = (measure(fit_or_candidates, name, seed, is_fit).seconds for is_fit in (True, False))
            row(name, duration(fit), duration(report), f"{report / fit:.1f}x")
