"""Which child each branch of a split leads to, and how nulls are shared among children."""

from __future__ import annotations

import polars as pl

from polars_id3.training.spec.frames import SIZE, WEIGHT
from polars_id3.training.spec.settings import Settings
from polars_id3.vectors import indicator, named, only_where, positions, previous, recast, run_ends, spread

_AFTER_ALL_CODES = (1 << 32) - 1
_AFTER_KEPT_PLACES = 1 << 31


def children_of(split: pl.Series, branch: pl.Series, splits: pl.DataFrame, settings: Settings) -> pl.Series:
    """The child of each branch that parts took; null for nulls that go down every branch.

    Children come in the order of their lowest known branch, and a child of nulls alone comes last.
    """
    is_null, has_members, has_kept = branch == 0, splits["members"].count() > 0, splits["kept"].count() > 0
    if not (has_members or has_kept or is_null.any()):
        return positions(len(branch))
    place = only_where(~is_null, branch, _AFTER_ALL_CODES)
    if has_members:
        place = _subset_places(split, branch, place, splits["members"], settings.missing)
    if splits["null_with"].count():
        joins = splits["null_with"][split]
        place = joins.zip_with(is_null & joins.is_not_null(), place)
    if has_kept:
        place = _kept_places(split, branch, place, splits, settings)
        is_null &= place == _AFTER_ALL_CODES
    key = branch_key(split, place)
    return recast(
        (key.set(is_null, None) if settings.missing == "fractional" else key).rank("dense") - 1, pl.UInt32
    )


def kept_branches(splits: pl.DataFrame) -> pl.DataFrame:
    """The `split`, `branch` and `place` of each branch of a start tree."""
    listed = named(split=positions(len(splits)), kept=splits["kept"]).drop_nulls()
    return listed.explode("kept").unnest("kept")


def branch_key(split: pl.Series, code: pl.Series) -> pl.Series:
    return recast(split, pl.UInt64) * (1 << 32) + code


def _kept_places(
    split: pl.Series, branch: pl.Series, place: pl.Series, splits: pl.DataFrame, settings: Settings
) -> pl.Series:
    """A start tree's branches stay as they are. Values that it has not seen get new ones after them."""
    taken = named(split=split, branch=branch)
    kept = taken.join(kept_branches(splits), on=["split", "branch"], how="left", maintain_order="left")[
        "place"
    ]
    is_new = splits["kept"].is_not_null()[split] & (branch != 0)
    new = branch * int(settings.nominal_split == "multiway") + _AFTER_KEPT_PLACES
    return kept.fill_null(new.zip_with(is_new, place))


def _subset_places(
    split: pl.Series, branch: pl.Series, place: pl.Series, members: pl.Series, missing: str
) -> pl.Series:
    """Place 0 for the group that has a split's lowest known branch, and 1 for the other."""
    listed = members.to_frame("branch").with_row_index("split").explode("branch").drop_nulls()
    is_member = branch_key(split, branch).is_in(branch_key(listed["split"], listed["branch"]).implode())
    is_known, starts = branch != 0, previous(run_ends(split), True)
    is_lowest = is_known & (starts | ~previous(is_known, True))
    lowest_is_member = spread(split.filter(is_lowest), is_member.filter(is_lowest), len(members), False)
    is_grouped = members.is_not_null()[split] & (is_known | (missing == "learned"))
    return indicator(is_member != lowest_is_member[split], place.dtype).zip_with(is_grouped, place)


def share_out(
    known: pl.DataFrame, nulls: pl.DataFrame, split_of_child: pl.Series
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Give each child a part of its parent's nulls, in proportion to its known weight.

    Returns the children's whole totals, and the `share` of each `branch` of nulls for each `child`.
    """
    weight = pl.col(WEIGHT)
    weights = known.group_by("child").agg(weight.sum()).sort("child").with_columns(split=split_of_child)
    share = (weight / weight.sum()).fill_nan(1 / pl.len()).over("split")
    parts = (
        nulls.drop("child")
        .join(weights.select("child", "split", share=share).filter(pl.col("share") > 0), on="split")
        .with_columns(pl.col(f"^({WEIGHT}|{SIZE}|squares)$") * pl.col("share"))
    )
    shares = parts.select("branch", "child", "share").unique("child")
    return pl.concat([known, parts.select(known.columns)]), shares
