"""The fitted tree. Every method reads the node table, and nothing else."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import polars as pl

from polars_id3.errors import ID3Error, check_number
from polars_id3.export import rules
from polars_id3.export.views import TreeViews
from polars_id3.keywords import methods_with_known_options, with_known_options
from polars_id3.model import format, pruning
from polars_id3.model.differences import differences
from polars_id3.model.groups import Groups
from polars_id3.model.prediction import Predictor, Unseen
from polars_id3.model.pruning_afterwards import pruned
from polars_id3.model.settings import metadata_of, settings_of, with_metadata
from polars_id3.model.table import NodeTable
from polars_id3.model.updating import updated
from polars_id3.sources import Frame

if TYPE_CHECKING:
    import pyarrow as pa


@methods_with_known_options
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
    def positive(self) -> Any:
        """The class of interest: the one that `fit` was given, or the last of two. Otherwise None."""
        position = self._table.header.positive
        return None if position is None else self.classes[position]

    @property
    def required_columns(self) -> pl.Schema:
        """The columns that prediction reads, with their fitted dtypes.

        Any dtype of the same kind will do: any text for String, and any number for a number.

        Examples
        --------
        >>> frame = pl.DataFrame({"age": [20, 60], "town": ["a", "a"], "buys": [True, False]})
        >>> dict(frame.id3.fit(target="buys").required_columns)
        {'age': Int64}
        """
        return pl.Schema((feature.name, feature.dtype) for feature in self._table.tested_features)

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
        return settings_of(self._table)

    @property
    def metadata(self) -> dict[str, Any]:
        """What `save` was given, and `polars_id3_version`: the release that fitted the tree."""
        return metadata_of(self._table)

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

    def save(self, path: format.File, *, metadata: Mapping[str, Any] | None = None) -> None:
        """Write the node table as one parquet file. A failed save leaves an older file whole.

        Parameters
        ----------
        path
            A path, or a file opened for writing bytes, which stays open.
        metadata
            JSON values for the loaded tree's `metadata`. By default, those that this tree has.

        Examples
        --------
        >>> import io
        >>> tree, file = pl.DataFrame({"x": [1, 2], "y": ["a", "b"]}).id3.fit(target="y"), io.BytesIO()
        >>> tree.save(file, metadata={"day": "2027-01-02"})
        >>> load(io.BytesIO(file.getvalue())).metadata["day"]
        '2027-01-02'
        """
        tree = self if metadata is None else Tree(with_metadata(self._table, metadata))
        format.save(tree._frame, path)

    def predict_expr(self, *, unseen: Unseen = "stop", native: bool = False) -> pl.Expr:
        """An expression for the prediction, named `prediction`.

        Parameters
        ----------
        unseen
            For a value with no branch: `"stop"` at that node and take its prediction, or `"raise"`.
        native
            Use only Polars' own expressions, so that a serialized plan runs without this package.
            Its errors are then Polars' own. A tree of over 4,000 nodes or 64 levels is refused.

        Examples
        --------
        >>> frame = pl.DataFrame({"age": [20, 30, 60], "buys": [True, True, False]})
        >>> tree = frame.id3.fit(target="buys")
        >>> frame.filter(tree.predict_expr())["age"].to_list()
        [20, 30]
        """
        return self._predictor.predict_expr(unseen, native=native).alias("prediction")

    def proba_expr(self, *, positive: Any = None, unseen: Unseen = "stop", native: bool = False) -> pl.Expr:
        """An expression named `probability`: a struct with a Float64 field for each class.

        Given `positive`, it is that class's probability alone, as one Float64.
        """
        return self._predictor.proba_expr(unseen, positive, native=native).alias("probability")

    def node_expr(self, *, unseen: Unseen = "stop", native: bool = False) -> pl.Expr:
        """An expression for `node_id`: the last node that the whole of a row reaches."""
        return self._predictor.node_expr(unseen, native=native).alias("node_id")

    def group(self, *key: Any) -> Tree:
        """One group's own tree, from a tree that was fitted with `by`.

        Parameters
        ----------
        *key
            The value of each group column, in their order; None for a null.

        Examples
        --------
        >>> frame = pl.DataFrame({"shop": ["a", "a", "b"], "x": [1, 2, 1], "y": ["p", "q", "q"]})
        >>> frame.id3.fit(target="y", by="shop").group("a").n_leaves
        2
        """
        # Polars gives a group's key as a tuple.
        return Tree(self._groups.tree_of(key[0] if len(key) == 1 and isinstance(key[0], tuple) else key))

    def update(self, frame: Frame, decay: float = 1.0, weight: str | None = None) -> Tree:
        """A tree with the same tests, whose counts are `decay` times these plus the frame's.

        The frame is read once, in batches. Probabilities and predictions follow the new counts, and a new
        class is added. A row with no branch counts at the node where it stops. Fractional nulls keep
        their fitted shares, so updating with each partition in turn equals updating with them all.

        Parameters
        ----------
        frame
            Needs the tested columns and the target. Rows with no target are left out.
        decay
            From 0, which counts afresh, to 1, which forgets nothing.
        weight
            The column of row weights in `frame`.

        Examples
        --------
        >>> tree = pl.DataFrame({"x": ["a", "b"], "y": ["p", "q"]}).id3.fit(target="y")
        >>> later = tree.update(pl.DataFrame({"x": ["a"], "y": ["r"]}), decay=0.5)
        >>> later.rules().select("rule", "prediction", "support").rows()
        [('x = a', 'r', 1.5), ('x = b', 'q', 0.5)]
        """
        check_number("decay", "None" if decay is None else decay, 0, 1)
        return Tree(updated(self._predictor, frame, float(decay), weight))

    def diff(self, other: Tree) -> pl.DataFrame:
        """What changes from this tree to `other`: a row for each rule `changed`, `added` or `removed`.

        Rules match if they let the same values through, whatever their node ids and the order of their
        tests. A rule has `changed` if its prediction has. The columns are `change`, `rule`, and `prediction`,
        `support` and `node_id` with the suffixes `_before` (in this tree) and `_after` (in `other`).

        Examples
        --------
        >>> yesterday = pl.DataFrame({"x": ["a", "b"], "y": ["p", "q"]}).id3.fit(target="y")
        >>> today = pl.DataFrame({"x": ["a", "b", "c"], "y": ["q", "q", "p"]}).id3.fit(target="y")
        >>> yesterday.diff(today).select("change", "rule", "prediction_after").rows()
        [('changed', 'x = a', 'q'), ('added', 'x = c', 'p')]
        """
        if not isinstance(other, Tree):
            raise ID3Error(f"expected a Tree to compare with, not {type(other).__name__}")
        return differences(self._table, other._table, rules.explanations)

    def prune(
        self,
        *,
        nodes: Iterable[int] | None = None,
        max_depth: int | None = None,
        ccp_alpha: float | None = None,
        validation: Frame | None = None,
        weight: str | None = None,
        merge_leaves: bool | None = None,
    ) -> Tree:
        """A smaller tree. The prunings asked for apply in the order below, and within each group.

        Parameters
        ----------
        nodes
            Make leaves of the nodes with these ids. The nodes that remain are numbered afresh.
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
        return Tree(pruned(self._table, nodes, max_depth, ccp_alpha, validation, weight, merge_leaves))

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
    def _groups(self) -> Groups:
        return Groups(self._table)

    @cached_property
    def _explanations(self) -> pl.Series:
        return rules.explanations(self._table)


@with_known_options
def load(path: format.File, *, max_bytes: int | None = None) -> Tree:
    """Open a tree that `Tree.save` wrote. The file is checked in full, and no code in it is run.

    Parameters
    ----------
    path
        A path, or a file opened for reading bytes, which is read from its position to its end.
    max_bytes
        The most that the file may decode to. By default 128 MiB, and 1,000 times its size more.
    """
    check_number("max_bytes", max_bytes, 1)
    return Tree(format.load(path, max_bytes))
