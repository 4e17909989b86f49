"""Fits and scoring on tables larger than their memory limit, and what a cluster sends."""

import os
import threading
from pathlib import Path

import polars as pl

import polars_id3 as id3
from tests.benchmarks.measuring import duration, header, measure, row, timed
from tests.benchmarks.tables import made_up

LIMIT = 256 << 20
FILE_ROWS = 2_000_000


def fitting(files, options, folder):
    def fit():
        most, done = [0], threading.Event()

        def watch():
            while not done.wait(0.2):
                most[0] = max(most[0], _size_of(folder))

        threading.Thread(target=watch, daemon=True).start()
        tree = id3.fit(pl.scan_parquet(files), "y", temp_dir=folder, **options)
        done.set()
        return tree, most[0]

    return fit


def _size_of(folder):
    total = 0
    for path in Path(folder).glob("polars-id3-*/*"):
        try:
            total += path.stat().st_size
        except FileNotFoundError:
            continue
    return total


def scoring(files, tree, sink):
    return lambda: id3.predict(pl.scan_parquet(files), tree).sink_parquet(sink)


def run(folder, is_wanted, seed, data):
    def files(name, count, make):
        paths = [folder / f"{name}-{part}.parquet" for part in range(count)]
        for part, path in enumerate(paths):
            if not path.exists():
                make(part).write_parquet(path)
        return paths

    def mixed(count, **shape):
        return files(
            f"mixed{shape}", count, lambda part: made_up("mixed", FILE_ROWS, seed, part=part, **shape)
        )

    def with_words(part):
        word = pl.format("word {}", pl.int_range(pl.len()).hash(part) % 1_000_000)
        return made_up("mixed", FILE_ROWS, seed, part=part, features=4).with_columns(word=word)

    cases = {
        "4M rows": (lambda: mixed(2), {"max_depth": 4}),
        "40M rows": (lambda: mixed(20), {"max_depth": 4}),
        "4M rows, 60 features": (lambda: mixed(2, features=60), {"max_depth": 4}),
        "4M rows, 20 classes": (lambda: mixed(2, classes=20), {"max_depth": 4}),
        "4M rows, depth 8": (lambda: mixed(2), {"max_depth": 8}),
        "4M rows, fully grown": (lambda: mixed(2), {}),
        "4M rows, c45 to depth 2": (lambda: mixed(2), {"algorithm": "c45", "max_depth": 2}),
        "4M rows, a million words, depth 2": (lambda: files("words", 2, with_words), {"max_depth": 2}),
    }
    header("Table", "Nodes", "In memory", "Limit of 256 MB", "Peak memory", "Peak disk", "Same tree")
    for name in filter(is_wanted, cases):
        paths, options = cases[name][0](), cases[name][1]
        free = measure(fitting, paths, options, folder, repeat=False)
        # Writing to disk is the noisiest part, so the sizes that are compared get two runs.
        runs = [
            measure(fitting, paths, options | {"memory_limit": LIMIT}, folder, repeat=False)
            for _ in range(1 if "," in name else 2)
        ]
        bound = min(runs, key=lambda found: found.seconds)
        (tree, disk), memory = bound.result, f"{max(found.total_megabytes for found in runs):.0f} MB"
        times = duration(free.seconds), duration(bound.seconds)
        row(name, f"{len(tree.nodes):,}", *times, memory, f"{disk >> 20:,} MB", tree == free.result[0])
        if name == "40M rows":
            scored = measure(scoring, paths, tree, folder / "scored.parquet", repeat=False)
            row(
                "Scoring them to a sink",
                "",
                "",
                duration(scored.seconds),
                f"{scored.total_megabytes:.0f} MB",
                "",
                "",
            )
    if is_wanted("cluster"):
        _on_a_cluster(mixed)


def _on_a_cluster(mixed):
    from distributed import Client, LocalCluster

    def sent():
        """Bytes over the loopback interface, which carries all of a local cluster's traffic."""
        return int(Path("/proc/net/dev").read_text().split("lo:")[1].split()[0])

    print()
    header("On two workers of one thread", "Time", "Traffic")
    options = {"n_workers": 2, "threads_per_worker": 1, "env": os.environ | {"POLARS_MAX_THREADS": "1"}}
    with (
        LocalCluster(host="127.0.0.1", dashboard_address=None, **options) as cluster,
        Client(cluster) as client,
    ):
        for count, depth, bins in ((2, 4, None), (6, 4, None), (2, 4, 255), (6, 4, 255)):
            scans, before = [pl.scan_parquet(path) for path in mixed(count)], sent()
            seconds, _ = timed(lambda: id3.fit(scans, "y", max_depth=depth, max_bins=bins, client=client))  # noqa: B023
            row(f"{2 * count}M rows, max_bins={bins}", duration(seconds), f"{(sent() - before) >> 20} MB")
