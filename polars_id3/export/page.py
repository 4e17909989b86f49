"""A tree as one HTML page with no script and nothing to fetch."""

from __future__ import annotations

from html import escape

from polars_id3.export.sketch import Box, Sketch

_OPEN_ROWS = 60
"""Levels start unfolded while they add up to no more rows than this."""

_STYLE = """
.id3{font:14px/1.45 system-ui,sans-serif;max-width:62em;--line:#8884;--quiet:.68}
.id3 header{margin-bottom:.7em}
.id3 header b{display:block;font-size:1.1em;margin-bottom:.2em}
.id3 header span{margin-right:1.1em;white-space:nowrap}
.id3 header i{display:inline-block;width:.8em;height:.8em;border-radius:2px;margin-right:.35em}
.id3 .row{display:flex;align-items:center;gap:.8em;padding:.16em .4em;border-radius:4px;list-style:none}
.id3 .row:hover{background:#8882}
.id3 summary{cursor:pointer}
.id3 summary::-webkit-details-marker{display:none}
.id3 .row::before{content:"";flex:none;width:.6em;margin-right:-.3em;opacity:var(--quiet)}
.id3 summary.row::before{content:"\\25B8"}
.id3 details[open]>summary.row::before{content:"\\25BE"}
.id3 .below{margin-left:.7em;padding-left:.6em;border-left:1px solid var(--line)}
.id3 .test{flex:1;min-width:8em;overflow-wrap:anywhere}
.id3 .name,.id3 .figure,.id3 .size,.id3 .cut{opacity:var(--quiet)}
.id3 .outcome{flex:none;max-width:16em;overflow-wrap:anywhere;text-align:right}
.id3 summary .outcome{opacity:var(--quiet)}
.id3 .leaf .outcome{font-weight:600}
.id3 .figure,.id3 .size{flex:none;text-align:right;font-variant-numeric:tabular-nums;font-size:.9em}
.id3 .figure{width:5em}.id3 .size{width:8.5em}
.id3 .bar{flex:none;display:flex;width:8em;height:.7em;border-radius:3px;overflow:hidden}
.id3 .cut{font-style:italic}
"""


def to_html(sketch: Sketch) -> str:
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escape(sketch.title)}</title>\n"
        "<style>:root{color-scheme:light dark}body{margin:1.5em}</style>\n"
        f"</head>\n<body>\n{to_fragment(sketch)}\n</body>\n</html>\n"
    )


def to_fragment(sketch: Sketch) -> str:
    """The page's body, whose style touches nothing outside it, as a notebook needs."""
    keys = "".join(
        f'<span><i style="background:{colour}"></i>{escape(name)}</span> ' for name, colour in sketch.legend
    )
    parts = [f'<div class="id3"><style>{_STYLE}</style><header><b>{escape(sketch.title)}</b>{keys}</header>']
    unfolded = _unfolded(sketch.boxes[0])
    waiting: list[tuple[Box, str] | str] = [(sketch.boxes[0], "all rows")]
    while waiting:
        item = waiting.pop()
        if isinstance(item, str):
            parts.append(item)
            continue
        box, name = item
        if box.feature is None:
            parts.append(f'<div class="row leaf">{_row(box, name)}</div>')
            continue
        state = " open" if box.id in unfolded else ""
        parts.append(f'<details{state}><summary class="row">{_row(box, name)}</summary><div class="below">')
        waiting.append(
            (f'<div class="row cut">{escape(box.hidden)}</div>' if box.hidden else "") + "</div></details>"
        )
        waiting += [(child, box.feature) for child in reversed(box.children)]
    return "\n".join([*parts, "</div>"])


def _unfolded(root: Box) -> set[int]:
    unfolded, level, rows = {root.id}, root.children, len(root.children)
    while level:
        below = [child for box in level for child in box.children]
        if (rows := rows + len(below)) > _OPEN_ROWS:
            break
        unfolded |= {box.id for box in level}
        level = below
    return unfolded


def _row(box: Box, name: str) -> str:
    bar = "".join(
        f'<span style="flex:{share:.4f};background:{colour}"'
        + (f' title="{escape(label)}: {share:.1%}"' if label else "")
        + "></span>"
        for label, colour, share in box.bar
    )
    return (
        f'<span class="test"><span class="name">{escape(name)}</span> {escape(box.condition)}</span>'
        f'<span class="outcome">{escape(box.outcome)}</span><span class="figure">{box.figure}</span>'
        f'<span class="bar">{bar}</span><span class="size">{box.size}</span>'
    )
