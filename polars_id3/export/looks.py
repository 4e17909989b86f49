"""How a picture shows what a node holds: a figure, a bar and a shade, with the legend that explains them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import polars as pl

from polars_id3.errors import ID3Error
from polars_id3.export.colours import GREYS, INK, PALETTE, TRACK, parsed, shade, tint
from polars_id3.export.figures import counted, means, of_rows, percent, predicted_counts, spreads
from polars_id3.model.conditions import readable, readable_name
from polars_id3.model.costs import decide
from polars_id3.model.table import NodeTable
from polars_id3.vectors import number

Colors: TypeAlias = Mapping[Any, str] | Sequence[str] | str

_THINNEST_GREY = 0.015
"""Among many classes, the uncoloured ones with less than this share leave their part of the bar empty."""
_MARK = 0.03
"""The share of a regression's bar that marks the mean."""


class Part(NamedTuple):
    """A stretch of a bar."""

    name: str
    colour: str
    share: float


@dataclass(frozen=True)
class Look:
    outcome: str
    figure: str
    """Of the real rows: the rate of the class of interest, the predicted class's share, or the spread."""
    stated: str
    """The figure with what it is about, for a node that does not show its prediction."""
    belief: str
    """The tree's own probability, where it differs from the figure."""
    colour: str
    fill: str
    parts: list[Part]
    is_quantity: bool = False

    @property
    def bar(self) -> list[Part]:
        return [part for part in self.parts if part.share > 1e-12]


@dataclass(frozen=True)
class Legend:
    keys: list[tuple[str, str]]
    """Names with their colours."""
    scale: tuple[str, list[str], str] | None = None
    """What the shading means: the text before a run of shades, the shades, and the text after."""
    note: str = ""


def looks(
    table: NodeTable, is_shown: pl.Series, positive: Any, colors: Colors | None
) -> tuple[Legend, list[Look]]:
    position = table.header.positive_position(positive)
    part = table.with_nodes(table.nodes.filter(is_shown))
    if table.header.is_regression:
        return _quantity_looks(part, _quantity_colour(colors))
    given = _given_colours(table, colors)
    return _class_looks(part, given) if position is None else _rate_looks(part, position, given)


def _given_colours(table: NodeTable, colors: Colors | None) -> dict[int, str]:
    if colors is None:
        return {}
    if isinstance(colors, Mapping):
        return {table.header.class_position(label, "colors"): parsed(each) for label, each in colors.items()}
    classes = len(table.header.classes)
    if isinstance(colors, str) or not isinstance(colors, Sequence) or len(colors) < classes:
        raise ID3Error(
            f"colors={colors!r} must map classes to colours, or list one for each of the {classes}"
        )
    return dict(enumerate(map(parsed, colors[:classes])))


def _quantity_colour(colors: Colors | None) -> str:
    listed = [PALETTE[0]] if colors is None else [colors] if isinstance(colors, str) else colors
    if not isinstance(listed, Sequence) or len(listed) != 1:
        raise ID3Error(f"colors={colors!r} must be one colour, since a regression has no classes")
    return parsed(listed[0])


def _belief(probability: float, share: float | None) -> str:
    differs = share is None or percent(probability) != percent(share)
    return f"predicted {percent(probability)}" if differs else ""


def _scale(low: str, colour: str, high: str) -> tuple[str, list[str], str]:
    return low, [shade(colour, (step + 0.5) / 5.5) for step in range(6)], high


def _rate_looks(part: NodeTable, positive: int, given: dict[int, str]) -> tuple[Legend, list[Look]]:
    """One class against the rest. The shades span the rates shown, so that a rare class has contrast too."""
    names, rates = readable(part.header.classes).to_list(), of_rows(part, part.counts.arr.get(positive))
    is_pair, other = len(names) == 2, 1 - positive
    colour = given.get(positive, PALETTE[positive if is_pair else 1])
    spare = PALETTE[positive if colour == PALETTE[other] else other] if is_pair else GREYS[0]
    rest = (names[other], given.get(other, spare)) if is_pair else ("other classes", spare)
    top = number(rates.max()) or 1.0
    found = []
    for rate, outcome, probability in zip(
        rates, readable(part.nodes["prediction"]), part.probabilities.arr.get(positive), strict=True
    ):
        bar = [] if rate is None else [Part(names[positive], colour, rate), Part(rest[0], rest[1], 1 - rate)]
        figure = "" if rate is None else f"{percent(rate)} {names[positive]}"
        border, fill = colour if outcome == names[positive] else rest[1], shade(colour, (rate or 0) / top)
        found.append(Look(outcome, figure, figure, _belief(probability, rate), border, fill, bar))
    scale = _scale(f"share of {names[positive]}: 0%", colour, percent(top))
    return Legend([(names[positive], colour), rest], scale), found


def _class_looks(part: NodeTable, given: dict[int, str]) -> tuple[Legend, list[Look]]:
    """A node takes its predicted class's colour, the stronger the purer it is."""
    names, winners = readable(part.header.classes).to_list(), decide(part.header.costs, part.probabilities)
    colours = _class_colours(part, winners, given)
    found = []
    for winner, purity, probability, bar in zip(
        winners,
        of_rows(part, predicted_counts(part)),
        part.probabilities.arr.get(winners),
        _class_bars(part, names, colours),
        strict=True,
    ):
        name, colour = names[winner], colours.get(winner, GREYS[0])
        figure, fill = "" if purity is None else percent(purity), shade(colour, 0.6 * (purity or 0))
        stated = figure and f"{figure} {name}"
        found.append(Look(name, figure, stated, _belief(probability, purity), colour, fill, bar))
    keys = [(names[index], colours[index]) for index in sorted(colours)]
    if uncoloured := len(names) - len(colours):
        keys.append((counted(uncoloured, "other class", "other classes"), GREYS[0]))
    return Legend(keys), found


def _class_bars(part: NodeTable, names: list[str], colours: dict[int, str]) -> list[list[Part]]:
    """The coloured classes in their order, then the others as stripes from the widest, then what is left."""
    shares = (part.counts / part.nodes["n_samples"]).reshape((-1,)).fill_nan(0.0)
    index, share = pl.col("cell") % len(names), pl.col("share")
    is_grey = ~index.is_in(list(colours))
    cells = (
        shares.to_frame("share")
        .with_row_index("cell")
        .filter(share > 0, ~is_grey | (share >= _THINNEST_GREY))
        .sort(pl.when(is_grey).then(-share), "cell")
        .select(pl.col("cell") // len(names), index.alias("index"), share)
    )
    bars: list[list[Part]] = [[] for _ in range(len(part.nodes))]
    for node, label, width in cells.iter_rows():
        bars[node].append(Part(names[label], colours.get(label, GREYS[len(bars[node]) % 2]), width))
    return [[*bar, Part("rarer classes", TRACK, 1 - sum(each.share for each in bar))] for bar in bars]


def _class_colours(part: NodeTable, winners: pl.Series, given: dict[int, str]) -> dict[int, str]:
    """The palette goes first to the classes that the picture's ends predict, and then to the heaviest."""
    nodes, heaviest = part.nodes, part.counts[0].arg_sort(descending=True)
    ends = nodes.select("n_samples", winner=winners).filter(
        ~nodes["node_id"].is_in(nodes["parent_id"].implode())
    )
    predicted = ends.sort("n_samples", descending=True, maintain_order=True)["winner"]
    waiting = [index for index in dict.fromkeys([*predicted, *heaviest]) if index not in given]
    free = [colour for colour in PALETTE if colour not in given.values()]
    return given | dict(zip(sorted(waiting[: len(free)]), free, strict=False))


def _quantity_looks(part: NodeTable, colour: str) -> tuple[Legend, list[Look]]:
    """Every bar is the same axis, with a mark at the prediction and a band of one deviation about it."""
    centres, deviations = part.nodes["prediction"], spreads(part)
    reach = deviations.fill_null(0.0)
    least, greatest = number(centres.min()), number(centres.max())
    low, high = number((centres - reach).min()), number((centres + reach).max())

    def place(value: float) -> float:
        return min(max((value - low) / ((high - low) or 1.0), 0.0), 1.0) * (1 - _MARK)

    found, band = [], tint(colour, 0.62)
    for centre, deviation, outcome, spread in zip(
        centres, deviations, means(part, centres, 3, ","), means(part, reach, 2, ","), strict=True
    ):
        start, middle, end = (place(centre + side * (deviation or 0.0)) for side in (-1, 0, 1))
        widths = (start, middle - start, _MARK, end - middle, 1 - _MARK - end)
        bar = [Part("", *each) for each in zip((TRACK, band, INK, band, TRACK), widths, strict=True)]
        fill = shade(colour, 0.8 * (centre - least) / ((greatest - least) or 1.0))
        figure = "" if deviation is None else f"± {spread}"
        found.append(
            Look(outcome, figure, f"{outcome} {figure}".rstrip(), "", colour, fill, bar, is_quantity=True)
        )
    ends = means(part, [least, greatest, low, high], 3, ",")
    note = f"bars: mean ± one standard deviation, on an axis from {ends[2]} to {ends[3]}"
    return Legend(
        [], _scale(f"mean of {readable_name(part.header.target)}: {ends[0]}", colour, ends[1]), note
    ), found
