"""The gains table: the grower's first scoring of every feature, for each group."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from polars_id3 import dtypes
from polars_id3.errors import ID3Error
from polars_id3.measures.expressions import bits_per_unit, ratio
from polars_id3.measures.impurity import without_noise
from polars_id3.sources import Frame
from polars_id3.training.encoding.dataset import open_dataset
from polars_id3.training.routing.descent import Descent
from polars_id3.training.spec.options import Options
from polars_id3.training.spec.roles import Roles, assign_roles, no_usable_feature
from polars_id3.training.spec.settings import PRESETS, settings_for
from polars_id3.training.splitting.search import NO_CANDIDATES, Splitter
from polars_id3.training.splitting.segments import Limits
from polars_id3.vectors import filled, positions

_FIGURES = ("entropy", "conditional_entropy", "gain", "gain_ratio", "threshold")


def gains_table(frame: Frame, target: str, by: Sequence[str], base: float, options: Options) -> Frame:
    bits = bits_per_unit(base)
    roles = assign_roles([frame], target, options, groups=by)
    source = frame.collect_schema()
    own = {"feature": pl.String(), **dict.fromkeys(_FIGURES, pl.Float64()), "threshold_text": pl.String()}
    if clashes := [name for name in by if name in own or by.count(name) > 1]:
        raise ID3Error(f"by column {clashes[0]!r} would be in the result twice; rename it")
    schema = {name: source[name] for name in by} | own

    def compute() -> pl.DataFrame:
        groups, figures = _compute(frame, roles, options, len(by))
        figures = figures.with_columns(pl.col("entropy", "conditional_entropy", "gain") / bits)
        return (
            figures.select(*own)
            .hstack([values.cast(source[name]).alias(name) for name, values in zip(by, groups, strict=True)])
            .select(map(dtypes.column, schema))
        )

    return compute() if isinstance(frame, pl.DataFrame) else pl.defer(compute, schema=schema)


def _compute(
    frame: Frame, roles: Roles, options: Options, groups: int
) -> tuple[list[pl.Series], pl.DataFrame]:
    settings = settings_for(options, PRESETS["id3"])
    with open_dataset([frame], roles, options, levels=None if groups else 1) as data:
        if len(data.codings) == groups:
            raise no_usable_feature(data.skipped)
        descent = Descent(data, replace(settings, missing="branch"))
        keys = _enter_groups(descent, groups)
        splitter = Splitter(data, settings, Limits(), first_feature=groups)
        best = pl.concat(splitter.best_by_feature(descent.shards, descent.frontier))
        best = _with_thresholds(descent, best.with_columns(without_noise(best["gain"])))
    frontier = descent.frontier
    pairs = frontier.select(node=positions(len(frontier)), entropy=pl.col("impurity").clip(lower_bound=0.0))
    pairs = pairs.join(
        pl.DataFrame({"feature": splitter.features}, schema={"feature": pl.UInt32}), how="cross"
    )
    gain = pl.col("gain").fill_null(0.0).clip(0.0, pl.col("entropy"))
    table = pairs.join(best, on=["node", "feature"], how="left").with_columns(gain)
    table = table.sort("node", -pl.col("gain").round(9), "feature")
    figures = table.with_columns(
        feature=pl.Series([coding.feature.name for coding in data.codings])[table["feature"]],
        conditional_entropy=pl.col("entropy") - pl.col("gain"),
        gain_ratio=ratio(pl.col("gain"), pl.col("information")),
    )
    return [values[table["node"]] for values in keys], figures


def _enter_groups(descent: Descent, groups: int) -> list[pl.Series]:
    """Split on each `by` column in turn, so that the frontier is the groups. Returns their values."""
    keys: list[pl.Series] = []
    for index, coding in enumerate(descent.data.codings[:groups]):
        count = len(descent.enter(filled(True, len(descent.level), pl.Boolean)))
        splits = NO_CANDIDATES.clear(count).with_columns(
            node=positions(count), feature=pl.lit(index, pl.UInt32)
        )
        links = descent.divide(splits)[1].sort("child")
        keys = [
            *(values[links["node"]] for values in keys),
            coding.decode(links["branch"]),
        ]
    descent.enter(filled(True, len(descent.level), pl.Boolean))
    return keys


def _with_thresholds(descent: Descent, best: pl.DataFrame) -> pl.DataFrame:
    number, text = filled(None, len(best), pl.Float64), filled(None, len(best), pl.String)
    cuts = best.with_row_index("at").drop_nulls("cut")
    for (index,), splits in cuts.partition_by("feature", as_dict=True).items():
        coding = descent.data.codings[index]
        if not coding.feature.nominal:
            threshold = coding.threshold_between(*descent.neighbours(splits))
            text.scatter(splits["at"], dtypes.show(threshold))
            if threshold.dtype.is_numeric():
                number.scatter(splits["at"], threshold.cast(pl.Float64))
    return best.with_columns(threshold=number, threshold_text=text)
