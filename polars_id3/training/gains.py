"""The gains table: the grower's first scoring of every feature, for each group."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from polars_id3 import dtypes
from polars_id3.errors import ID3Error
from polars_id3.measures.expressions import bits_per_unit
from polars_id3.measures.impurity import without_noise
from polars_id3.measures.information import gain_ratio
from polars_id3.sources import Frame
from polars_id3.training.encoding.dataset import Dataset, open_dataset
from polars_id3.training.growth.descent import Roots
from polars_id3.training.spec.frames import SPLITS
from polars_id3.training.spec.options import Options
from polars_id3.training.spec.roles import Roles, assign_roles
from polars_id3.training.spec.settings import PRESETS, settings_for
from polars_id3.training.splitting.search import SplitSearch
from polars_id3.vectors import filled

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
    with open_dataset([frame], roles, options, levels=None if groups else 1) as data:
        roots = Roots.of(data, replace(settings_for(options, PRESETS["id3"]), min_samples_leaf=0))
        nodes, search = roots.level.nodes, SplitSearch.of(roots.level)
        best = [SPLITS.empty().with_columns(information=0.0)]
        if (is_mixed := nodes["impurity"] > 0).any():
            frontier = roots.level.enter(is_mixed)
            root = frontier.nodes["root"]
            best += [
                each.with_columns(node=root[each["node"]])
                for each in search.best_by_feature(frontier, frontier.count())
            ]
    pairs = nodes.select(node="root", entropy="impurity").join(
        pl.DataFrame({"feature": data.searched}, schema={"feature": pl.UInt32}), how="cross"
    )
    found = pl.concat(best, how="diagonal")
    found = _with_thresholds(data, found.with_columns(without_noise(found["gain"])))
    table = pairs.join(found, on=["node", "feature"], how="left")
    table = table.with_columns(pl.col("gain").fill_null(0.0).clip(0.0, 1.0))
    table = table.sort("node", -pl.col("gain").round(9), "feature").with_columns(
        pl.col("gain") * pl.col("entropy")
    )
    figures = table.with_columns(
        feature=pl.Series([coding.feature.name for coding in data.codings])[table["feature"]],
        conditional_entropy=pl.col("entropy") - pl.col("gain"),
        gain_ratio=gain_ratio(pl.col("gain"), pl.col("information")),
    )
    return [values[table["node"]] for values in roots.group_values()], figures


def _with_thresholds(data: Dataset, best: pl.DataFrame) -> pl.DataFrame:
    number, text = filled(None, len(best), pl.Float64), filled(None, len(best), pl.String)
    cuts = best.with_row_index("at").drop_nulls("next_cut")
    for (index,), splits in cuts.partition_by("feature", as_dict=True).items():
        coding = data.codings[index]
        threshold = coding.as_read(coding.threshold_between(splits["cut"], splits["next_cut"]))
        text.scatter(splits["at"], dtypes.show(threshold))
        if threshold.dtype.is_numeric():
            number.scatter(splits["at"], threshold.cast(pl.Float64))
    return best.with_columns(threshold=number, threshold_text=text)
