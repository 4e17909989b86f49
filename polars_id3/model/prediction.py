"""Predictions, for a batch of columns and as expressions."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, Literal, TypeAlias

import polars as pl

from polars_id3 import dtypes
from polars_id3.errors import ID3Error, check_choice, listing, warn
from polars_id3.model.costs import decide
from polars_id3.model.table import NodeTable
from polars_id3.model.walking import Batch, Walker, Walkers
from polars_id3.vectors import filled, find, positions

Unseen: TypeAlias = Literal["stop", "raise"]

_CELLS_AT_ONCE = 1 << 21


class Predictor:
    def __init__(self, table: NodeTable) -> None:
        self.table = table
        self._walkers = Walkers(table)
        self.names = self._walkers.names
        self._is_fractional = table.shares_nulls.any()
        self._spellings: dict[str, pl.Series] = {}

    def predict_expr(self, unseen: Unseen) -> pl.Expr:
        return self._expression(self.predictions, self.table.header.prediction_dtype, unseen)

    def proba_expr(self, unseen: Unseen, positive: Any = None) -> pl.Expr:
        header = self.table.header
        if header.is_regression:
            raise ID3Error("a regression tree has no probabilities; use predict")
        if positive is not None:
            position = header.class_position(positive)
            return self._expression(
                lambda *batch: self.probabilities(*batch).arr.get(position), pl.Float64(), unseen
            )
        names = header.class_names

        def as_struct(columns: Sequence[pl.Series], unseen: Unseen) -> pl.Series:
            return self.probabilities(columns, unseen).arr.to_struct(names)

        return self._expression(as_struct, pl.Struct(dict.fromkeys(names, pl.Float64)), unseen)

    def node_expr(self, unseen: Unseen) -> pl.Expr:
        return self._expression(lambda *batch: self._walk(*batch)[2].cast(pl.Int64), pl.Int64(), unseen)

    def predictions(self, columns: Sequence[pl.Series], unseen: Unseen = "stop") -> pl.Series:
        header = self.table.header
        walker, batch, node = self._walk(columns, unseen)
        outcome = self._outcomes[node]
        for row, mixed in self._mixtures(walker, batch, node, unseen):
            outcome.scatter(row, mixed.arr.first() if header.is_regression else decide(header.costs, mixed))
        return outcome if header.is_regression else header.classes.cast(header.target_dtype)[outcome]

    def probabilities(self, columns: Sequence[pl.Series], unseen: Unseen = "stop") -> pl.Series:
        walker, batch, node = self._walk(columns, unseen)
        known, source = [self.table.estimates], node.clone()
        for row, mixed in self._mixtures(walker, batch, node, unseen):
            source.scatter(row, positions(len(row)) + sum(map(len, known)))
            known.append(mixed.alias(known[0].name))
        return pl.concat(known)[source]

    def landings(self, columns: Sequence[pl.Series]) -> Iterator[pl.DataFrame]:
        """Where every part of every row ends: `row`, `node` and `share`."""
        walker, batch, node = self._walk(columns, "stop")
        row = positions(len(node))
        if self._is_fractional:
            yield from walker.parts(batch, row, node)
        else:
            yield pl.DataFrame({"row": row, "node": node, "share": filled(1.0, len(row), pl.Float64)})

    def inputs(self) -> list[pl.Expr]:
        """The tested columns. A tree that tests none takes any column, to learn the number of rows."""
        columns = [dtypes.column(name) for name in self.names] or [pl.nth(0)]
        return [values.alias(str(index)) for index, values in enumerate(columns)]

    @cached_property
    def _outcomes(self) -> pl.Series:
        table, header = self.table, self.table.header
        return (
            table.nodes["prediction"] if header.is_regression else decide(header.costs, table.probabilities)
        )

    def _expression(
        self, compute: Callable[[Sequence[pl.Series], Unseen], pl.Series], dtype: pl.DataType, unseen: Unseen
    ) -> pl.Expr:
        check_choice("unseen", unseen, ("stop", "raise"))

        def in_slices(columns: Sequence[pl.Series]) -> pl.Series:
            rows = max(len(columns[0]), 1)
            size = -(-rows // -(-rows // max(4096, _CELLS_AT_ONCE // (len(columns) + 1))))
            starts = range(0, rows, size)
            return pl.concat(
                compute([values.slice(start, size) for values in columns], unseen) for start in starts
            )

        return pl.map_batches(self.inputs(), in_slices, return_dtype=dtype, is_elementwise=True)

    def _walk(self, columns: Sequence[pl.Series], unseen: Unseen) -> tuple[Walker, Batch, pl.Series]:
        tested = columns[: len(self.names)]
        walker, batch = self._walkers.read(tested, len(columns[0]))
        node = walker.stops(batch)
        is_stopped = walker.is_split[node]
        if is_stopped.any():
            row = positions(len(node)).filter(is_stopped)
            row = row.filter(~walker.is_shared(batch, row, node[row]))
            if unseen == "stop":
                row = row.filter(walker.meets_new_value(batch, row, node[row]))
            self._report_unseen(tested, row, node[row], unseen)
        return walker, batch, node

    def _mixtures(
        self, walker: Walker, batch: Batch, node: pl.Series, unseen: Unseen
    ) -> Iterator[tuple[pl.Series, pl.Series]]:
        """The rows that go down several branches, with their mixed distributions."""
        if not self._is_fractional:
            return
        row = positions(len(node))
        is_shared = walker.is_shared(batch, row, node)
        for parts in walker.parts(batch, row.filter(is_shared), node.filter(is_shared)):
            if unseen == "raise" and len(
                stopped := parts.filter(~self.table.nodes["is_leaf"][parts["node"]])
            ):
                name = self.table.nodes["feature"][stopped["node"][0]]
                raise ID3Error(f"feature {name!r} holds a value with no branch at node {stopped['node'][0]}")
            weighted = self.table.estimates[parts["node"]] * parts["share"]
            fields = [str(index) for index in range(len(self.table.header.classes) or 1)]
            sums = weighted.arr.to_struct(fields).struct.unnest().group_by(parts["row"]).sum()
            yield sums["row"], sums.select(pl.concat_arr(fields)).to_series()

    def _report_unseen(
        self, columns: Sequence[pl.Series], row: pl.Series, node: pl.Series, unseen: Unseen
    ) -> None:
        """Raise if asked to, and otherwise speak up only for values that look like misspelt known ones."""
        feature = self.table.nodes["feature"][node]
        for name in feature.unique(maintain_order=True):
            values = columns[self.names.index(name)][row.filter(feature == name)]
            if unseen == "raise":
                raise ID3Error(
                    f"feature {name!r} holds {values[0]!r}, which has no branch at node {node[0]}; "
                    "with unseen='stop' such a row takes that node's prediction"
                )
            if dtypes.is_text(values.dtype):
                if name not in self._spellings:
                    self._spellings[name] = dtypes.fold(self.table.words(name)).sort()
                new = values.cast(pl.String).unique()
                twins = new.filter(find(self._spellings[name], dtypes.fold(new)).is_not_null())
                if len(twins):
                    warn(
                        f"feature {name!r} holds {listing(twins.sort().to_list(), 4)}, which differ from "
                        "fitted values only in spaces, case or form, and so take no branch; clean the column"
                    )
