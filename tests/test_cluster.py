"""Fits on real Dask workers: the tree of one process, or a clear error, and nothing left behind."""

import os
import signal
import time
from contextlib import closing
from functools import partial

import polars as pl
import pytest
from distributed import Client, LocalCluster
from polars.io.plugins import register_io_source

import polars_id3 as id3
from polars_id3.training.encoding.reading import read_chunks
from polars_id3.training.spec.checks import checked
from polars_id3.training.spec.roles import assign_roles
from polars_id3.training.storage import cluster, receipts, workers
from polars_id3.training.storage.holders import hold
from tests.storage import anywhere, on_level, on_linux, partitions, spill_files, with_a_rare_part, write_parts
from tests.tables import PRESETS, assert_same_tree, random_table

pytestmark = anywhere
WORKER_LIMIT = 10**9


@pytest.fixture(scope="module")
def frame():
    return with_a_rare_part()


@pytest.fixture(scope="module")
def two_workers():
    options = {"n_workers": 2, "threads_per_worker": 1, "env": {"POLARS_MAX_THREADS": "1"}}
    with (
        LocalCluster(
            processes=True, host="127.0.0.1", dashboard_address=None, memory_limit=WORKER_LIMIT, **options
        ) as local,
        Client(local) as client,
    ):
        yield client


@pytest.fixture
def client(two_workers):
    two_workers.wait_for_workers(2)
    return two_workers


def chunks_on(client, parts):
    options = checked({"client": client})
    return hold(parts, partial(read_chunks, assign_roles(parts, "y", options)), options)


def end_first_worker(client):
    address, pid = min(client.run(os.getpid).items())
    os.kill(pid, signal.SIGKILL)
    return address


def spills(client, folder=None):
    """The spill files that the workers hold in a folder, or else each in its own."""
    places = client.run(lambda dask_worker: (dask_worker.local_directory, os.getpid())).values()
    return [len(spill_files(folder or own, pid)) for own, pid in places]


@pytest.mark.parametrize(("algorithm", "count"), list(zip(PRESETS, [1, 7, 200], strict=True)))
def test_the_tree_of_one_process(frame, client, count, algorithm):
    options = {"algorithm": algorithm, "max_depth": 3}
    assert id3.fit(partitions(frame, count), "y", **options, client=client) == frame.id3.fit("y", **options)


def test_small_partitions_make_one_shard_a_worker(frame, client):
    with chunks_on(client, partitions(frame, 200)) as (read, _):
        assert read().reduce(lambda chunk: 1, sum) == 2


def test_generations_are_made_once_and_dropped_with_their_holders(frame, client, tmp_path):
    def noted(name, value):
        with (tmp_path / name).open("a") as log:
            log.write(".")
        return value

    def generations(dask_worker):
        return [
            len(held) for each in dask_worker.state.actors.values() for held in each._generations.values()
        ]

    with chunks_on(client, [frame, frame]) as (read, _):
        sizes = read().map(lambda chunk: len(chunk.rows)).map(partial(noted, "sizes"))
        forks = [sizes.map(lambda size, factor=factor: size * factor) for factor in (1, 2, 3)]
        del sizes
        assert [fork.reduce(abs, sum) for fork in forks] == [806, 1612, 2418]
        assert (tmp_path / "sizes").read_text() == ".."
        assert forks.pop().reduce(abs, sum) == 2418
        assert forks.pop().reduce(abs, sum) == 1612
        assert list(client.run(generations).values()) == [[2], [2]]


def test_the_budget_is_within_what_dask_allows(client):
    for given, least, most in ((None, 10**8, 4 * 10**8), (10**12, 10**8, 4 * 10**8), (1000, 1000, 1000)):
        with closing(workers.Workers(checked({"client": client, "memory_limit": given}))) as engaged:
            assert least <= engaged.budget.limit <= most


@on_linux
@pytest.mark.parametrize("has_temp_dir", [False, True])
def test_workers_spill_and_clean_up(client, has_temp_dir, tmp_path, monkeypatch):
    large, folder, during = (
        random_table(2, 3000, classes=0, nulls=0.05),
        tmp_path if has_temp_dir else None,
        [],
    )
    options = {"task": "regression", "max_depth": 2} | ({"prune": "cv"} if has_temp_dir else {})
    expected = large.id3.fit("y", **options)
    write_parts(large, tmp_path, 3)
    on_level(monkeypatch, 1, lambda: during.append(spills(client, folder)))
    scans = id3.scan_partitions(tmp_path)
    tree = id3.fit(scans, "y", **options, client=client, memory_limit=20_000, temp_dir=folder)
    assert_same_tree(tree, expected)
    assert during[0] == [1, 1]
    assert spills(client, folder) == [0, 0]


def test_errors_arrive_as_they_were_raised(frame, client, tmp_path):
    with pytest.raises(id3.ID3Error, match="temp_dir .*absent' is not a folder"):
        id3.fit(frame, "y", client=client, temp_dir=tmp_path / "absent")
    with pytest.raises(id3.ID3Error, match="weight column 'x0' holds"):
        id3.fit(frame, "y", weight="x0", client=client)
    with pytest.raises(id3.ID3Error, match="could not read partition 1"):
        id3.fit([frame, pl.scan_parquet(tmp_path / "absent", schema=frame.schema)], "y", client=client)


@on_linux
def test_a_failure_stops_the_other_workers_and_waits_for_them(frame, client, tmp_path):
    def endless(*_):
        while True:
            yield frame
            (tmp_path / "started").touch()

    def failing(*_):
        while not (tmp_path / "started").exists():
            time.sleep(0.01)
        time.sleep(0.2)
        raise RuntimeError("the connection broke")
        yield

    parts = [register_io_source(source, schema=frame.schema) for source in (endless, failing)]
    with pytest.raises(id3.ID3Error, match="partition 1: .*the connection broke"):
        id3.fit(parts, "y", client=client, memory_limit=1, temp_dir=tmp_path)
    assert spills(client, tmp_path) == [0, 0]


@on_linux
def test_a_client_that_goes_away_leaves_no_shards(frame, client, tmp_path):
    with Client(client.scheduler.address, set_as_default=False) as other:
        options = checked({"client": other, "memory_limit": 1, "temp_dir": tmp_path})
        held = hold([frame] * 2, partial(read_chunks, assign_roles([frame], "y", options)), options)
        chunks = held.__enter__()[0]()
        assert chunks.reduce(lambda chunk: len(chunk.rows), sum) == 2 * len(frame)
        assert spills(client, tmp_path) == [1, 1]
    for _ in range(200):
        if spills(client, tmp_path) == [0, 0]:
            return
        time.sleep(0.05)
    pytest.fail("the workers still hold the shards")


def test_a_worker_that_stays_paused(frame, client, monkeypatch):
    def pause_at(share, dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = share
        dask_worker.memory_manager._maybe_pause_or_unpause(dask_worker, WORKER_LIMIT // 10)

    monkeypatch.setattr(workers, "_SECONDS_OF_PATIENCE", 0)
    on_level(monkeypatch, 1, lambda: client.run(pause_at, 0.01))
    try:
        with pytest.raises(id3.ID3Error, match="paused the worker .* for want of memory"):
            id3.fit(partitions(frame, 2), "y", client=client)
    finally:
        client.run(pause_at, 0.8)


def test_a_lost_worker(frame, client, monkeypatch):
    options = {"max_depth": 3, "prune": "cv"}
    expected, ended = frame.id3.fit("y", **options), []
    on_level(monkeypatch, 2, lambda: ended or ended.append(end_first_worker(client)))
    parts = partitions(frame.cast({"n0": pl.Categorical}), 40)
    assert_same_tree(id3.fit(parts, "y", **options, client=client), expected)
    assert ended[0] not in client.nthreads()


def test_a_partition_that_changed_before_it_was_read_again(frame, client, tmp_path, monkeypatch):
    paths = write_parts(frame, tmp_path, 4)

    def change_and_lose():
        pl.read_parquet(paths[2]).with_columns(pl.col("y").reverse()).write_parquet(paths[2])
        end_first_worker(client)

    on_level(monkeypatch, 1, change_and_lose)
    with pytest.raises(id3.ID3Error, match="partition 2 changed during the fit"):
        id3.fit(id3.scan_partitions(tmp_path), "y", client=client)


def test_a_partition_that_ends_every_worker(frame, client, monkeypatch):
    monkeypatch.setattr(cluster, "_MOST_LOSSES", 1)
    fatal = register_io_source(lambda *_: os._exit(1), schema=frame.schema)
    with pytest.raises(id3.ID3Error, match="workers were lost in turn"):
        id3.fit(fatal, "y", client=client)


def test_a_second_reading_is_cut_as_the_first_and_must_equal_it(frame):
    receipt = []
    first = list(receipts.recorded(frame.iter_slices(100), receipt))
    again = list(receipts.verified(frame.iter_slices(33), receipt, [4]))
    assert [batch.rows() for batch in again] == [batch.rows() for batch in first]
    for changed in (frame.head(-1), frame.vstack(frame.head(1)), frame.reverse(), frame.fill_null(0)):
        with pytest.raises(id3.ID3Error, match="one of the partitions 4, 6 changed"):
            list(receipts.verified(changed.iter_slices(403), receipt, [4, 6]))
