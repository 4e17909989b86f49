"""The prunings that a user asks of a fitted tree, checked and applied in their order."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from polars_id3.errors import ID3Error, check_number, plain
from polars_id3.model import pruning
from polars_id3.model.losses import pruned_on
from polars_id3.model.shape import cut_at
from polars_id3.model.table import NodeTable
from polars_id3.sources import Frame


def pruned(
    table: NodeTable,
    nodes: Iterable[int] | None,
    max_depth: int | None,
    ccp_alpha: float | None,
    validation: Frame | None,
    weight: str | None,
    merge_leaves: bool | None,
) -> NodeTable:
    check_number("max_depth", max_depth, 0, whole=True)
    check_number("ccp_alpha", ccp_alpha, 0)
    chosen = None if nodes is None else _prunable_ids(table, nodes)
    asked = {
        "nodes": chosen,
        "max_depth": max_depth,
        "ccp_alpha": ccp_alpha,
        "validation": None if validation is None else True,
    }
    asked = {name: plain(value) for name, value in asked.items() if value is not None}
    if chosen:
        table = table.with_nodes(cut_at(table.nodes, table.nodes["node_id"].is_in(chosen)))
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
    return replace(table, notes=replace(table.notes, settings=settings))


def _prunable_ids(table: NodeTable, nodes: Iterable[int]) -> list[int]:
    if isinstance(nodes, str | bytes) or not isinstance(nodes, Iterable):
        raise ID3Error(f"nodes={nodes!r} must be a list of node ids")
    ids, first = [plain(node) for node in nodes], table.prunable["is_fixed"].sum()
    for node in ids:
        if type(node) is not int or not 0 <= node < len(table.nodes):
            raise ID3Error(f"nodes names {node!r}, but the node ids run from 0 to {len(table.nodes) - 1}")
        if node < first:
            raise ID3Error(
                f"node {node} chooses the group, so it can't be pruned; groups start at node {first}"
            )
    return ids
