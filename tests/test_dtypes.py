"""Every dtype as a feature and as a target: it works at the ends of its range, or is refused by name."""

import datetime as dt
import math
from decimal import Decimal

import polars as pl
import pytest

import polars_id3 as id3
from tests.tables import AS_IF_LARGE, PRESETS, fit_with, predictions


def whole(dtype, bits, signed=True):
    low, high = (-(1 << bits - 1), (1 << bits - 1) - 1) if signed else (0, (1 << bits) - 1)
    return pl.Series([str(n) for n in (low, low + 1, low + 2, *range(5, 10), high - 1, high)]).cast(dtype)


def floats(dtype, largest, smallest):
    values = [-math.inf, -largest, -1, -smallest, 0, smallest, 1, 3, largest, math.inf]
    return pl.Series(values, dtype=pl.Float64, strict=False).cast(dtype)


WORDS = pl.Series(["", " ", "\0", "a", "a,b", "b", "c", "é", "字", "🌲"])
SERIES = [
    *(whole(getattr(pl, f"Int{bits}"), bits) for bits in (8, 16, 32, 64, 128)),
    *(whole(getattr(pl, f"UInt{bits}"), bits, signed=False) for bits in (8, 16, 32, 64, 128)),
    floats(pl.Float16, 65504, 6e-8),
    floats(pl.Float32, 3.4e38, 1e-45),
    floats(pl.Float64, 1.79e308, 5e-324),
    pl.Series(
        ["-" + "9" * 36 + ".99", *(f"0.0{i}" for i in range(7)), "9" * 36 + ".98", "9" * 36 + ".99"]
    ).cast(pl.Decimal(38, 2)),
    pl.Series([f"{i - 5}.25" for i in range(10)]).cast(pl.Decimal(9, 2)),
    whole(pl.Int32, 32).cast(pl.Date),
    *(whole(pl.Int64, 64).cast(pl.Datetime(unit)) for unit in ("ms", "us", "ns")),
    whole(pl.Int64, 64).cast(pl.Datetime("us", "Europe/Oslo")),
    *(whole(pl.Int64, 64).cast(pl.Duration(unit)) for unit in ("ms", "ns")),
    pl.Series([*range(9), 86_400 * 10**9 - 1]).cast(pl.Time),
    WORDS.slice(1),
    WORDS.slice(1).cast(pl.Categorical),
    WORDS.slice(1).cast(pl.Enum(WORDS.reverse())),
    pl.concat([WORDS.cast(pl.Binary), pl.Series([b"\xff"])]),
    pl.Series([False, True]),
]
each_series = pytest.mark.parametrize("values", SERIES, ids=lambda values: str(values.dtype)[:28])


@each_series
@pytest.mark.parametrize("way", ["ranks", "buckets", "nominal"])
def test_as_a_feature(values, way):
    frame = pl.concat([pl.DataFrame({"x": values.extend_constant(None, 1), "y": range(len(values) + 1)})] * 4)
    tree = frame.id3.fit("y", nominal="x" if way == "nominal" else None)
    if way == "buckets":
        assert fit_with(AS_IF_LARGE, [frame[:9], frame[9:]], memory_limit=1) == tree
        known = frame.drop_nulls()
        assert fit_with(AS_IF_LARGE, [known[:9], known[9:]], algorithm="c45") == known.id3.fit(
            "y", algorithm="c45"
        )
        assert fit_with(AS_IF_LARGE, [frame[:9], frame[9:]], prune="cv", max_bins=3).n_leaves > 1
    tree = id3.Tree.from_arrow(tree.to_arrow())
    assert predictions(frame, tree) == frame["y"].to_list()
    assert tree.rules()["rule"].n_unique() == len(values) + 1
    assert frame.id3.gains("y")["gain"][0] > 0


@each_series
@pytest.mark.parametrize("algorithm", PRESETS)
def test_all_null_or_constant(values, algorithm):
    frame = pl.DataFrame(
        {"a": values.clear(6), "b": values.gather([1] * 6), "c": None, "x": range(6), "y": list("pppqqq")}
    )
    assert frame.id3.fit("y", algorithm=algorithm).nodes["feature"].drop_nulls().to_list() == ["x"]
    assert frame.id3.fit("y", algorithm=algorithm, exclude="x").n_leaves == 1


@each_series
def test_as_a_target(values, tmp_path):
    if values.dtype.is_float() or values.dtype.is_decimal():
        values = pl.Series([-1, 0, 3]).cast(values.dtype)
    frame = pl.DataFrame({"x": range(len(values)), "y": values})
    if values.dtype in (pl.Int128, pl.UInt128):
        with pytest.raises(id3.ID3Error, match="'y' has dtype .*Int128"):
            frame.id3.fit("y")
        return
    frame.id3.fit("y", nominal="y").save(tmp_path / "tree")
    tree = id3.load(tmp_path / "tree")
    assert frame.id3.predict(tree)["prediction"].equals(frame["y"], check_dtypes=True)
    assert frame.id3.predict_proba(tree)["probability"].struct.unnest().width == len(values)
    assert frame.id3.evaluate(tree).accuracy == 1
    assert len(str(tree).splitlines()) == 2 * len(values) - 1


@pytest.mark.parametrize("dtype", [pl.Int8, pl.UInt64, pl.Int128, pl.Float32, pl.Decimal(9, 2), pl.Boolean])
def test_as_a_quantity(dtype):
    frame = pl.DataFrame({"x": list("aabb"), "y": pl.Series([0, 1, 1, 1]).cast(dtype)})
    assert predictions(frame, frame.id3.fit("y", task="regression")) == [0.5, 0.5, 1, 1]


@pytest.mark.parametrize(
    "values",
    [
        pl.Series([[1], [2]]),
        pl.Series([[1], [2]], dtype=pl.Array(pl.Int8, 1)),
        pl.Series([{"a": 1}, {"a": 2}]),
        pl.Series([{"a": 1}, {"a": 2}], dtype=pl.Map(pl.String, pl.Int64)),
        pl.Series([object(), object()], dtype=pl.Object),
    ],
    ids=lambda values: str(values.dtype),
)
def test_nested_and_object_columns(values):
    frame = pl.DataFrame({"odd": values, "x": [1, 2], "y": list("pq")})
    with pytest.warns(id3.ID3Warning, match="'odd'"):
        tree = frame.id3.fit("y")
    assert (list(tree.skipped), predictions(frame, tree)) == (["odd"], list("pq"))
    for target, options in (("y", {"features": ["odd"]}), ("odd", {}), ("odd", {"task": "regression"})):
        with pytest.raises(id3.ID3Error, match="'odd' has dtype"):
            frame.id3.fit(target, **options)


NOON = dt.datetime(2024, 1, 1, 12)


OTHER_DTYPES = [
    (pl.Series([1.0, 2.0]), pl.Series([1, 2], dtype=pl.UInt8)),
    (pl.Series([0.2, 0.4]), pl.Series([Decimal("0.30"), Decimal("0.31")])),
    (pl.Series([Decimal("0.1"), Decimal("0.2")]), pl.Series([0.1, 0.10001])),
    (pl.Series([2**53 + 3, 2**53 + 4]), pl.Series([2.0**53 + 2, 2.0**53 + 4])),
    (pl.Series([2.0**53, 2.0**53 + 2]), pl.Series([2**53, 2**53 + 1])),
    (pl.Series([100, 300]), pl.Series([200, 201], dtype=pl.UInt8)),
    (
        pl.Series([NOON, NOON.replace(second=2)]),
        pl.Series([NOON.replace(second=s) for s in (1, 2)]).cast(pl.Datetime("ms")),
    ),
    (
        pl.Series([NOON, NOON.replace(hour=14)]).dt.replace_time_zone("UTC"),
        pl.Series([NOON.replace(hour=h) for h in (22, 23)])
        .dt.replace_time_zone("Asia/Tokyo")
        .dt.cast_time_unit("ns"),
    ),
]


@pytest.mark.parametrize(("fitted", "new"), OTHER_DTYPES)
def test_another_dtype_is_compared_by_value(fitted, new):
    tree = pl.DataFrame({"x": fitted, "y": list("pq")}).id3.fit("y")
    assert predictions(new.to_frame("x"), tree) == list("pq")


def test_thresholds_outside_the_new_dtype():
    tree = pl.DataFrame({"x": [-1e30, -900, 0, 900, 1e30], "y": list("pqrst")}, strict=False).id3.fit("y")
    assert predictions(pl.DataFrame({"x": [0, 255]}, {"x": pl.UInt8}), tree) == list("rr")


def test_local_times_are_not_instants():
    frame = pl.DataFrame({"x": [NOON, NOON.replace(hour=14)], "y": list("pq")})
    with pytest.raises(id3.ID3Error, match="UTC"):
        frame.with_columns(pl.col("x").dt.replace_time_zone("UTC")).id3.predict(frame.id3.fit("y"))
