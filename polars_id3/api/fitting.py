"""The calls that grow trees."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Unpack, overload

import polars as pl

from polars_id3.keywords import with_known_options
from polars_id3.sources import Frame
from polars_id3.training.cross_validation import cross_validation_table
from polars_id3.training.fitting import fit_table
from polars_id3.training.spec.checks import checked
from polars_id3.training.spec.options import FitOptions
from polars_id3.tree import Tree


@with_known_options
def fit(frame: Frame | Sequence[Frame], target: str, **options: Unpack[FitOptions]) -> Tree:
    """Grow a decision tree. The frame is read once, and need not fit in memory.

    Parameters
    ----------
    frame
        A DataFrame or LazyFrame, or a list of them with one schema.
    target
        The column to predict. Rows where it is null or NaN are left out.
    algorithm
        `"id3"` (default), `"c45"`, `"cart"`, or `"auto"` for the most accurate tree.
    task
        `"classification"` (default) or `"regression"`.
    features, exclude
        Names or Polars selectors. By default, every other usable column is a feature.
    nominal
        Columns to treat as categories, whatever they hold.
    ordinal
        Enum columns to split in their declared order.
    by
        Columns whose groups each get a tree of their own, under the top levels of one `Tree`.
    start
        A tree whose tests are kept and counted again. Growth goes on from its leaves.
    weight, weight_kind
        A column of row weights, and whether they are `"frequency"` (3 is three rows) or `"importance"`
        (a row is one case). By default whole weights are frequencies.
    class_weight
        A factor for each class, or `"balanced"`. It tilts splits and probabilities, and not counts.
    positive
        The class of interest. Of two classes, the last by default.
    costs
        `{true class: cost of missing it}` or `{(true, predicted): cost}`. Other errors cost 1.
    monotone
        `{column: 1 or -1}`: the mean, or the probability of `positive`, never falls or never rises with it.
    smoothing
        How strongly, in rows, each estimate is drawn toward its parent's.
    criterion, nominal_split, missing, prune
        The parts of an algorithm, to override its own.
    confidence, ccp_alpha, validation
        The strength of pessimistic or cost-complexity pruning, or the rows for reduced-error pruning.
    scoring
        What `prune="cv"` and `"auto"` minimise: `"error"` (default) or `"log_loss"`.
    max_depth, max_leaves
        Limits on the tree's size. The root has depth 0.
    min_samples_split, min_samples_leaf
        The fewest rows of a node that splits, and of a branch. Below 1, a share of all rows.
    min_gain
        The least gain of a split, in bits, Gini impurity or variance.
    lookahead
        How many splits to judge at each node by the tree that they lead to. Needs a limit on size.
    max_bins
        Cut only between so many quantile buckets. By default thresholds are exact.
    memory_limit, temp_dir
        The bytes to use before spilling, and the folder to spill to.
    client
        A `dask.distributed.Client` whose workers hold the partitions.
    progress
        Whether to show a bar. By default, on a terminal after two seconds.
    seed
        Of the folds.

    Examples
    --------
    >>> frame = pl.DataFrame({"age": [20, 30, 50, 60], "buys": ["yes", "yes", "no", "no"]})
    >>> fit(frame, target="buys").to_dict()
    {'age': {'<= 40': 'yes', '> 40': 'no'}}
    """
    return Tree(fit_table(frame, target, checked(options)))


@overload
def cross_validate(
    frame: pl.DataFrame | Sequence[pl.DataFrame],
    target: str,
    *,
    folds: int | str = 5,
    **options: Unpack[FitOptions],
) -> pl.DataFrame: ...
@overload
def cross_validate(
    frame: pl.LazyFrame | Sequence[pl.LazyFrame],
    target: str,
    *,
    folds: int | str = 5,
    **options: Unpack[FitOptions],
) -> pl.LazyFrame: ...
@with_known_options
def cross_validate(
    frame: Frame | Sequence[Frame], target: str, *, folds: int | str = 5, **options: Unpack[FitOptions]
) -> Frame:
    """Fit without each fold and score on it: a row for each fold. The frame is read once.

    Parameters
    ----------
    frame, target, **options
        As for `fit`.
    folds
        A number of folds, dealt by the rows' content and `seed` and stratified by class; or a column that
        names each row's fold.

    Examples
    --------
    >>> frame = pl.DataFrame({"x": list("aabb") * 5, "y": list("ppqq") * 5})
    >>> cross_validate(frame, target="y", folds=2)["accuracy"].to_list()
    [1.0, 1.0]
    """
    return cross_validation_table(frame, target, folds, checked(options))
