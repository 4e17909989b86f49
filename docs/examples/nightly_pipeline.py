"""Train on partitioned parquet and save the tree; then, in another process, load it and score to a sink."""

import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl
from loans import applications

import polars_id3 as id3


def train(folder: Path) -> None:
    history = pl.scan_parquet(folder / "loans", hive_partitioning=True)
    tree = history.filter(pl.col("year") < 2026).id3.fit(target="approved", exclude="year", algorithm="c45")
    report = history.filter(pl.col("year") == 2026).id3.evaluate(tree)
    print(report)
    if report.accuracy < 0.85:
        sys.exit("the new tree is not good enough, so last night's stays")
    tree.save(folder / "tree.parquet")


def score(folder: Path) -> None:
    tree = id3.load(folder / "tree.parquet")
    new = pl.scan_parquet(folder / "new.parquet")
    new.id3.predict(tree).id3.explain(tree).sink_parquet(folder / "scored.parquet")


if len(sys.argv) > 1:
    score(Path(sys.argv[1]))
else:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        applications(20_000).write_parquet(folder / "loans", partition_by="year")
        applications(1000, seed=1).drop("approved").write_parquet(folder / "new.parquet")
        train(folder)
        subprocess.run([sys.executable, __file__, name], check=True)
        print(pl.read_parquet(folder / "scored.parquet").select("prediction", "rule"))
