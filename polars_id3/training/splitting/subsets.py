"""Candidates that part a nominal feature's values into two groups, as CART does."""

from __future__ import annotations

from dataclasses import replace

import polars as pl

from polars_id3.training.counting.blocks import runs_within
from polars_id3.training.counting.tables import MASS
from polars_id3.training.spec.roles import WEIGHT
from polars_id3.training.splitting.candidates import candidates, in_contention, missingness_candidates
from polars_id3.training.splitting.scanning import Scan
from polars_id3.training.splitting.segments import Known, Scope, cell_ends, split_information, sum_runs
from polars_id3.vectors import (
    filled,
    gather,
    named,
    only_where,
    positions,
    previous,
    recast,
    replaced,
    run_ends,
    run_index,
    run_sums,
    short_run_sums,
    sorting_order,
    spread,
    tile,
    transposed,
)

MOST_VALUES_TO_ENUMERATE = 10
MOST_ORDERINGS = 8
_SHARE_STEPS = 1 << 38
_SUMS_AT_ONCE = 1 << 18


def subset_candidates(scope: Scope, entries: pl.DataFrame) -> list[pl.DataFrame]:
    """With two classes or a quantity, the best subset is a cut in one ordering of the values.

    With more classes, few values are searched exhaustively, and many values by one ordering
    for each of the node's heaviest classes.
    """
    if scope.missing == "learned":  # null is one more value
        known, found = Known(entries, entries.clear(), scope.node_cost, None), []
    else:
        known = scope.set_nulls_aside(entries)
        found = missingness_candidates(scope, known)
    if scope.block.labels <= 2:
        return [*found, _best_in_order(scope, known, None, 0)]
    entries = known.entries
    segment = entries["segment"]
    runs = segment.filter(cell_ends(entries)).rle().struct.unnest()
    values = spread(runs["value"], runs["len"], scope.block.segments, 0)
    counts = scope.nodes["class_counts"]
    classes = counts.arr.eval(pl.element() > 0).arr.sum()[scope.node]
    enumerated = (classes > 2) & values.is_between(3, MOST_VALUES_TO_ENUMERATE)
    heaviest = counts.arr.eval(pl.element().rank("ordinal", descending=True))
    for rank in range(min(scope.block.labels, MOST_ORDERINGS)):
        wanted = (
            ~enumerated & (values > 1)
            if rank == 0
            else (classes > max(rank, 2)) & (values > MOST_VALUES_TO_ENUMERATE)
        )
        if wanted.any():
            leading = heaviest.arr.eval(pl.element() == rank + 1).arr.arg_max()[scope.node]
            found.append(
                _best_in_order(scope, replace(known, entries=entries.filter(wanted[segment])), leading, rank)
            )
    for fewest, most in ((3, 4), (5, 7), (8, MOST_VALUES_TO_ENUMERATE)):
        chosen = entries.filter((enumerated & values.is_between(fewest, most))[segment])
        sizes = chosen["segment"].rle().struct.field("len")
        starts = previous(sizes.cum_sum())
        for first, count in runs_within(sizes, _SUMS_AT_ONCE >> (most - 3)):
            part = chosen.slice(starts[first], int(sizes.slice(first, count).sum()))
            found.append(_best_of_all(scope, replace(known, entries=part)))
    return found


def _best_in_order(scope: Scope, known: Known, leading: pl.Series | None, ordering: int) -> pl.DataFrame:
    """Scan the values in order of their mean, or of their share of each segment's leading class."""
    entries = known.entries
    ends, weight = cell_ends(entries), entries[WEIGHT]
    if scope.is_regression:
        mean = entries[MASS] / weight
        share = (mean / (mean.abs() + 1) + 1) / 2
    else:
        is_leading = entries["label"] == (1 if leading is None else leading[entries["segment"]])
        weight, mass = short_run_sums([weight, only_where(is_leading, weight)], ends)
        share = mass.cast(pl.Float64) / weight.cast(pl.Float64)
        if scope.block.labels == 2:  # one entry says all about a value
            segment, code = (entries[name].filter(ends) for name in ("segment", "code"))
            entries = named(segment=segment, code=code, weight=weight, mass=mass)
        else:
            share = share[run_index(ends)]
    segment = entries["segment"]
    ends = run_ends(segment)
    start = positions(len(ends)).filter(previous(ends, True))[run_index(ends)]
    key = recast(segment, pl.UInt64) * (2 * _SHARE_STEPS) + recast(share * _SHARE_STEPS + 0.5, pl.UInt64)
    ordered = gather(entries, sorting_order(key, start))
    best = Scan(scope, replace(known, entries=ordered)).best_cuts().drop("trials", strict=False)
    if best.is_empty():
        return best
    last = recast(best["cut"], pl.UInt32)
    spans = named(first=start[last], size=last - start[last] + 1)
    members = spans.select_seq(members=pl.lit(ordered["code"].implode()).list.slice("first", "size"))
    cut = (recast(spans["size"], pl.Int64) + ((ordering << 32) - 1)).alias("cut")
    return replaced(best, "cut", cut).hstack(members)


def _best_of_all(scope: Scope, known: Known) -> pl.DataFrame:
    """Score every subset. Subset m holds a segment's i-th value if bit i of m is set."""
    entries = known.entries
    ends = cell_ends(entries)
    run, cell = entries["segment"].rle_id(), run_index(ends)
    segments = entries["segment"].filter(run_ends(run))
    place = cell - previous(cell.filter(run_ends(run)) + 1)[run]
    # One slot for each class of each segment.
    slot_key = run.cast(pl.UInt64) * scope.block.labels + entries["label"]
    slot_keys = slot_key.unique().sort()
    slot, slots = slot_keys.search_sorted(slot_key), len(slot_keys)
    slot_run = (slot_keys // scope.block.labels).cast(pl.UInt32)
    places = int(place.max()) + 1  # type: ignore[arg-type]
    table = spread(place * slots + slot, entries[WEIGHT], places * slots, 0)
    by_value = [table.slice(index * slots, slots) for index in range(places)]
    left = filled(0, slots, table.dtype)
    for amounts in by_value[:-1]:
        left = pl.concat([left, left + tile(amounts, len(left) // slots)], rechunk=True)
    subsets = len(left) // slots
    right = tile(sum(by_value[1:], by_value[0]), subsets) - left

    group_ends, segment = tile(run_ends(slot_run), subsets), tile(segments, subsets)
    slot_size = tile(scope.size[segments][slot_run], subsets)
    shares = [run_sums(side, group_ends) / scope.size[segment] for side in (left, right)]
    gain = known.before[segment]
    for side, share in zip((left, right), shares, strict=True):
        gain = gain - scope.impurity.cost(share, sum_runs(scope.impurity.term(side / slot_size), group_ends))
    found = pl.DataFrame({"segment": segment, "gain": gain, "left": shares[0], "right": shares[1]})
    found = found.with_columns(subset=positions(len(found)) // len(segments))
    least = scope.least_share[segment].clip(lower_bound=1e-300)
    is_allowed = (shares[0] >= least) & (shares[1] >= least) & scope.allows_null_branch(known, segment)
    by_segment = transposed(1, subsets, len(segments))
    best = in_contention(scope, found[by_segment.filter(is_allowed[by_segment])])

    values = pl.DataFrame({"segment": entries["segment"], "code": entries["code"], "place": place}).filter(
        ends
    )
    is_member = (pl.col("subset") // pl.lit(2, pl.UInt32).pow(pl.col("place"))) % 2 == 1
    pairs = (
        best.with_row_index("owner").join(values, on="segment", maintain_order="left_right").filter(is_member)
    )
    aside = [] if known.null_share is None else [known.null_share[best["segment"]]]
    return candidates(
        best["segment"],
        best["gain"],
        best["subset"],
        information=split_information(best["left"], best["right"], *aside) if scope.per_feature else None,
        members=pairs.group_by("owner", maintain_order=True).agg("code")["code"],
    )
