"""Running an exported expression on real databases."""

import os
import sqlite3
from contextlib import closing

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


def execute(engine, tree, frame):
    """The exported prediction for each row."""
    query = f"SELECT {tree.to_sql(engine)} FROM data ORDER BY position"
    frame = frame.with_columns(
        pl.col(pl.Categorical, pl.Enum).cast(pl.String), position=pl.int_range(pl.len())
    )
    return [
        row[0] for row in {"duckdb": _duckdb, "sqlite": _sqlite, "postgres": _postgres}[engine](query, frame)
    ]


def _duckdb(query, frame):
    with duckdb.connect() as connection:
        connection.register("data", frame.to_arrow())
        return connection.execute(query).fetchall()


def _sqlite(query, frame):
    frame = frame.with_columns(
        pl.col(pl.Date, pl.Datetime, pl.Decimal).cast(pl.String), pl.col(pl.Time).dt.to_string()
    )
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(f"CREATE TABLE data ({', '.join(map(quoted, frame.columns))})")
        connection.executemany(f"INSERT INTO data VALUES ({', '.join('?' * frame.width)})", frame.rows())
        return connection.execute(query).fetchall()


def _postgres(query, frame):
    if not (address := os.environ.get("POLARS_ID3_POSTGRES")):
        pytest.skip("set POLARS_ID3_POSTGRES to the connection string of a PostgreSQL server")
    import psycopg

    def kind(dtype):
        if dtype == pl.Datetime:
            return "timestamptz" if dtype.time_zone else "timestamp"
        return _POSTGRES_TYPES.get(dtype.base_type(), "numeric")

    with psycopg.connect(address) as connection, connection.cursor() as cursor:
        columns = ", ".join(f"{quoted(name)} {kind(dtype)}" for name, dtype in frame.schema.items())
        cursor.execute(f"CREATE TEMPORARY TABLE data ({columns})")
        with cursor.copy("COPY data FROM STDIN") as copy:
            for row in frame.rows():
                copy.write_row(row)
        return cursor.execute(query).fetchall()
