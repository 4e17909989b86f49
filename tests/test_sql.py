"""Exported SQL, run on real databases and parsed for the others."""

import datetime as dt
import math
import random
import re
import sqlite3
from contextlib import closing
from decimal import Decimal

import polars as pl
import pytest
import sqlglot

import polars_id3 as id3
from tests import naive
from tests.databases import ENGINES, execute
from tests.tables import PRESETS, predictions, random_table

engines = pytest.mark.parametrize("engine", ENGINES)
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


def holds(condition, row):
    """Read a rule's condition as a person would."""
    if condition.endswith(" or null"):
        return row[re.search(r"[nx]\d", condition)[0]] is None or holds(
            condition.removesuffix(" or null"), row
        )
    if found := re.fullmatch(r"(\w+) is (not )?null", condition):
        return (row[found[1]] is None) != bool(found[2])
    if found := re.fullmatch(r"(n\d) (?:=|in) \{?(.*?)\}?", condition):
        return row[found[1]] in found[2].split(", ")
    low, name, operator, bound = re.fullmatch(r"(?:(\S+) < )?(x\d) (<=|>) (\S+)", condition).groups()
    low, high = (bound, "inf") if operator == ">" else (low or "-inf", bound)
    return row[name] is not None and float(low) < row[name] <= float(high)


@pytest.mark.parametrize("algorithm", PRESETS)
@pytest.mark.parametrize("seed", range(3))
def test_each_rule_selects_its_leafs_rows(algorithm, seed):
    frame = random_table(seed, 150, nulls=0.1 * seed)
    tree = frame.id3.fit("y", algorithm=algorithm)
    rows = strangers(frame, seed).fill_nan(None).id3.explain(tree).to_dicts()
    for rule in tree.rules().to_dicts():
        selected = [row for row in rows if all(holds(condition, row) for condition in rule["conditions"])]
        assert selected == [row for row in rows if row["node_id"] == rule["node_id"]]
        assert {row["rule"] for row in selected} <= {rule["rule"]}
        assert len({re.search(r"[nx]\d", c)[0] for c in rule["conditions"]}) == len(rule["conditions"])
    assert tree.rules()["support"].sum() == pytest.approx(len(frame))


@engines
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


MOMENTS = pl.Series([dt.datetime(2024, 3, 31, 0, 59, 59, micro) for micro in (0, 1, 3, 500_000, 999_999)])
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
    if engine == "sqlite" and (values.dtype == pl.Duration or getattr(values.dtype, "time_zone", None)):
        with pytest.raises(id3.ID3Error, match="sqlite: it has no type"):
            tree.to_sql(engine)
        return
    assert tree.n_leaves >= len(values) - 1
    assert execute(engine, tree, frame) == predictions(frame, tree)


@engines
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


@pytest.mark.parametrize(
    ("data", "dialect", "message"),
    [
        ({"": [1, 2, 1, 2]}, "postgres", "named ''"),
        ({"x": ["a\0", "b"] * 2}, "postgres", "NUL"),
        ({"x": [0, 0, 1, 1], "X": [0, 1, 1, 0]}, "duckdb", "'x', 'X' apart"),
        ({"x": [dt.time(1), dt.time(2)] * 2}, "spark", "no type for Time"),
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
