"""A tree as a pure Polars expression, worded from the same conditions as its SQL."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import polars as pl

from polars_id3 import dtypes
from polars_id3.errors import ID3Error
from polars_id3.model.comparing import Subject, subject_of
from polars_id3.model.conditions import conditions
from polars_id3.model.costs import CLASS_TIE, merits
from polars_id3.model.table import NodeTable

MOST_NATIVE_NODES = 4000
MOST_NATIVE_DEPTH = 64
_LONGEST_CHAIN = 8


class Native:
    """`column` gives the expression for a tested column's name."""

    def __init__(self, table: NodeTable, column: Callable[[str], pl.Expr] = dtypes.column) -> None:
        self.table = table
        self._check_size(1)
        self._subjects = {f.name: subject_of(f, column(f.name)) for f in table.tested_features}
        self._feature = table.nodes["feature"].to_list()
        self._children: list[list[int]] = [[] for _ in self._feature]
        for node, parent in table.branches.select("node_id", "parent_id").iter_rows():
            self._children[parent].append(node)

    def node(self, dtype: pl.DataType) -> pl.Expr:
        """The last node that the whole of a row reaches."""
        return self._follow(0, lambda node: pl.lit(node, dtype), mixes=False)

    def prediction(self, outcomes: pl.Series) -> pl.Expr:
        """`outcomes` has each node's mean, or the position of its class."""
        header = self.table.header
        if header.is_regression:
            return self._mean(outcomes)
        if self.table.shares_nulls.any():
            position = _first_best(self._means(merits(header.costs, self.table.probabilities)))
        else:
            own = outcomes.to_list()
            position = self._follow(0, lambda node: pl.lit(own[node], pl.UInt32), mixes=False)
        return _look_up(header.classes.cast(header.target_dtype), position)

    def probability(self, position: int) -> pl.Expr:
        return self._mean(self.table.probabilities.arr.get(position))

    def probabilities(self) -> pl.Expr:
        names, by_node = self.table.header.class_names, self.table.probabilities
        if self.table.shares_nulls.any():
            return pl.concat_arr(self._means(by_node)).arr.to_struct(names)
        return _look_up(by_node, self.node(pl.UInt32())).arr.to_struct(names)

    def guarded(self, result: pl.Expr, *, refuse_unseen: bool, mixes: bool) -> pl.Expr:
        """The result, or an error for a column of the wrong kind or, if asked, for a value with no branch.

        Polars has no expression that raises, but a failed cast quotes the text that it failed on.
        """
        if not self._subjects:
            return result
        problems = [
            pl.when(~subject.suits).then(pl.lit(f"cast {name!r}: it was fitted as {subject.dtype}"))
            for name, subject in self._subjects.items()
        ]
        if refuse_unseen:
            is_split = (~self.table.nodes["is_leaf"]).cast(pl.Float64).to_list()
            stopped = self._follow(0, lambda node: pl.lit(is_split[node], pl.Float64), mixes=mixes)
            problems.append(pl.when(stopped > 0).then(pl.lit("a value has no branch")))
        return pl.when(pl.coalesce(problems).cast(pl.Int8).is_null()).then(result)

    def _mean(self, by_node: pl.Series) -> pl.Expr:
        own = by_node.to_list()
        return self._follow(0, lambda node: pl.lit(own[node], pl.Float64), mixes=True)

    def _means(self, by_node: pl.Series) -> list[pl.Expr]:
        classes = len(self.table.header.classes)
        self._check_size(classes)
        return [self._mean(by_node.arr.get(position)) for position in range(classes)]

    def _follow(self, node: int, value: Callable[[int], pl.Expr], *, mixes: bool) -> pl.Expr:
        """The value of the node where a row ends. If it `mixes`, the mean over a shared row's parts."""
        children = self._children[node]
        if not children:
            return value(node) if node else pl.repeat(value(node), pl.len())
        below = [self._follow(child, value, mixes=mixes) for child in children]
        taken = [self._taken[child] for child in children]
        if not (mixes and self.table.shares_nulls[node]):
            return _choose(taken, below, value(node))
        is_null, shares = self._subjects[self._feature[node]].is_null, self.table.nodes["share"]
        terms = [
            _choose([is_null, takes], [pl.lit(shares[child]), pl.lit(1.0)], pl.lit(0.0)) * mean
            for child, takes, mean in zip(children, taken, below, strict=True)
        ]
        if self.table.header.feature_named[self._feature[node]].is_matched_by_value:
            terms.append(pl.when(pl.any_horizontal(is_null, *taken)).then(0.0).otherwise(value(node)))
        return pl.sum_horizontal(terms)

    @cached_property
    def _taken(self) -> dict[int, pl.Expr]:
        """For each branch, whether a row takes it. Null means no."""
        asked = conditions(self.table).iter_rows(named=True)
        return {branch["node_id"]: _test(self._subjects[branch["tested"]], branch) for branch in asked}

    def _check_size(self, copies: int) -> None:
        count, depth = len(self.table.nodes), self.table.nodes["depth"][-1]
        if count * copies > MOST_NATIVE_NODES or depth > MOST_NATIVE_DEPTH:
            repeated = f", which fractional nulls repeat for each of {copies:,} classes" * (copies > 1)
            raise ID3Error(
                f"a native expression holds at most {MOST_NATIVE_NODES:,} nodes in {MOST_NATIVE_DEPTH} "
                f"levels, but this tree has {depth} levels and {count:,} nodes{repeated}; "
                "prune it, or leave out native=True"
            )


def _test(subject: Subject, branch: dict[str, Any]) -> pl.Expr:
    if not branch["takes_known"]:
        return subject.is_null
    if branch["values"] is not None:
        known = subject.is_in(branch["values"])
    elif branch["at_most"] is not None:
        known = subject.is_at_most(branch["at_most"])
    elif branch["above"] is not None:
        known = subject.is_above(branch["above"])
    else:
        known = ~subject.is_null
    return known | subject.is_null if branch["takes_null"] else known


def _choose(tests: Sequence[pl.Expr], results: Sequence[pl.Expr], otherwise: pl.Expr) -> pl.Expr:
    """The result of the first test that holds. A long chain takes quadratic time to plan, so it is flat."""
    if len(tests) > _LONGEST_CHAIN:
        return pl.coalesce(
            *(pl.when(test).then(then) for test, then in zip(tests, results, strict=True)), otherwise
        )
    for test, then in zip(reversed(tests), reversed(results), strict=True):
        otherwise = pl.when(test).then(then).otherwise(otherwise)
    return otherwise


def _look_up(values: pl.Series, position: pl.Expr) -> pl.Expr:
    # Unlike a gather, this goes row by row, and so it streams.
    return pl.lit(values).implode().list.get(position, null_on_oob=True)


def _first_best(merit: Sequence[pl.Expr]) -> pl.Expr:
    """`costs.decide`, as an expression. A struct names each merit, so that it is worked out once."""
    names = [str(position) for position in range(len(merit))]
    is_best = [pl.field(name) >= pl.field("bar") for name in names]
    positions = [pl.lit(position, pl.UInt32) for position in range(len(merit))]
    return (
        pl.struct([each.alias(name) for name, each in zip(names, merit, strict=True)])
        .struct.with_fields(bar=pl.max_horizontal(map(pl.field, names)) * (1 - CLASS_TIE))
        .struct.with_fields(best=_choose(is_best, positions, positions[0]))
        .struct.field("best")
    )
