"""A source, read once and encoded, ready for any number of trees to be grown on it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from polars_id3.measures.impurity import IMPURITIES, CriterionName
from polars_id3.model.header import Feature, Header
from polars_id3.sources import Frame
from polars_id3.training.encoding.census import Census, take_census
from polars_id3.training.encoding.classes import find_classes
from polars_id3.training.encoding.coding import Coding, Search
from polars_id3.training.encoding.dictionaries import find_codings
from polars_id3.training.encoding.reading import Chunk, read_chunks
from polars_id3.training.encoding.screening.contents import ChunkContents
from polars_id3.training.encoding.screening.features import screen_features
from polars_id3.training.encoding.shard import Shard, encode
from polars_id3.training.spec.class_criterion import ClassCriterion
from polars_id3.training.spec.criterion import Criterion
from polars_id3.training.spec.frames import WEIGHT
from polars_id3.training.spec.heading import header_for
from polars_id3.training.spec.options import Options
from polars_id3.training.spec.roles import Roles
from polars_id3.training.spec.start import tested_values
from polars_id3.training.spec.variance_criterion import VarianceCriterion
from polars_id3.training.storage.holders import Holder, hold
from polars_id3.training.storage.store import Budget
from polars_id3.vectors import positions

MAX_CLASS_COUNTS = 250_000_000
_BYTES_A_COPIED_CELL = 8
_MOST_GRIDDED_WEIGHT = 1 << 36


@dataclass(frozen=True)
class Dataset:
    shards: Holder[Shard]
    codings: list[Coding]
    """One for each of the header's features. The group columns come first."""
    header: Header
    searched: list[int]
    """The features that a new split may test."""
    rows: int
    amounts: tuple[str, ...]
    """Those of `weight` and `size` that the examples have."""
    is_importance: bool
    """Whether a row is one case whatever its weight."""
    census: Census
    """Of the source, even in a dataset that is made of copies of its rows."""
    budget: Budget
    skipped: dict[str, str]
    most_class_counts: int
    """The most nodes times classes that a tree may have."""

    @property
    def weight_grid(self) -> float | None:
        """A step on which fractions of whole weights add up exactly, and so in any order."""
        if self.census.whole_weights and self.census.weight < _MOST_GRIDDED_WEIGHT:
            return 2.0 ** (math.ceil(math.log2(self.census.weight)) - 51)
        return None

    @property
    def case_weight(self) -> float:
        return self.census.weight / self.census.rows if self.is_importance else 1.0

    @property
    def cells_at_once(self) -> int:
        """How many cells the copies of the rows that grow together may have."""
        return min(self.budget.switches.cells_at_once, self.budget.shard_bytes // _BYTES_A_COPIED_CELL)

    def numbered(self, copies: int, dropped: int) -> Dataset:
        """What copies of the rows look like, with their number in place of the first few features."""
        name, header = "copy", self.header
        while name in header.feature_named or name == header.target:
            name += "_"
        number = Coding(Feature(name, pl.UInt32(), nominal=True), "", Search.NOMINAL, positions(copies))
        return replace(
            self,
            codings=[number, *self.codings[dropped:]],
            header=replace(
                header, features=(number.feature, *header.features[dropped:]), by=(name, *header.by[dropped:])
            ),
            searched=[feature - dropped + 1 for feature in self.searched],
        )

    def criterion(self, name: CriterionName) -> Criterion:
        header, impurity = self.header, IMPURITIES[name]
        if header.is_regression:
            return VarianceCriterion(
                impurity, 1, min(max(0.0, self.census.least_target), self.census.most_target)
            )
        return ClassCriterion(impurity, len(header.classes), header.class_weight, header.costs)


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
    contents = ChunkContents(chunks, census)
    classes = None if roles.is_regression else find_classes(contents, roles, options)
    left_out = screen_features(contents, roles, options)
    features = {str(i): feature for i, feature in enumerate(roles.features) if str(i) not in left_out}
    header = header_for(roles, options, tuple(features.values()), None if classes is None else classes.values)
    grows_deep = levels is None or census.rows >> min(levels, 64) < budget.switches.rows_a_node_to_rank
    codings = find_codings(
        chunks,
        features,
        census,
        budget,
        max_bins=options.max_bins,
        grows_deep=grows_deep,
        has_amounts=roles.is_regression or roles.weight is not None,
    )
    if options.start is not None:
        codings = [each.including(tested_values(options.start, each.feature)) for each in codings]
    is_importance = (
        not census.whole_weights if options.weight_kind is None else options.weight_kind == "importance"
    )
    return Dataset(
        chunks.map(partial(encode, codings, classes)),
        codings,
        replace(header, by=roles.groups),
        [index for index, each in enumerate(codings) if each.feature.name not in roles.unsearched],
        census.rows,
        () if roles.weight is None else (WEIGHT,),
        is_importance,
        census,
        budget,
        roles.skipped | {roles.columns[name]: reason for name, reason in left_out.items()},
        MAX_CLASS_COUNTS,
    )
