"""The node table and the model file, which is untrusted input."""

import io
import json
import os
import pickle
import random
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal, assert_series_equal

import polars_id3 as id3
from polars_id3.model import decoded_size
from polars_id3.model.header import Notes
from tests.tables import PRESETS, predictions, random_table, textbook

SAVED = Path(__file__).parent / "models"
FORMAT_2 = [*PRESETS, "auto", "regression", "by", "priced", "ordinal"]
FUZZ = 50
NOTES = json.loads(Notes().to_json())


@pytest.fixture(scope="module")
def frame():
    return random_table(0, 60, nulls=0.1)


@pytest.fixture(scope="module")
def tree(frame):
    return frame.id3.fit("y", algorithm="cart")


def test_the_fixed_columns():
    table = textbook("weather").id3.fit("play").to_arrow()
    names = ["node_id", "parent_id", "depth", "is_leaf", "feature"]
    names += ["prediction", "n_samples", "class_counts", "impurity", "gain"]
    assert table.column_names[:10] == names
    root, leaf = table.select(names).slice(0, 2).to_pylist()
    assert list(root.values()) == [
        0,
        None,
        0,
        False,
        "outlook",
        "yes",
        14,
        [5, 9],
        *map(pytest.approx, (0.940286, 0.2467498)),
    ]
    assert list(leaf.values()) == [1, 0, 1, True, None, "yes", 4, [0, 4], 0, None]


@pytest.mark.parametrize("algorithm", PRESETS)
@pytest.mark.parametrize("classes", [0, 3])
def test_round_trips(algorithm, classes, tmp_path):
    frame = random_table(1, classes=classes, nulls=0.1)
    tree = frame.id3.fit("y", algorithm=algorithm, task="classification" if classes else "regression")
    tree.save(tmp_path / "[a]*.parquet")
    for copy in (
        id3.load(tmp_path / "[a]*.parquet"),
        id3.Tree.from_arrow(pl.from_arrow(tree.to_arrow()).to_arrow()),
        id3.Tree.from_arrow(duckdb.sql("SELECT * FROM tree ORDER BY node_id DESC")),
        pickle.loads(pickle.dumps(tree)),
    ):
        assert (copy, hash(copy), copy.settings) == (tree, hash(tree), tree.settings)
        assert copy.to_arrow().equals(tree.to_arrow())
    assert tree != tree.prune(max_depth=0)


def test_a_tree_is_immutable(tree):
    with pytest.raises(AttributeError):
        tree.depth = 3
    nodes = tree.nodes
    nodes[0, "n_samples"] = -1
    assert tree.nodes["n_samples"][0] == 60


@pytest.mark.parametrize("name", [*PRESETS, "auto", "regression"])
def test_format_1_opens(name):
    tree, rows = id3.load(SAVED / f"format1-{name}.parquet"), pl.read_parquet(SAVED / "format1-rows.parquet")
    assert predictions(rows, tree) == pytest.approx(rows[name].to_list())
    saved = pl.read_parquet(SAVED / f"format1-{name}.parquet").drop("format_version", "model", "notes")
    assert tree.nodes.select(saved.columns).equals(saved)


@pytest.mark.parametrize("name", ["cart", "c45"])
def test_format_1_with_class_weights_predicts_as_it_did(name):
    tree = id3.load(SAVED / f"format1-weighted-{name}.parquet")
    rows = pl.read_parquet(SAVED / "format1-weighted-rows.parquet")
    assert_predicts(rows, name, tree)
    assert_predicts(rows, name, pickle.loads(pickle.dumps(tree)))
    assert tree.metadata == {"polars_id3_version": "0.1.0"}
    labelled = rows.with_columns(y=name)
    assert tree.update(labelled).nodes["n_missing"].null_count() == len(tree.nodes)
    assert tree.update(labelled, decay=0).nodes["n_samples"][0] == len(rows)


@pytest.mark.parametrize("name", FORMAT_2)
def test_format_2_opens(name):
    tree, saved = (
        id3.load(SAVED / f"format2-{name}.parquet"),
        pl.read_parquet(SAVED / f"format2-{name}.parquet"),
    )
    assert_predicts(pl.read_parquet(SAVED / "format2-rows.parquet"), name, tree)
    columns = [column for column in saved.columns if column not in ("condition", "format_version")]
    assert tree.nodes.select(columns).equals(saved.select(columns))
    assert tree.metadata == {
        "name": name,
        "run": {"folds": [1, 2.5, None]},
        "polars_id3_version": "0.2.0.dev0",
    }


def test_format_2_keeps_its_options():
    priced = id3.load(SAVED / "format2-priced.parquet")
    assert priced.positive == "rare"
    assert priced.settings.items() >= {"smoothing": 4, "monotone": {"size": 1}}.items()
    assert priced.settings["class_weight"] == {"high": 1, "low": 0.5, "rare": 3}
    assert priced.settings["costs"] == {"high": 1, "low": 1, "rare": 2, ("low", "high"): 3}
    assert id3.load(SAVED / "format2-by.parquet").settings["by"] == ["shop"]
    assert id3.load(SAVED / "format2-ordinal.parquet").settings["ordinal"] == ["grade"]


def assert_predicts(rows, name, tree):
    assert_series_equal(rows.select(tree.predict_expr().alias(name))[name], rows[name], rel_tol=1e-12)
    if tree.classes:
        found = rows.select(tree.proba_expr()).unnest("probability")
        assert_frame_equal(found, rows[f"{name} probability"].struct.unnest(), rel_tol=1e-12, abs_tol=1e-14)


def edited(tree, column, row, value):
    nodes = tree.nodes
    values = nodes[column].to_list()
    values[row] = value
    return nodes.with_columns(pl.Series(column, values, dtype=nodes[column].dtype))


@pytest.mark.parametrize(
    ("column", "row", "value", "message"),
    [
        ("parent_id", 1, 3, "cycle"),
        ("parent_id", 1, 1, "cycle"),
        ("parent_id", 0, 2, "one root"),
        ("parent_id", 2, None, "one root"),
        ("parent_id", 2, 999, "parent is lost"),
        ("format_version", 0, 3, "version 3, newer"),
        ("depth", 3, 9, "depth"),
        ("model", 0, "[" * 100_000, "model"),
        ("notes", 0, json.dumps(NOTES | {"metadata": {"a": "\ud800"}}), "notes"),
        ("notes", 0, json.dumps(NOTES | {"settings": {"class_weight": {"c0": "1"}}}), "class weights"),
        ("share", 1, 0.5, "share|overlap"),
        ("smoothing", 1, -1.0, "smoothing"),
        ("probabilities", 1, [0.5, 0.5, 0.5], "probabilities"),
        ("feature", 0, "other", "feature"),
        ("class_counts", 1, [1.0], "class_counts"),
        ("n_samples", 1, float("nan"), "n_samples"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_broken_table_says_why(tree, column, row, value, message, tmp_path):
    edited(tree, column, row, value).write_parquet(tmp_path / "broken")
    with pytest.raises(id3.ID3Error, match=f"broken.*{message}"):
        id3.load(tmp_path / "broken")


def test_files_that_hold_no_tree(tree, frame, tmp_path):
    path = tmp_path / "tree"
    with pytest.raises(id3.ID3Error, match="No such file"):
        id3.load(path)
    tree.save(path)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(id3.ID3Error, match="cut short"):
        id3.load(path)
    frame.write_parquet(path)
    with pytest.raises(id3.ID3Error, match="lacks the columns"):
        id3.load(path)
    for nodes in (tree.nodes.head(-1), tree.nodes.slice(1), tree.nodes.clear(), [1]):
        with pytest.raises(id3.ID3Error):
            id3.Tree.from_arrow(nodes)


def mutated(tree, draw):
    nodes = tree.nodes
    column, row = draw.choice([*nodes.columns, *["model"] * 6, "notes"]), draw.randrange(len(nodes))
    dtype = nodes[column].dtype
    if column in ("model", "notes"):
        described = inner = json.loads(nodes[column][0])
        while True:
            key = draw.choice(list(inner) if isinstance(inner, dict) else range(len(inner)))
            if not inner[key] or not isinstance(inner[key], dict | list) or draw.random() < 0.2:
                break
            inner = inner[key]
        odd = [
            None,
            -1,
            True,
            "",
            "\ud800",
            *(
                "size",
                "shop",
                "rare",
                "balanced",
                0,
                1,
                0.0,
                1e299,
                5e-324,
                float("nan"),
                ["shop"],
                {"size": -1},
            ),
            "Date",
            "Binary",
            "Int8",
            "Enum",
            "fractional",
            [],
            {},
            [[]],
        ]
        inner[key] = draw.choice(
            [*odd, ["Decimal", 99, 2], ["Datetime", "us", "Mars"], ["Enum", ["a"]], ["Boolean"]]
        )
        return edited(tree, column, 0, json.dumps(described))
    if (kind := draw.random()) < 0.15:
        return draw.choice(
            [nodes.drop(column), nodes.with_columns(pl.lit(draw.choice([None, 1, "1", [1]])).alias(column))]
        )
    if kind < 0.2:
        return draw.choice([nodes.remove(pl.col("node_id") == row), pl.concat([nodes, nodes[row]])])
    extremes = {
        pl.Int64: [-1, 0, 2**62],
        pl.Float64: [-1.0, 0.0, 1e308, 5e-324, float("inf"), float("nan")],
        pl.String: ["", "nan", "inf", "1e999", "in", "null", "not null", "1); DROP TABLE t"],
        pl.List: [[], [None]],
    }
    return edited(
        tree,
        column,
        row,
        draw.choice([None, *draw.sample(nodes[column].to_list(), 3), *extremes.get(dtype.base_type(), [])]),
    )


def use_every_way(tree, rows):
    assert None not in predictions(rows, tree)
    assert len(tree.rules()) == tree.n_leaves
    assert all((str(tree), tree.to_sql(), tree.to_html(), tree.metadata, tree.prune(ccp_alpha=0.01)))
    assert isinstance(tree.settings, dict)
    assert tree.diff(tree).is_empty()
    assert rows.select(tree.node_expr(native=True)).equals(rows.select(tree.node_expr()))
    tree.to_dict()
    made = [tree.update(rows, decay=0.5), *([tree.group("a")] if "by" in tree.settings else [])]
    for each in made:
        try:
            id3.Tree.from_arrow(each.to_arrow())
        except id3.ID3Error as error:
            raise AssertionError("a valid tree led to an invalid one") from error


@pytest.mark.parametrize("name", FORMAT_2)
def test_fuzzed_tables_give_a_working_tree_or_an_error(name):
    tree, rows = id3.load(SAVED / f"format2-{name}.parquet"), pl.read_parquet(SAVED / "format2-rows.parquet")
    rows, draw, accepted = rows.head(40), random.Random(name), 0
    for _ in range(FUZZ):
        try:
            use_every_way(id3.Tree.from_arrow(mutated(tree, draw).to_arrow()), rows)
            accepted += 1
        except id3.ID3Error:
            pass
    assert 0 < accepted < 0.7 * FUZZ


def test_damaged_bytes_never_give_another_tree(tree, tmp_path):
    tree.save(tmp_path / "tree")
    content, draw, refused = (tmp_path / "tree").read_bytes(), random.Random(0), 0
    for _ in range(200):
        damaged = bytearray(content)
        damaged[draw.randrange(len(content))] ^= 1 << draw.randrange(8)
        (tmp_path / "damaged").write_bytes(damaged)
        try:
            assert id3.load(tmp_path / "damaged") == tree
        except id3.ID3Error:
            refused += 1
    assert refused > 50


@pytest.mark.parametrize("error", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file(tree, error, tmp_path, monkeypatch):
    tree.save(tmp_path / "tree")

    def fail(descriptor):
        raise error

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(id3.ID3Error if isinstance(error, OSError) else KeyboardInterrupt):
        tree.prune(max_depth=1).save(tmp_path / "tree")
    assert id3.load(tmp_path / "tree") == tree
    assert [path.name for path in tmp_path.iterdir()] == ["tree"]


def test_saving_keeps_a_private_file_private(tree, tmp_path):
    (tmp_path / "tree").touch(mode=0o600)
    tree.save(tmp_path / "tree")
    assert (tmp_path / "tree").stat().st_mode & 0o777 == 0o600


def test_file_objects_and_metadata(tree, tmp_path):
    file, given = io.BytesIO(), {"run": 7, "by": {"名": [1.5, None, True]}}
    tree.save(file, metadata=given)
    file.seek(0)
    loaded, version = id3.load(file), {"polars_id3_version": id3.__version__}
    assert (loaded, loaded.metadata, tree.metadata) == (tree, given | version, version)
    loaded.metadata["by"].clear()
    with (tmp_path / "tree").open("wb") as opened:
        loaded.prune(max_depth=1).save(opened)
    assert pickle.loads(pickle.dumps(id3.load(tmp_path / "tree"))).metadata == given | version
    loaded.save(tmp_path / "tree", metadata={"polars_id3_version": "9"})
    assert id3.load(tmp_path / "tree").metadata == version


@pytest.mark.parametrize("metadata", [[1], {1: 2}, {"a": [float("nan")]}, {"a": Path()}, {"a": "\ud800"}])
def test_metadata_that_is_not_json(tree, metadata, tmp_path):
    with pytest.raises(id3.ID3Error, match="metadata.*JSON"):
        tree.save(tmp_path / "tree", metadata=metadata)
    assert not list(tmp_path.iterdir())


def test_files_that_cannot_be_used(tree):
    closed = io.BytesIO()
    closed.close()
    for file, message in ((io.StringIO(), "binary mode"), (b"PAR1", "BytesIO"), (closed, "closed file")):
        for use in (tree.save, id3.load):
            with pytest.raises(id3.ID3Error, match=message):
                use(file)


def as_file(table, **options):
    file = io.BytesIO()
    pq.write_table(table, file, compression="zstd", store_schema=False, **options)
    return io.BytesIO(file.getvalue())


def repeated(text, times):
    return pa.DictionaryArray.from_arrays(pa.array([0] * times, pa.int32()), [text])


@pytest.mark.parametrize(
    "make",
    [
        lambda: as_file(pa.table({"feature": repeated("a" * 2**20, 8000)})),
        lambda: as_file(
            pa.table({"values": pa.ListArray.from_arrays([0, 8000], repeated("a" * 2**20, 8000))})
        ),
        lambda: as_file(pa.table({"class_counts": pa.ListArray.from_arrays([0, 2**25], pa.nulls(2**25))})),
        lambda: as_file(pa.table({"node_id": pa.nulls(2**25)}), row_group_size=2**25),
        lambda: as_file(
            pa.table({"model": ["a" * 150_000_000]}), use_dictionary=False, write_statistics=False
        ),
        lambda: as_file(pa.table({"threshold": pa.nulls(300, pa.binary(2**19))})),
        lambda: as_file(
            pa.table({"feature": ["a" * 2**16] * 2500}),
            use_dictionary=False,
            column_encoding="DELTA_BYTE_ARRAY",
        ),
    ],
    ids=["dictionary", "listed dictionary", "long list", "many rows", "huge page", "wide nulls", "prefixes"],
)
def test_a_small_file_that_decodes_to_too_much(make):
    file = make()
    assert len(file.getvalue()) < 60_000
    with pytest.raises(id3.ID3Error, match="would decode to.*max_bytes="):
        id3.load(file)


def test_whatever_is_saved_loads(monkeypatch):
    monkeypatch.setattr(decoded_size, "_FREE_BYTES", 0)
    monkeypatch.setattr(decoded_size, "_BYTES_A_BYTE", 60)
    frame = pl.DataFrame({"x": range(600), "y": range(600)})
    tree, file = pl.concat([frame] * 4).id3.fit("y", nominal="x", task="classification"), io.BytesIO()
    tree.save(file)
    assert id3.load(io.BytesIO(file.getvalue())) == tree
    with pytest.raises(id3.ID3Error, match="would decode to"):
        id3.load(as_file(tree.to_arrow()))
    assert id3.load(as_file(tree.to_arrow()), max_bytes=10**8) == tree


def test_files_from_other_writers(tree, tmp_path):
    nodes, path = tree.nodes, tmp_path / "tree"
    for write in (
        lambda: nodes.with_columns(own=pl.struct("depth")).write_parquet(path, row_group_size=5),
        lambda: duckdb.from_arrow(nodes.to_arrow()).write_parquet(str(path)),
        lambda: pq.write_table(nodes.to_arrow(), path, data_page_version="2.0", write_page_index=True),
    ):
        write()
        assert id3.load(path) == tree
