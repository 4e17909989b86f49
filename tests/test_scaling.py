"""One node table, however the rows are ordered or chunked, and on any number of threads."""

import logging
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest
from polars.io.plugins import register_io_source
from polars.testing import assert_frame_equal

import polars_id3 as id3
from polars_id3.training.splitting.segments import Segments
from tests.storage import with_a_rare_part
from tests.tables import AS_IF_LARGE, PRESETS, fit_with, predictions, random_table


@pytest.fixture(scope="module")
def frame():
    return with_a_rare_part()


@pytest.mark.parametrize("algorithm", [*PRESETS, "auto"])
def test_order_chunks_and_engine(frame, algorithm, tmp_path):
    options = {"algorithm": algorithm, "max_depth": 3 if algorithm == "auto" else None}
    expected = frame.id3.fit("y", **options).to_arrow()
    shuffled = frame.sample(fraction=1, shuffle=True, seed=1)
    shuffled.write_parquet(tmp_path / "rows.parquet", row_group_size=37)
    assert pl.concat(shuffled.iter_slices(50)).id3.fit("y", **options).to_arrow().equals(expected)
    for engine in ("in-memory", "streaming"):
        with pl.Config(engine_affinity=engine):
            assert (
                pl.scan_parquet(tmp_path / "rows.parquet").id3.fit("y", **options).to_arrow().equals(expected)
            )


@pytest.mark.parametrize("threads", ["1", "5"])
def test_thread_count(threads, tmp_path):
    large = random_table(1, 40_000, nulls=0.05)
    large.write_parquet(tmp_path / "rows")
    script = f"""import polars as pl, polars_id3
for a in {PRESETS}: pl.scan_parquet("rows").id3.fit("y", algorithm=a, max_depth=4).save(a)
rows = pl.scan_parquet("rows")  # these run queries from inside a query
lazy = [rows.id3.gains("y"), rows.id3.cross_validate("y", max_depth=1)]
pl.collect_all([*lazy, rows.id3.predict(polars_id3.load("c45"))])"""
    subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=os.environ | {"POLARS_MAX_THREADS": threads},
        check=True,
    )
    for algorithm in PRESETS:
        assert id3.load(tmp_path / algorithm) == large.id3.fit("y", algorithm=algorithm, max_depth=4)


def test_spilled_gains_and_identifiers(frame):
    named = frame.with_columns(
        id=pl.format("row {}", pl.int_range(pl.len())), pair=pl.format("p{}", pl.int_range(pl.len()) % 200)
    )
    with pytest.warns(id3.ID3Warning, match="'id': it identifies rows .403 distinct"):
        expected = named.id3.gains("y", by="n1")
    with pytest.warns(id3.ID3Warning, match="'id': it identifies rows .403 distinct"):
        assert_frame_equal(named.id3.gains("y", by="n1", memory_limit=1), expected)


def test_count_tables_stay_within_the_budget(monkeypatch):
    sizes, original = [], Segments.entries
    monkeypatch.setattr(
        Segments, "entries", lambda self, table: sizes.append(len(table)) or original(self, table)
    )
    frame = random_table(3, 3000, nominal=0, ordered=3)
    fit_with(AS_IF_LARGE, frame, "y", algorithm="c45", prune=None, max_depth=2, memory_limit=100_000)
    fit_with(AS_IF_LARGE, frame, "y", max_depth=9, memory_limit=100_000)
    # A bucket is opened with the one beyond it, and each holds about a table's worth of values.
    assert 100 < max(sizes) <= 2.25 * AS_IF_LARGE.fewest_entries


def test_the_source_is_read_once_and_only_its_needed_columns(frame):
    reads = []

    def source(columns, predicate, rows, batch_size):
        reads.append(sorted(columns))
        yield frame.select(columns)

    lazy = register_io_source(source, schema=frame.schema)
    lazy.id3.fit("y", features=["n0", "x1"], algorithm="auto", max_depth=2)
    lazy.id3.cross_validate("y", features=["n0", "x1"], max_depth=1).collect()
    tree = frame.id3.fit("y")
    unrun = [
        lazy.id3.gains("y"),
        lazy.id3.predict(tree),
        lazy.id3.explain(tree),
        lazy.id3.cross_validate("y"),
    ]
    assert all(each.collect_schema() for each in unrun)
    assert reads == [["n0", "x1", "y"]] * 2


@pytest.mark.parametrize("algorithm", PRESETS)
def test_counts_past_32_bits(algorithm):
    weights = pl.Series([2**32 - 1, 2**32 - 2, 2**32 - 1, 3], dtype=pl.UInt32)
    frame = pl.DataFrame({"x": list("abba"), "y": list("qppq"), "w": weights})
    tree = id3.fit([frame] * 3, "y", weight="w", algorithm=algorithm)
    assert tree.nodes["class_counts"].to_list()[1:] == [[0, 3 * (2**32 + 2)], [3 * (2**33 - 3), 0]]


def test_progress_and_log(frame, capsys, caplog):
    with caplog.at_level(logging.INFO, logger="polars_id3"):
        frame.id3.fit("y", max_depth=2)
    assert [record.message[:7] for record in caplog.records] == ["level 0", "level 1"]
    assert capsys.readouterr() == ("", "")
    frame.id3.fit("y", max_depth=2, progress=True)
    assert "level 0, 1 nodes, 403 rows left" in capsys.readouterr().err


def test_threads_share_nothing_and_no_setting_changes(frame):
    before = pl.Config.state(), dict(os.environ), pl.Categories().to_series().len()
    trees = {algorithm: frame.id3.fit("y", algorithm=algorithm) for algorithm in PRESETS}

    def job(algorithm):
        return frame.id3.fit("y", algorithm=algorithm), predictions(frame, trees[algorithm])

    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(job, PRESETS * 2))
    assert results == [(trees[a], predictions(frame, trees[a])) for a in PRESETS] * 2
    assert (pl.Config.state(), dict(os.environ), pl.Categories().to_series().len()) == before


def test_a_tree_of_200_000_leaves_streams_in_order(tmp_path):
    rows = pl.select(n=pl.int_range(200_000).shuffle(0)).select(
        a=pl.col("n") % 500, b=pl.col("n") // 500, y=pl.col("n").hash() % 3
    )
    tree = rows.id3.fit("y", nominal=["a", "b"])
    rows.write_parquet(tmp_path / "in", row_group_size=7000)
    pl.scan_parquet(tmp_path / "in").id3.predict(tree).sink_parquet(tmp_path / "out")
    assert tree.n_leaves == 200_000
    assert pl.read_parquet(tmp_path / "out").equals(rows.with_columns(prediction="y"))
