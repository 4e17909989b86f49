"""Running an exported expression on real databases."""

import atexit
import os
import shutil
import sqlite3
import tempfile
import warnings
from contextlib import closing
from functools import cache
from pathlib import Path

import duckdb
import polars as pl
import pytest

ENGINES = ["duckdb", "sqlite", "postgres"]
_POSTGRES_TYPES = {
    pl.String: "text",
    pl.Boolean: "boolean",
    pl.Binary: "bytea",
    pl.Float32: "real",
    pl.Float64: "double precision",
    pl.Int64: "bigint",
    pl.Date: "date",
    pl.Time: "time",
    pl.Duration: "interval",
}


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def _declared(frame, types, usual):
    return ", ".join(
        f"{quoted(name)} {types.get(name) or usual(dtype)}" for name, dtype in frame.schema.items()
    )


def _postgres_type(dtype):
    if dtype == pl.Datetime:
        return "timestamptz" if dtype.time_zone else "timestamp"
    return _POSTGRES_TYPES.get(dtype.base_type(), "numeric")


def execute(engine, tree, frame, types=None, **options):
    """The exported expression's value for each row. `types` declares columns in the engine's words."""
    return [row[0] for row in select(engine, [tree.to_sql(engine, **options)], frame, types)]


def select(engine, expressions, frame, types=None):
    """The rows of some expressions over a table named `data`."""
    query = f"SELECT {', '.join(expressions)} FROM data ORDER BY position"
    frame = frame.with_columns(
        pl.col(pl.Categorical, pl.Enum).cast(pl.String), position=pl.int_range(pl.len())
    )
    run = {"duckdb": _duckdb, "sqlite": _sqlite, "postgres": _postgres, "spark": _spark}[engine]
    return run(query, frame, types or {})


def _duckdb(query, frame, types):
    with duckdb.connect() as connection:
        connection.register("arrow", frame.to_arrow())
        if not types:
            connection.execute("CREATE VIEW data AS FROM arrow")
        else:
            connection.execute(f"CREATE TABLE data ({_declared(frame, types, _postgres_type)})")
            connection.execute("INSERT INTO data FROM arrow")
        return connection.execute(query).fetchall()


def _sqlite(query, frame, types):
    frame = frame.with_columns(
        pl.col(pl.Date, pl.Datetime, pl.Decimal).cast(pl.String), pl.col(pl.Time).dt.to_string()
    )
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(f"CREATE TABLE data ({_declared(frame, types, lambda dtype: '')})")
        connection.executemany(f"INSERT INTO data VALUES ({', '.join('?' * frame.width)})", frame.rows())
        return connection.execute(query).fetchall()


def _postgres(query, frame, types):
    if not (address := os.environ.get("POLARS_ID3_POSTGRES")):
        pytest.skip("set POLARS_ID3_POSTGRES to the connection string of a PostgreSQL server")
    import psycopg

    with psycopg.connect(address) as connection, connection.cursor() as cursor:
        cursor.execute(f"CREATE TEMPORARY TABLE data ({_declared(frame, types, _postgres_type)})")
        with cursor.copy("COPY data FROM STDIN") as copy:
            for row in frame.rows():
                copy.write_row(row)
        return cursor.execute(query).fetchall()


def _spark(query, frame, types):
    with warnings.catch_warnings(), tempfile.TemporaryDirectory() as folder:
        warnings.simplefilter("ignore")
        session = _spark_session()
        frame.write_parquet(Path(folder) / "data.parquet")
        data = session.read.parquet(folder)
        for name, kind in types.items():
            data = data.withColumn(name, data[name].cast(kind))
        data.createOrReplaceTempView("data")
        return [tuple(row) for row in session.sql(query).collect()]


@cache
def _spark_session():
    sql = pytest.importorskip("pyspark.sql", reason="pyspark is not installed")
    if not shutil.which("java"):
        pytest.skip("Spark needs Java")
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_HOSTNAME="localhost")
    settings = {
        "spark.master": "local[1]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.local.dir": folder,
        "spark.sql.warehouse.dir": folder,
        "spark.sql.shuffle.partitions": "1",
    }
    session = sql.SparkSession.builder.config(map=settings).getOrCreate()
    atexit.register(session.stop)
    return session
