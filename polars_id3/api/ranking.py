"""The calls that rank features."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Unpack

import polars as pl

from polars_id3.api.checks import check_scorable, group_columns
from polars_id3.export.rules import path_rules
from polars_id3.keywords import with_known_options
from polars_id3.sources import FrameT
from polars_id3.training.ranking import candidates as at_splits
from polars_id3.training.ranking import gains as at_top
from polars_id3.training.spec.checks import checked
from polars_id3.training.spec.options import GainsOptions, WeightKind
from polars_id3.tree import Tree


@with_known_options
def gains(
    frame: FrameT,
    target: str,
    *,
    by: str | Sequence[str] | None = None,
    base: float = 2,
    **options: Unpack[GainsOptions],
) -> FrameT:
    """Rank the features by their information gain about the target, best first.

    On a LazyFrame of nominal features the result is an ordinary query plan, which `explain` shows.

    Parameters
    ----------
    frame, target
        As for `fit`.
    by
        Columns whose groups are ranked separately.
    base
        Of the logarithm: 2 gives bits.
    **options
        As for `fit`. By default null and NaN count as one more value. With `task="regression"`,
        variance takes the place of entropy.

    Returns
    -------
    The `by` columns, `feature`, `entropy`, `conditional_entropy`, `gain`, `gain_ratio`, an ordered feature's
    best `threshold` (if it is a number) and `threshold_text`, and `adjusted_gain`: the gain less what a
    feature with such values, or so many cuts, gains by chance. For noise it is near 0, on either side.

    Examples
    --------
    >>> frame = pl.DataFrame({"a": ["u", "v", "u", "v"], "b": [1, 2, 7, 9], "y": ["p", "p", "q", "q"]})
    >>> gains(frame, target="y").select("feature", "gain", "threshold").rows()
    [('b', 1.0, 4.0), ('a', 0.0, None)]
    """
    groups = group_columns(frame, by, at_top.SCHEMA)
    return at_top.gains_table(frame, target, groups, base, checked(options, GainsOptions))  # type: ignore[return-value]


@with_known_options
def candidates(
    frame: FrameT,
    tree: Tree,
    *,
    weight: str | None = None,
    weight_kind: WeightKind | None = None,
    memory_limit: int | None = None,
    temp_dir: str | os.PathLike[str] | None = None,
) -> FrameT:
    """The textbook's table at every split of a tree: each feature's gain on the rows that reach it.

    The figures are those of `gains` under the tree's `missing`, whatever criterion grew the tree. They are 0
    at a split that no row reaches. A grouped tree's levels of group columns are no choices, and have no rows.

    Parameters
    ----------
    frame
        Needs the target and all of the tree's features. It is read once, and need not fit in memory.
    tree
        A fitted tree.
    weight, weight_kind, memory_limit, temp_dir
        As for `fit`. Give the weights if the tree was fitted with them.

    Returns
    -------
    A row for each split and feature, best first: `node_id`, the `rule` that leads to the split, the columns
    of `gains` from `feature` to `threshold_text`, whether the feature was `chosen`, and a `reason`. That
    is null where the highest gain simply won. Otherwise it names a tie, one of C4.5's rules, or the options
    under which a lower gain was chosen.

    Examples
    --------
    >>> frame = pl.DataFrame({"a": list("uuvv"), "b": [1, 2, 7, 9], "y": list("ppqq")})
    >>> candidates(frame, frame.id3.fit(target="y")).select("feature", "gain", "chosen", "reason").row(0)
    ('a', 1.0, True, 'tie in gain: the first column wins')
    """
    check_scorable(frame, tree)
    table = tree._table
    options = checked(
        {"weight": weight, "weight_kind": weight_kind, "memory_limit": memory_limit, "temp_dir": temp_dir}
    )
    source, roles = at_splits.prepared(frame, table, options)

    def compute() -> pl.DataFrame:
        found = at_splits.candidates_table(source, table, roles, options)
        return found.with_columns(rule=path_rules(table)[found["node_id"]]).select(*at_splits.SCHEMA)

    return compute() if isinstance(frame, pl.DataFrame) else pl.defer(compute, schema=at_splits.SCHEMA)
