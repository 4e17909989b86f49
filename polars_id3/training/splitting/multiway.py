"""Candidates with a branch for each value: ID3's own split."""

from __future__ import annotations

import polars as pl

from polars_id3.measures import information
from polars_id3.training.spec.frames import LABEL, MASS, SIZE, WEIGHT
from polars_id3.training.splitting.admissible import Limits
from polars_id3.training.splitting.candidates import candidates, in_contention, missingness_candidates
from polars_id3.training.splitting.segments import Known, Segments, cell_ends, split_information, sum_runs
from polars_id3.vectors import (
    filled,
    indicator,
    keep,
    named,
    run_ends,
    run_index,
    run_lengths,
    run_sums,
    spread,
)


def multiway_candidates(segments: Segments, entries: pl.DataFrame) -> list[pl.DataFrame]:
    if segments.settings.missing == "branch":
        return [_branch_for_each(segments, segments.whole(entries))]
    known = segments.set_nulls_aside(entries)
    if segments.settings.missing == "fractional" or known.aside is None:
        return [_branch_for_each(segments, known)]
    has_nulls = (known.aside[WEIGHT] > 0)[known.entries["segment"]]
    complete = _branch_for_each(segments, segments.whole(known.entries.filter(~has_nulls)))
    return [complete, *_nulls_joining(segments, known, known.entries.filter(has_nulls))]


def _branch_for_each(segments: Segments, known: Known) -> pl.DataFrame:
    """Gain = the impurity before the split, less that which remains in its branches."""
    limits = Limits(segments, known)
    is_small = len(known.entries) < segments.data.budget.switches.entries_for_running_sums
    splits = (_by_aggregation if is_small else _by_running_sums)(limits, known.entries)
    segment, spent = splits["segment"], segments.information(known, splits["segment"], splits["count"])
    share = splits["count"] / segments.total[segment]
    gain = segments.relative(segment, known.before[segment] - splits["remaining"] * share)
    # The nulls that were set aside are one more part of the node.
    found = candidates(
        segment, gain, 0, information=None if spent is None else spent + splits["information"] * share
    )
    allowed = limits.allows(splits["branches"], splits["light"] if limits.on_size else 0)
    return in_contention(segments, keep(found, allowed))


def _by_aggregation(limits: Limits, entries: pl.DataFrame) -> pl.DataFrame:
    """The textbook's table of each segment's split, with its number of `branches` and of `light` ones."""
    counts = named(
        segment=entries["segment"],
        value=entries["code"],
        count=entries[WEIGHT].cast(pl.Float64),
        **{name: entries[name] for name in (SIZE, MASS) if name in entries},
    )
    size = pl.col(SIZE if SIZE in entries else "count")
    impurity, sizes = limits.segments.criterion.branch_impurity(), [size.sum()] if SIZE in entries else []
    branches = information.branches(counts.lazy(), ["segment"], impurity, *sizes)
    figures = [pl.len().alias("branches")]
    if limits.on_size:
        branches = branches.with_columns(light=limits.is_light(pl.col("segment"), information.COUNT, size))
        figures.append(pl.col("light").sum())
    return information.splits(branches, ["segment"], *figures).collect(engine="in-memory")


def _by_running_sums(limits: Limits, entries: pl.DataFrame) -> pl.DataFrame:
    """The same table, from sums over runs of entries. Benchmark: peers, "300k text, ID3"."""
    segments = limits.segments
    branches = segments.groups(entries, cell_ends(entries))
    ends = run_ends(branches["segment"])
    segment, weight = branches["segment"].filter(ends), run_sums(branches[WEIGHT], ends)
    remaining = sum_runs(branches["cost"], ends) * segments.total[segment] / weight
    figures = {"branches": run_lengths(ends), "remaining": remaining}
    if segments.rules.per_feature:
        figures["information"] = sum_runs(split_information(branches[WEIGHT] / weight[run_index(ends)]), ends)
    if limits.on_size:
        figures["light"] = run_sums(
            _light(limits, branches["segment"], branches[WEIGHT], branches[SIZE]), ends
        )
    return named(segment=segment, count=weight, **figures)


def _light(limits: Limits, segment: pl.Series, weight: pl.Series, size: pl.Series) -> pl.Series:
    return indicator(limits.is_light(segment, weight, size), pl.UInt32)


def _nulls_joining(segments: Segments, known: Known, entries: pl.DataFrame) -> list[pl.DataFrame]:
    """A candidate for each value whose branch the nulls could join."""
    assert known.aside is not None
    value_ends, limits = cell_ends(entries), Limits(segments, known)
    branches = segments.groups(entries, value_ends)
    segment, ends = branches["segment"], run_ends(branches["segment"])
    run, count, total = run_index(ends), run_lengths(ends), segments.total[segment]
    weight, size = (branches[name] + known.aside[name][segment] for name in (WEIGHT, SIZE))
    terms = _joined_terms(segments, entries, value_ends, known.nulls)
    cost = (
        sum_runs(branches["cost"], ends)[run]
        - branches["cost"]
        + segments.criterion.impurity.cost(weight / total, terms)
    )
    spent, light = None, filled(0, len(run), pl.UInt32)
    if segments.rules.per_feature:
        alone = split_information(branches[WEIGHT] / total)
        spent = sum_runs(alone, ends)[run] - alone + split_information(weight / total)
    if limits.on_size:
        light = _light(limits, segment, branches[WEIGHT], branches[SIZE])
        light = run_sums(light, ends)[run] - light + _light(limits, segment, weight, size)
    code = entries["code"].filter(value_ends)
    gain = segments.relative(segment, segments.node_cost[segment] - cost)
    found = keep(
        candidates(segment, gain, code, information=spent, null_with=code), limits.allows(count[run], light)
    )
    # Nulls can't join the only value there is, so there they get a branch.
    has_one_value = spread(segment.filter(ends), count == 1, segments.block.segments, False)
    return [
        in_contention(segments, found),
        *(split.filter(has_one_value[split["segment"]]) for split in missingness_candidates(segments, known)),
    ]


def _joined_terms(
    segments: Segments, entries: pl.DataFrame, value_ends: pl.Series, nulls: pl.DataFrame
) -> pl.Series:
    """The terms of each value's branch once the nulls are in it. Only shared classes interact."""
    amount, term = segments.criterion.scored, segments.criterion.impurity.term
    null_amounts = nulls.select("segment", LABEL, null=amount)
    paired = entries.join(null_amounts, on=["segment", LABEL], how="left", maintain_order="left")
    total = segments.total[entries["segment"]]
    own, added = paired[amount] / total, paired["null"].fill_null(0) / total
    null_ends = run_ends(nulls["segment"])
    null_terms = sum_runs(term(nulls[amount] / segments.total[nulls["segment"]]), null_ends)
    by_segment = spread(nulls["segment"].filter(null_ends), null_terms, segments.block.segments, 0.0)
    changes = sum_runs(term(own + added) - term(added), value_ends)
    return changes + by_segment[entries["segment"].filter(value_ends)]
