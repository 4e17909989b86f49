"""One node table, however the rows are ordered, chunked, spilled or spread over workers."""

import errno
import io
import logging
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest
from distributed import Client, LocalCluster
from polars.io.plugins import register_io_source
from polars.testing import assert_frame_equal

import polars_id3 as id3
from polars_id3.training.growth import progress
from polars_id3.training.storage import store as storage
from polars_id3.training.storage.cluster import ClusterHolder
from polars_id3.training.storage.holders import LocalHolder
from tests.tables import AS_IF_LARGE, PRESETS, assert_same_tree, fit_with, predictions, random_table


@pytest.fixture(scope="module")
def frame():
    rare = pl.DataFrame({"n0": ["only here"] * 3, "y": ["rare"] * 3})
    return pl.concat([random_table(0, 400, nulls=0.08), rare], how="diagonal")


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "env": {"POLARS_MAX_THREADS": "1"}}
    with (
        LocalCluster(processes=True, host="127.0.0.1", dashboard_address=None, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def partitions(frame, count):
    parts = [part.lazy() for part in frame.iter_slices(-(-len(frame) // count))]
    return [*parts[:1], frame.clear().lazy(), *parts[1:]]


def on_level(monkeypatch, depth, action):
    original = progress.Progress.level

    def level(self, at, frontier):
        if at == depth:
            action()
        original(self, at, frontier)

    monkeypatch.setattr(progress.Progress, "level", level)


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


@pytest.mark.parametrize(
    "options", [*({"algorithm": a} for a in PRESETS), {"prune": "cv"}, {"max_bins": 5}], ids=str
)
def test_spilled(frame, options, tmp_path, monkeypatch):
    options = options | {"max_depth": 3}
    expected, modes = fit_with(AS_IF_LARGE, frame, "y", **options), set()
    on_level(
        monkeypatch, 1, lambda: modes.update(path.stat().st_mode & 0o777 for path in tmp_path.rglob("*"))
    )
    assert fit_with(AS_IF_LARGE, frame.lazy(), "y", **options, memory_limit=1, temp_dir=tmp_path) == expected
    assert modes == {0o700, 0o600}
    assert not list(tmp_path.iterdir())


def test_spilled_gains_and_identifiers(frame):
    named = frame.with_columns(
        id=pl.format("row {}", pl.int_range(pl.len())), pair=pl.format("p{}", pl.int_range(pl.len()) % 200)
    )
    with pytest.warns(id3.ID3Warning, match="'id': it identifies rows .403 distinct"):
        expected = named.id3.gains("y", by="n1")
    with pytest.warns(id3.ID3Warning, match="'id': it identifies rows .403 distinct"):
        assert_frame_equal(named.id3.gains("y", by="n1", memory_limit=1), expected)


def test_count_tables_stay_within_the_budget(monkeypatch):
    from polars_id3.training.splitting.segments import Scope

    sizes, original = [], Scope.entries
    monkeypatch.setattr(
        Scope, "entries", lambda self, table: sizes.append(len(table)) or original(self, table)
    )
    frame = random_table(3, 3000, nominal=0, ordered=3)
    fit_with(AS_IF_LARGE, frame, "y", algorithm="c45", prune=None, max_depth=2, memory_limit=100_000)
    fit_with(AS_IF_LARGE, frame, "y", max_depth=9, memory_limit=100_000)
    assert 100 < max(sizes) <= 2 * AS_IF_LARGE.fewest_entries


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


@pytest.mark.parametrize("count", [1, 2, 7])
@pytest.mark.parametrize("algorithm", PRESETS)
def test_partitions(frame, client, count, algorithm):
    options = {"algorithm": algorithm, "max_depth": 3}
    expected = frame.id3.fit("y", **options).to_arrow()
    assert id3.fit(partitions(frame, count), "y", **options).to_arrow().equals(expected)
    assert id3.fit(partitions(frame, count), "y", **options, client=client).to_arrow().equals(expected)


def test_workers_read_spill_and_clean_up(client, tmp_path):
    large = random_table(2, 6000, classes=0, nulls=0.05)
    (spill := tmp_path / "spill").mkdir()
    for index, part in enumerate(large.iter_slices(2000)):
        part.write_parquet(tmp_path / f"{index}.parquet")
    options = {"task": "regression", "max_depth": 2, "prune": "cv"}
    scans = id3.scan_partitions(tmp_path / "*.parquet")
    tree = id3.fit(scans, "y", **options, client=client, memory_limit=100_000, temp_dir=spill)
    assert_same_tree(tree, large.id3.fit("y", **options))
    assert not list(spill.iterdir())
    with pytest.raises(id3.ID3Error, match="holds fractions"):
        id3.fit(scans, "y", client=client)


def test_hive_folders_keep_their_columns(frame, tmp_path):
    known = frame.drop_nulls("n1")
    for (value,), part in known.partition_by("n1", as_dict=True, include_key=False).items():
        part.write_parquet(tmp_path / f"n1={value}" / "0.parquet", mkdir=True)
    assert id3.fit(id3.scan_partitions(tmp_path), "y") == pl.scan_parquet(tmp_path).id3.fit("y")


def test_steps_are_placed_where_their_shards_are(client):
    """Dask ignores the inputs' places for tasks that it takes for roots."""
    start = ClusterHolder(client, client.map(LocalHolder, [[1], [2]], pure=False))
    steps = [start.map(abs) for _ in range(4)]
    assert [step.reduce(abs, sum) for step in steps] == [3] * 4
    keys = [future.key for step in steps for future in step.partitions]
    assert not client.run_on_scheduler(
        lambda dask_scheduler: any(dask_scheduler.is_rootish(dask_scheduler.tasks[key]) for key in keys)
    )


def test_a_lost_worker(frame, client, monkeypatch):
    expected = frame.id3.fit("y", max_depth=4)
    holders = []

    def end_a_worker():
        held = client.has_what()
        holders.append(max(held, key=lambda worker: len(held[worker])))
        os.kill(client.run(os.getpid)[holders[0]], signal.SIGKILL)

    on_level(monkeypatch, 2, end_a_worker)
    assert id3.fit(partitions(frame, 4), "y", max_depth=4, client=client) == expected
    assert holders[0] not in client.has_what()


def test_schemas_that_disagree(frame):
    with pytest.raises(id3.ID3Error, match="'x1' is String in partition 2|'x1' is text in partition 2"):
        id3.fit([frame, frame, frame.cast({"x1": pl.String})], "y")
    with pytest.raises(id3.ID3Error, match="'n0' is absent in partition 1"):
        id3.fit([frame, frame.drop("n0")], "y")


@pytest.mark.parametrize("algorithm", PRESETS)
def test_counts_past_32_bits(algorithm):
    weights = pl.Series([2**32 - 1, 2**32 - 2, 2**32 - 1, 3], dtype=pl.UInt32)
    frame = pl.DataFrame({"x": list("abba"), "y": list("qppq"), "w": weights})
    tree = id3.fit([frame] * 3, "y", weight="w", algorithm=algorithm)
    assert tree.nodes["class_counts"].to_list()[1:] == [[0, 3 * (2**32 + 2)], [3 * (2**33 - 3), 0]]


def test_interrupt_leaves_no_spill(frame, tmp_path, monkeypatch):
    on_level(monkeypatch, 1, lambda: signal.raise_signal(signal.SIGINT) if list(tmp_path.iterdir()) else None)
    with pytest.raises(KeyboardInterrupt):
        frame.id3.fit("y", memory_limit=1, temp_dir=tmp_path)
    assert not list(tmp_path.iterdir())


def test_full_disk(frame, tmp_path, monkeypatch):
    class Full(io.FileIO):
        def write(self, data):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    on_level(monkeypatch, 1, lambda: monkeypatch.setattr(os, "fdopen", Full))
    with pytest.raises(id3.ID3Error, match="could not spill.*No space left.*temp_dir"):
        frame.id3.fit("y", memory_limit=1, temp_dir=tmp_path)
    assert not list(tmp_path.iterdir())


def test_unreadable_file(frame, tmp_path):
    (spill := tmp_path / "spill").mkdir()
    frame.write_parquet(tmp_path / "0.parquet")
    (tmp_path / "1.parquet").write_bytes((tmp_path / "0.parquet").read_bytes()[:-9])
    for source in (
        pl.scan_parquet(tmp_path / "*.parquet"),
        id3.scan_partitions(tmp_path),
        pl.scan_parquet(spill / "x"),
    ):
        with pytest.raises(id3.ID3Error, match="could not read"):
            id3.fit(source, "y", memory_limit=1, temp_dir=spill)
    assert not list(spill.iterdir())


@pytest.mark.parametrize(("limit", "expected"), [("max", 4 << 30), (str(2 << 30), 3 << 28)])
def test_the_default_budget_heeds_a_container(limit, expected, tmp_path):
    files = {
        "proc/meminfo": f"MemAvailable: {8 << 20} kB",
        "sys/fs/cgroup/memory.max": limit,
        "sys/fs/cgroup/memory.current": str(1 << 29),
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert storage.default_memory_limit(tmp_path) == expected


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
