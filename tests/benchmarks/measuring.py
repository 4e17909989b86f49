"""Time and peak memory of one piece of work, in a process of its own. Memory is read from Linux's /proc."""

import multiprocessing
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Measure:
    seconds: float
    megabytes: float
    """The most anonymous memory that the first run added to the process."""
    total_megabytes: float
    result: object


def anonymous_megabytes():
    status = Path("/proc/self/status")
    return int(status.read_text().split("RssAnon:")[1].split()[0]) / 1024 if status.exists() else 0.0


def timed(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def best_time(work, patience=2.0, runs=7):
    """The best of several runs, or of as many as start within `patience` seconds."""
    times = [timed(work)[0]]
    while len(times) < runs and sum(times) < patience:
        times.append(timed(work)[0])
    return min(times)


def _measure(prepare, arguments, repeat):
    work = prepare(*arguments)
    peak = [before := anonymous_megabytes()]
    done = threading.Event()

    def watch():
        while not done.wait(0.005):
            peak[0] = max(peak[0], anonymous_megabytes())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        seconds, result = timed(work)
    finally:
        done.set()
        watcher.join()
    if repeat and seconds < 8:
        seconds = min(seconds, best_time(work, patience=3))
    return Measure(seconds, peak[0] - before, peak[0], result)


def measure(prepare, *arguments, repeat=True):
    """`prepare(*arguments)` does the imports and returns the work to time."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measure, prepare, arguments, repeat).result()


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells):
    row(*cells)
    row(*["---"] * len(cells))


def duration(seconds):
    return f"{seconds * 1000:.0f} ms" if seconds < 0.9995 else f"{seconds:.3g} s"
