import re
import shutil
import struct
from html.parser import HTMLParser
from itertools import pairwise
from xml.etree import ElementTree

import polars as pl
import pytest

import polars_id3 as id3
from tests.tables import needs_reference, random_table, reference_table, textbook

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
    "a\ufffe\x85",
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
    '"a\\ufffe\\u0085"',
]
SVG = "{http://www.w3.org/2000/svg}"
RED, BLUE = "#ff0000", "#0000ff"


def drawn_nodes(tree, folder, **options):
    """By node id, what Graphviz drew: its texts, its fill, and each colour and width in its bar."""
    found = {}
    for group in ElementTree.parse(tree.plot(folder / "tree.svg", **options)).iter(f"{SVG}g"):
        if group.get("class") == "node":
            bar = []
            for cell in group.iter(f"{SVG}polygon"):
                across = [float(point.split(",")[0]) for point in cell.get("points").split()]
                bar.append((cell.get("fill"), max(across) - min(across)))
            texts = [text.text.strip() for text in group.iter(f"{SVG}text")]
            found[int(group.find(f"{SVG}title").text[1:])] = (
                texts,
                group.find(f"{SVG}path").get("fill"),
                bar,
            )
    return found


def shown_ids(dot):
    return {int(node) for node in re.findall(r"^  n(\d+) \[", dot, re.MULTILINE)}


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


@needs_graphviz
@pytest.mark.parametrize(("yes", "no", "width"), [(2, 98, 0.02), (1, 1, 0.5), (70, 30, 0.7), (1, 999, 0.01)])
def test_a_bar_measures_its_share_under_a_long_name(yes, no, width, tmp_path):
    labels = ["yes"] * yes + ["no"] * no
    tree = pl.DataFrame({"the_customers_balance_at_the_end_of_last_year": labels, "y": labels}).id3.fit("y")
    _, _, bar = drawn_nodes(tree, tmp_path, colors={"yes": "red", "no": "#00f"})[0]
    assert dict(bar).keys() == {RED, BLUE}
    assert dict(bar)[RED] / sum(dict(bar).values()) == pytest.approx(width, abs=0.002)


@needs_graphviz
@pytest.mark.parametrize(("classes", "positive"), [(2, None), (2, "c0"), (4, "c2")])
def test_every_node_shows_the_rate_of_positive_and_is_shaded_by_it(classes, positive, tmp_path):
    frame = random_table(3, 300, classes=classes)
    tree = frame.id3.fit("y", algorithm="cart", max_leaves=8)
    nodes, label = drawn_nodes(tree, tmp_path, positive=positive), positive or "c1"
    ends = frame.group_by(tree.node_expr()).agg(pl.len(), rate=(pl.col("y") == label).mean()).sort("rate")
    assert set(ends["node_id"]) == set(tree.rules()["node_id"])
    for node, rows, rate in ends.rows():
        _, figure, footnote = nodes[node][0]
        assert footnote.startswith(f"#{node} · {rows} row")
        assert float(figure.removesuffix(f"% {label}")) == pytest.approx(100 * rate, abs=0.5)
    lightness = [sum(bytes.fromhex(nodes[node][1][1:])) for node in ends["node_id"]]
    assert lightness == sorted(lightness, reverse=True) and lightness[0] > lightness[-1]
    assert all(texts[1].endswith(f"% {label}") for texts, _, _ in nodes.values())


@needs_graphviz
def test_a_picture_tells_real_rows_from_beliefs(tmp_path):
    frame = pl.DataFrame({"x": [0] * 80 + [1] * 20, "y": [False] * 98 + [True] * 2})
    texts, _, _ = drawn_nodes(frame.id3.fit("y", class_weight={True: 27}), tmp_path)[2]
    assert texts == ["true", "10% true", "predicted 75%", "#2 · 20 rows"]


@needs_graphviz
def test_a_mix_of_classes_without_colours_does_not_look_pure(tmp_path):
    frame = pl.DataFrame({"x": [0] * 110 + [1] * 20, "y": [*range(11)] * 10 + [*range(11, 15)] * 5})
    _, _, bar = drawn_nodes(frame.id3.fit("y", task="classification"), tmp_path)[2]
    assert [width for _, width in bar] == [25] * 4
    assert all(left[0] != right[0] for left, right in pairwise(bar))


@needs_graphviz
def test_a_regression_shows_its_spread(tmp_path):
    frame = pl.DataFrame({"x": [0, 0, 1, 1], "y": [33036.6, 279950.6, 400000.0, 400002.0]})
    nodes = drawn_nodes(frame.id3.fit("y", task="regression"), tmp_path, colors="red")
    assert nodes[1][0][:2] == ["156,494", "± 123,457"]
    assert nodes[2][0][:2] == ["400,001", "± 1"]
    assert len(nodes[1][2]) > len(nodes[2][2])


@pytest.mark.parametrize("draw", ["to_dot", "to_mermaid", "to_html"])
def test_title_and_colours(draw):
    drawn = getattr(textbook("weather").id3.fit("play"), draw)
    picture = drawn(title="Shall we play?", colors=["#123456", "SteelBlue"])
    assert all(text in picture for text in ("Shall we play?", "#123456", "#4682B4"))
    assert "id3 tree" not in picture + drawn(title="")
    assert "<b>x" not in drawn(title="<b>x\ufffe") and "\ufffe" not in drawn(title="\ufffe")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"colors": {"maybe": "red"}}, "colors names 'maybe'"),
        ({"colors": ["red"]}, "one for each of the 2"),
        ({"colors": {"yes": 'red" x="'}}, "neither like"),
        ({"positive": "Yes"}, "positive names 'Yes'"),
        ({"title": 3}, "title=3"),
        ({"max_branches": "all"}, "max_branches='all'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(id3.ID3Error, match=message):
        textbook("weather").id3.fit("play").to_dot(**options)


@pytest.mark.parametrize("algorithm", ["id3", "cart"])
@pytest.mark.parametrize("max_depth", [None, 3])
def test_what_is_cut_is_the_lightest(algorithm, max_depth):
    tree = random_table(5, 900, nominal=3, values=11).id3.fit("y", algorithm=algorithm)
    ids = shown_ids(tree.to_dot(max_depth=max_depth))
    nodes = tree.nodes.filter(pl.col("depth") <= (max_depth or tree.depth), pl.col("depth") > 0)
    shown, hidden = nodes.filter(pl.col("node_id").is_in(ids)), nodes.filter(~pl.col("node_id").is_in(ids))
    if algorithm == "cart" and max_depth:
        assert hidden.is_empty()
        return
    # A split's first two branches are shown together, however light the second is.
    heaviest_of_families = shown.group_by("parent_id").agg(pl.col("n_samples").max())["n_samples"]
    assert hidden["n_samples"].max() <= heaviest_of_families.min()
    assert 15 <= len(ids - set(shown["parent_id"])) <= 20


@needs_graphviz
@needs_reference
@pytest.mark.parametrize(("fitted", "drawn"), [(3, None), (5, 3)])
def test_adult_is_no_strip(fitted, drawn, tmp_path):
    tree = reference_table("adult").id3.fit("class", max_depth=fitted)
    width, height = struct.unpack(
        ">II", tree.plot(tmp_path / "tree.png", max_depth=drawn).read_bytes()[16:24]
    )
    assert 0.5 < width / height < 2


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
