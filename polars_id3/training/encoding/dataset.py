"""A source, read once and encoded, ready for any number of trees to be grown on it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import polars as pl

from polars_id3.errors import ID3Error, listing
from polars_id3.measures.impurity import TIE
from polars_id3.sources import Frame
from polars_id3.training.encoding import screening
from polars_id3.training.encoding.census import Census, take_census
from polars_id3.training.encoding.classes import find_classes
from polars_id3.training.encoding.coding import Coding
from polars_id3.training.encoding.dictionaries import find_codings
from polars_id3.training.encoding.reading import Chunk, read_chunks
from polars_id3.training.encoding.shard import Shard, encode
from polars_id3.training.spec.options import Options
from polars_id3.training.spec.roles import TARGET, WEIGHT, Roles
from polars_id3.training.storage.holders import Holder, hold
from polars_id3.training.storage.store import Budget
from polars_id3.vectors import filled, number


@dataclass(frozen=True)
class Dataset:
    shards: Holder[Shard]
    codings: list[Coding]
    classes: pl.Series | None
    roles: Roles
    census: Census
    budget: Budget
    skipped: dict[str, str]
    total_weight: float
    factors: pl.Series | None = None
    """What each class's weights are multiplied by."""
    held_out: int | None = None
    """The fold to leave out."""

    @property
    def n_labels(self) -> int:
        return 1 if self.classes is None else len(self.classes)

    @property
    def weight_grid(self) -> float | None:
        """A step on which fractions of whole weights add up exactly, and so in any order."""
        if self.census.whole_weights and self.factors is None:
            return 2.0 ** (math.ceil(math.log2(self.census.weight)) - 51)
        return None

    def counting_cases(self) -> Dataset:
        """With weights whose mean is below 1 scaled up to it, for rules that count cases."""
        scale = self.census.rows / self.total_weight
        if scale <= 1 + TIE:
            return self
        factors = filled(1.0, self.n_labels, pl.Float64) if self.factors is None else self.factors
        return replace(self, factors=factors * scale, total_weight=self.census.rows)

    @property
    def lightest(self) -> float:
        """No row weighs less than this."""
        factor = 1.0 if self.factors is None else number(self.factors.filter(self.factors > 0).min())
        return self.census.lightest * factor


@contextmanager
def open_dataset(
    partitions: Sequence[Frame], roles: Roles, options: Options, *, levels: int | None
) -> Iterator[Dataset]:
    """Read and encode. `levels` is how deep the tree may grow, or None if it is not known."""
    with hold(partitions, partial(read_chunks, roles), options) as (take_chunks, budget):
        yield _encode(take_chunks(), roles, options, budget, levels)


def _encode(
    chunks: Holder[Chunk], roles: Roles, options: Options, budget: Budget, levels: int | None
) -> Dataset:
    census = take_census(chunks, roles)
    classes = None if roles.is_regression else find_classes(chunks, roles, options, census)
    left_out = screening.screen(chunks, roles, options, census, budget)
    skipped = roles.skipped | {roles.columns[name]: reason for name, reason in left_out.items()}
    features = {str(i): feature for i, feature in enumerate(roles.features) if str(i) not in left_out}
    grows_deep = levels is None or census.rows >> min(levels, 64) < budget.switches.rows_a_node_to_rank
    codings = find_codings(
        chunks,
        features,
        census,
        budget,
        max_bins=options.max_bins,
        rank_all=chunks.only is not None and grows_deep,
    )
    screening.refuse_mistyped(codings, roles)
    shards = chunks.map(partial(encode, codings, classes))
    dataset = Dataset(
        shards,
        codings,
        None if classes is None else classes.values,
        roles,
        census,
        budget,
        skipped,
        census.weight,
    )
    return _with_class_weights(dataset, options.class_weight) if options.class_weight is not None else dataset


def _with_class_weights(dataset: Dataset, class_weight: Mapping[Any, float] | str) -> Dataset:
    assert dataset.classes is not None
    totals = dataset.shards.reduce(_class_totals, lambda parts: _add_up(pl.concat(parts)))[WEIGHT]
    if isinstance(class_weight, str):
        factors = number(totals.sum()) / len(totals) / totals
    else:
        labels = dataset.classes.to_list()
        if unknown := [label for label in class_weight if label not in labels]:
            raise ID3Error(f"class_weight names {listing(unknown)}, but the classes are {listing(labels)}")
        factors = pl.Series([float(class_weight.get(label, 1)) for label in labels])
    if not (factors > 0).any():
        raise ID3Error("there are no rows to fit: class_weight is 0 for every class")
    return replace(dataset, factors=factors, total_weight=number(factors.dot(totals)))


def _class_totals(shard: Shard) -> pl.DataFrame:
    return _add_up(shard.examples.with_columns(shard.weights()))


def _add_up(weights: pl.DataFrame) -> pl.DataFrame:
    return weights.group_by(TARGET).agg(pl.col(WEIGHT).sum()).sort(TARGET)
