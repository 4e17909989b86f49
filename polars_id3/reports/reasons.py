"""How far each feature's tests moved a row's value from the root's.

A test's effect is the value of the branch taken less that of its parent, so a path's effects add up to
the whole difference. A row that goes down several branches has the mixture of their effects.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property

import polars as pl

from polars_id3.model.examples import labels_of
from polars_id3.model.prediction import Predictor
from polars_id3.vectors import filled, named, positions, spread

DTYPE = pl.List(pl.Struct({"feature": pl.String, "effect": pl.Float64}))

_EFFECT = pl.col("effect")


class Reasons:
    """The `most` largest effects on the mean or the `positive` class, or else on the predicted class."""

    def __init__(self, predictor: Predictor, positive: int | None, most: int) -> None:
        self.predictor, self.table, self.most = predictor, predictor.table, most
        self.outcome = 0 if self.table.header.is_regression else positive
        self._names = pl.Series(predictor.names, dtype=pl.String)
        nodes = self.table.nodes
        self._parent = nodes["parent_id"].cast(pl.UInt32)
        self._feature = nodes["feature"].cast(pl.Enum(self._names)).to_physical()

    def expression(self, node: pl.Expr) -> pl.Expr:
        """`node` is the last node that the whole of each row reaches."""
        inputs = self.predictor.inputs() if self.table.shares_nulls.any() else []
        return pl.map_batches(
            [node.alias("polars_id3.reasons"), *inputs], self._of_rows, DTYPE, is_elementwise=True
        )

    def _of_rows(self, columns: Sequence[pl.Series]) -> pl.Series:
        node, *inputs = columns
        row = self.table.shares_nulls[node].arg_true()
        inputs = [values[row] for values in inputs]
        shared = self.predictor.follow(inputs)[1] if len(row) else None
        if shared is None:
            return self._of_nodes[node]
        example = shared.starts["row"]
        outcome = self._outcomes(
            len(example), lambda: self.predictor.predictions([values[example] for values in inputs])
        )
        mixed = pl.concat(
            self._listed(self._mixed(parts.with_columns(outcome=outcome[parts["kind"]])))
            for parts in shared.parts()
        )
        place = spread(mixed["row"], positions(len(mixed)) + len(self._of_nodes), len(example))
        source = node.clone().scatter(row[shared.row], place[shared.kind])
        return pl.concat([self._of_nodes, mixed["reason"]], rechunk=True)[source]

    @cached_property
    def _of_nodes(self) -> pl.Series:
        count = len(self.table.nodes)
        outcome = self._outcomes(count, lambda: self.table.nodes["prediction"])
        below_the_root = self._listed(self._of_paths(positions(count), outcome))["reason"]
        return pl.concat([pl.Series("reason", [[]], dtype=DTYPE), below_the_root], rechunk=True)

    def _outcomes(self, count: int, predictions: Callable[[], pl.Series]) -> pl.Series:
        if self.outcome is None:
            return labels_of(self.table.header, predictions())
        return filled(self.outcome, count, pl.UInt32)

    def _of_paths(self, node: pl.Series, outcome: pl.Series) -> pl.DataFrame:
        """The `effect` of each `feature` on the way to each node, whose position is the `row`."""
        values, width = self.table.estimates.reshape((-1,)), len(self.table.header.classes) or 1
        climbing, steps = named(row=positions(len(node)), node=node, outcome=outcome), list[pl.DataFrame]()
        while not steps or len(climbing):
            climbing = climbing.filter(pl.col("node") > 0)
            parent, offset = self._parent[climbing["node"]], climbing["outcome"]
            effect = values[climbing["node"] * width + offset] - values[parent * width + offset]
            steps.append(named(row=climbing["row"], feature=self._feature[parent], effect=effect))
            climbing = climbing.with_columns(node=parent)
        return pl.concat(steps).group_by("row", "feature").sum()

    def _mixed(self, parts: pl.DataFrame) -> pl.DataFrame:
        ends = parts.select("node", "outcome").unique()
        paths = self._of_paths(ends["node"], ends["outcome"])
        effects = ends[paths["row"]].hstack(paths.drop("row"))
        shared = parts.join(effects, on=["node", "outcome"])
        scaled = shared.select("feature", row="kind", effect=_EFFECT * pl.col("share"))
        return scaled.group_by("row", "feature").sum()

    def _listed(self, effects: pl.DataFrame) -> pl.DataFrame:
        """Each `row` in order, with the list of its largest effects."""
        ranked = effects.sort("row", -_EFFECT.abs(), "feature")
        reason = pl.struct(feature=self._names[ranked["feature"]], effect=_EFFECT)
        by_row = ranked.select("row", reason=reason).group_by("row", maintain_order=True)
        return by_row.agg(pl.col("reason").head(self.most))
