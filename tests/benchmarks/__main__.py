"""python -m tests.benchmarks [suite] [words that a case's name must contain]"""

import argparse
import importlib
import platform
import tempfile
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import polars as pl


def versions():
    for package in ("polars", "scikit-learn", "lightgbm", "xgboost", "xgboost-cpu", "ydf"):
        try:
            yield f"{package} {version(package)}"
        except PackageNotFoundError:
            continue


def suites():
    """The modules that have a `run`. They are not imported, since some need packages that others don't."""
    modules = Path(__file__).parent.glob("*.py")
    return sorted(path.stem for path in modules if "\ndef run(" in path.read_text(encoding="utf-8"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("suite", nargs="?", default="peers", choices=suites())
    parser.add_argument("words", nargs="*")
    parser.add_argument("--seed", type=int, default=0, help="of the made-up tables")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the public tables")
    arguments = parser.parse_args()
    print(
        f"Python {platform.python_version()}, {pl.thread_pool_size()} threads;", ", ".join(versions()), "\n"
    )
    with tempfile.TemporaryDirectory() as folder:
        importlib.import_module(f"tests.benchmarks.{arguments.suite}").run(
            Path(folder),
            lambda name: all(word in name for word in arguments.words),
            arguments.seed,
            arguments.data,
        )
