"""A tree in Graphviz's DOT language, and as an image."""

from __future__ import annotations

import html
import os
import textwrap
from pathlib import Path

from polars_id3.errors import FileError, ID3Error, require
from polars_id3.export.sketch import Box, Sketch, shorten, tint

FORMATS = ("svg", "png", "pdf")

_BAR_WIDTH = 88
_INK, _QUIET, _LINE = "#1F2933", "#5B6670", "#B4BCC4"
_WIDEST_UPRIGHT = 12
"""With more end nodes than this, a shallow tree is laid on its side to suit a page."""


def to_dot(sketch: Sketch) -> str:
    ends = sum(not box.children for box in sketch.boxes)
    direction = "TB" if ends <= max(_WIDEST_UPRIGHT, 3 * sketch.depth) else "LR"
    font = f'fontname="Helvetica", fontcolor="{_INK}"'
    lines = [
        "digraph tree {",
        f"  graph [rankdir={direction}, ordering=out, nodesep=0.18, ranksep=0.4, pad=0.2,",
        f"    {font}, labelloc=t, label=<{_heading(sketch)}>];",
        f'  node [shape=box, style="rounded,filled", margin=0.06, {font}, fontsize=12];',
        f'  edge [arrowhead=none, color="{_LINE}", {font}, fontsize=11];',
    ]
    for box in sketch.boxes:
        is_leaf = box.feature is None
        fill, border = (tint(box.colour, 0.14), box.colour) if is_leaf else ("#FFFFFF", _QUIET)
        dashes = ', style="rounded,filled,dashed"' if box.hidden else ""
        lines.append(f'  n{box.id} [label=<{_label(box)}>, fillcolor="{fill}", color="{border}"{dashes}];')
        if box.parent is not None:
            style = f"label=<&nbsp;{_text(box.test)}&nbsp;>, penwidth={1 + 5 * box.share:.2f}"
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


def _text(text: str, width: int = 28) -> str:
    """Text for an HTML-like label, where a backslash starts an escape as well."""
    lines = textwrap.wrap(shorten(text), width, break_on_hyphens=False, break_long_words=False) or [" "]
    return "<br/>".join(html.escape(line).replace("\\", "\\\\").replace("&#x27;", "'") for line in lines)


def _small(text: str) -> str:
    return f'<font point-size="9.5" color="{_QUIET}">{_text(text, 40)}</font>'


def _label(box: Box) -> str:
    widths = [(colour, round(share * _BAR_WIDTH)) for _, colour, share in box.bar]
    cells = "".join(
        f'<td bgcolor="{colour}" width="{width}" height="6"></td>' for colour, width in widths if width
    )
    bar = f'<table border="0" cellspacing="0" cellpadding="0"><tr>{cells}</tr></table>'
    if box.feature is None:
        rows = [f"<b>{_text(box.outcome)}</b>", bar, _small(f"{box.figure} · {box.size}")]
    else:
        rows = [f"<b>{_text(box.feature)}</b>", bar, _small(f"{box.outcome} · {box.figure} · {box.size}")]
    rows += [f"<i>{_small(box.hidden)}</i>"] if box.hidden else []
    return (
        '<table border="0" cellspacing="0" cellpadding="2">'
        + "".join(f"<tr><td>{row}</td></tr>" for row in rows)
        + "</table>"
    )


def _heading(sketch: Sketch) -> str:
    keys = [f'<font color="{colour}">■</font> {_text(name, 200)}' for name, colour in sketch.legend]
    rows = [
        f"<b>{_text(sketch.title, 80)}</b>",
        *("&nbsp;&nbsp;&nbsp;".join(keys[at : at + 6]) for at in range(0, len(keys), 6)),
        " ",
    ]
    return (
        '<table border="0" cellspacing="0">'
        + "".join(f'<tr><td><font point-size="12">{row}</font></td></tr>' for row in rows)
        + "</table>"
    )
