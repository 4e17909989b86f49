"""Charts drawn by the real mermaid package, in a headless browser that opens only local files."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import polars as pl
import pytest

import polars_id3 as id3
from tests.tables import random_table, textbook
from tests.test_pictures import SHOWN, WORDS

PACKAGES = os.environ.get("POLARS_ID3_MERMAID", "").split(os.pathsep)
PLAIN = [
    *(
        "direction LR",
        "a direction  TB",
        "$$x$$",
        "fa:fa-car",
        "fab:fa-github x",
        "%% no",
        "%%init%%",
        "#35;",
        "&lt;",
    ),
    *(
        "end",
        "style a:#b;",
        "click n0 x",
        "<br>",
        "<img src=x>",
        "- a",
        "1. a",
        "12) a",
        "# a",
        "_a_",
        "[a](b)",
    ),
    *("www.example.invalid", "a --> b", "a ~~~ b", "ﬂ°lt¶ß", "ﬂ°°60¶ß", "===", "---", "x=1"),
]
ESCAPED = {"C:\\new": '"C:\\\\new"', "a\\\\b": '"a\\\\\\\\b"'}
PAGE = """<!DOCTYPE html><meta charset="utf-8"><body><script src="%s"></script><script>
const textOf = (label) => {
  label.querySelectorAll("br").forEach((each) => each.replaceWith("\\n"));
  const lines = [...label.querySelectorAll("text > tspan")];
  return lines.length ? lines.map((line) => line.textContent).join("\\n") : label.textContent;
};
(async () => {
  mermaid.initialize({ startOnLoad: false });
  const drawn = [];
  for (const chart of %s) {
    try {
      document.body.innerHTML = (await mermaid.render(`chart${drawn.length}`, chart)).svg;
      const texts = (selector) => [...document.querySelectorAll(selector)].map(textOf).filter(Boolean);
      drawn.push({ nodes: texts("g.node"), edges: texts("g.edgeLabel") });
    } catch (error) {
      drawn.push({ error: String(error) });
    }
  }
  document.body.textContent = JSON.stringify(drawn);
})();
</script>"""


def rendered(package, charts, folder):
    """For each chart, the texts of its `nodes` and of its `edges`."""
    if not (package and (browser := shutil.which("chromium"))):
        pytest.skip("install Chromium, and set POLARS_ID3_MERMAID to the folder of npm's mermaid package")
    script = (Path(package).resolve() / "dist" / "mermaid.min.js").as_uri()
    page = folder / "page.html"
    page.write_text(PAGE % (script, json.dumps(charts).replace("<", "\\u003c")), encoding="utf-8")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync "
    flags += "disable-component-update dump-dom virtual-time-budget=60000"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={folder / 'profile'}"]
    dumped = subprocess.run([*command, page.as_uri()], capture_output=True, check=True, timeout=300).stdout
    return json.loads(html.unescape(re.search("<body>(.*)</body>", dumped.decode(), re.DOTALL)[1]))


def squeezed(texts):
    """Mermaid wraps lines as it likes."""
    return sorted(re.sub(r"\s", "", text) for text in texts)


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: Path(package).name)
def test_mermaid_draws_text_as_text(package, tmp_path):
    shown = dict(zip(WORDS, SHOWN, strict=True)) | ESCAPED | {word: word for word in PLAIN}
    frame = pl.DataFrame({"$$direction RL$$": list(shown) * 3, "y": list(shown) * 3})
    tree, title = frame.id3.fit("y"), "fa:fa-car <i>$$x$$</i> C:\\new"
    regression = random_table(0, classes=0).id3.fit("y", task="regression", algorithm="cart")
    charts = [tree.to_mermaid(max_branches=None, title=title), regression.to_mermaid()]
    awkward, cut, weather = rendered(
        package, [*charts, textbook("weather").id3.fit("play").to_mermaid()], tmp_path
    )
    assert squeezed(awkward["edges"]) == squeezed(shown.values())
    leaves = [
        f"{shown[label]} 100% #{node} · 3 rows"
        for node, label in tree.rules()[["node_id", "prediction"]].rows()
    ]
    assert set(squeezed([title, *leaves])) < set(squeezed(awkward["nodes"]))
    assert any(text.startswith("$$directionRL$$") for text in squeezed(awkward["nodes"]))
    assert len(cut["nodes"]) == 39 and "leavesnotshown" in "".join(squeezed(cut["nodes"]))
    assert "outlook64%yes#0·14rows" in squeezed(weather["nodes"])


@pytest.mark.parametrize(("values", "length", "size"), [(501, 1, "501 edges"), (200, 190, "200 edges")])
def test_a_chart_past_mermaids_limits_is_refused(values, length, size):
    words = [f"{value}:" + "x" * length for value in range(values)]
    tree = pl.DataFrame({"x": words * 3, "y": [value % 2 for value in range(values)] * 3}).id3.fit("y")
    assert len(tree.to_mermaid()) < 50_000
    with pytest.raises(id3.ID3Error, match=f"{size}.*at most 500 and 50,000; lower max_depth"):
        tree.to_mermaid(max_branches=None)
