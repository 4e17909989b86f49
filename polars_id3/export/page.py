"""A tree as one HTML page with no script and nothing to fetch."""

from __future__ import annotations

from html import escape

from polars_id3.export.figures import percent
from polars_id3.export.looks import Legend
from polars_id3.export.sketch import Box, Sketch

_OPEN_ROWS = 60
"""The heaviest splits start unfolded, while they add up to no more rows than this."""

_STYLE = """
.id3{font:14px/1.45 system-ui,sans-serif;max-width:68em;--line:#8884;--quiet:.68}
.id3 header{margin-bottom:.7em}
.id3 header b{display:block;font-size:1.1em;margin-bottom:.2em}
.id3 header span{margin-right:1.1em;white-space:nowrap}
.id3 header .run i{margin:0;border-radius:0;width:1em}
.id3 header i{display:inline-block;width:.8em;height:.8em;border-radius:2px;margin-right:.35em}
.id3 .row{display:flex;align-items:center;gap:.8em;padding:.16em .4em;list-style:none;
 border-bottom:1px solid #8881}
.id3 .row:hover{background:#8882}
.id3 summary{cursor:pointer}
.id3 summary::-webkit-details-marker{display:none}
.id3 .row::before{content:"";flex:none;width:.6em;margin-right:-.3em;opacity:var(--quiet)}
.id3 summary.row::before{content:"\\25B8"}
.id3 details[open]>summary.row::before{content:"\\25BE"}
.id3 .below{margin-left:.7em;padding-left:.6em;border-left:1px solid var(--line)}
.id3 .test{flex:1;min-width:8em;overflow-wrap:anywhere}
.id3 .name,.id3 .id,.id3 .size,.id3 .cut{opacity:var(--quiet)}
.id3 .outcome{flex:none;max-width:16em;overflow-wrap:anywhere;text-align:right}
.id3 .leaf .outcome{font-weight:600}
.id3 .figure,.id3 .size{flex:none;text-align:right;font-variant-numeric:tabular-nums;font-size:.9em}
.id3 .figure{width:9em}.id3 .size{width:7.5em}
.id3 .shaded{padding:.08em .45em;border-radius:4px;color:#1F2933;box-decoration-break:clone}
.id3 .figure small{display:block;opacity:var(--quiet)}
.id3 .id{font-size:.78em;margin-left:.3em}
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
    header = f"<header><b>{escape(sketch.title)}</b>{_legend(sketch.legend)}</header>"
    parts = [f'<div class="id3"><style>{_STYLE}</style>{header}']
    unfolded = _unfolded(sketch.boxes)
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
            (f'<div class="row cut">{box.hidden}</div>' if box.hidden else "") + "</div></details>"
        )
        waiting += [(child, box.feature) for child in reversed(box.children)]
    return "\n".join([*parts, "</div>"])


def _legend(legend: Legend) -> str:
    def swatch(colour: str) -> str:
        return f'<i style="background:{colour}"></i>'

    keys = [f"<span>{swatch(colour)}{escape(name)}</span>" for name, colour in legend.keys]
    if legend.scale:
        before, shades, after = legend.scale
        keys.append(
            f'<span class="run">{escape(before)} {"".join(map(swatch, shades))} {escape(after)}</span>'
        )
    return " ".join([*keys, f"<small>{escape(legend.note)}</small>"])


def _unfolded(boxes: list[Box]) -> set[int]:
    unfolded, rows = {0}, len(boxes[0].children)
    for box in sorted(boxes[1:], key=lambda box: -box.share):
        if (rows := rows + len(box.children)) > _OPEN_ROWS:
            break
        if box.children:
            unfolded.add(box.id)
    return unfolded


def _row(box: Box, name: str) -> str:
    look = box.look
    bar = "".join(
        f'<span style="width:{share:.2%};background:{colour}"'
        + (f' title="{escape(label)}: {escape(percent(share))}"' if label else "")
        + "></span>"
        for label, colour, share in look.bar
    )
    outcome, figure = escape(look.outcome), escape(look.figure)
    shaded = f'<span class="shaded" style="background:{look.fill}">{{}}</span>'
    if look.is_quantity:
        outcome = shaded.format(outcome)
    elif figure:
        figure = shaded.format(figure)
    belief = f"<small>{escape(look.belief)}</small>" if look.belief else ""
    return (
        f'<span class="test"><span class="name">{escape(name)}</span> {escape(box.condition)} '
        f'<span class="id">#{box.id}</span></span>'
        f'<span class="outcome">{outcome}</span><span class="figure">{figure}{belief}</span>'
        f'<span class="bar">{bar}</span><span class="size">{box.size}</span>'
    )
