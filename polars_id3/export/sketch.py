"""The part of a tree that a picture shows, with its labels and colours."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from polars_id3.errors import ID3Error, check_number
from polars_id3.export.choosing import chosen, cuts
from polars_id3.export.figures import counted, rows
from polars_id3.export.looks import Colors, Legend, Look, looks
from polars_id3.export.text import summary
from polars_id3.model.conditions import Prose, conditions, readable_name
from polars_id3.model.shape import levels
from polars_id3.model.table import NodeTable

MAX_DRAWN_NODES = 50_000
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")

Branches: TypeAlias = int | Literal["auto"] | None


@dataclass(frozen=True)
class Medium:
    """How much a kind of picture can show and still be read."""

    ends: int
    """Nodes with nothing shown under them."""
    branches: int
    """Under one node."""
    values: int | None
    """In one branch's list."""


DRAWING, PAGE, NOTEBOOK = Medium(20, 12, 6), Medium(2000, 50, None), Medium(300, 20, None)


@dataclass
class Box:
    id: int
    parent: int | None
    condition: str
    """What leads here, without the feature's name."""
    feature: str | None
    size: str
    share: float
    """Of the root's weight."""
    look: Look
    hidden: str = ""
    """What was cut from under this node."""
    children: list[Box] = field(default_factory=list)

    @property
    def test(self) -> str:
        """The condition as an edge's label, where the value alone says enough."""
        return re.sub("^(=|is|in) ", "", self.condition)

    @property
    def heading(self) -> str:
        """The feature that a drawing goes on to test, or else the prediction."""
        return self.feature if self.children and self.feature else self.look.outcome

    @property
    def footnote(self) -> str:
        return f"#{self.id} · {self.size}"

    @property
    def figure(self) -> str:
        """The figure to go under the heading."""
        return self.look.stated if self.children else self.look.figure


@dataclass(frozen=True)
class Sketch:
    title: str
    legend: Legend
    boxes: list[Box]
    levels: list[int]
    """How many boxes each depth has."""


def sketch(
    table: NodeTable,
    medium: Medium,
    max_depth: int | None = None,
    max_branches: Branches = "auto",
    positive: Any = None,
    title: str | None = None,
    colors: Colors | None = None,
) -> Sketch:
    check_number("max_depth", max_depth, 0, whole=True)
    if max_branches != "auto":
        check_number("max_branches", max_branches, 1, whole=True)
    if not isinstance(title, str | None):
        raise ID3Error(f"title={title!r} must be text")
    nodes = table.nodes
    is_shown = chosen(
        nodes,
        medium.ends,
        max_depth=max_depth,
        max_branches=medium.branches if max_branches == "auto" else max_branches,
        fit_branches=max_branches == "auto",
        room_is_for="ends",
    )
    shown = nodes.filter(is_shown)
    if len(shown) > MAX_DRAWN_NODES:
        raise ID3Error(
            f"the picture would have {len(shown):,} nodes, over the limit of {MAX_DRAWN_NODES:,}; "
            "lower max_depth or max_branches"
        )
    prose = Prose(table, name_features=False, most_values=medium.values)
    tests = ["", *prose.render(conditions(table).filter(is_shown[1:])).str.strip_chars_start()]
    legend, appearances = looks(table, is_shown, positive, colors)
    boxes: dict[int, Box] = {}
    for (node, parent, feature, weight), test, look in zip(
        shown.select("node_id", "parent_id", "feature", "n_samples").iter_rows(),
        tests,
        appearances,
        strict=True,
    ):
        name = None if feature is None else readable_name(feature)
        boxes[node] = Box(node, parent, test, name, rows(weight), weight / nodes["n_samples"][0], look)
        if parent is not None:
            boxes[parent].children.append(boxes[node])
    for node, branches, leaves, _ in cuts(nodes, is_shown).iter_rows():
        more = counted(branches, "more branch", "more branches") + ", " if boxes[node].children else ""
        boxes[node].hidden = f"{more}{counted(leaves, 'leaf', 'leaves')} not shown"
    title = _NOT_IN_XML.sub("\N{REPLACEMENT CHARACTER}", summary(table) if title is None else title)
    return Sketch(title, legend, list(boxes.values()), [count for _, count in levels(shown)])


def shorten(text: str, most: int = 200) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
