"""Small tables that are hard on memory, for the scale suite: fixed ones, and a seeded sweep."""

import random
import warnings
from collections import Counter

import numpy as np
import polars as pl

import polars_id3 as id3
from tests.benchmarks.measuring import StoppedError, duration, header, measure, row

LIMIT = 256 << 20
PROMISED_MEGABYTES = 1024
ALGORITHMS = ("id3", "c45", "cart", "auto")


def shaped(seed, rows, *, text=0, values=12, numbers=0, nulls=0.0, classes=2):
    """A table whose first features say the most about y."""
    draw = np.random.default_rng(seed)
    columns, signal = {}, draw.normal(size=rows)
    words = pl.Series([f"v{code}x" for code in range(values)])
    for index in range(max(text, numbers)):
        if index < text:
            codes = draw.integers(values, size=rows)
            columns[f"t{index}"] = words.gather(codes)
            signal += 0.8**index * draw.normal(size=values)[codes]
        if index < numbers:
            columns[f"x{index}"] = draw.normal(size=rows)
            signal += 0.8**index * columns[f"x{index}"]
    frame = pl.DataFrame(columns)
    frame = frame.with_columns(each.set(pl.Series(draw.random(rows) < nulls), None) for each in frame)
    return frame.with_columns(y=signal.argsort().argsort() * classes // rows)


def code_with_nulls(seed):
    age = pl.int_range(pl.len()).hash(seed) % 70 + 18
    return shaped(seed, 100_000, text=1, values=5000, nulls=0.2).with_columns(age=age)


def half_null(seed):
    return shaped(seed, 100_000, text=12, nulls=0.5)


def many_classes(seed):
    return shaped(seed, 50_000, text=2, numbers=3, classes=1000)


def staircase(seed, rows):
    """Labels that alternate along one number, so that each split peels off few rows."""
    return pl.select(x=pl.int_range(rows).shuffle(seed)).with_columns(y=pl.col("x") // (rows // 200) % 2)


HARD_CASES = {
    "a 5,000-value code with 20% nulls, c45": (code_with_nulls, {"algorithm": "c45"}),
    "a 5,000-value code with 20% nulls, auto": (code_with_nulls, {"algorithm": "auto"}),
    "12 half-null text columns, c45, 256 MB": (half_null, {"algorithm": "c45", "memory_limit": LIMIT}),
    "1,000 classes, 256 MB": (many_classes, {"memory_limit": LIMIT}),
    "1,000 classes, cart, 256 MB": (many_classes, {"algorithm": "cart", "memory_limit": LIMIT}),
}


def fitting(make, arguments, shape, options):
    frame = make(*arguments, **shape)
    warnings.simplefilter("ignore", id3.ID3Warning)

    def fit():
        nodes = id3.fit(frame, "y", task="classification", **options).nodes
        return len(nodes), nodes.estimated_size("mb")

    return fit


def outcome(name, job, seconds):
    """Print a row for one fit, and say how it ended."""
    try:
        found = measure(
            fitting, *job, repeat=False, most_megabytes=3 * PROMISED_MEGABYTES, most_seconds=seconds
        )
    except id3.ID3Error as error:
        row(name, "", "", "", "", f"refused: {error}")
        return "refused by name"
    except Exception as error:
        row(name, "", "", "", "", error if isinstance(error, StoppedError) else repr(error))
        return "failed"
    (nodes, size), peak = found.result, found.resident_megabytes
    is_kept = peak < PROMISED_MEGABYTES
    verdict = "under 1 GB" if is_kept else f"over 1 GB, {peak - size:.0f} MB beyond the tree"
    row(name, f"{nodes:,}", f"{size:.0f} MB", duration(found.seconds), f"{peak:.0f} MB", verdict)
    return verdict if is_kept else "failed"


def _header(title):
    header(title, "Nodes", "Tree", "Time", "Peak memory", "Outcome")


def hard_cases(is_wanted, seed):
    for index, name in enumerate(name for name in HARD_CASES if is_wanted(f"hard cases: {name}")):
        if not index:
            _header("Hard case")
        make, options = HARD_CASES[name]
        outcome(name, (make, (seed,), {}, options), seconds=600)


def _drawn(draw):
    """One shape of each kind."""
    pick = draw.choice
    nulls = pick([0.0, 0.1, 0.3])
    yield "many values", shaped, 40_000, {"text": 2, "values": pick([1000, 3000, 10_000]), "nulls": nulls}
    yield "many classes", shaped, 10_000, {"text": 2, "numbers": 1, "classes": pick([200, 500, 1000])}
    yield "mostly null", shaped, 20_000, {"text": pick([4, 8]), "numbers": 2, "nulls": pick([0.7, 0.9])}
    yield "wide", shaped, 1000, {"text": pick([100, 500]), "numbers": pick([100, 500]), "nulls": nulls / 2}
    yield "deep", staircase, pick([2000, 5000]), {}


def sweep(seed, rounds=1):
    _header("Odd shape, under 256 MB")
    draw, endings = random.Random(seed), Counter()
    for algorithm in ALGORITHMS * rounds:
        for kind, make, rows, shape in _drawn(draw):
            arguments = (draw.randrange(1000), rows)
            name = f"{kind}: {make.__name__}{arguments} {shape or ''}, {algorithm}"
            options = {"algorithm": algorithm, "memory_limit": LIMIT}
            endings[outcome(name, (make, arguments, shape, options), seconds=120)] += 1
    counts = (f"{endings[ending]} {ending}" for ending in ("under 1 GB", "refused by name", "failed"))
    print(f"\nOf {endings.total()} fits: {', '.join(counts)}.")
