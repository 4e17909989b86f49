"""A nightly job, from a lake to scores. Writes to the current folder; needs DuckDB and the sql extra."""

import sys

import duckdb
import polars as pl
from loans import applications

import polars_id3 as id3

POLICY = {"target": "approved", "by": "region", "exclude": "year", "algorithm": "cart", "max_leaves": 4}

# What earlier jobs left: a lake with a partition for each year, last night's tree, and new applications.
applications(30_000).write_parquet("lake", partition_by="year")
lake = pl.scan_parquet("lake", hive_partitioning=True)
lake.filter(year=2024).id3.fit(**POLICY).save("tree.parquet")
applications(1000, seed=1).drop("approved").write_parquet("new.parquet")

yesterday, new = id3.load("tree.parquet"), pl.scan_parquet("new.parquet")
has_moved = (pl.col("p_value") < 0.01 / pl.len()) & (pl.col("psi") > 0.01)
if len(drifted := new.id3.drift(yesterday).filter(has_moved).collect()):
    sys.exit(f"the new rows are unlike those of training:\n{drifted}")

# A tree for each region, judged on a later year than any that it has seen.
tree = lake.filter(pl.col("year") < 2026).id3.fit(**POLICY)
scores = lake.filter(year=2026).id3.evaluate(tree, by="region").collect()
print(scores.select("region", "accuracy", "baseline_accuracy", "roc_auc"))
if (scores["accuracy"] <= scores["baseline_accuracy"]).any():
    sys.exit("the new tree is no better than a guess, so last night's stays")

print(yesterday.diff(tree).select("change", "rule"))
tree.save("tree.parquet", metadata={"trained_through": 2025, "worst_auc": scores["roc_auc"].min()})

new.id3.predict_proba(tree, positive=True).sink_parquet("scored.parquet")
probability = tree.to_sql("duckdb", output="probability")
duckdb.sql(f"SELECT *, {probability} AS probability FROM 'new.parquet'").write_parquet(
    "scored_in_sql.parquet"
)
