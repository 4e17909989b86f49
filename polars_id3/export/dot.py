"""A tree in Graphviz's DOT language, and as an image."""

from __future__ import annotations

import html
import os
import textwrap
from itertools import accumulate, pairwise
from pathlib import Path

from polars_id3.errors import FileError, ID3Error, require
from polars_id3.export.colours import INK, LINE, QUIET, TRACK
from polars_id3.export.looks import Part
from polars_id3.export.sketch import Box, Sketch, shorten

FORMATS = ("svg", "png", "pdf")

_BAR_WIDTH = 100
_KEYS_IN_A_ROW = 6
# About how many points a node takes with its edge and label: across the tree, and along it.
_UPRIGHT, _SIDEWAYS = (125, 115), (75, 200)
_PAGE_RATIO = 1.5


def to_dot(sketch: Sketch) -> str:
    font = f'fontname="Helvetica", fontcolor="{INK}"'
    direction, port = ("LR", "w") if _is_sideways(sketch) else ("TB", "n")
    lines = [
        "digraph tree {",
        f"  graph [rankdir={direction}, ordering=out, nodesep=0.14, ranksep=0.3, pad=0.2,",
        f"    {font}, labelloc=t, label=<{_heading(sketch)}>];",
        f'  node [shape=box, style="rounded,filled", margin="0.08,0.04", {font}, fontsize=12];',
        f'  edge [arrowhead=none, headport={port}, color="{LINE}", {font}, fontsize=11];',
    ]
    for box in sketch.boxes:
        border = f'color="{LINE}"' if box.children else f'color="{box.look.colour}", penwidth=1.4'
        dashes = ', style="rounded,filled,dashed"' if box.hidden else ""
        lines.append(f'  n{box.id} [label=<{_label(box)}>, fillcolor="{box.look.fill}", {border}{dashes}];')
        if box.parent is not None:
            style = f"label=<&nbsp;{_text(box.test, 24)}&nbsp;>, penwidth={1 + 6 * box.share:.2f}"
            lines.append(f"  n{box.parent} -> n{box.id} [{style}];")
    return "\n".join([*lines, "}", ""])


def plot(sketch: Sketch, path: str | os.PathLike[str]) -> Path:
    destination = Path(path).expanduser()
    kind = destination.suffix.lstrip(".").lower()
    if kind not in FORMATS:
        raise ID3Error(f"can't draw to {os.fspath(path)!r}; its name must end in .svg, .png or .pdf")
    graphviz = require("graphviz", "plot")
    source = to_dot(sketch)
    if kind == "png":
        source = source.replace("graph [", "graph [dpi=144, ", 1)
    try:
        destination.write_bytes(graphviz.Source(source).pipe(format=kind, quiet=True))
    except graphviz.ExecutableNotFound as error:
        raise ID3Error(
            "plot needs Graphviz's dot program on the PATH; install it (apt-get install graphviz, "
            "brew install graphviz), or use to_html, which needs nothing"
        ) from error
    except graphviz.CalledProcessError as error:
        raise ID3Error(f"Graphviz could not draw the tree; try a lower max_depth: {error}") from error
    except OSError as error:
        raise FileError(f"could not write {os.fspath(path)!r}: {error.strerror}") from error
    return destination


def _is_sideways(sketch: Sketch) -> bool:
    """Whether the tree would be a strip when upright, or drawn much larger on its side, on a page."""
    ends, along = sum(not box.children for box in sketch.boxes), len(sketch.levels)
    across = min(ends, 1.5 * max(sketch.levels))  # ends at different depths can overlap
    width, height = across * _UPRIGHT[0], along * _UPRIGHT[1]
    sideways = max(across * _SIDEWAYS[0], along * _SIDEWAYS[1] / _PAGE_RATIO)
    return (width > 2.5 * height and ends > 6) or max(width / _PAGE_RATIO, height) > 1.3 * sideways


def _text(text: str, width: int = 28) -> str:
    """Text for an HTML-like label, where a backslash starts an escape as well."""
    lines = textwrap.wrap(shorten(text), width, break_on_hyphens=False, break_long_words=False) or [" "]
    return "<br/>".join(html.escape(line).replace("\\", "\\\\").replace("&#x27;", "'") for line in lines)


def _small(text: str, width: int = 40) -> str:
    return f'<font point-size="9.5" color="{QUIET}">{_text(text, width)}</font>'


def _table(rows: list[str], padding: int) -> str:
    cells = "".join(f"<tr><td>{row}</td></tr>" for row in rows)
    return f'<table border="0" cellspacing="0" cellpadding="{padding}">{cells}</table>'


def _strip(cells: list[tuple[str, int]], height: int) -> str:
    """Coloured cells in a row. Without a fixed size, Graphviz would share spare width equally among them."""
    size = 'fixedsize="true" width="{}" ' + f'height="{height}"'
    row = "".join(f'<td bgcolor="{colour}" {size.format(width)}></td>' for colour, width in cells)
    whole = size.format(sum(width for _, width in cells))
    return f'<table border="0" cellspacing="0" cellpadding="0" {whole}><tr>{row}</tr></table>'


def _bar(parts: list[Part]) -> str:
    edges = [round(_BAR_WIDTH * end) for end in accumulate(part.share for part in parts)]
    if len(parts) > 1:  # a node that is not pure never looks it
        edges[:-1] = [min(max(edge, 1), _BAR_WIDTH - 1) for edge in edges[:-1]]
    cells = [
        (part.colour, end - start) for part, (start, end) in zip(parts, pairwise([0, *edges]), strict=True)
    ]
    return _strip([cell for cell in cells if cell[1]] or [(TRACK, _BAR_WIDTH)], 6)


def _label(box: Box) -> str:
    look = box.look
    rows = [f"<b>{_text(box.heading)}</b>", _bar(look.bar)]
    rows += [f'<font point-size="11">{_text(box.figure)}</font>'] if box.figure else []
    rows += [_small(line) for line in (look.belief, box.footnote) if line]
    rows += [f"<i>{_small(box.hidden, 60)}</i>"] if box.hidden else []
    return _table(rows, 1)


def _heading(sketch: Sketch) -> str:
    legend = sketch.legend
    keys = [f"{_swatch(colour, '■')} {_text(shorten(name, 40), 40)}" for name, colour in legend.keys]
    if legend.scale:
        before, shades, after = legend.scale
        run = "".join(_swatch(each, "█") for each in shades)
        keys.append(f"{_text(before, 200)} {run} {_text(after, 200)}")
    title = [f'<font point-size="14"><b>{_text(line, 80)}</b></font>' for line in sketch.title.splitlines()]
    rows = [
        f'<font point-size="11">{(5 * "&nbsp;").join(keys[at : at + _KEYS_IN_A_ROW])}</font>'
        for at in range(0, len(keys), _KEYS_IN_A_ROW)
    ]
    return _table([*title, *rows, *([_small(legend.note, 200)] if legend.note else []), "&nbsp;"], 2)


def _swatch(colour: str, glyph: str) -> str:
    return f'<font color="{colour}">{glyph}</font>'
