"""Fitting without each fold, and scoring on it. The folds are groups of one encoding, and grow together."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

import polars as pl

from polars_id3.errors import ID3Error, check_number, suggest
from polars_id3.model.losses import pruned_on
from polars_id3.model.prediction import Predictor
from polars_id3.model.shape import along_paths
from polars_id3.model.table import NodeTable
from polars_id3.reports import tallies
from polars_id3.reports.metrics import metric_names, metrics_table
from polars_id3.sources import Frame, schema_of
from polars_id3.training.encoding.dataset import Dataset, open_dataset
from polars_id3.training.fitting import check_validation, levels_of, validation_weight
from polars_id3.training.growth.descent import Roots
from polars_id3.training.growth.progress import Progress
from polars_id3.training.selection.dealing import Hand, deal
from polars_id3.training.selection.folds import Copies, Folds, hands_by_column
from polars_id3.training.selection.methods import fit_dataset, growers_for
from polars_id3.training.spec.options import Options
from polars_id3.training.spec.roles import as_partitions, assign_roles
from polars_id3.training.spec.start import check_leaves
from polars_id3.vectors import positions

MAX_FOLDS = 1000


def cross_validation_table(
    source: Frame | Sequence[Frame], target: str, folds: int | str, options: Options
) -> Frame:
    partitions = as_partitions(source)
    columns = schema_of(partitions[0])
    if not isinstance(folds, str):
        check_number("folds", 0 if folds is None else folds, 2, MAX_FOLDS, whole=True)
    elif folds not in columns or folds == target:
        raise ID3Error(
            f"folds {folds!r} is not a column beside the target{suggest(folds, set(columns) - {target})}"
        )
    elif folds in options.by:
        raise ID3Error(f"{folds!r} can't be both folds and by: no group would be seen in training")
    elif folds == options.weight:
        raise ID3Error(f"{folds!r} can't be both folds and the weight")
    roles = assign_roles(partitions, target, options, options.by, folds if isinstance(folds, str) else None)
    check_validation(target, options)
    schema = {
        "fold": columns[folds] if isinstance(folds, str) else pl.Int64(),
        **dict.fromkeys(
            [*metric_names(options.is_regression, bool(options.costs)), "n_samples"], pl.Float64()
        ),
        **dict.fromkeys(["n_leaves", "depth"], pl.Int64()),
    }

    def compute() -> pl.DataFrame:
        with (
            open_dataset(partitions, roles, options, levels=levels_of(options)) as data,
            closing(Progress(options.progress)) as progress,
        ):
            dealt = _by_column(data, folds) if isinstance(folds, str) else _dealt(data, folds, options)
            scores = pl.concat(_scores(dealt, options, progress))
        labels = data.codings[0].values if isinstance(folds, str) else positions(dealt.count)
        scores = scores.with_columns(fold=labels[scores["group"]])
        return scores.select(pl.col(name).cast(dtype) for name, dtype in schema.items()).sort("fold")

    is_eager = all(isinstance(partition, pl.DataFrame) for partition in partitions)
    return compute() if is_eager else pl.defer(compute, schema=schema)


def _dealt(data: Dataset, folds: int, options: Options) -> Folds:
    cases = data.rows if data.is_importance else data.census.weight
    if cases < folds:
        raise ID3Error(f"folds={folds} is more than the {cases:g} rows")
    whole = Roots.of(replace(data, header=replace(data.header, by=())), growers_for(options)[0])
    return Folds(
        data, deal(whole.entered(), list(range(len(data.codings))), folds, options.seed), folds, 1, 0
    )


def _by_column(data: Dataset, name: str) -> Folds:
    count = len(data.codings[0].values)
    if data.shards.reduce(lambda shard: (shard.feature_codes(0) == 0).any(), any):
        raise ID3Error(f"folds column {name!r} holds nulls or NaN; give every row a fold")
    if not 2 <= count <= MAX_FOLDS:
        raise ID3Error(f"folds column {name!r} must have 2 to {MAX_FOLDS:,} distinct values, not {count:,}")
    return Folds(data, data.shards.map(partial(hands_by_column, 0)), count, 1, 1)


def _scores(folds: Folds, options: Options, progress: Progress) -> Iterator[pl.DataFrame]:
    for copies, data in folds.batches():
        table = fit_dataset(data, options, progress)[0]
        check_leaves(table, options)
        if options.validation is not None:
            table = pruned_on(
                table, _for_each_fold(options.validation, table, copies.chosen), validation_weight(options)
            )
        tallied = folds.hands.reduce(partial(_tally, copies, table), tallies.merge)
        yield metrics_table(table, tallied).join(_sizes(table), on="group", maintain_order="left")


def _for_each_fold(validation: Frame, table: NodeTable, folds: range) -> pl.LazyFrame:
    name = table.header.by[0]
    rows = validation.lazy().drop(name, strict=False)
    return rows.join(pl.Series(name, folds, dtype=pl.UInt32).to_frame().lazy(), how="cross")


def _tally(copies: Copies, table: NodeTable, hand: Hand) -> pl.DataFrame:
    predictor = Predictor(table)
    return tallies.tally(predictor, copies.inside(predictor, hand), table.header.positive)


def _sizes(table: NodeTable) -> pl.DataFrame:
    """The leaves and the depth of each fold's tree, which hangs from a node of the first level."""
    nodes = table.nodes
    fold = nodes["values"].list.first().set(nodes["depth"] != 1, None).cast(pl.UInt32)
    by_fold = nodes.select("is_leaf", "depth", group=along_paths(nodes, fold, pl.coalesce)).group_by("group")
    return by_fold.agg(n_leaves=pl.col("is_leaf").sum(), depth=pl.col("depth").max() - 1)
