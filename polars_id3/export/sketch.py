"""The part of a tree that a picture shows, with its labels and colours."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

import polars as pl

from polars_id3.errors import ID3Error, check_number
from polars_id3.export.text import amounts, outcomes, summary
from polars_id3.model.conditions import Prose, conditions, readable, readable_name
from polars_id3.model.costs import decide
from polars_id3.model.shape import subtree_sums, under
from polars_id3.model.table import NodeTable

MAX_DRAWN_NODES = 50_000

# Okabe and Ito's colours stay apart for colour-blind readers; the last four extend them.
PALETTE = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442"),
    *("#6A3D9A", "#8C564B", "#9ACD32", "#17415F"),
)
OTHERS = "#9AA3AD"


@dataclass
class Box:
    id: int
    parent: int | None
    condition: str
    """What leads here, without the feature's name."""
    feature: str | None
    outcome: str
    size: str
    figure: str
    """The prediction's share, or a regression's standard deviation."""
    share: float
    """Of the root's weight."""
    colour: str
    bar: list[tuple[str, str, float]]
    """The name, colour and share of each part of the bar."""
    hidden: str = ""
    """What was cut from under this node."""
    children: list[Box] = field(default_factory=list)

    @property
    def test(self) -> str:
        """The condition as an edge's label, where the value alone says enough."""
        return re.sub("^(=|is|in) ", "", self.condition)


@dataclass(frozen=True)
class Sketch:
    title: str
    legend: list[tuple[str, str]]
    boxes: list[Box]
    depth: int


def sketch(table: NodeTable, max_depth: int | None, max_branches: int | None, fitting: int) -> Sketch:
    """Without `max_depth`, as many whole levels as fit in `fitting` nodes."""
    check_number("max_depth", max_depth, 0, whole=True)
    check_number("max_branches", max_branches, 1, whole=True)
    nodes = table.nodes
    is_shown = _shown(nodes, max_depth, max_branches, fitting)
    shown = nodes.filter(is_shown)
    part = NodeTable(shown, table.header, table.notes)
    tests = Prose(name_features=False).render(table, conditions(table).filter(is_shown.slice(1)))
    tests = tests.str.strip_chars_start()
    legend, looks = _quantity_looks(part) if table.header.is_regression else _class_looks(part, table)
    sizes = amounts(shown["n_samples"]).zip_with(
        shown["n_samples"] < 1000, pl.Series(f"{n:,.0f}" for n in shown["n_samples"])
    )
    boxes = {
        node: Box(
            node, parent, test, None if feature is None else readable_name(feature), outcome,
            f"{size} {'row' if size == '1' else 'rows'}", figure, weight / nodes["n_samples"][0], colour, bar,
        )
        for (node, parent, feature, weight), test, outcome, size, (figure, colour, bar) in zip(
            shown.select("node_id", "parent_id", "feature", "n_samples").iter_rows(),
            ["", *tests], outcomes(part), sizes, looks, strict=True,
        )
    }  # fmt: skip
    for box in boxes.values():
        if box.parent is not None:
            boxes[box.parent].children.append(box)
    leaves = subtree_sums(nodes, nodes["is_leaf"].cast(pl.Int64))
    cut = nodes.select("parent_id", leaves=leaves).filter(~is_shown & is_shown.gather(nodes["parent_id"]))
    for parent, branches, count in (
        cut.group_by("parent_id").agg(pl.len(), pl.col("leaves").sum()).iter_rows()
    ):
        more = (
            f"{branches:,} more {'branch' if branches == 1 else 'branches'}, "
            if boxes[parent].children
            else ""
        )
        boxes[parent].hidden = f"{more}{count:,} {'leaf' if count == 1 else 'leaves'} not shown"
    return Sketch(summary(table), legend, list(boxes.values()), shown["depth"][-1])


def shorten(text: str, most: int = 200) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def tint(colour: str, strength: float) -> str:
    """A colour mixed with white."""
    channels = (int(colour[start : start + 2], 16) for start in (1, 3, 5))
    return "#" + "".join(f"{round(255 - (255 - channel) * strength):02X}" for channel in channels)


def _shown(nodes: pl.DataFrame, max_depth: int | None, max_branches: int | None, fitting: int) -> pl.Series:
    rank = pl.col("n_samples").rank("ordinal", descending=True).over("parent_id")
    is_minor = nodes.select(rank > (max_branches or len(nodes))).to_series()
    is_shown = ~(is_minor | under(nodes, is_minor))
    if max_depth is None:
        depths = nodes["depth"].filter(is_shown)
        max_depth = depths[-1] if len(depths) <= fitting else max(1, depths[fitting] - 1)
    is_shown &= nodes["depth"] <= max_depth
    if is_shown.sum() > MAX_DRAWN_NODES:
        raise ID3Error(
            f"the picture would have {is_shown.sum():,} nodes, over the limit of {MAX_DRAWN_NODES:,}; "
            "lower max_depth or max_branches"
        )
    return is_shown


_Looks = tuple[list[tuple[str, str]], list[tuple[str, str, list[tuple[str, str, float]]]]]


def _class_looks(part: NodeTable, whole: NodeTable) -> _Looks:
    """The heaviest classes get a colour each, and the rest share grey."""
    names = readable(whole.header.classes).to_list()
    coloured = sorted(whole.counts[0].arg_sort(descending=True)[: len(PALETTE)])
    colours = dict(zip(coloured, PALETTE, strict=False))
    legend = [(names[index], colour) for index, colour in colours.items()]
    if len(names) > len(colours):
        legend.append((f"{len(names) - len(colours):,} other classes", OTHERS))
    shares = part.probabilities
    looks = []
    parts = shares.arr.to_list().list.gather(coloured).to_list()
    for winner, best, own in zip(decide(part.header.costs, shares), shares.arr.max(), parts, strict=True):
        bar = [
            (*entry, share)
            for entry, share in zip(legend, [*own, 1 - sum(own)], strict=False)
            if share > 1e-9
        ]
        percent = f"{best:.0%}" if best > 1 - 1e-9 else f"{min(best, 0.99):.0%}"
        looks.append((percent, colours.get(winner, OTHERS), bar))
    return legend, looks


def _quantity_looks(part: NodeTable) -> _Looks:
    """The bar places each mean between the least and the greatest shown."""
    means = part.nodes["prediction"].to_list()
    low, span = min(means), (max(means) - min(means)) or 1.0
    looks = []
    for mean, variance in zip(means, part.nodes["impurity"], strict=True):
        place = (mean - low) / span
        bar = [("", PALETTE[0], place), ("", tint(OTHERS, 0.3), 1 - place)]
        looks.append(
            (
                f"sd {variance**0.5:.3g}",
                tint(PALETTE[0], 0.3 + 0.7 * place),
                [each for each in bar if each[2]],
            )
        )
    return [], looks
