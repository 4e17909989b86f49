"""A tree as a Mermaid flowchart."""

from __future__ import annotations

import re

from polars_id3.export.sketch import Sketch, shorten, tint

# Everything that Mermaid, Markdown or HTML could read as markup becomes a character code.
_MARKUP = re.compile(r"""[!"#$&'*:;<>@\[\\\]^_`{|}~]|%(?=%)|^[-+]|(?<=^\d)[.)](?= )""")


def to_mermaid(sketch: Sketch) -> str:
    lines = ["flowchart TD"]
    for box in sketch.boxes:
        if box.feature is None:
            lines.append(f'  n{box.id}(["{_label(box.outcome, f"{box.figure} · {box.size}")}"])')
            lines.append(f"  style n{box.id} fill:{tint(box.colour, 0.2)},stroke:{box.colour},color:#1F2933")
        else:
            lines.append(f'  n{box.id}["{_label(box.feature, box.size, box.hidden)}"]')
        if box.hidden:
            lines.append(f"  style n{box.id} stroke-dasharray:4 3")
        if box.parent is not None:
            lines.append(f'  n{box.parent} -->|"{_label(box.test)}"| n{box.id}')
    return "\n".join([*lines, ""])


def _label(*lines: str) -> str:
    return "<br/>".join(
        _MARKUP.sub(lambda found: f"#{ord(found[0])};", shorten(line)) for line in lines if line
    )
