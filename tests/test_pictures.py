import html
import re
import shutil
from html.parser import HTMLParser
from xml.etree import ElementTree

import polars as pl
import pytest

import polars_id3 as id3
from tests.tables import random_table, textbook

needs_graphviz = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
WORDS = [
    "a,b",
    "O'B",
    "back\\Nslash",
    "line\nbreak",
    "<b>&amp;",
    "中文",
    "🌲",
    '"] --> x["',
    "`**a**`",
    "</style><script>",
]
SHOWN = [
    '"a,b"',
    "O'B",
    '"back\\\\Nslash"',
    '"line\\nbreak"',
    "<b>&amp;",
    "中文",
    "🌲",
    '"\\"] --> x[\\""',
    "`**a**`",
    "</style><script>",
]


@pytest.fixture(scope="module")
def awkward():
    return pl.DataFrame({"<i>": WORDS * 2, "<u>": WORDS * 2}).id3.fit("<u>")


@needs_graphviz
def test_text_stays_text_in_svg(awkward, tmp_path):
    drawing = ElementTree.parse(awkward.plot(tmp_path / "tree.svg"))
    texts = [element.text.strip() for element in drawing.iter("{http://www.w3.org/2000/svg}text")]
    assert all(texts.count(word) >= 2 for word in SHOWN)
    assert "<i>" in texts


def test_text_stays_text_in_html(awkward):
    tags, texts = set(), []

    class Reader(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.add(tag)

        def handle_data(self, data):
            texts.append(data.strip())

    Reader().feed(awkward.to_html())
    assert not tags & {"script", "u", "link", "img"}
    assert all(word in texts and f"= {word}" in texts for word in SHOWN)
    assert "<html" not in awkward._repr_html_()


def test_text_stays_text_in_mermaid(awkward):
    labels = re.findall(r'^  n0 -->\|"([^"<>`*|]*)"\| n\d+$', awkward.to_mermaid(), re.MULTILINE)
    assert {html.unescape(re.sub(r"#(\d+);", r"&#\1;", label)) for label in labels} == set(SHOWN)


@pytest.mark.parametrize("draw", ["to_dot", "to_mermaid", "to_html"])
def test_cuts_are_marked(draw):
    drawn = getattr(textbook("weather").id3.fit("play"), draw)
    assert "not shown" not in drawn()
    assert drawn(max_depth=1).count("2 leaves not shown") == 2
    assert "1 more branch, 1 leaf not shown" in drawn(max_branches=2)


def test_large_trees_are_cut_by_default_and_refused_past_the_limit(monkeypatch):
    tree = random_table(0, 600, classes=0).id3.fit("y", task="regression", algorithm="cart")
    assert 10 < tree.to_dot().count("->") < 60
    monkeypatch.setattr("polars_id3.export.sketch.MAX_DRAWN_NODES", 500)
    with pytest.raises(id3.ID3Error, match="1,199 nodes.*max_depth"):
        tree.to_dot(max_depth=99)


@needs_graphviz
@pytest.mark.parametrize("classes", [0, 1, 30])
def test_png(classes, tmp_path):
    tree = random_table(1, classes=classes).id3.fit("y", task="classification" if classes else "regression")
    assert tree.plot(tmp_path / "tree.PNG").read_bytes().startswith(b"\x89PNG")


def test_plot_without_graphviz_or_a_format(awkward, tmp_path, monkeypatch):
    with pytest.raises(id3.ID3Error, match=r"\.svg"):
        awkward.plot(tmp_path / "tree.txt")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(id3.ID3Error, match="install graphviz"):
        awkward.plot(tmp_path / "tree.svg")
    assert not list(tmp_path.iterdir())


def test_text():
    tree = pl.DataFrame({"x": [1, 2, 3, 3, 3, 4], "y": ["p", "q", "p", "p", "q", None]}).id3.fit("y")
    assert str(tree).splitlines() == [
        "id3 tree for y: 3 leaves, depth 2, 5 rows (1 with a null target left out)",
        "x <= 1: p (1)",
        "x > 1",
        "|   x <= 2: q (1)",
        "|   x > 2: p (3/1)",
    ]
    assert tree.to_text(max_depth=1).endswith("x > 1: p (4/2) ...")
