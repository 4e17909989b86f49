"""Time and peak memory of one piece of work, in a process of its own. Memory is read from Linux's /proc."""

import multiprocessing
import threading
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil


class StoppedError(Exception):
    """The work took too much memory or time."""


@dataclass
class Measure:
    seconds: float
    megabytes: float
    """The most anonymous memory that the first run added to the process."""
    total_megabytes: float
    result: object
    resident_megabytes: float
    """The most that the process ever had resident: its libraries and mapped files too."""


def _status_megabytes(field):
    status = Path("/proc/self/status")
    return int(status.read_text().split(f"{field}:")[1].split()[0]) / 1024 if status.exists() else 0.0


def anonymous_megabytes():
    return _status_megabytes("RssAnon")


def peak_resident_megabytes():
    return _status_megabytes("VmHWM")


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
    return Measure(seconds, peak[0] - before, peak[0], result, peak_resident_megabytes())


def _report(pipe, *job):
    try:
        pipe.send(_measure(*job))
    except Exception as error:
        error.add_note(traceback.format_exc())
        pipe.send(error)


def measure(prepare, *arguments, repeat=True, most_megabytes=12_000, most_seconds=1800):
    """`prepare(*arguments)` does the imports and returns the work to time.

    Past either limit, the process and those that it started are ended, and StoppedError is raised.
    """
    context = multiprocessing.get_context("spawn")
    answers, pipe = context.Pipe(duplex=False)
    child = context.Process(target=_report, args=(pipe, prepare, arguments, repeat))
    child.start()
    pipe.close()
    watched = psutil.Process(child.pid)
    try:
        _watch(watched, answers, most_megabytes, most_seconds)
        answer = answers.recv()
        child.join(10)
    except EOFError:
        raise StoppedError("the process died") from None
    finally:
        for process in _family(watched):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        child.join()
    if isinstance(answer, Exception):
        raise answer
    return answer


def _watch(process, answers, most_megabytes, most_seconds):
    """Returns when there is an answer."""
    deadline = time.monotonic() + most_seconds
    while not answers.poll(0.1):
        if time.monotonic() > deadline:
            raise StoppedError(f"stopped after {most_seconds:,} s")
        with suppress(psutil.NoSuchProcess):
            if sum(each.memory_info().rss for each in _family(process)) >> 20 > most_megabytes:
                raise StoppedError(f"stopped above {most_megabytes:,} MB")


def _family(process):
    with suppress(psutil.NoSuchProcess):
        return [process, *process.children(recursive=True)]
    return []


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells):
    row(*cells)
    row(*["---"] * len(cells))


def duration(seconds):
    return f"{seconds * 1000:.0f} ms" if seconds < 0.9995 else f"{seconds:.3g} s"
