"""Exported SQL, run on real databases, and parsed for BigQuery and Snowflake."""

import datetime as dt
import math
import random
import sqlite3
import warnings
from contextlib import closing
from decimal import Decimal
from functools import cache

import polars as pl
import pytest
import sqlglot

import polars_id3 as id3
from tests import naive
from tests.databases import ENGINES, execute, select
from tests.tables import PRESETS, predictions, random_table

engines = pytest.mark.parametrize("engine", ENGINES)
with_spark = pytest.mark.parametrize("engine", [*ENGINES, "spark"])
AWKWARD = [
    "a,b",
    "O'B",
    "back\\slash\\",
    "line\nbreak",
    "<b>&",
    "中文",
    "🌲",
    "'); DROP TABLE data; --",
    "%s {0}",
    '"',
]
MOMENTS = pl.Series([dt.datetime(2024, 3, 31, 0, 59, 59, micro) for micro in (0, 1, 3, 500_000, 999_999)])
CONTROLS = [
    "Dear ${name}",
    "cost ${amount}",
    "${env:PATH}",
    "$${x}",
    "bell\a1",
    "\v\f\b\x1a\r\t",
    "\\u0041",
    "\ufffe",
]


def strangers(frame, seed):
    """New rows, with values that the fit never saw and more nulls."""
    new = random_table(seed + 100, 150, nulls=0.25, values=8).drop("y")
    new = new.with_columns(pl.col("x0").fill_null(pl.when(pl.int_range(pl.len()) % 2 == 0).then(math.nan)))
    return pl.concat([frame.drop("y"), new])


@engines
@pytest.mark.parametrize("algorithm", PRESETS)
@pytest.mark.parametrize("classes", [0, 2, 3, 5])
def test_predict_file_and_sql_agree(engine, algorithm, classes, tmp_path):
    seed = classes + 10 * ENGINES.index(engine)
    frame = random_table(seed, 250, classes=classes, nulls=0.1 * (seed % 3))
    tree = frame.id3.fit(
        "y", algorithm=algorithm, prune=None, task="classification" if classes else "regression"
    )
    tree.save(tmp_path / "tree")
    new = strangers(frame, seed)
    expected = predictions(new, tree)
    assert predictions(new, id3.load(tmp_path / "tree")) == expected
    assert execute(engine, tree, new) == (expected if classes else pytest.approx(expected, rel=1e-9))
    by_hand = naive.distributions(tree, new.fill_nan(None).to_dicts())
    found = new.id3.predict_proba(tree)["probability"].struct.unnest().rows() if classes else zip(expected)
    assert [x for row in found for x in row] == pytest.approx([x for row in by_hand for x in row])


def drawn_options(seed):
    """A table and a mix of the options that bear on what a node gives."""
    draw = random.Random(seed)
    classes, algorithm = [2, 3, 0, 2, 4][seed % 5], ["c45", "cart", "c45", "id3"][seed % 4]
    frame = random_table(seed, 160, classes=classes, nulls=draw.choice([0.05, 0.2]), nominal=3)
    options = {"algorithm": algorithm, "prune": None, "max_depth": draw.choice([2, 4, 10])}
    offered = {"smoothing": draw.choice([2, 30]), "monotone": {"x0": draw.choice([1, -1])}}
    offered |= {"by": "n2", "ordinal": "n1"}
    if classes:
        labels = sorted(set(frame["y"]))
        options["positive"] = draw.choice(labels)
        offered["costs"] = {labels[0]: 3, (labels[1], labels[0]): 0.4}
        offered["class_weight"] = draw.choice(["balanced", {labels[1]: 2.5}])
    else:
        options["task"] = "regression"
    options |= {name: value for name, value in offered.items() if draw.random() < 0.5}
    order = pl.Enum(draw.sample([f"v{value}" for value in range(6)], 6))
    frame = frame.with_columns(pl.col("n1").cast(order))
    if "monotone" not in options and draw.random() < 0.4:  # so that only some splits share their nulls out
        other = {"missing": "learned" if algorithm == "c45" else "fractional", "max_depth": 1, "by": None}
        options["start"] = frame.drop("n2").id3.fit("y", **options | other)
    return frame, options


@pytest.mark.parametrize(
    ("engine", "seed"),
    [(engine, seed) for seed in range(20) for engine in ENGINES] + [("spark", seed) for seed in range(5)],
)
def test_every_output_equals_the_trees(engine, seed):
    tree, new, expected = scored(seed)
    expressions = [tree.to_sql(engine, output=output, table="data") for output in expected]
    for wanted, found in zip(
        expected.values(), zip(*select(engine, expressions, new), strict=True), strict=True
    ):
        is_float = isinstance(wanted[0], float)
        assert list(found) == (pytest.approx(wanted, rel=1e-9, abs=1e-12) if is_float else wanted)


@cache
def scored(seed):
    frame, options = drawn_options(seed)
    tree = frame.id3.fit("y", **options)
    new = random_table(seed + 100, 120, nulls=0.25, values=8, nominal=3).drop("y")
    new = pl.concat([frame.drop("y").cast({"n1": pl.String}), new]).cast({"x1": pl.Float64})
    new = new.with_columns(
        pl.col("x0", "x1").fill_null(pl.when(pl.int_range(pl.len()) % 2 == 0).then(math.nan))
    )
    outputs = {"prediction": tree.predict_expr(), "node_id": tree.node_expr()}
    if tree.classes:
        outputs["probability"] = tree.proba_expr().struct[options["positive"]]
    return tree, new, new.select(**outputs).to_dict(as_series=False)


def test_branches_that_change_nothing_are_left_out():
    frame = pl.DataFrame({"a": list("xxxxxxyyy"), "b": list("uuuvvvuuv"), "y": list("ppppp" + "qqqq")})
    tree = frame.id3.fit("y")
    assert tree.n_leaves == 3
    assert tree.to_sql("snowflake") == "CASE\n  WHEN \"a\" = 'y' THEN 'q'\n  ELSE 'p'\nEND"
    assert '"b"' in tree.to_sql(output="probability") and '"b"' in tree.to_sql(output="node_id")
    assert frame.head(6).id3.fit("y", missing="fractional").to_sql() == "'p'"


@engines
def test_a_table_qualifies_the_columns(engine):
    frame = pl.DataFrame({"x": [1, 2, 3], "y": list("pqr")})
    tree = frame.id3.fit("y")
    expression = tree.to_sql(engine, output="probability", positive="q", table='a "b".c')
    inner = f'(SELECT {expression} FROM data AS "a ""b"".c", (SELECT 9 AS x) AS other WHERE position = 1)'
    assert select(engine, [inner], frame.head(2)) == [(1.0,), (1.0,)]
    assert '"sales"."loans"."x"' in tree.to_sql("postgres", table=["sales", "loans"])


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("classification", {"output": "proba"}, "output='proba' is not known"),
        ("classification", {"output": "probability"}, "give positive=, one of 1, 2, 3"),
        ("classification", {"output": "probability", "positive": 7}, "positive names 7"),
        ("regression", {"output": "probability"}, "no probabilities"),
        ("regression", {"table": 3}, "table=3"),
        ("regression", {"table": ""}, "no table there can be named ''"),
    ],
)
def test_bad_options(task, options, message):
    with pytest.raises(id3.ID3Error, match=message):
        pl.DataFrame({"x": [1, 2, 3], "y": [1, 2, 3]}).id3.fit("y", task=task).to_sql(**options)


@with_spark
@pytest.mark.parametrize("dtype", [pl.Int64, pl.Decimal(9, 1)])
def test_nan_in_a_column_that_was_fitted_as_exact_numbers(engine, dtype):
    frame = pl.DataFrame({"x": [1, 1, 9, None], "y": list("ppqr")}).cast({"x": dtype})
    new = pl.DataFrame({"x": [1.0, 9.0, math.nan, None]})
    assert execute(engine, frame.id3.fit("y"), new) == list("pqrr")
    assert execute(engine, frame.head(3).id3.fit("y"), new) == list("pqpp")


@pytest.mark.parametrize(
    ("engine", "kind"),
    [
        ("sqlite", "TEXT COLLATE NOCASE"),
        ("sqlite", "TEXT COLLATE RTRIM"),
        ("duckdb", "TEXT COLLATE NOCASE"),
        ("duckdb", "ENUM('a', 'A', 'a ', 'b', 'B')"),
        ("spark", "STRING COLLATE UTF8_LCASE"),
    ],
)
@pytest.mark.parametrize("algorithm", ["id3", "cart"])
def test_a_columns_collation_is_ignored(engine, kind, algorithm):
    frame = pl.DataFrame({"x": ["a", "A", "a ", "b", "B"] * 2, "y": list("pqqqp") * 2})
    with warnings.catch_warnings(action="ignore", category=id3.ID3Warning):
        tree = frame.id3.fit("y", algorithm=algorithm)
    assert execute(engine, tree, frame, {"x": kind}) == frame["y"].to_list()


@pytest.mark.parametrize(
    "values", [MOMENTS.dt.time(), MOMENTS.dt.cast_time_unit("ns")], ids=["time", "timestamp"]
)
def test_duckdb_columns_that_hold_only_microseconds(values):
    frame = pl.DataFrame({"x": values, "y": range(5)})
    kind = "TIME" if values.dtype == pl.Time else "TIMESTAMP"
    assert execute("duckdb", frame.id3.fit("y"), values.dt.to_string().to_frame("x"), {"x": kind}) == list(
        range(5)
    )


def test_padded_text_in_postgres():
    frame = pl.DataFrame({"x": ["a  ", "bb ", "ccc"] * 2, "y": list("pqr") * 2})
    assert execute("postgres", frame.id3.fit("y"), frame, {"x": "char(3)"}) == frame["y"].to_list()


@pytest.mark.parametrize("zone", [None, "Asia/Kolkata"])
@pytest.mark.parametrize(
    ("shown_in", "layout"),
    [("UTC", "%FT%T%.fZ"), ("UTC", "%F %T%.9fZ"), ("UTC", "%FT%T%.6f"), ("America/Lima", "%FT%T%.f%:z")],
)
def test_timestamps_as_sqlite_text(zone, shown_in, layout):
    instants = MOMENTS.dt.replace_time_zone("UTC")
    moments = MOMENTS if zone is None else instants.dt.convert_time_zone(zone)
    tree = pl.DataFrame({"x": moments, "y": range(5)}).id3.fit("y")
    stored = instants.dt.convert_time_zone(shown_in).dt.to_string(layout)
    assert execute("sqlite", tree, stored.to_frame("x")) == list(range(5))


@pytest.mark.parametrize("kind", ["real", "double precision", "numeric"])
@pytest.mark.parametrize("read_as", [pl.Float64, pl.Float32, "widened"])
def test_postgres_numbers_with_thresholds_that_equal_values(kind, read_as):
    frame = pl.DataFrame({"x": [step / 10 for step in range(12)] * 30, "y": list("abcdefghijkl") * 30})
    if read_as != pl.Float64:
        frame = frame.cast({"x": pl.Float32}).cast({"x": pl.Float64 if read_as == "widened" else read_as})
    tree = frame.id3.fit("y", criterion="gain_ratio", prune=None, min_samples_leaf=1)
    assert tree.n_leaves == 12
    assert execute("postgres", tree, frame, {"x": kind}) == predictions(frame, tree)


def test_postgres_columns_that_cannot_hold_the_threshold():
    tree = pl.DataFrame({"x": [-1e300, -1e-300, 0.2, 0.9, 2.2, 1e300], "y": list("abcdef")}).id3.fit("y")
    new = pl.DataFrame({"x": [-5, 0, 1, 2, 70]})
    for kind in ("integer", "real"):
        assert execute("postgres", tree, new, {"x": kind}) == predictions(new, tree)


@with_spark
def test_control_characters_and_variables_stay_text(engine):
    frame = pl.DataFrame({"$x {y}`": CONTROLS * 2, "y": CONTROLS[::-1] * 2})
    assert execute(engine, frame.id3.fit("y"), frame) == frame["y"].to_list()


def test_snowflakes_doubles_and_longest_list(monkeypatch):
    tree = pl.DataFrame({"x": [0.0, 2e27], "y": list("pq")}).id3.fit("y")
    assert "CAST('1e+27' AS DOUBLE)" in tree.to_sql("snowflake")
    monkeypatch.setattr("polars_id3.export.sql_conditions._SNOWFLAKE_LONGEST_LIST", 3)
    frame = pl.DataFrame({"x": list("abcdefghijklmnop") * 3, "y": list("pq") * 24})
    expression = frame.id3.fit("y", algorithm="cart").to_sql("snowflake")
    lists = sqlglot.parse_one(expression, read="snowflake").find_all(sqlglot.exp.In)
    assert sorted(len(each.expressions) for each in lists) == [2, 3, 3]
    assert select("duckdb", [expression], frame) == frame.select("y").rows()


def test_postgres_takes_one_long_name():
    frame = pl.DataFrame({"é" * 40: [1, 2], "y": list("pq")})
    assert execute("postgres", frame.id3.fit("y"), frame) == list("pq")


@with_spark
@pytest.mark.parametrize("algorithm", PRESETS)
def test_text_stays_text(engine, algorithm):
    frame = pl.DataFrame({'it\'s "x"\\': AWKWARD * 6, "y": AWKWARD[::-1] * 6})
    assert execute(engine, frame.id3.fit("y", algorithm=algorithm), frame) == frame["y"].to_list()


@pytest.mark.parametrize("dialect", ["spark", "bigquery", "snowflake", "postgresql"])
def test_other_dialects_parse_with_the_text_whole(dialect):
    frame = pl.DataFrame({"it's": AWKWARD * 2, "y": AWKWARD[::-1] * 2})
    read = dialect.removesuffix("ql")
    parsed = sqlglot.parse_one(frame.id3.fit("y").to_sql(dialect), read=read)
    assert {literal.this for literal in parsed.find_all(sqlglot.exp.Literal)} == set(AWKWARD)
    mixed = random_table(1, 200, nulls=0.1).id3.fit("y", algorithm="c45")
    columns = sqlglot.parse_one(mixed.to_sql(dialect), read=read).find_all(sqlglot.exp.Column)
    assert {column.name for column in columns} == set(mixed.nodes["feature"].drop_nulls())


TYPED = [
    pl.Series([dt.date(1, 1, 9), dt.date(1969, 12, 31), dt.date(1970, 1, 1), dt.date(9999, 1, 1)]),
    MOMENTS,
    MOMENTS.dt.cast_time_unit("ns"),
    MOMENTS.dt.replace_time_zone("Europe/Oslo"),
    MOMENTS.dt.time(),
    MOMENTS - dt.datetime(2024, 4, 20),
    pl.Series([Decimal(text) for text in ("-0.03", "-0.02", "0.10", "0.11", "12345678.99")]),
    pl.Series([0.1, 0.2, 0.3, 1e30, math.nan], dtype=pl.Float32),
    pl.Series([-(2**63), -1, 2**53, 2**53 + 1, 2**63 - 1]),
    pl.Series([b"", b"\0'", b"\xff"]),
    pl.Series([False, True]),
]


@engines
@pytest.mark.parametrize("values", TYPED, ids=lambda values: str(values.dtype))
@pytest.mark.parametrize("algorithm", ["id3", "c45"])
def test_typed_columns(engine, values, algorithm):
    frame = pl.concat([pl.DataFrame({"x": values.extend_constant(None, 1), "y": range(len(values) + 1)})] * 6)
    tree = frame.id3.fit("y", algorithm=algorithm)
    if engine == "sqlite" and values.dtype == pl.Duration:
        with pytest.raises(id3.ID3Error, match="sqlite: it has no type"):
            tree.to_sql(engine)
        return
    assert tree.n_leaves >= len(values) - 1
    assert execute(engine, tree, frame) == predictions(frame, tree)


def test_typed_columns_on_spark():
    usable = [values for values in TYPED if values.dtype not in (pl.Time, pl.Duration, pl.Datetime("ns"))]
    frame = pl.DataFrame(
        {f"x{at}": each.extend_constant(None, 6 - len(each)) for at, each in enumerate(usable)}
    )
    trees = [frame.select(name, y=pl.int_range(6)).id3.fit("y") for name in frame.columns]
    expected = frame.select(tree.predict_expr().alias(str(at)) for at, tree in enumerate(trees))
    assert select("spark", [tree.to_sql("spark") for tree in trees], frame) == expected.rows()


@with_spark
def test_thresholds_keep_their_last_bit(engine):
    draw = random.Random(0)
    lows = [
        draw.choice([round(draw.random(), 4), draw.gauss(0, 1) * 10 ** draw.randint(-300, 300)])
        for _ in range(60)
    ]
    frame = pl.DataFrame({"x": lows + [math.nextafter(x, math.inf) for x in lows], "y": [0] * 60 + [1] * 60})
    assert execute(engine, frame.id3.fit("y"), frame) == frame["y"].to_list()


@engines
def test_a_wide_fractional_split(engine):
    frame = pl.DataFrame(
        {"x": [f"v{i % 1100}" if i % 97 else None for i in range(4400)], "y": [0, 1, 1, 0] * 1100}
    )
    tree = frame.id3.fit("y", missing="fractional")
    assert execute(engine, tree, frame.head(200)) == predictions(frame.head(200), tree)


def test_the_deepest_fractional_tree_that_sqlite_takes():
    frame = pl.select(x=pl.int_range(43)).with_columns(y=pl.col("x") % 3)
    tree = frame.id3.fit("y", missing="fractional")
    with pytest.raises(id3.ID3Error, match="at most 40 levels"):
        tree.to_sql("sqlite")
    new = frame.select(pl.col("x").extend_constant(None, 1))
    assert execute("sqlite", tree.prune(max_depth=40), new) == predictions(new, tree.prune(max_depth=40))
    groups = pl.DataFrame({"g": list("aabb"), "h": list("abab")})
    tree = groups.join(frame, how="cross").id3.fit("y", missing="fractional", by=["g", "h"], max_depth=38)
    new = groups.join(new, how="cross")
    assert tree.depth == 40 and execute("sqlite", tree, new) == predictions(new, tree)


@pytest.mark.parametrize(
    ("data", "dialect", "message"),
    [
        ({"": [1, 2, 1, 2]}, "postgres", "named ''"),
        ({"x": ["a\0", "b"] * 2}, "postgres", "NUL"),
        ({"x": [0, 0, 1, 1], "X": [0, 1, 1, 0]}, "duckdb", "'x', 'X' apart"),
        ({"x": [dt.time(1), dt.time(2)] * 2}, "spark", "no type for Time"),
        ({"${x}": [1, 2] * 2}, "spark", r"named '\$\{x\}'; rename"),
        *(({f"a{mark}": [1, 2] * 2}, "bigquery", "can be named") for mark in '!"$()*,./;?@[\\]^`{}~\n'),
        ({"x" * 63 + "a": [1, 2] * 2, "x" * 63 + "b": [1] * 4}, "postgres", "cuts names at 63 bytes"),
        ({"x": [1, 2] * 2}, "oracle", "'oracle' is not known"),
    ],
)
def test_what_a_dialect_cannot_say(data, dialect, message):
    with pytest.raises(id3.ID3Error, match=message):
        pl.DataFrame(data | {"y": list("pqpq")}).id3.fit("y").to_sql(dialect)


def test_sqlite_reports_a_column_that_is_not_there():
    tree = pl.DataFrame({"x": list("ab"), "y": list("pq")}).id3.fit("y")
    with (
        closing(sqlite3.connect(":memory:")) as connection,
        pytest.raises(sqlite3.Error, match="no such column"),
    ):
        connection.execute(f"SELECT {tree.to_sql('sqlite')} FROM (SELECT 'b' AS other)")
