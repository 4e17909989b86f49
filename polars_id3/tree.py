"""The fitted tree. Every method reads the node table, and nothing else."""

from __future__ import annotations

import copy
import os
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import polars as pl

from polars_id3.errors import check_number, plain
from polars_id3.export import rules
from polars_id3.export.views import TreeViews
from polars_id3.model import format, pruning
from polars_id3.model.losses import pruned_on
from polars_id3.model.prediction import Predictor, Unseen
from polars_id3.model.shape import cut_at
from polars_id3.model.table import NodeTable
from polars_id3.sources import Frame

if TYPE_CHECKING:
    import pyarrow as pa


class Tree(TreeViews):
    """A fitted decision tree: immutable, picklable, and equal to any other with the same nodes.

    Get one from `fit`, `load` or `Tree.from_arrow`.

    Examples
    --------
    >>> frame = pl.DataFrame({"sky": ["sun", "sun", "rain"], "play": ["yes", "yes", "no"]})
    >>> tree = frame.id3.fit(target="play")
    >>> print(tree)
    id3 tree for play: 2 leaves, depth 1, 3 rows
    sky = rain: no (1)
    sky = sun: yes (2)
    >>> Tree.from_arrow(tree.to_arrow()) == tree
    True
    """

    def __init__(self, table: NodeTable) -> None:
        object.__setattr__(self, "_table", table)

    @property
    def target(self) -> str:
        """The name of the column that the tree predicts."""
        return self._table.header.target

    @property
    def features(self) -> list[str]:
        """The columns that the fit could split on. Prediction needs only those that it did."""
        return [feature.name for feature in self._table.header.features]

    @property
    def classes(self) -> list[Any]:
        """The classes in sorted order, as in `class_counts`; empty for regression."""
        return [] if self._table.header.is_regression else self._table.header.classes.to_list()

    @property
    def n_leaves(self) -> int:
        return int(self._table.nodes["is_leaf"].sum())

    @property
    def depth(self) -> int:
        """The most tests on any path; 0 for a single leaf."""
        return int(self._table.nodes["depth"][-1])

    @property
    def skipped(self) -> dict[str, str]:
        """The columns that the fit left out, each with the reason."""
        return dict(self._table.notes.skipped)

    @property
    def settings(self) -> dict[str, Any]:
        """How the tree was grown and pruned, including what `"auto"` or `"cv"` chose."""
        return copy.deepcopy(self._table.notes.settings)

    @property
    def nodes(self) -> pl.DataFrame:
        """The node table: a row for each node, in breadth-first order."""
        return self._frame.clone()

    def to_arrow(self) -> pa.Table:
        """The node table, for pyarrow."""
        return self._frame.to_arrow()

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object:
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    @classmethod
    def from_arrow(cls, table: Any) -> Tree:
        """Check a node table, from any library that speaks Arrow, and make a tree of it."""
        return cls(format.from_arrow(table))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the node table as one parquet file. A failed save leaves an older file whole."""
        format.save(self._frame, path)

    def predict_expr(self, *, unseen: Unseen = "stop") -> pl.Expr:
        """An expression for the prediction, named `prediction`.

        Parameters
        ----------
        unseen
            For a value with no branch: `"stop"` at that node and take its prediction, or `"raise"`.

        Examples
        --------
        >>> frame = pl.DataFrame({"age": [20, 30, 60], "buys": [True, True, False]})
        >>> tree = frame.id3.fit(target="buys")
        >>> frame.filter(tree.predict_expr())["age"].to_list()
        [20, 30]
        """
        return self._predictor.predict_expr(unseen).alias("prediction")

    def proba_expr(self, *, unseen: Unseen = "stop") -> pl.Expr:
        """An expression for a struct named `probability`, with a Float64 field for each class."""
        return self._predictor.proba_expr(unseen).alias("probability")

    def node_expr(self, *, unseen: Unseen = "stop") -> pl.Expr:
        """An expression for `node_id`: the last node that the whole of a row reaches."""
        return self._predictor.node_expr(unseen).alias("node_id")

    def prune(
        self,
        *,
        max_depth: int | None = None,
        ccp_alpha: float | None = None,
        validation: Frame | None = None,
        weight: str | None = None,
        merge_leaves: bool | None = None,
    ) -> Tree:
        """A smaller tree. The prunings asked for apply in the order below.

        Parameters
        ----------
        max_depth
            Make leaves of the nodes at this depth.
        ccp_alpha
            Drop the splits that lower the impurity by no more than this for each leaf they add.
        validation
            Drop the subtrees that do no better than a leaf on these labelled rows.
        weight
            The column of row weights in `validation`.
        merge_leaves
            Drop the subtrees that predict one thing throughout. The default, if nothing else is asked.

        Examples
        --------
        >>> frame = pl.DataFrame({"x": [1, 2, 3, 4], "y": ["a", "b", "a", "b"]})
        >>> frame.id3.fit(target="y").prune(max_depth=1).n_leaves
        2
        """
        check_number("max_depth", max_depth, 0, whole=True)
        check_number("ccp_alpha", ccp_alpha, 0)
        asked = {
            "max_depth": max_depth,
            "ccp_alpha": ccp_alpha,
            "validation": None if validation is None else True,
        }
        asked = {name: plain(value) for name, value in asked.items() if value is not None}
        table = self._table
        if max_depth is not None:
            table = table.with_nodes(
                cut_at(table.nodes, table.nodes["depth"] >= max_depth + len(table.header.by))
            )
        if ccp_alpha is not None:
            table = table.with_nodes(pruning.by_cost_complexity(table.prunable, ccp_alpha))
        if validation is not None:
            table = pruned_on(table, validation, weight)
        if merge_leaves or (merge_leaves is None and not asked):
            table, asked = table.with_nodes(pruning.merged(table.prunable)), asked | {"merge_leaves": True}
        settings = table.notes.settings | {"pruned_afterwards": asked}
        return Tree(replace(table, notes=replace(table.notes, settings=settings)))

    def cost_complexity_path(self) -> pl.DataFrame:
        """The trees that `prune(ccp_alpha=...)` gives, largest first: `ccp_alpha`, `impurity`, `n_leaves`."""
        return pruning.cost_complexity_path(self._table.prunable)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Tree):
            return NotImplemented
        return self._table.header == other._table.header and self._table.nodes.equals(other._table.nodes)

    def __hash__(self) -> int:
        return hash((self.target, len(self._table.nodes), self._table.nodes["n_samples"][0]))

    def __reduce__(self) -> tuple[Any, ...]:
        return Tree.from_arrow, (self.to_arrow(),)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a Tree is immutable; prune returns a new one")

    @cached_property
    def _frame(self) -> pl.DataFrame:
        return format.to_frame(self._table)

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self._table)

    @cached_property
    def _explanations(self) -> pl.Series:
        return rules.explanations(self._table)


def load(path: str | os.PathLike[str]) -> Tree:
    """Open a tree that `Tree.save` wrote. The file is checked in full, and no code in it is run."""
    return Tree(format.load(path))
