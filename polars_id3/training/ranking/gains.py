"""The gains table: every feature's best split of the whole frame, or of each group."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

import polars as pl

from polars_id3.errors import ID3Error
from polars_id3.measures.expressions import bits_per_unit
from polars_id3.sources import Frame
from polars_id3.training.counting.counts import Counts
from polars_id3.training.encoding.dataset import open_dataset
from polars_id3.training.growth.descent import Roots
from polars_id3.training.ranking.figures import FIGURES, best_first, feature_name
from polars_id3.training.ranking.luck import SizeNotes, gains_by_chance
from polars_id3.training.ranking.plan import can_plan, planned_gains
from polars_id3.training.ranking.scoring import in_fine_buckets, scores_of, textbook_settings
from polars_id3.training.spec.options import Options
from polars_id3.training.spec.roles import Roles, assign_roles
from polars_id3.training.splitting.search import SplitSearch

SCHEMA = FIGURES | {"adjusted_gain": pl.Float64()}


def gains_table(frame: Frame, target: str, by: Sequence[str], base: float, options: Options) -> Frame:
    bits, roles = bits_per_unit(base), assign_roles([frame], target, options, by)
    if roles.is_regression and bits != 1:
        raise ID3Error(f"base={base!r} is for entropy; with task='regression' the figures are variances")
    source = frame.collect_schema()

    def finished(figures: pl.LazyFrame) -> pl.LazyFrame:
        chance = pl.col("chance").clip(0.0, pl.col("entropy"))
        keys = {name: pl.col(str(index)).cast(source[name]) for index, name in enumerate(by)}
        if any(source[name] == pl.Enum for name in by):  # they were ordered as text
            figures = figures.sort(keys.values(), nulls_last=True, maintain_order=True)
        return (
            figures.with_columns(adjusted_gain=pl.col("gain") - chance)
            .with_columns(pl.col("entropy", "conditional_entropy", "gain", "adjusted_gain") / bits)
            .select(*(key.alias(name) for name, key in keys.items()), *SCHEMA)
        )

    def searched() -> pl.DataFrame:
        return finished(_searched_gains(frame, roles, options)).collect(engine="in-memory")

    if isinstance(frame, pl.DataFrame):
        return searched()
    if can_plan(roles, options):
        return finished(planned_gains(frame, roles, options))
    return pl.defer(searched, schema={name: source[name] for name in by} | SCHEMA)


def _searched_gains(frame: Frame, roles: Roles, options: Options) -> pl.LazyFrame:
    """The same table as `planned_gains`, from the grower's first scoring."""
    settings = textbook_settings(options.missing or "branch", is_regression=roles.is_regression)
    with open_dataset([frame], roles, in_fine_buckets(options), levels=None if roles.groups else 1) as data:
        roots = Roots.of(data, settings)
        nodes = roots.level.nodes.select(node="root", entropy="impurity")
        if (is_mixed := nodes["entropy"] > 0).any():
            frontier = roots.level.enter(is_mixed)
            counts, root = SizeNotes(frontier.count()), frontier.nodes["root"]
            found = SplitSearch.of(roots.level).best_by_feature(frontier, cast(Counts, counts))
            scores = scores_of(data, nodes, [each.with_columns(node=root[each["node"]]) for each in found])
            scores = scores.join(gains_by_chance(frontier, counts.sizes), on=["node", "feature"], how="left")
        else:
            scores = scores_of(data, nodes, []).with_columns(chance=0.0)
    if keys := [values.alias(str(index)) for index, values in enumerate(roots.group_values())]:
        scores = scores.join(nodes.select("node").hstack(keys).lazy(), on="node")
    return best_first(scores, "node").with_columns(
        feature_name([each.feature.name for each in data.codings]), pl.col("chance").fill_null(0.0)
    )
