"""From the records of a descent to one frame of NODES."""

from __future__ import annotations

import polars as pl

from polars_id3.measures.impurity import without_noise
from polars_id3.model.shape import cut_at, in_breadth_first_order, sum_children
from polars_id3.training.routing.levels import Forest, Record
from polars_id3.training.spec.frames import TEST
from polars_id3.training.spec.roles import WEIGHT
from polars_id3.vectors import gather, named, only_where, positions, sorting_order, spread, stack

_NO_SPLITS = pl.DataFrame(
    schema={"node_id": pl.UInt32, **TEST, "n_missing": pl.Float64, "known_gain": pl.Float64}
)


def assembled(records: list[Record], forest: Forest, undone: list[int]) -> pl.DataFrame:
    """It empties `records`, whose class counts may be most of the memory in use."""
    nodes = pl.concat([record.nodes for record in records], how="diagonal", rechunk=True)
    splits = pl.concat([_NO_SPLITS, *(record.splits for record in records)], how="diagonal", rechunk=True)
    split_of = spread(splits["node_id"], positions(len(splits)), len(nodes))
    links = stack([record.links for record in records])
    records.clear()
    links = gather(links, sorting_order(links["child"])).set_sorted("child")
    details = {name: splits[name][split_of] for name in _NO_SPLITS.columns[1:]}
    known_gain, is_leaf, weight = details.pop("known_gain"), split_of.is_null(), nodes[WEIGHT]
    # The scorers' gains differ in their last digits. These come from the nodes' own counts, by one formula.
    cost = weight * nodes["impurity"]
    gain = known_gain.zip_with(known_gain.is_not_null(), cost - sum_children(nodes, cost)) / weight
    details |= {
        "gain": only_where(~is_leaf, without_noise(only_where(weight > 0, gain), nodes["impurity"]), None),
        "risk": cost / forest.roots[WEIGHT][nodes["root"]],
        "is_leaf": is_leaf,
        "is_fixed": details["is_fixed"].eq_missing(True),
        "branches": links.group_by("child", maintain_order=True).agg("branch")["branch"],
    }
    nodes = nodes.hstack(named(**details))
    if undone:
        nodes = cut_at(nodes, nodes["node_id"].is_in(undone))
    return nodes if nodes["parent_id"].slice(1).is_sorted() else in_breadth_first_order(nodes)
