"""Fitting without each fold in turn, and scoring on it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import polars as pl
import polars.selectors as cs

from polars_id3 import dtypes
from polars_id3.errors import ID3Error, check_number, suggest
from polars_id3.model.examples import labelled
from polars_id3.model.prediction import Predictor
from polars_id3.reports.metrics import metric_names, metrics_table
from polars_id3.reports.tallies import tally
from polars_id3.sources import Frame, batches, schema_of
from polars_id3.training.fitting import fit_table
from polars_id3.training.spec.options import Options
from polars_id3.training.spec.roles import Roles, assign_roles
from polars_id3.training.storage.holders import local_store
from polars_id3.training.storage.store import Store

MAX_FOLDS = 1000


def cross_validation_table(frame: Frame, target: str, folds: int | str, options: Options) -> Frame:
    source = schema_of(frame)
    if options.client is not None:
        raise ID3Error("cross_validate runs in this process; leave out client")
    if not isinstance(folds, str):
        check_number("folds", 0 if folds is None else folds, 2, MAX_FOLDS, whole=True)
    elif folds not in source or folds == target:
        raise ID3Error(
            f"folds {folds!r} is not a column beside the target{suggest(folds, set(source) - {target})}"
        )
    roles = assign_roles([frame], target, options, groups=[folds] if isinstance(folds, str) else [])
    metrics = metric_names(roles.is_regression, options.costs is not None)
    schema = {
        "fold": source[folds] if isinstance(folds, str) else pl.Int64(),
        **dict.fromkeys([*metrics, "n_samples"], pl.Float64()),
        **dict.fromkeys(["n_leaves", "depth"], pl.Int64()),
    }

    def compute() -> pl.DataFrame:
        with local_store(options) as store:
            return pl.DataFrame(list(_scores(frame, roles, folds, options, store)), schema=schema)

    return compute() if isinstance(frame, pl.DataFrame) else pl.defer(compute, schema=schema)


def _scores(
    frame: Frame, roles: Roles, folds: int | str, options: Options, store: Store
) -> Iterator[dict[str, Any]]:
    names = [name for name in frame.collect_schema() if name in roles.columns.values()]
    # The source is read once: a lazy frame may give other rows each time that it runs.
    rows = max(1024, store.budget.shard_bytes // (16 * len(names)))
    parts = [store.keep(part) for part in batches(frame, names, rows)]
    if not sum(map(len, parts)):
        raise ID3Error("there are no rows to fit: the frame has no rows")
    if isinstance(folds, str):
        marks = [part[folds].to_frame("fold") for part in parts]
    else:
        marks = [store.keep(mark) for mark in _dealt(parts, roles, folds, options.seed)]
    data = pl.concat(part.lazy().drop(cs.by_name(folds) if isinstance(folds, str) else []) for part in parts)
    fold_of = pl.concat(marks)["fold"]
    labels = fold_of.unique().sort()
    _check_labels(labels, folds)
    chosen = {name for name in names if name != folds} & {feature.name for feature in roles.features}
    selections: dict[str, Any] = {
        "features": None,
        "exclude": None,
        "nominal": sorted(roles.declared_nominal & chosen),
    }
    if options.features is not None:
        selections["features"] = [*sorted(roles.named & chosen), *map(dtypes.column, sorted(chosen))]
    for label in labels:
        table = fit_table(data.filter(fold_of != label), roles.target, replace(options, **selections))
        predictor = Predictor(table)
        tallied = tally(
            predictor, labelled(predictor, data.filter(fold_of == label), roles.weight, may_be_new=True)
        )
        size = {"n_leaves": table.nodes["is_leaf"].sum(), "depth": table.nodes["depth"][-1]}
        yield {"fold": label, **metrics_table(table, tallied).row(0, named=True), **size}


def _dealt(parts: list[pl.DataFrame], roles: Roles, folds: int, seed: int) -> Iterator[pl.DataFrame]:
    """Shuffle each part's rows, order them by class and deal them out, so that folds are stratified."""
    dealt = 0
    for part in parts:
        target = part[roles.target].alias("target")
        target = dtypes.nan_as_null(target.cast(dtypes.value_dtype(target.dtype)))
        stratum = target.is_null() if roles.is_regression else target
        order = pl.arg_sort_by("stratum", pl.int_range(pl.len()).shuffle(seed), nulls_last=True)
        yield stratum.to_frame("stratum").select(
            fold=((order.arg_sort().cast(pl.Int64) + dealt) % folds).cast(pl.UInt16)
        )
        dealt += target.count()


def _check_labels(labels: pl.Series, folds: int | str) -> None:
    if labels.has_nulls():
        raise ID3Error(f"folds column {folds!r} holds nulls; give every row a fold")
    if isinstance(folds, str) and not 2 <= len(labels) <= MAX_FOLDS:
        raise ID3Error(
            f"folds column {folds!r} must have 2 to {MAX_FOLDS:,} distinct values, not {len(labels):,}"
        )
    if isinstance(folds, int) and len(labels) < folds:
        raise ID3Error(f"folds={folds} is more than the {len(labels)} rows")
