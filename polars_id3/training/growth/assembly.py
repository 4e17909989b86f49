"""From the records of a descent to one frame of NODES."""

from __future__ import annotations

from dataclasses import replace

import polars as pl

from polars_id3.measures.impurity import without_noise
from polars_id3.model.shape import cut_at, in_breadth_first_order, sum_children
from polars_id3.training.routing.levels import Forest, Record
from polars_id3.training.spec.frames import TEST, WEIGHT
from polars_id3.vectors import divide, gather, named, only_where, positions, sorting_order, spread, stack

_NO_SPLITS = pl.DataFrame(
    schema={"node_id": pl.UInt32, **TEST, "n_missing": pl.Float64, "known_gain": pl.Float64}
)


def with_counts_aside(record: Record, forest: Forest) -> Record:
    """With many classes, each copy of the counts would take half as much memory as the finished tree."""
    nodes, labels = record.nodes, forest.criterion.labels
    if "class_counts" not in nodes or labels < forest.data.budget.switches.classes_to_set_aside:
        return record
    cells = nodes["class_counts"].reshape((-1,))
    at = (cells != 0).arg_true()
    node, label = divide(at, labels)
    counts = named(node_id=nodes["node_id"][node], label=label, count=cells[at])
    return replace(record, nodes=nodes.drop("class_counts"), counts=counts)


def assembled(records: list[Record], forest: Forest, undone: list[int]) -> pl.DataFrame:
    """It empties `records`."""
    aside = [record.counts for record in records if record.counts is not None]
    nodes = _linked(records, forest)
    count, nodes = len(nodes), nodes.with_columns(grown_id="node_id")
    if undone:
        nodes = cut_at(nodes, nodes["node_id"].is_in(undone))
    if not nodes["parent_id"].slice(1).is_sorted():
        nodes = in_breadth_first_order(nodes)
    if aside:
        labels, (grown_id, label, amount) = forest.criterion.labels, stack(aside)
        key = spread(nodes["grown_id"], positions(len(nodes)), count)[grown_id] * labels + label
        cells = spread(key.drop_nulls(), amount.filter(key.is_not_null()), len(nodes) * labels, 0)
        nodes = nodes.hstack(named(class_counts=cells.reshape((-1, labels))))
    return nodes.drop("grown_id")


def _linked(records: list[Record], forest: Forest) -> pl.DataFrame:
    """The nodes in the order of their growth, each with its split and the branches that lead to it."""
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
    return nodes.hstack(named(**details))
