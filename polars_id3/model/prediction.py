"""Predictions, for a batch of columns and as expressions."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, Literal, TypeAlias

import polars as pl

from polars_id3 import dtypes
from polars_id3.errors import ID3Error, check_choice, listing, warn
from polars_id3.model.costs import decide
from polars_id3.model.native import Native
from polars_id3.model.sharing import SharedRows
from polars_id3.model.table import NodeTable
from polars_id3.model.walking import Batch, Walkers
from polars_id3.vectors import find, positions, spread

Unseen: TypeAlias = Literal["stop", "raise"]

_CELLS_AT_ONCE = 1 << 21


class Predictor:
    def __init__(self, table: NodeTable) -> None:
        self.table = table
        self._walkers = Walkers(table)
        self.names = self._walkers.names
        self._spellings: dict[str, pl.Series] = {}

    def predict_expr(self, unseen: Unseen, *, native: bool = False) -> pl.Expr:
        if native:
            return self._natively(lambda tree: tree.prediction(self._outcomes), unseen)
        return self._expression("predict", self.predictions, self.table.header.prediction_dtype, unseen)

    def proba_expr(self, unseen: Unseen, positive: Any = None, *, native: bool = False) -> pl.Expr:
        header = self.table.header
        if header.is_regression:
            raise ID3Error("a regression tree has no probabilities; use predict")
        if positive is not None:
            return self._one_proba_expr(header.class_position(positive), unseen, native)
        if native:
            return self._natively(Native.probabilities, unseen)
        names = header.class_names

        def as_struct(columns: Sequence[pl.Series], unseen: Unseen) -> pl.Series:
            return self.probabilities(columns, unseen).arr.to_struct(names)

        return self._expression(
            "predict_proba", as_struct, pl.Struct(dict.fromkeys(names, pl.Float64)), unseen
        )

    def node_expr(self, unseen: Unseen, *, native: bool = False) -> pl.Expr:
        if native:
            return self._natively(lambda tree: tree.node(pl.Int64()), unseen, mixes=False)
        return self._expression(
            "node_id", lambda *batch: self.nodes(*batch).cast(pl.Int64), pl.Int64(), unseen
        )

    def predictions(self, columns: Sequence[pl.Series], unseen: Unseen = "stop") -> pl.Series:
        header = self.table.header
        if header.is_regression:
            return self._results(columns, unseen, self._outcomes, self.table.estimates, _only_field)
        outcome = self._results(
            columns, unseen, self._outcomes, self.table.estimates, partial(decide, header.costs)
        )
        return header.classes.cast(header.target_dtype)[outcome]

    def probabilities(self, columns: Sequence[pl.Series], unseen: Unseen = "stop") -> pl.Series:
        return self._results(columns, unseen, self.table.estimates, self.table.estimates, lambda mixed: mixed)

    def nodes(self, columns: Sequence[pl.Series], unseen: Unseen = "stop") -> pl.Series:
        """The last node that the whole of each row reaches."""
        return self._walk(columns, unseen)[0]

    def _walk(self, columns: Sequence[pl.Series], unseen: Unseen = "stop") -> tuple[pl.Series, Batch]:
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
        return node, batch

    def follow(
        self, columns: Sequence[pl.Series], unseen: Unseen = "stop"
    ) -> tuple[pl.Series, SharedRows | None]:
        """Each row's last whole node, and the rows that go on from there in parts, if any do."""
        node, batch = self._walk(columns, unseen)
        return node, SharedRows.among(batch, node)

    def places(self, columns: Sequence[pl.Series]) -> tuple[pl.Series, SharedRows | None]:
        """As `follow`, but a row that goes on in parts has its kind, numbered after the last node."""
        node, shared = self.follow(columns)
        if shared is not None:
            node = node.clone().scatter(shared.row, shared.kind + len(self.table.nodes))
        return node, shared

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

    def _one_proba_expr(self, position: int, unseen: Unseen, native: bool) -> pl.Expr:
        if native:
            return self._natively(lambda tree: tree.probability(position), unseen)
        own = self.table.probabilities.arr.get(position)
        compute = partial(self._results, of_nodes=own, estimates=own.reshape((-1, 1)), conclude=_only_field)
        return self._expression("predict_proba", compute, pl.Float64(), unseen)

    def _natively(self, build: Callable[[Native], pl.Expr], unseen: Unseen, *, mixes: bool = True) -> pl.Expr:
        check_choice("unseen", unseen, ("stop", "raise"))
        tree = Native(self.table)
        return tree.guarded(build(tree), refuse_unseen=unseen == "raise", mixes=mixes)

    def _expression(
        self,
        step: str,
        compute: Callable[[Sequence[pl.Series], Unseen], pl.Series],
        dtype: pl.DataType,
        unseen: Unseen,
    ) -> pl.Expr:
        check_choice("unseen", unseen, ("stop", "raise"))
        first, *others = inputs = self.inputs()
        cells_a_row = len(inputs) + (len(dtype.fields) if isinstance(dtype, pl.Struct) else 1)

        def in_slices(columns: Sequence[pl.Series]) -> pl.Series:
            rows = max(len(columns[0]), 1)
            size = -(-rows // -(-rows // max(4096, _CELLS_AT_ONCE // cells_a_row)))
            return pl.concat(
                compute([values.slice(start, size) for values in columns[: len(inputs)]], unseen)
                for start in range(0, rows, size)
            )

        if unseen == "raise" or any(dtypes.is_text(feature.dtype) for feature in self.table.tested_features):
            # This step can raise or warn, so it must see only the rows that are left. Polars moves
            # no predicate ahead of a filter or a join if it holds a strict cast, which might fail.
            others.append(first.is_null().cast(pl.UInt8).alias("fallible"))
        # A plan shows no name for a Python function, but it does show its inputs'.
        named_step = first.alias(f"polars_id3.{step}")
        return pl.map_batches([named_step, *others], in_slices, return_dtype=dtype, is_elementwise=True)

    def _results(
        self,
        columns: Sequence[pl.Series],
        unseen: Unseen,
        of_nodes: pl.Series,
        estimates: pl.Series,
        conclude: Callable[[pl.Series], pl.Series],
    ) -> pl.Series:
        """Each row's result: its node's, or else what follows from the mixture of its parts' estimates."""
        node, shared = self.follow(columns, unseen)
        if shared is None:
            return of_nodes[node]
        kinds, results = [], [of_nodes]
        for kind, mixed in self._mixtures(shared, estimates, unseen):
            kinds.append(kind)
            results.append(conclude(mixed).alias(of_nodes.name))
        place = spread(pl.concat(kinds), positions(len(shared.starts)) + len(of_nodes), len(shared.starts))
        return pl.concat(results)[node.clone().scatter(shared.row, place[shared.kind])]

    def _mixtures(
        self, shared: SharedRows, estimates: pl.Series, unseen: Unseen
    ) -> Iterator[tuple[pl.Series, pl.Series]]:
        nodes = self.table.nodes
        for parts in shared.parts():
            if unseen == "raise":
                stopped = parts["node"].filter(~nodes["is_leaf"][parts["node"]] & (parts["share"] > 0))
                if len(stopped):
                    name = nodes["feature"][stopped[0]]
                    raise ID3Error(f"feature {name!r} holds a value with no branch at node {stopped[0]}")
            yield from shared.mixtures(parts, estimates)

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


def _only_field(mixed: pl.Series) -> pl.Series:
    return mixed.reshape((-1,))
