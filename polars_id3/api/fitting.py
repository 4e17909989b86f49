"""The calls that grow trees."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Unpack

from polars_id3.sources import Frame, FrameT
from polars_id3.training.cross_validation import cross_validation_table
from polars_id3.training.fitting import fit_table
from polars_id3.training.spec.checks import checked
from polars_id3.training.spec.options import FitOptions
from polars_id3.tree import Tree


def fit(frame: Frame | Sequence[Frame], target: str, **options: Unpack[FitOptions]) -> Tree:
    """Grow a decision tree. The frame is read once, and need not fit in memory.

    Parameters
    ----------
    frame
        A DataFrame or LazyFrame, or a list of them with one schema.
    target
        The column to predict. Rows where it is null or NaN are left out.
    **options
        `algorithm` is `"id3"`, `"c45"`, `"cart"` or `"auto"`; docs/api.md lists the rest.

    Examples
    --------
    >>> frame = pl.DataFrame({"age": [20, 30, 50, 60], "buys": ["yes", "yes", "no", "no"]})
    >>> fit(frame, target="buys").to_dict()
    {'age': {'<= 40': 'yes', '> 40': 'no'}}
    """
    return Tree(fit_table(frame, target, checked(options)))


def cross_validate(
    frame: FrameT, target: str, *, folds: int | str = 5, **options: Unpack[FitOptions]
) -> FrameT:
    """Fit without each fold and score on it: a row for each fold.

    Parameters
    ----------
    frame, target, **options
        As for `fit`.
    folds
        A number of shuffled folds, stratified by class; or a column that names each row's fold.
    """
    return cross_validation_table(frame, target, folds, checked(options))  # type: ignore[return-value]
