"""Candidates that part a nominal feature's values into two groups, as CART does."""

from __future__ import annotations

from dataclasses import replace

import polars as pl

from polars_id3.training.spec.frames import LABEL, SIZE, WEIGHT
from polars_id3.training.splitting.admissible import Limits
from polars_id3.training.splitting.candidates import candidates, in_contention, missingness_candidates
from polars_id3.training.splitting.scanning import Scan
from polars_id3.training.splitting.segments import Known, Segments, cell_ends, sum_runs
from polars_id3.vectors import (
    filled,
    gather,
    named,
    number,
    positions,
    previous,
    recast,
    replaced,
    run_ends,
    run_index,
    run_lengths,
    run_sums,
    runs_within,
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


def subset_candidates(segments: Segments, entries: pl.DataFrame) -> list[pl.DataFrame]:
    """With two classes or a quantity, the best subset is a cut in one ordering of the values.

    With more classes, few values are searched exhaustively, and many values by one ordering
    for each of the node's heaviest classes.
    """
    if segments.settings.missing == "learned":  # null is one more value
        known, found = segments.whole(entries), []
    else:
        known = segments.set_nulls_aside(entries)
        found = missingness_candidates(segments, known)
    if segments.block.labels <= 2:
        return [*found, _best_in_order(segments, known, 1, 0)]
    entries, nodes = known.entries, segments.nodes
    segment = entries["segment"]
    owner = segment.filter(cell_ends(entries))
    ends = run_ends(owner)
    values = spread(owner.filter(ends), run_lengths(ends), segments.block.segments, 0)
    counts = nodes["class_counts"] * nodes["tilt"] if "tilt" in nodes else nodes["class_counts"]
    is_present = counts.arr.eval(pl.element() > 0)
    classes = is_present.arr.sum()[segments.node]
    enumerated = (classes > 2) & values.is_between(3, MOST_VALUES_TO_ENUMERATE)
    heaviest = counts.arr.eval(pl.element().rank("ordinal", descending=True))
    for rank in range(min(segments.block.labels, MOST_ORDERINGS)):
        wanted = (
            ~enumerated & (values > 1)
            if rank == 0
            else (classes > max(rank, 2)) & (values > MOST_VALUES_TO_ENUMERATE)
        )
        if wanted.any():
            leading = heaviest.arr.eval(pl.element() == rank + 1).arr.arg_max()
            if (has_two := nodes["classes"] == 2).any():  # as a fit of that group alone would order them
                leading = is_present.arr.eval(pl.element().cum_sum()).arr.arg_max().zip_with(has_two, leading)
            some = replace(known, entries=entries.filter(wanted[segment]))
            found.append(
                _best_in_order(segments, some, leading[segments.node][some.entries["segment"]], rank)
            )
    for fewest, most in ((3, 4), (5, 7), (8, MOST_VALUES_TO_ENUMERATE)):
        chosen = entries.filter((enumerated & values.is_between(fewest, most))[segment])
        sizes = run_lengths(run_ends(chosen["segment"]))
        starts = previous(sizes.cum_sum())
        for first, count in runs_within(sizes, _SUMS_AT_ONCE >> (most - 3)):
            part = chosen.slice(starts[first], int(sizes.slice(first, count).sum()))
            found.append(_best_of_all(segments, replace(known, entries=part)))
    return found


def _best_in_order(segments: Segments, known: Known, leading: int | pl.Series, ordering: int) -> pl.DataFrame:
    """Scan the values in order of their mean, or of their share of a leading class."""
    entries, criterion = known.entries, segments.criterion
    ends, sizes = cell_ends(entries), [entries[SIZE]] if SIZE in entries else []
    weight, mass, *sizes = short_run_sums([entries[WEIGHT], criterion.signal(entries, leading), *sizes], ends)
    share = criterion.rank_of(mass.cast(pl.Float64) / weight.cast(pl.Float64))
    if segments.block.labels <= 2:  # one entry says all about a value
        segment, code = (entries[name].filter(ends) for name in ("segment", "code"))
        entries = named(segment=segment, code=code, weight=weight, mass=mass).hstack(sizes)
    else:
        share = share[run_index(ends)]
    segment = entries["segment"]
    ends = run_ends(segment)
    start = positions(len(ends)).filter(previous(ends, True))[run_index(ends)]
    key = recast(segment, pl.UInt64) * (2 * _SHARE_STEPS) + recast(share * _SHARE_STEPS + 0.5, pl.UInt64)
    ordered = gather(entries, sorting_order(key, start))
    best = (
        Scan(segments, replace(known, entries=ordered), is_threshold=False)
        .best_cuts()
        .drop("trials", strict=False)
    )
    if best.is_empty():
        return best
    last = recast(best["cut"], pl.UInt32)
    spans = named(first=start[last], size=last - start[last] + 1)
    members = spans.select_seq(members=pl.lit(ordered["code"].implode()).list.slice("first", "size"))
    cut = (recast(spans["size"], pl.Int64) + ((ordering << 32) - 1)).alias("cut")
    return replaced(best, "cut", cut).hstack(members)


def _best_of_all(segments: Segments, known: Known) -> pl.DataFrame:
    """Score every subset. Subset m holds a segment's i-th value if bit i of m is set."""
    entries = known.entries
    ends = cell_ends(entries)
    run, cell = run_index(run_ends(entries["segment"])), run_index(ends)
    owners = entries["segment"].filter(run_ends(run))
    place = cell - previous(cell.filter(run_ends(run)) + 1)[run]
    # One slot for each class of each segment.
    slot_key = run.cast(pl.UInt64) * segments.block.labels + entries[LABEL]
    slot_keys = slot_key.unique().sort()
    slot, slots = recast(slot_keys.search_sorted(slot_key), pl.UInt32), len(slot_keys)
    slot_run = (slot_keys // segments.block.labels).cast(pl.UInt32)
    places = int(number(place.max())) + 1
    subsets, group_ends = 1 << (places - 1), tile(run_ends(slot_run), 1 << (places - 1))

    def by_slot(amount: pl.Series) -> list[pl.Series]:
        """Each slot's amount inside each subset, and outside it."""
        table = spread(place * slots + slot, amount, places * slots, 0)
        by_value = [table.slice(index * slots, slots) for index in range(places)]
        left = filled(0, slots, table.dtype)
        for amounts in by_value[:-1]:
            left = pl.concat([left, left + tile(amounts, len(left) // slots)], rechunk=True)
        return [left, tile(sum(by_value[1:], by_value[0]), subsets) - left]

    sides, segment, impurity = by_slot(entries[WEIGHT]), tile(owners, subsets), segments.criterion.impurity
    weights = [run_sums(side, group_ends) for side in sides]
    slot_total = tile(segments.total[owners][slot_run], subsets)
    gain = known.before[segment]
    for side, weight in zip(sides, weights, strict=True):
        terms = sum_runs(impurity.term(side / slot_total), group_ends)
        gain = gain - impurity.cost(weight / segments.total[segment], terms)
    subset = positions(len(gain)) // len(owners)
    found = named(
        segment=segment,
        gain=segments.relative(segment, gain),
        subset=subset,
        left=weights[0],
        right=weights[1],
    )
    sizes = [run_sums(side, group_ends) for side in by_slot(entries[SIZE])] if SIZE in entries else weights
    is_allowed = (
        (weights[0] > 0)
        & (weights[1] > 0)
        & Limits(segments, known).allows_two_sides(segment, weights, sizes)
    )
    by_segment = transposed(1, subsets, len(owners))
    best = in_contention(segments, found[by_segment.filter(is_allowed[by_segment])])

    values = pl.DataFrame({"segment": entries["segment"], "code": entries["code"], "place": place}).filter(
        ends
    )
    is_member = (pl.col("subset") // pl.lit(2, pl.UInt32).pow(pl.col("place"))) % 2 == 1
    pairs = (
        best.with_row_index("owner").join(values, on="segment", maintain_order="left_right").filter(is_member)
    )
    return candidates(
        best["segment"],
        best["gain"],
        best["subset"],
        information=segments.information(known, best["segment"], best["left"], best["right"]),
        members=pairs.group_by("owner", maintain_order=True).agg("code")["code"],
    )
