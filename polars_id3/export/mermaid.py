"""A tree as a Mermaid flowchart."""

from __future__ import annotations

import re

from polars_id3.errors import ID3Error
from polars_id3.export.colours import INK, LINE
from polars_id3.export.sketch import Sketch, shorten

# What Mermaid accepts unless the page that shows it allows more.
_MOST_CHARACTERS, _MOST_EDGES = 50_000, 500

# Everything that Mermaid, Markdown or HTML could read as markup becomes a character code.
_MARKUP = re.compile(r"""[!"#$&'*:;<>@\[\\\]^_`{|}~]|%(?=%)|^[-+]|(?<=^\d)[.)](?= )|(?<=direction)\s""")
# Mermaid looks for these after it has read the codes: formulas, icons, line breaks and its own placeholders.
_SEAM = re.compile(r"(?<=\$)(?=\$)|(?<=:)(?=fa-)|(?<=\\)(?=[n\\])|(?<=ﬂ)(?=°)|(?<=¶)(?=ß)")
_NOTHING = "<b></b>"


def to_mermaid(sketch: Sketch) -> str:
    lines = ["flowchart TD"]
    if is_titled := bool(sketch.title.strip()):
        lines.append(f'  heading["{_label(*sketch.title.splitlines())}"] ~~~ n0')
        lines.append("  style heading fill:none,stroke:none,font-weight:bold")
    for box in sketch.boxes:
        look = box.look
        label = _label(box.heading, box.figure, look.belief, box.footnote, box.hidden)
        lines.append(f'  n{box.id}["{label}"]' if box.children else f'  n{box.id}("{label}")')
        stroke = (LINE if box.children else look.colour) + (",stroke-dasharray:4 3" if box.hidden else "")
        lines.append(f"  style n{box.id} fill:{look.fill},stroke:{stroke},color:{INK}")
        if box.parent is not None:
            lines.append(f'  n{box.parent} -->|"{_label(box.test)}"| n{box.id}')
    chart = "\n".join([*lines, ""])
    edges, length = len(sketch.boxes) - (not is_titled), len(chart.encode("utf-16-le")) // 2
    if edges > _MOST_EDGES or length > _MOST_CHARACTERS:
        raise ID3Error(
            f"the chart would have {edges:,} edges and {length:,} characters, and Mermaid draws at most "
            f"{_MOST_EDGES} and {_MOST_CHARACTERS:,}; lower max_depth or max_branches, or use to_html"
        )
    return chart


def _label(*lines: str) -> str:
    return "<br/>".join(_NOTHING.join(map(_coded, _SEAM.split(shorten(line)))) for line in lines if line)


def _coded(text: str) -> str:
    return _MARKUP.sub(lambda found: f"#{ord(found[0])};", text)
