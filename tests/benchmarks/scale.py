"""Fits that must keep within memory: large tables, clusters, many partitions and odd shapes.

Each case runs in a process of its own, which is ended if it takes too much memory or time.
"""

import os
import shutil
import threading
from functools import partial
from pathlib import Path

import polars as pl

import polars_id3 as id3
from tests.benchmarks import odd_shapes
from tests.benchmarks.measuring import (
    StoppedError,
    best_time,
    duration,
    header,
    measure,
    peak_resident_megabytes,
    row,
)
from tests.benchmarks.odd_shapes import LIMIT
from tests.benchmarks.tables import made_up
from tests.storage import spill_files, write_parts

FILE_ROWS = 2_000_000
DISK_BYTES_A_ROW = 130
SHALLOW = {"max_depth": 4}

once = partial(measure, repeat=False)
bounded = partial(once, most_megabytes=3000, most_seconds=3600)


def fitting(files, options, folder):
    def fit():
        most, done = [0], threading.Event()

        def watch():
            while not done.wait(0.2):
                most[0] = max(most[0], 512 * sum(status.st_blocks for status in spill_files(folder)))

        threading.Thread(target=watch, daemon=True).start()
        tree = id3.fit(pl.scan_parquet(files), "y", temp_dir=folder, **options)
        done.set()
        return tree, most[0]

    return fit


def scoring(files, tree, sink):
    return lambda: id3.predict(pl.scan_parquet(files), tree).sink_parquet(sink)


class Tables:
    """Parquet files, each written when it is first asked for."""

    def __init__(self, folder, seed):
        self.folder, self.seed = folder, seed

    def files(self, count, kind="mixed", rows=FILE_ROWS, *, words=0, **shape):
        name = "-".join(map(str, [kind, rows, words, *shape, *shape.values()]))
        paths = [self.folder / f"{name}-{part}.parquet" for part in range(count)]
        for part, path in enumerate(paths):
            if not path.exists():
                frame = made_up(kind, rows, self.seed, part=part, **shape)
                word = pl.format("word {}", pl.int_range(pl.len()).hash(part) % words)
                (frame.with_columns(word=word) if words else frame).write_parquet(path)
        return paths


def larger_than_memory(tables, is_wanted):
    cases = {
        "4M rows": ({"count": 2}, SHALLOW),
        "40M rows": ({"count": 20}, SHALLOW),
        "4M rows, 60 features": ({"count": 2, "features": 60}, SHALLOW),
        "4M rows, 20 classes": ({"count": 2, "classes": 20}, SHALLOW),
        "4M rows, depth 8": ({"count": 2}, {"max_depth": 8}),
        "4M rows, fully grown": ({"count": 2}, {}),
        "4M rows, c45 to depth 2": ({"count": 2}, {"algorithm": "c45", "max_depth": 2}),
        "4M rows, a million words, depth 2": ({"count": 2, "features": 4, "words": 10**6}, {"max_depth": 2}),
    }
    if names := list(filter(is_wanted, cases)):
        header("Table", "Nodes", "Default limit", "Limit of 256 MB", "Peak memory", "Peak disk", "Same tree")
    for name in names:
        paths, options = tables.files(**cases[name][0]), cases[name][1]
        try:
            free = once(fitting, paths, options, tables.folder)
            bound = bounded(fitting, paths, options | {"memory_limit": LIMIT}, tables.folder)
        except StoppedError as error:
            row(name, error, *[""] * 5)
            continue
        tree = bound.result[0]
        row(name, f"{len(tree.nodes):,}", duration(free.seconds), *_figures(bound), tree == free.result[0])
        if name == "40M rows":
            scored = bounded(scoring, paths, tree, tables.folder / "scored.parquet")
            figures = duration(scored.seconds), f"{scored.resident_megabytes:.0f} MB"
            row("Scoring them to a sink", "", "", *figures, "", "")


def _figures(found):
    return duration(found.seconds), f"{found.resident_megabytes:.0f} MB", f"{found.result[1] >> 20:,} MB"


def ten_times_the_rows(tables):
    """The same 20 files once, and then ten times over or as often as the disk allows."""
    paths = tables.files(20)
    rows = len(paths) * FILE_ROWS
    most = min(10, int(0.9 * shutil.disk_usage(tables.folder).free) // (rows * DISK_BYTES_A_ROW))
    header("Under 256 MB", "Time", "Peak memory", "Peak disk", "Time for each row")
    first = None
    for copies in (1, most):
        found = bounded(fitting, paths * copies, SHALLOW | {"memory_limit": LIMIT}, tables.folder)
        each = found.seconds / (rows * copies)
        first = first or each
        row(f"{rows * copies // 10**6}M rows", *_figures(found), f"{each * 1e9:.0f} ns, {each / first:.2f}x")


def fitting_on_workers(files, options):
    """The work gives the tree, the restarts, the most that a worker had resident, and the bytes sent."""
    from distributed import Client, LocalCluster

    def sent():
        """Over the loopback interface, which carries all of a local cluster's traffic."""
        return int(Path("/proc/net/dev").read_text().split("lo:")[1].split()[0])

    threads = {"threads_per_worker": 1, "env": {"POLARS_MAX_THREADS": "1"}}
    cluster = LocalCluster(
        n_workers=2, processes=True, host="127.0.0.1", dashboard_address=None, memory_limit="1GB", **threads
    )
    client = Client(cluster)
    workers = set(client.run(os.getpid).values())

    def fit():
        with cluster, client:
            before = sent()
            tree = id3.fit([pl.scan_parquet(path) for path in files], "y", **options, client=client)
            restarts = len(workers - set(client.run(os.getpid).values()))
            return tree, restarts, max(client.run(peak_resident_megabytes).values()), sent() - before

    return fit


def on_a_cluster(tables, is_wanted):
    floats = {"count": 5, "kind": "floats", "rows": 3_000_000}
    cases = {
        "15M x 20 floats": (floats, SHALLOW),
        "15M x 20 floats, 256 MB": (floats, SHALLOW | {"memory_limit": LIMIT}),
        "4M rows": ({"count": 2}, SHALLOW),
        "12M rows": ({"count": 6}, SHALLOW),
        "4M rows, max_bins=255": ({"count": 2}, SHALLOW | {"max_bins": 255}),
        "12M rows, max_bins=255": ({"count": 6}, SHALLOW | {"max_bins": 255}),
    }
    if names := [name for name in cases if is_wanted(f"cluster: {name}")]:
        header("On two workers of 1 GB", "Time", "A worker's peak", "Traffic", "Restarts", "Same tree")
    for name in names:
        paths, options = tables.files(**cases[name][0]), cases[name][1]
        expected = once(fitting, paths, options, tables.folder).result[0]
        found = bounded(fitting_on_workers, paths, options, most_seconds=600)
        tree, restarts, peak, sent = found.result
        row(name, duration(found.seconds), f"{peak:.0f} MB", f"{sent >> 20} MB", restarts, tree == expected)


def timing_partitions(folder, seed):
    frame = made_up("mixed", 10_000, seed, features=6)
    frames, pattern = list(frame.iter_slices(20)), folder / "tiny" / "*.parquet"
    pattern.parent.mkdir()
    write_parts(made_up("mixed", 100_000, seed, features=6), pattern.parent, 5000)
    cases = {
        "10,000 rows as 500 frames": (lambda: frames, lambda: frame),
        "5,000 files of 20 rows": (lambda: id3.scan_partitions(pattern), lambda: pl.scan_parquet(pattern)),
    }

    def seconds(source):
        return best_time(lambda: id3.fit(source(), "y", **SHALLOW))

    return lambda: {name: list(map(seconds, sources)) for name, sources in cases.items()}


def small_partitions(tables):
    header("Small partitions", "As partitions", "As one frame or glob", "Ratio")
    for name, (apart, whole) in bounded(timing_partitions, tables.folder, tables.seed).result.items():
        row(name, duration(apart), duration(whole), f"{apart / whole:.1f}x")


def run(folder, is_wanted, seed, data):
    tables = Tables(folder, seed)
    sections = [
        (True, partial(larger_than_memory, tables, lambda name: is_wanted(f"spilled: {name}"))),
        (True, partial(on_a_cluster, tables, is_wanted)),
        (is_wanted("small partitions"), partial(small_partitions, tables)),
        (True, partial(odd_shapes.hard_cases, is_wanted, seed)),
        (is_wanted("sweep"), partial(odd_shapes.sweep, seed)),
        (is_wanted("400M"), partial(ten_times_the_rows, tables)),
    ]
    for is_chosen, section in sections:
        if is_chosen:
            try:
                section()
            except StoppedError as error:
                print(error)
            print()
