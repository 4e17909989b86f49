"""Candidates with a branch for each value: ID3's own split."""

from __future__ import annotations

import polars as pl

from polars_id3.measures.impurity import ENTROPY
from polars_id3.training.counting.tables import MASS
from polars_id3.training.spec.roles import WEIGHT
from polars_id3.training.splitting.candidates import candidates, in_contention, missingness_candidates
from polars_id3.training.splitting.segments import Known, Scope, cell_ends, split_information, sum_runs
from polars_id3.vectors import indicator, keep, run_ends, run_index, run_lengths, run_sums, spread


def multiway_candidates(scope: Scope, entries: pl.DataFrame) -> list[pl.DataFrame]:
    if scope.missing == "branch":
        return [_branch_for_each(scope, Known(entries, entries.clear(), scope.node_cost, None))]
    known = scope.set_nulls_aside(entries)
    if scope.missing == "fractional" or known.null_share is None:
        return [_branch_for_each(scope, known)]
    has_nulls = (known.null_share > 0)[known.entries["segment"]]
    complete = Known(known.entries.filter(~has_nulls), entries.clear(), scope.node_cost, None)
    return [_branch_for_each(scope, complete), *_nulls_joining(scope, known, known.entries.filter(has_nulls))]


def _branch_for_each(scope: Scope, known: Known) -> pl.DataFrame:
    """Gain = the cost before the split, less the sum of the branches' costs."""
    branches = scope.groups(known.entries, cell_ends(known.entries))
    ends = run_ends(branches["segment"])
    segment = branches["segment"].filter(ends)
    gain = known.before[segment] - sum_runs(branches["cost"], ends)
    information = None
    if scope.per_feature:
        information = -sum_runs(ENTROPY.term(branches["share"]), ends)
        if known.null_share is not None:
            information += split_information(known.null_share[segment])
    count, light = _count_branches(scope, branches, ends)
    found = keep(candidates(segment, gain, 0, information=information), _is_allowed(scope, count, light))
    return in_contention(scope, found)


def _count_branches(
    scope: Scope, branches: pl.DataFrame, ends: pl.Series
) -> tuple[pl.Series, pl.Series | int]:
    """How many branches each segment has, and how many of them are too light."""
    count = run_lengths(ends)
    if not scope.limits.min_leaf:
        return count, 0
    return count, run_sums(_is_light(scope, branches["segment"], branches["share"]), ends)


def _is_light(scope: Scope, segment: pl.Series, share: pl.Series) -> pl.Series:
    return indicator(share < scope.least_share[segment], pl.UInt32)


def _is_allowed(scope: Scope, count: pl.Series, light: pl.Series | int) -> pl.Series:
    limits = scope.limits
    allowed = count - light >= 2 if limits.follows_c45 else count >= 2
    if limits.min_leaf and not limits.follows_c45:
        allowed &= light == 0
    return allowed if limits.max_branches is None else allowed & (count <= limits.max_branches)


def _nulls_joining(scope: Scope, known: Known, entries: pl.DataFrame) -> list[pl.DataFrame]:
    """A candidate for each value whose branch the nulls could join."""
    assert known.null_share is not None
    value_ends = cell_ends(entries)
    branches = scope.groups(entries, value_ends)
    segment, ends = branches["segment"], run_ends(branches["segment"])
    run = run_index(ends)
    share = branches["share"] + known.null_share[segment]
    joined_cost = scope.impurity.cost(share, _joined_terms(scope, entries, value_ends, known.nulls))
    others_cost = sum_runs(branches["cost"], ends)[run] - branches["cost"]
    information = None
    if scope.per_feature:
        alone = split_information(branches["share"])
        information = sum_runs(alone, ends)[run] - alone + split_information(share)
    count, light = _count_branches(scope, branches, ends)
    if not isinstance(light, int):
        light = light[run] - _is_light(scope, segment, branches["share"]) + _is_light(scope, segment, share)
    code = entries["code"].filter(value_ends)
    gain = scope.node_cost[segment] - others_cost - joined_cost
    found = candidates(segment, gain, code, information=information, null_with=code)
    found = found.filter(_is_allowed(scope, count[run], light))
    # Nulls can't join the only value there is, so there they get a branch.
    has_one_value = spread(segment.filter(ends), count == 1, scope.block.segments, False)
    return [
        in_contention(scope, found),
        *(split.filter(has_one_value[split["segment"]]) for split in missingness_candidates(scope, known)),
    ]


def _joined_terms(
    scope: Scope, entries: pl.DataFrame, value_ends: pl.Series, nulls: pl.DataFrame
) -> pl.Series:
    """The terms of each value's branch once the nulls are in it. Only shared classes interact."""
    amount, term = MASS if scope.is_regression else WEIGHT, scope.impurity.term
    null_amounts = nulls.select("segment", "label", null=amount)
    paired = entries.join(null_amounts, on=["segment", "label"], how="left", maintain_order="left")
    size = scope.size[entries["segment"]]
    own, added = paired[amount] / size, paired["null"].fill_null(0) / size
    null_ends = run_ends(nulls["segment"])
    null_terms = sum_runs(term(nulls[amount] / scope.size[nulls["segment"]]), null_ends)
    by_segment = spread(nulls["segment"].filter(null_ends), null_terms, scope.block.segments, 0.0)
    changes = sum_runs(term(own + added) - term(added), value_ends)
    return changes + by_segment[entries["segment"].filter(value_ends)]
