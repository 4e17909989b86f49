"""Sending a batch of rows down the node table, all of them a level at a time.

Each step is a few gathers, so the cost follows the tree's depth and not its number of leaves.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from polars_id3 import dtypes
from polars_id3.model import matching
from polars_id3.model.conditions import conditions
from polars_id3.model.native import Native
from polars_id3.model.table import NodeTable
from polars_id3.threads import unlocked_property
from polars_id3.vectors import (
    filled,
    following,
    frame_of,
    index_dtype,
    key_dtype,
    lookup,
    number,
    only_where,
    positions,
    previous,
    recast,
)

_LEVELS_BETWEEN_SWEEPS = 4
# A native expression makes every test on every row, which is the faster way for a few tests of
# numbers: see "small tree" in the lifecycle benchmark.
_MOST_NATIVE_NODES = 25
_FEWEST_NATIVE_ROWS = 1 << 13

# A node has a door for each outcome of its test. A nominal test then has one for each value.
_NULL_DOOR, _LOW_DOOR, _HIGH_DOOR = 0, 1, 2
_UNSEEN_DOOR, _FIRST_VALUE_DOOR = 1, 2


@dataclass(frozen=True)
class Batch:
    columns: Sequence[pl.Series]
    """The tested features, in the table's order."""
    rows: int
    walker: Walker

    @unlocked_property
    def values(self) -> pl.Series:
        """The columns on one scale, one after another."""
        return self.walker.stacked(self.columns, self.rows)

    @unlocked_property
    def offsets(self) -> pl.Series:
        """By node: where its feature starts in `values`."""
        return self.walker.slot * self.rows


class Walkers:
    """A walker for each set of dtypes in which a tree's columns arrive."""

    def __init__(self, table: NodeTable) -> None:
        self.table = table
        self.names = [feature.name for feature in table.tested_features]
        self._by_dtypes: dict[tuple[pl.DataType, ...], Walker] = {}

    def read(self, columns: Sequence[pl.Series], rows: int) -> tuple[Walker, Batch]:
        found = tuple(values.dtype for values in columns)
        if found not in self._by_dtypes:
            self._by_dtypes[found] = Walker(self.table, pl.Schema(zip(self.names, found, strict=True)))
        return self._by_dtypes[found], Batch(columns, rows, self._by_dtypes[found])


class Walker:
    """A node table laid out for columns of certain dtypes."""

    def __init__(self, table: NodeTable, schema: pl.Schema) -> None:
        matching.check_columns(table.tested_features, schema)
        self.table, self.depth = table, int(table.nodes["depth"][-1])
        features, count = table.tested_features, len(table.nodes)
        self._dtypes = [
            f.dtype if schema[f.name] == pl.Null else dtypes.value_dtype(schema[f.name]) for f in features
        ]
        self.is_split = ~table.nodes["is_leaf"]
        self._has_ordered = not all(feature.is_matched_by_value for feature in features)
        self._has_nominal = any(feature.is_matched_by_value for feature in features)
        self._readers: list[Callable[[pl.Series], pl.Series]] = []
        self.slot = filled(len(features), count, pl.UInt32)
        self._door_count = filled(_HIGH_DOOR + 1, count, pl.UInt64)
        self._threshold, self._is_nominal = filled(0.0, count, pl.Float64), filled(0, count, pl.UInt8)
        asked = conditions(table)
        by_feature = asked.partition_by("tested", as_dict=True)
        doors = [
            asked.filter("takes_null").select("parent_id", "node_id", door=pl.lit(_NULL_DOOR, pl.UInt32))
        ]
        for slot, (feature, found) in enumerate(zip(features, self._dtypes, strict=True)):
            branches = by_feature[(feature.name,)]
            self.slot.scatter(branches["parent_id"], slot)
            lay_out = self._lay_out_values if feature.is_matched_by_value else self._lay_out_thresholds
            doors.append(lay_out(branches, feature.dtype, found))
        self._door_dtype = index_dtype(int(number(self._door_count.max())))
        space = int(self._door_count.sum())
        self._first_door = previous(self._door_count.cum_sum()).cast(key_dtype(space))
        door = pl.lit(self._first_door).gather("parent_id") + pl.col("door")
        leads = (
            pl.concat(doors)
            .select(door=door, step=(pl.col("node_id") - pl.col("parent_id")).cast(pl.UInt32))
            .sort("door")
        )
        # A row with no door to take moves by 0, and so stays.
        self._step = lookup(leads["door"], leads["step"], space, default=0)

    def _lay_out_values(
        self, branches: pl.DataFrame, fitted: pl.DataType, found: pl.DataType
    ) -> pl.DataFrame:
        each = branches.filter("takes_known").select("parent_id", "node_id", "values").explode("values")
        known = each["values"].unique().sort()
        position = matching.coder(known, fitted, found)

        def read(values: pl.Series) -> pl.Series:
            door = position(values) + _FIRST_VALUE_DOOR
            return (
                door.fill_null(values.is_not_null().cast(pl.UInt32) * _UNSEEN_DOOR)
                if door.has_nulls()
                else door
            )

        self._readers.append(read)
        self._door_count.scatter(branches["parent_id"], len(known) + _FIRST_VALUE_DOOR)
        self._is_nominal.scatter(branches["parent_id"], 1)
        return each.select(
            "parent_id",
            "node_id",
            door=known.search_sorted(each["values"]).cast(pl.UInt32) + _FIRST_VALUE_DOOR,
        )

    def _lay_out_thresholds(
        self, branches: pl.DataFrame, fitted: pl.DataType, found: pl.DataType
    ) -> pl.DataFrame:
        low, high = (branches.filter("takes_known", pl.col(end).is_null()) for end in ("above", "at_most"))
        bounded = low.drop_nulls("at_most")
        read, thresholds = matching.ruler(bounded["at_most"], fitted, found)
        self._readers.append(read)
        if len(bounded):
            self._threshold.scatter(bounded["parent_id"], thresholds)
        sides = ((low, _LOW_DOOR), (high, _HIGH_DOOR))
        return pl.concat(
            side.select("parent_id", "node_id", door=pl.lit(door, pl.UInt32)) for side, door in sides
        )

    def stacked(self, columns: Sequence[pl.Series], rows: int) -> pl.Series:
        dtype = pl.Float64() if self._has_ordered else self._door_dtype
        scaled = [
            read(dtypes.nan_as_null(values.cast(found))).cast(dtype, wrap_numerical=True).alias("")
            for read, found, values in zip(self._readers, self._dtypes, columns, strict=True)
        ]
        # Leaves read a last column of zeros, which opens no door.
        return pl.concat([*scaled, filled(0, rows, dtype)], rechunk=True)

    def stops(self, batch: Batch) -> pl.Series:
        """For each row, the last node that the whole of it reaches."""
        if batch.rows >= _FEWEST_NATIVE_ROWS and self._native_stops is not None:
            columns = frame_of([values.alias(str(slot)) for slot, values in enumerate(batch.columns)])
            return columns.select(self._native_stops).to_series()
        return self.descend(batch, positions(batch.rows), filled(0, batch.rows, pl.UInt32))

    def is_shared(self, batch: Batch, row: pl.Series, node: pl.Series) -> pl.Series:
        """Whether each row has a null at a split that sends nulls down every branch."""
        shares = self.table.shares_nulls[node]
        return shares & (self._doors(batch, row, node) == _NULL_DOOR) if shares.any() else shares

    def meets_new_value(self, batch: Batch, row: pl.Series, node: pl.Series) -> pl.Series:
        """Whether each stopped row's value is one that no branch of the tree names."""
        return self._doors(batch, row, node) == _UNSEEN_DOOR

    def outcomes(self, batch: Batch, row: pl.Series) -> pl.DataFrame:
        """A column for each tested feature. Rows that agree in all of them pass the same tests."""
        columns = []
        for slot, feature in enumerate(self.table.tested_features):
            value = batch.values[row + slot * batch.rows]
            if not feature.is_matched_by_value:
                cuts = self._threshold.filter(self.slot == slot).unique().sort()
                value = cuts.search_sorted(value, side="left").set(value.is_null(), None)
            columns.append(value.alias(str(slot)))
        return frame_of(columns)

    @cached_property
    def _native_stops(self) -> pl.Expr | None:
        is_plain = all(dtype.is_float() or dtype.is_integer() for dtype in self._dtypes)
        if self._has_nominal or not is_plain or not 1 < len(self.table.nodes) <= _MOST_NATIVE_NODES:
            return None
        names = [feature.name for feature in self.table.tested_features]
        return Native(self.table, lambda name: pl.nth(names.index(name))).node(pl.UInt32())

    @cached_property
    def first_child(self) -> pl.Series:
        parents = self.table.branches["parent_id"]
        return (parents.search_sorted(self.table.nodes["node_id"], side="left") + 1).cast(pl.UInt32)

    @cached_property
    def branch_count(self) -> pl.Series:
        return (following(self.first_child, len(self.first_child)) - self.first_child).cast(pl.UInt64)

    def descend(self, batch: Batch, row: pl.Series, node: pl.Series) -> pl.Series:
        place, result = positions(len(row)), None
        for level in range(1, self.depth + 1):
            step = self._step(self._first_door[node] + self._doors(batch, row, node))
            node = node + step
            if level % _LEVELS_BETWEEN_SWEEPS == 0 and level < self.depth:
                is_moving = step != 0
                if is_moving.sum() < 0.8 * len(node):
                    result = node.clone() if result is None else result.scatter(place, node)
                    place, row, node = (values.filter(is_moving) for values in (place, row, node))
                if node.is_empty():
                    break
        return node if result is None else result.scatter(place, node) if len(node) else result

    def _doors(self, batch: Batch, row: pl.Series, node: pl.Series) -> pl.Series:
        value = batch.values[batch.offsets[node] + row]
        if not self._has_ordered:
            return value
        is_high = value > self._threshold[node]
        door = only_where(is_high, filled(_HIGH_DOOR, 1, pl.UInt32), _LOW_DOOR)
        if self._has_nominal:
            door = recast(value, pl.UInt32).zip_with(self._is_nominal[node] == 1, door)
        return only_where(value == value, door, _NULL_DOOR) if value.has_nulls() else door
