"""Walks over a tree's shape that need only `node_id`, `parent_id`, `depth` and `is_leaf`.

They serve the node table and training's own nodes alike, a level at a time.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import polars as pl

from polars_id3.vectors import filled, number, positions, sorting_order, spread


def levels(nodes: pl.DataFrame) -> list[tuple[int, int]]:
    """The first row and the number of rows of each depth."""
    sizes = nodes["depth"].rle().struct.field("len")
    return list(zip(sizes.cum_sum() - sizes, sizes, strict=True))


def along_paths(nodes: pl.DataFrame, values: pl.Series, merge: Callable[..., pl.Expr]) -> pl.Series:
    """Merge each node's value with those of all its ancestors. A root's may be merged many times.

    Each round doubles the distance looked up, so a tree of depth d takes log2(d) rounds.
    """
    state = pl.DataFrame({"value": values, "above": nodes["parent_id"].fill_null(nodes["node_id"])})
    value, above = pl.col("value"), pl.col("above")
    for _ in range(int(number(nodes["depth"].max())).bit_length()):
        state = state.select(value=merge(value, value.gather(above)), above=above.gather(above))
    return state["value"]


def under(nodes: pl.DataFrame, marked: pl.Series) -> pl.Series:
    """Whether each node has a marked ancestor."""
    return along_paths(nodes, marked.gather(nodes["parent_id"]).fill_null(False), pl.any_horizontal)


def sum_children(nodes: pl.DataFrame, values: pl.Series) -> pl.Series:
    """For each node, the sum of its children's values."""
    return sum_by(nodes["parent_id"].slice(1), values.slice(1), len(nodes))


def from_leaves(
    nodes: pl.DataFrame, own: pl.Series, merge: Callable[[pl.Series, pl.Series], pl.Series]
) -> pl.Series:
    """Bottom-up: merge each node's own value with the sum of its children's results (0 for a leaf)."""
    results: list[pl.Series] = []
    parents = nodes["parent_id"].clear()
    for first, count in reversed(levels(nodes)):
        below = sum_by(parents - first, results[-1] if results else own.clear(), count)
        results.append(merge(own.slice(first, count), below).alias(""))
        parents = nodes["parent_id"].slice(first, count)
    return pl.concat(results[::-1], rechunk=True)


def subtree_sums(nodes: pl.DataFrame, values: pl.Series) -> pl.Series:
    return from_leaves(nodes, values, pl.Series.__add__)


def sum_by(owner: pl.Series, values: pl.Series, count: int) -> pl.Series:
    """For each of `count` owners, the sum of its values."""
    if owner.is_empty():
        return filled(0, count, values.dtype)
    # Summing lists adds floats in one fixed order.
    families = (
        pl.DataFrame({"owner": owner, "value": values}).group_by("owner", maintain_order=True).agg("value")
    )
    return spread(families["owner"], families["value"].list.sum(), count, 0)


def reading_order(nodes: pl.DataFrame) -> pl.Series:
    """The node ids with each node before its subtree."""
    size = subtree_sums(nodes, filled(1, len(nodes), pl.Int64))
    elder = pl.col("size").cum_sum().over("parent_id") - pl.col("size")
    step = (
        nodes.select("parent_id", size=size)
        .select((elder + 1) * pl.col("parent_id").is_not_null())
        .to_series()
    )
    return along_paths(nodes, step, pl.sum_horizontal).arg_sort()


def cut_at(nodes: pl.DataFrame, new_leaves: pl.Series) -> pl.DataFrame:
    """Turn the marked nodes into leaves, drop what was under them and renumber the rest."""
    if not (new_leaves & ~nodes["is_leaf"]).any():
        return nodes
    cut = nodes.with_columns(
        pl.when(~new_leaves).then(pl.col("feature", "gain", "^n_missing$")).name.keep(),
        is_leaf=pl.col("is_leaf") | new_leaves,
    )
    return drop(cut, under(nodes, new_leaves))


def drop(nodes: pl.DataFrame, is_dropped: pl.Series) -> pl.DataFrame:
    """Remove whole subtrees, and renumber the other nodes."""
    new_ids = ((~is_dropped).cum_sum() - 1).cast(nodes["node_id"].dtype)
    return nodes.with_columns(node_id=new_ids, parent_id=new_ids.gather(nodes["parent_id"])).filter(
        ~is_dropped
    )


def in_breadth_first_order(nodes: pl.DataFrame, among_siblings: pl.Series | None = None) -> pl.DataFrame:
    """Sort and renumber nodes whose ids are their positions. Siblings go by a key, or keep their order."""
    key = nodes["node_id"] if among_siblings is None else among_siblings
    links = nodes.select("node_id", pl.col("parent_id").fill_null(0), "depth", key=key).sort(
        "depth", "key", maintain_order=True
    )
    new_id, order = filled(0, len(nodes), nodes["node_id"].dtype), []
    for first, count in levels(links):
        level = links.slice(first, count)
        order.append(level["node_id"][sorting_order(new_id[level["parent_id"]])])
        new_id.scatter(order[-1], positions(count) + first)
    return nodes.with_columns(node_id=new_id, parent_id=new_id[nodes["parent_id"]])[pl.concat(order)]


def joined(trees: Sequence[pl.DataFrame], chosen: Sequence[pl.Series], depth: int) -> pl.DataFrame:
    """One tree from several that are alike down to a depth, where each supplies its `chosen` nodes."""
    if whole := [tree for tree, marks in zip(trees, chosen, strict=True) if marks.all()]:
        return whole[0]
    top = int((trees[0]["depth"] <= depth).sum())
    roots = positions(top).slice(top - len(chosen[0]))
    source, tops, below, first = positions(top).clone(), [], [], top
    for index, (tree, marks) in enumerate(zip(trees, chosen, strict=True)):
        source.scatter(roots.filter(marks), roots.filter(marks) + index * top)
        tree = drop(tree, under(tree, spread(roots.filter(~marks), True, len(tree), False, pl.Boolean)))
        moved = (
            pl.col(name) + (pl.col(name) >= top).cast(tree[name].dtype) * (first - top)
            for name in ("node_id", "parent_id")
        )
        tops.append(tree.head(top))
        below.append(tree.slice(top).with_columns(moved))
        first += len(below[-1])
    return in_breadth_first_order(pl.concat([pl.concat(tops)[source], *below], rechunk=True))
