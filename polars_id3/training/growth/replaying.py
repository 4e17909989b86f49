"""Sending the rows down splits that are already chosen, and counting the nodes afresh."""

from __future__ import annotations

import polars as pl

from polars_id3.measures.impurity import impurity_of
from polars_id3.training.encoding.dataset import Dataset
from polars_id3.training.routing.descent import Descent
from polars_id3.training.spec.roles import WEIGHT
from polars_id3.training.spec.settings import Settings
from polars_id3.training.splitting.candidates import SPLIT_SCHEMA
from polars_id3.vectors import positions, spread


def replay(
    data: Dataset, settings: Settings, plan: pl.DataFrame, stand_in: pl.Series, *, with_gains: bool = False
) -> pl.DataFrame:
    """Grow a copy of `plan`, in which each node takes the split of its `stand_in`, or none if that is null.

    A node's `source` is the node of `plan` that it copies: null where rows found a new branch.
    """
    descent = Descent(data, settings)
    doors = plan.select("node_id", "parent_id", "branches").slice(1).explode("branches")
    doors = doors.select(split="parent_id", branch="branches", source="node_id")
    has_split = ~plan["is_leaf"]
    sources, gains = [pl.Series("source", [0], dtype=pl.UInt32)], []
    while True:
        split = stand_in[sources[-1]]
        wanted = has_split[split].fill_null(False)
        frontier, split = descent.enter(wanted), split.filter(wanted)
        if frontier.is_empty():
            break
        splits = plan.select(pl.col(list(SPLIT_SCHEMA)).gather(split))
        known, links = descent.divide(splits.with_columns(node=positions(len(split))))
        taken = links.with_columns(split=split[links["node"]]).join(doors, on=["split", "branch"])
        sources.append(spread(taken["child"], taken["source"], len(descent.level)).alias("source"))
        if with_gains:
            node = spread(links["child"], links["node"], len(descent.level))
            gains.append(
                _gains(settings, known.with_columns(node=node[known["child"]])) / frontier["n_samples"]
            )
    source = pl.concat(sources, rechunk=True)
    nodes = descent.nodes().drop("low", "high")
    nodes = nodes.with_columns(source, threshold=plan["threshold"][stand_in[source]])
    return (
        nodes.with_columns(nodes["gain"].scatter((~nodes["is_leaf"]).arg_true(), pl.concat(gains)))
        if gains
        else nodes
    )


def _gains(settings: Settings, known: pl.DataFrame) -> pl.Series:
    """For each node, the cost of its known rows less that of their parts in its children."""
    impurity = impurity_of(settings.criterion)

    def costs(*group: str) -> pl.Series:
        counts = known.group_by(*group, "label").agg(pl.col(WEIGHT).sum()).sort(*group, "label")
        terms = counts.with_columns(term=impurity.term(pl.col(WEIGHT))).group_by(*group, maintain_order=True)
        summed = terms.agg(WEIGHT, "term").with_columns(pl.col(WEIGHT, "term").list.sum())
        by_node = summed.group_by("node", maintain_order=True).agg(
            cost=impurity.cost(pl.col(WEIGHT), pl.col("term"))
        )
        return by_node["cost"].list.sum()

    return (costs("node") - costs("node", "child")).clip(lower_bound=0.0)
