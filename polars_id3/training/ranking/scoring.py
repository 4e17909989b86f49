"""Every feature's best split of a frontier's nodes, by the grower's own search."""

from __future__ import annotations

from dataclasses import replace

import polars as pl

from polars_id3 import dtypes
from polars_id3.training.encoding.dataset import Dataset
from polars_id3.training.spec.frames import SPLITS
from polars_id3.training.spec.options import Missing, Options
from polars_id3.training.spec.settings import Settings
from polars_id3.vectors import filled

_NO_SPLITS = pl.DataFrame(schema=SPLITS.required | SPLITS.optional)


def textbook_settings(missing: Missing, *, is_regression: bool) -> Settings:
    """A branch for each value, and no limit."""
    return Settings("variance" if is_regression else "gain", "multiway", missing, None, min_samples_leaf=0)


def in_fine_buckets(options: Options) -> Options:
    """A weak feature's best cut stands out so little that only narrow buckets can be ruled out."""
    return replace(options, switches=replace(options.switches, buckets=options.switches.fine_buckets))


def scores_of(data: Dataset, nodes: pl.DataFrame, best: list[pl.DataFrame]) -> pl.LazyFrame:
    """A row for each `node` and `feature`, from the nodes' `entropy` and the SPLITS that there are."""
    found = pl.concat([_NO_SPLITS, *best], how="diagonal").cast({"node": nodes.schema["node"]})
    found = found.select("node", "feature", "information", "gain", *_thresholds(data, found))
    features = pl.LazyFrame({"feature": data.searched}, schema={"feature": pl.UInt32})
    return (
        nodes.lazy()
        .join(features, how="cross")
        .join(found.lazy(), on=["node", "feature"], how="left")
        .with_columns(pl.col("gain").fill_null(0.0).clip(0.0, 1.0) * pl.col("entropy"))
    )


def _thresholds(data: Dataset, best: pl.DataFrame) -> list[pl.Series]:
    number, text = filled(None, len(best), pl.Float64), filled(None, len(best), pl.String)
    cuts = best.select("feature", "cut", "next_cut").with_row_index("at").drop_nulls("next_cut")
    for (index,), splits in cuts.partition_by("feature", as_dict=True).items():
        coding = data.codings[index]
        threshold = coding.as_read(coding.threshold_between(splits["cut"], splits["next_cut"]))
        text.scatter(splits["at"], dtypes.show(threshold))
        if threshold.dtype.is_numeric():
            number.scatter(splits["at"], threshold.cast(pl.Float64))
    return [number.alias("threshold"), text.alias("threshold_text")]
