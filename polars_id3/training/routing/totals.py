"""The totals of the parts on each branch.

Their `key` is the branch times the labels, plus the label.
They have `rows`, `weight`, perhaps `size`, and the criterion's own sums.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

import polars as pl

from polars_id3.threads import in_slices
from polars_id3.training.counting.tables import count_densely, count_sparsely, sparse
from polars_id3.training.encoding.shard import Shard
from polars_id3.training.routing.steps import TakeBranch
from polars_id3.training.spec.criterion import Criterion
from polars_id3.training.spec.frames import KEY, LABEL, ROWS, SIZE, TARGET, WEIGHT
from polars_id3.training.storage.holders import Holder
from polars_id3.vectors import (
    FIRST_PLACE,
    divide,
    frame_of,
    key_dtype,
    named,
    ordered_by,
    positions,
    recast,
    stack,
)


def totals_of(criterion: Criterion, branches: int, shards: Holder[Shard]) -> pl.DataFrame:
    return shards.reduce(partial(_shard_totals, criterion, branches), lambda found: merged(criterion, found))


def _shard_totals(criterion: Criterion, branches: int, shard: Shard) -> pl.DataFrame:
    parts, space = shard.parts, branches * criterion.labels
    keys = partial(keys_of, "branch", branches, criterion.labels)
    if WEIGHT in parts or criterion.sums(None):
        summed = in_slices(lambda some: _summed(criterion, keys(some), space, some), parts)
        return merged(criterion, summed) if len(summed) > 1 else summed[0]
    none = pl.DataFrame()
    if max(space, shard.store.budget.switches.rows_for_dense_tables) <= len(parts):
        tables = in_slices(lambda some: count_densely(keys(some) + FIRST_PLACE, none, space), parts)
        key, count = sparse(sum(tables[1:], tables[0]))
    else:
        key, count = count_sparsely(keys(parts), none)
    return named(
        key=recast(key, key_dtype(space + FIRST_PLACE)),
        rows=recast(count, pl.Int64),
        weight=count.cast(pl.Float64),
    )


def recalled(
    labels: int, step: TakeBranch, nodes: pl.Series, tables: Mapping[int, pl.DataFrame]
) -> pl.DataFrame | None:
    """The same totals from the count tables of the nodes that were split, if those tell them.

    The parts then need no pass, and the last level's never move. Benchmark: shapes, "five words".
    """
    features = step.tests["feature"]
    telling = [feature for feature, table in tables.items() if table.columns == [ROWS]]
    if not telling or step.tests["is_bucketed"].any() or not features.is_in(telling).all():
        return None
    pieces = []
    for some in named(split=positions(len(nodes)), node=nodes, feature=features).partition_by("feature"):
        rows = tables[some["feature"][0]][ROWS][some["node"]].reshape((-1,))
        owner, cell = divide((rows > 0).arg_true(), len(rows) // len(some))
        pieces.append(named(split=some["split"][owner], cell=cell, rows=rows.filter(rows > 0)))
    split, cell, rows = stack(pieces)
    code, label = divide(cell, labels)
    key = keys_of("branch", step.space, labels, named(branch=step.branches(split, code), label=label))
    return count_sparsely(key, named(rows=recast(rows, pl.Int64), weight=rows.cast(pl.Float64)))


def keys_of(owner: str, owners: int, labels: int, frame: pl.DataFrame) -> pl.Series:
    dtype = key_dtype(owners * labels + FIRST_PLACE)
    return (recast(frame[owner], dtype) * labels + recast(frame[LABEL], dtype)).alias(KEY)


def merged(criterion: Criterion, totals: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Totals with one row for each key, in order."""
    stacked = stack(totals)
    if not (pooled := criterion.pooled()):
        return count_sparsely(stacked[KEY], stacked.drop(KEY))
    sums = [pl.col(name).sum() for name in (ROWS, WEIGHT, SIZE) if name in stacked]
    return stacked.group_by(KEY).agg(*sums, *pooled).sort(KEY)


def _summed(criterion: Criterion, keys: pl.Series, space: int, parts: pl.DataFrame) -> pl.DataFrame:
    """Putting the parts in order first is three times faster than hashing their keys."""
    key, order = ordered_by(keys.rechunk(), space, positions(len(keys)))
    amounts = [parts[name].rechunk()[order] for name in (TARGET, WEIGHT, SIZE) if name in parts]
    weight = pl.col(WEIGHT) if WEIGHT in parts else None
    figures = [
        pl.len().cast(pl.Int64).alias(ROWS),
        (pl.len() if weight is None else weight.sum()).cast(pl.Float64).alias(WEIGHT),
        *([pl.col(SIZE).sum()] if SIZE in parts else []),
        *criterion.sums(weight),
    ]
    ordered = frame_of([recast(key, keys.dtype).set_sorted(), *amounts]).lazy()
    return ordered.group_by(KEY, maintain_order=True).agg(figures).collect(engine="in-memory")
