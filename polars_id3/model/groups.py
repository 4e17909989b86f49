"""Taking one group's tree out of a tree that was fitted with `by`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from polars_id3.errors import ID3Error, listing
from polars_id3.model import matching
from polars_id3.model.header import Feature
from polars_id3.model.table import NodeTable
from polars_id3.model.walking import Walkers

_BRANCH_COLUMNS = ("operator", "values", "threshold", "takes_null", "share")


class Groups:
    """A key finds its group as a row would. After the first, each costs the size of its own tree."""

    def __init__(self, table: NodeTable) -> None:
        nodes, by = table.nodes, table.header.by
        if not by:
            raise ID3Error("this tree has no groups; fit it with by=")
        self._table, self._parents = table, nodes["parent_id"].slice(1)
        is_above = pl.col("depth") < len(by)
        top = nodes.filter(pl.col("depth") <= len(by))
        top = top.with_columns(is_leaf=~is_above, feature=pl.when(is_above).then("feature"))
        self._walkers = Walkers(table.with_nodes(top))
        features = tuple(feature for feature in table.header.features if feature.name not in by)
        self._header = replace(table.header, by=(), features=features)

    def tree_of(self, key: Sequence[Any]) -> NodeTable:
        nodes = self._subtree(self._root_of(key))
        if not nodes["n_samples"][0] > 0:
            raise ID3Error(f"group {listing(key)} has no rows since the last update, and so no tree")
        return NodeTable(nodes, self._header, self._table.notes)

    def _root_of(self, key: Sequence[Any]) -> int:
        header = self._table.header
        if len(key) != len(header.by):
            raise ID3Error(f"a group's key is one value for each of {listing(header.by)}, not {key!r}")
        given = {
            name: _as_column(header.feature_named[name], value)
            for name, value in zip(header.by, key, strict=True)
        }
        walker, batch = self._walkers.read([given[name] for name in self._walkers.names], 1)
        node: int = walker.stops(batch)[0]
        if (depth := self._table.nodes["depth"][node]) < len(key):
            within = f" within {listing(key[:depth])}" if depth else ""
            raise ID3Error(
                f"no group has {header.by[depth]!r} = {key[depth]!r}{within}: "
                "the fit had no such row with a target and a weight above 0"
            )
        return node

    def _subtree(self, root: int) -> pl.DataFrame:
        """In breadth-first order, a subtree is one run of rows in each level."""
        runs, first, end = [], root, root + 1
        while first < end:
            runs.append(self._table.nodes.slice(first, end - first))
            first, end = (self._parents.search_sorted(node, side="left") + 1 for node in (first, end))
        is_branch = pl.col("node_id") != root
        return pl.concat(runs, rechunk=True).with_columns(
            pl.when(is_branch).then(pl.col(_BRANCH_COLUMNS)).name.keep(),
            node_id=pl.int_range(pl.len(), dtype=pl.Int64),
            parent_id=pl.when(is_branch).then(
                pl.col("node_id").search_sorted(pl.col("parent_id")).cast(pl.Int64)
            ),
            depth=pl.col("depth") - len(self._table.header.by),
        )


def _as_column(feature: Feature, value: Any) -> pl.Series:
    # Python has one kind of float, so 0.1 must also name the Float32 0.1.
    is_rounded = isinstance(value, float) and feature.dtype.is_float()
    column = pl.Series([value], dtype=feature.dtype if is_rounded else None, strict=False)
    if not matching.suits(feature.dtype, column.dtype):
        raise ID3Error(f"group column {feature.name!r} is {feature.dtype}, so {value!r} can't be its key")
    return column
