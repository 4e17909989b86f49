"""Lists of frames in one process, and `scan_partitions`."""

from functools import partial

import polars as pl
import pytest

import polars_id3 as id3
from polars_id3.training.encoding.reading import read_chunks
from polars_id3.training.encoding.wordlists import WordLists
from polars_id3.training.spec.checks import checked
from polars_id3.training.spec.roles import assign_roles
from polars_id3.training.storage.holders import hold
from polars_id3.training.storage.partitions import Partitions
from tests.storage import partitions, with_a_rare_part, write_parts
from tests.tables import PRESETS


@pytest.fixture(scope="module")
def frame():
    return with_a_rare_part()


@pytest.mark.parametrize("count", [1, 2, 7, 403])
@pytest.mark.parametrize("algorithm", PRESETS)
def test_the_tree_of_one_frame(frame, count, algorithm):
    options = {"algorithm": algorithm, "max_depth": 3}
    assert id3.fit(partitions(frame, count), "y", **options) == frame.id3.fit("y", **options)


def test_partitions_may_differ_in_kind_order_and_coding_of_text(frame):
    ways = [
        lambda part: part,
        lambda part: part.lazy(),
        lambda part: part.select(reversed(part.columns)),
        lambda part: part.cast({"n0": pl.Categorical}),
        lambda part: part.cast({"y": pl.Enum(part["y"].unique())}).lazy(),
    ]
    parts = [ways[index // 7 % len(ways)](part) for index, part in enumerate(frame.iter_slices(5))]
    assert id3.fit(parts, "y", max_depth=3) == frame.id3.fit("y", max_depth=3)


@pytest.mark.parametrize("kind", [pl.DataFrame, pl.LazyFrame])
def test_small_partitions_share_queries_and_a_shard(frame, kind):
    parts, options = [kind(part) for part in frame.iter_slices(1)], checked({})
    assert len(list(Partitions.numbered(parts).batches(frame.columns, 1000))) < 20
    with hold(parts, partial(read_chunks, assign_roles(parts, "y", options)), options) as (read, _):
        assert len(read().only.rows) == len(frame)


def test_batches_keep_every_row_in_order_and_their_size():
    sizes = [1] * 30 + [50_000, 0, 3, 20_000] + [7] * 30
    whole = pl.select(n=pl.int_range(sum(sizes)))
    parts = [whole.slice(sum(sizes[:index]), size).lazy() for index, size in enumerate(sizes)]
    for rows in (10, 30_000):
        batches = list(Partitions.numbered(parts).batches(["n"], rows))
        assert pl.concat(batches).equals(whole)
        assert max(map(len, batches)) <= rows


@pytest.mark.parametrize("length", [40_000, 45_000])
def test_a_parquet_scan_is_read_no_further_ahead_than_there_is_room(length, tmp_path):
    whole = pl.select(n=pl.int_range(length))
    scan = pl.scan_parquet(write_parts(whole, tmp_path, 1), row_index_name="row")
    batches = list(Partitions.numbered([scan]).batches(["row", "n"], 20_000, room=15_000))
    assert pl.concat(batches).equals(whole.with_row_index("row"))
    assert len(batches[0]) == 16_384
    batches = list(Partitions.numbered([scan]).batches(["row", "n"], 20_000, room=20_000))
    assert pl.concat(batches).equals(whole.with_row_index("row"))
    # Any other query would be run from its start for each slice.
    filtered = Partitions.numbered([scan.filter(pl.col("n") >= 0)])
    assert len(next(filtered.batches(["n"], 20_000, room=15_000))) == 20_000


@pytest.mark.parametrize("bad", [0, 1, 57])
def test_an_error_names_its_partition(frame, bad):
    failing = pl.col("x0").map_batches(lambda values: values * (1 // 0), return_dtype=pl.Float64)
    parts = partitions(frame, 80)
    parts[bad] = frame.lazy().with_columns(failing)
    with pytest.raises(id3.ID3Error, match=f"could not read partition {bad}: .*by zero"):
        id3.fit(parts, "y")


def test_schemas_that_disagree(frame):
    with pytest.raises(id3.ID3Error, match="'x1' is String in partition 2|'x1' is text in partition 2"):
        id3.fit([frame, frame, frame.cast({"x1": pl.String})], "y")
    with pytest.raises(id3.ID3Error, match="'n0' is absent in partition 1"):
        id3.fit([frame, frame.drop("n0")], "y")


def test_unreadable_file(frame, tmp_path):
    broken = write_parts(frame, tmp_path, 2)[1]
    broken.write_bytes(broken.read_bytes()[:-9])
    for source, which in (
        (pl.scan_parquet(tmp_path / "*.parquet"), "the data"),
        (id3.scan_partitions(tmp_path), "partition 1"),
        (pl.scan_parquet(tmp_path / "absent"), "the data"),
    ):
        with pytest.raises(id3.ID3Error, match=f"could not read {which}"):
            id3.fit(source, "y")


def test_only_parquets_text_is_cast(tmp_path, monkeypatch):
    frame = pl.select(n=pl.int_range(100_000)).select(x=pl.format("w{}", pl.col("n") % 7), y=pl.col("n") % 7)
    frame.write_csv(tmp_path / "rows.csv")
    frame.write_parquet(tmp_path / "rows.parquet")
    expected, looked_up, original = id3.fit(frame, "y"), [], WordLists._looked_up
    monkeypatch.setattr(
        WordLists, "_looked_up", lambda self, texts: looked_up.append(len(texts)) or original(self, texts)
    )
    for source, is_looked_up in (
        (frame.lazy(), True),
        (pl.scan_csv(tmp_path / "rows.csv"), True),
        (pl.scan_parquet(tmp_path / "rows.parquet"), False),
    ):
        looked_up.clear()
        assert id3.fit(source, "y") == expected
        assert bool(looked_up) == is_looked_up


@pytest.mark.parametrize("pattern", ["", "*", "**/*.parquet", "code=*/*/0.parquet"])
def test_hive_columns_have_one_dtype(pattern, tmp_path):
    for code, day, y in (("7", "2024-01-02", "p"), ("A%207", "__HIVE_DEFAULT_PARTITION__", "q")):
        folder = tmp_path / f"code={code}" / f"day={day}"
        pl.DataFrame({"y": [y] * 3}).write_parquet(folder / "0.parquet", mkdir=True)
    scans, whole = id3.scan_partitions(tmp_path / pattern), pl.scan_parquet(tmp_path)
    assert [scan.collect_schema() for scan in scans] == [
        {"y": pl.String, "code": pl.String, "day": pl.Date}
    ] * 2
    assert pl.concat(scans).collect().equals(whole.collect())
    assert id3.fit(scans, "y") == id3.fit(whole, "y")


def test_hive_options_are_heeded(tmp_path):
    pl.DataFrame({"y": [1]}).write_parquet(tmp_path / "code=007" / "0.parquet", mkdir=True)
    assert id3.scan_partitions(tmp_path, hive_partitioning=False)[0].collect().row(0) == (1,)
    assert id3.scan_partitions(tmp_path, hive_schema={"code": pl.String})[0].collect().row(0) == (1, "007")


def test_folders_with_odd_names(tmp_path):
    pl.DataFrame({"y": [1]}).write_parquet(tmp_path / "[a]" / "out.parquet" / "0.parquet", mkdir=True)
    (tmp_path / "metadata").mkdir()
    for path in (tmp_path, tmp_path / "[a]", tmp_path / "*" / "*.parquet"):
        assert [scan.collect().item() for scan in id3.scan_partitions(path)] == [1]


@pytest.mark.parametrize("pattern", ["", "t", "t/data", "t/data/*.parquet", "**/*.parquet", "link"])
@pytest.mark.parametrize(
    ("log", "reader"),
    [("_delta_log/00.json", "pl.scan_delta"), ("metadata/00000-a.metadata.json", "pl.scan_iceberg")],
)
def test_tables_with_a_log_are_refused(log, reader, pattern, tmp_path):
    table = tmp_path / "t"
    pl.DataFrame({"y": [1]}).write_parquet(table / "data" / "0.parquet", mkdir=True)
    (table / log).parent.mkdir()
    (table / log).write_text("{}")
    (tmp_path / "link").symlink_to(table / "data")
    with pytest.raises(id3.ID3Error, match=f"t' is an? .* table.*{reader}"):
        id3.scan_partitions(tmp_path / pattern)


def test_partitions_may_order_their_columns_differently():
    frame = pl.DataFrame({"a": [1, 2], "b": ["u", "v"], "y": ["p", "q"]})
    parts = [frame, frame[:, ::-1], frame.lazy().select("b", "y", "a")]
    assert id3.fit(parts, "y") == id3.fit(pl.concat([frame] * 3), "y")
