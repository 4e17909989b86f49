"""Columns that are left out or refused, and the mends that the messages give."""

import io
import math
import random
import re
from datetime import date, datetime, time, timedelta

import polars as pl
import pytest

import polars_id3 as id3
from tests.tables import AS_IF_LARGE, REFERENCE, fit_with, needs_reference, textbook

ROWS = 60
DRAW = random.Random(0)
WHOLE = [DRAW.randint(-3000, 2_000_000) for _ in range(ROWS - 1)] + [-1200]
CENTS = [number / 100 for number in WHOLE]
DAYS = [date(2021, 1, 1) + timedelta(days=DRAW.randrange(900)) for _ in range(ROWS)]
MOMENTS = [datetime.combine(day, time(DRAW.randrange(24), DRAW.randrange(60))) for day in DAYS]
EUROPEAN = str.maketrans(",.", ".,")
FULL_WIDTH = str.maketrans("0123456789", "０１２３４５６７８９")


def table(values, name="x"):
    """A table in which the target follows the order of the values."""
    middle = sorted(value for value in values if value is not None)[len(values) // 3]
    labels = ["high" if value is not None and value > middle else "low" for value in values]
    return pl.DataFrame({name: values, "side": [f"s{row % 3}" for row in range(len(values))], "y": labels})


def refusal(frame, call=id3.fit, **options):
    with pytest.raises(id3.ID3Error) as caught:
        call(frame, "y", **options)
    return str(caught.value)


def pasted(message, frame):
    """The frame after running the line of code in a message."""
    scope = {"pl": pl, "frame": frame}
    exec(re.search(r"^    (frame = .*)$", message, re.MULTILINE)[1], scope)
    return scope["frame"]


def assert_mended(dirty, clean):
    mended = pasted(refusal(dirty), dirty)
    assert mended.equals(clean)
    assert mended.id3.fit("y") == clean.id3.fit("y")


FORMS = {
    "plain": (WHOLE, str),
    "few values": ([number % 12 for number in WHOLE], str),
    "leading space": (WHOLE, " {}".format),
    "one width after a space": ([10 + number % 9 for number in WHOLE], " {}".format),
    "hard space": (CENTS, "{}\u00a0".format),
    "plus": (WHOLE, "{:+}".format),
    "thousands": (WHOLE, "{:,}".format),
    "thousands and cents": (CENTS, "{:,.2f}".format),
    "thousands by point": (WHOLE, lambda x: f"{x:,}".translate(EUROPEAN)),
    "thousands by space": (CENTS, lambda x: f"{x:,.2f}".replace(",", "\u202f").replace(".", ",")),
    "thousands by apostrophe": (WHOLE, lambda x: f"{x:,}".replace(",", "'")),
    "decimal comma": (CENTS, lambda x: str(x).replace(".", ",")),
    "european": (CENTS, lambda x: f"{x:,.2f} €".translate(EUROPEAN)),
    "both marks": (CENTS, lambda x: f"{x:,.2f}".translate(EUROPEAN if x > 9000 else {})),
    "dollars": (CENTS, "${:,.2f}".format),
    "currency code": (CENTS, "USD {:.2f}".format),
    "percent": (CENTS, "{}%".format),
    "unit": (CENTS, "{} m2".format),
    "accounting": (CENTS, lambda x: f"(${-x:,.2f})" if x < 0 else f"${x:,.2f}"),
    "sign last": (WHOLE, lambda x: f"{-x}-" if x < 0 else str(x)),
    "unicode minus": (WHOLE, lambda x: str(x).replace("-", "−")),
    "full width": (WHOLE, lambda x: str(x).translate(FULL_WIDTH)),
    "infinite": ([*CENTS, -math.inf], "{:,}".format),
    "exponent": (CENTS, "{:.8E}".format),
    "formula": (WHOLE, '="{}"'.format),
    **{
        layout: (DAYS, f"{{:{layout}}}".format)
        for layout in (
            *("%Y-%m-%d", " %Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m/%d/%y", "%d-%b-%y"),
            *("%B %d, %Y", "%a, %d %b %Y", "%Y年%m月%d日"),
        )
    },
    "ordinals": (DAYS, lambda day: f"{day.day}th {day:%b %Y}".replace("Sep", "Sept")),
    "two layouts": (DAYS, lambda day: f"{day:%d/%m/%Y}" if day.day % 2 else f"{day:%Y-%m-%d}"),
    **{
        layout: (MOMENTS, f"{{:{layout}}}".format)
        for layout in ("%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M", "%m/%d/%Y %I:%M %p")
    },
    "instants": (pl.Series(MOMENTS).dt.replace_time_zone("UTC").to_list(), "{:%Y-%m-%dT%H:%M:%S.%fZ}".format),
    "times": ([moment.time() for moment in MOMENTS], "{:%H:%M}".format),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_mend_gives_the_clean_table(form):
    values, spell = FORMS[form]
    clean = table(values)
    assert_mended(clean.with_columns(x=pl.Series(map(spell, values))), clean)


@pytest.mark.parametrize(
    ("words", "values"),
    [
        (["1.5k", "2k", "900", "12 K"], [1500, 2000, 900, 12_000]),
        (["$1.25M", "$3B", "$950", "-$2.5bn"], [1.25e6, 3e9, 950, -2.5e9]),
        (["1,5k", "2,25M", "7"], [1500, 2.25e6, 7]),
    ],
)
def test_abridged_amounts_are_written_out(words, values):
    dirty = pl.DataFrame({"x": words, "y": "p"})
    assert pasted(refusal(dirty), dirty)["x"].to_list() == values


@pytest.mark.parametrize("gap", ["n/a", "?", "", " NA", "-", "#DIV/0!", "NULL", "declined", "1,2,3"])
@pytest.mark.parametrize(
    ("values", "spell"), [(WHOLE, "{:,}"), ([10 + x % 9 for x in WHOLE], "{}"), (DAYS, "{}")]
)
def test_gaps_become_null(gap, values, spell):
    clean = table([*values, None])
    dirty = clean.with_columns(x=pl.Series([*map(spell.format, values), gap]))
    assert f"makes {gap!r} null" in refusal(dirty)
    assert pasted(refusal(dirty), dirty).equals(clean)


@pytest.mark.parametrize("label", ["", "yes/no"])
@pytest.mark.parametrize("copies", [1, 2])
def test_a_row_of_units_is_dropped(label, copies):
    clean = table(CENTS).with_columns(age=pl.Series([20 + number % 7 for number in WHOLE]))
    head, body = clean.write_csv().split("\n", 1)
    dirty = pl.read_csv(io.StringIO(f"{head}\n" + f"EUR,,{label},years\n{body}" * copies))
    assert_mended(dirty, pl.concat([clean] * copies))


def test_a_repeated_header_is_dropped():
    clean = table(CENTS)
    assert_mended(pl.read_csv(io.StringIO(clean.write_csv() * 2)), pl.concat([clean] * 2))


@pytest.mark.parametrize(
    ("words", "first", "second"),
    [
        (["5,200", "1,250", "900"], [5200, 1250, 900], [5.2, 1.25, 900]),
        (["5.200", "1.250", "900"], [5.2, 1.25, 900], [5200, 1250, 900]),
        (
            ["01/02/2024", "03/04/2024"],
            [date(2024, 2, 1), date(2024, 4, 3)],
            [date(2024, 1, 2), date(2024, 3, 4)],
        ),
    ],
)
def test_an_ambiguous_form_gets_a_mend_for_each_reading(words, first, second):
    frame = pl.DataFrame({"x": words, "y": list("pqp")[: len(words)]})
    message = refusal(frame)
    assert "is ambiguous" in message
    assert pasted(message, frame)["x"].to_list() == first
    other = re.search(r"^    (pl\..*)$", message, re.MULTILINE)[1]
    assert frame.select(eval(other))["x"].to_list() == second


def test_other_values_settle_a_form_and_mixed_units_are_named():
    def message(*words):
        return refusal(pl.DataFrame({"x": words, "y": ["p", "q"]}))

    assert "ambiguous" not in message("5,200", "1,250,000") + message("01/02/2024", "13/04/2024")
    assert "converts no unit" in message("$5", "€7")
    assert "converts no unit" in message("0.5", "70%")


@pytest.mark.parametrize("name", ["*", "^a.*$", "", 'it\'s "x"\n'])
@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_the_mend_takes_any_name_and_text_dtype(name, dtype):
    clean = table(CENTS, name)
    dirty = clean.clone().replace_column(0, clean[name].cast(pl.String).cast(dtype))
    assert pasted(refusal(dirty), dirty.lazy()).collect().equals(clean)


def test_every_call_and_every_layout_of_the_rows_gives_one_refusal():
    rows = 3000
    clean = pl.select(
        price=pl.int_range(rows) * 7 / 4,
        code=pl.when(pl.int_range(rows) != 2500).then(pl.int_range(rows) + 10_000),
        y=pl.int_range(rows) > 1000,
    )
    dirty = clean.with_columns(
        pl.format("${}", "price").alias("price"), pl.col("code").cast(str).fill_null("?")
    )
    message = refusal(dirty)
    assert pasted(message, dirty).equals(clean)
    assert refusal(list(dirty.iter_slices(700))) == message
    assert refusal(dirty, lambda frame, y: fit_with(AS_IF_LARGE, frame.lazy(), y, memory_limit=1)) == message
    assert refusal(dirty, id3.gains) == message
    assert "column 'price' holds numbers as text" in refusal(dirty, id3.cross_validate)


@pytest.mark.parametrize(
    "words",
    [
        ["02134", "10001", "94103"],
        ["2", "3", "4", "5more"],
        ["more", "1", "2", "3"],
        ["0", "1", "2", "3", "4", "5+"],
        ["10-19", "20-29", "30-39"],
        ["1.2.3", "1.10.0", "2.0.11"],
        ["10.0.0.1", "10.0.0.2"],
        ["555-1234", "555-9876"],
        ["3G", "4G", "5G"],
        ["2K", "4K", "8K"],
        ["<10k", "10k-50k", "50k+"],
        ["9th", "10th", "11th", "HS-grad"],
        ["1", "?"],
    ],
    ids=str,
)
def test_codes_and_scales_are_text(words):
    frame = pl.DataFrame({"x": words * 3, "y": (["p"] + ["q"] * (len(words) - 1)) * 3})
    assert frame.id3.fit("y").n_leaves == len(words)


def test_nominal_keeps_text_but_features_does_not():
    frame = pl.DataFrame({"x": ["1.5", "2.5", "n/a"], "y": ["1,000", "2.5", "30"]})
    assert "nominal=['x']" in refusal(frame, features=["x"])
    assert frame.id3.fit("y", nominal=["x"]).to_dict() == {"x": {"1.5": "1,000", "2.5": "2.5", "n/a": "30"}}
    assert len(frame.with_columns(z=pl.lit("a")).id3.gains("y", by="x")) == 3


@pytest.mark.parametrize("twin", ["Sun ", "sun\0", "ｓｕｎ"])
def test_twin_values_of_a_feature_are_named(twin):
    with pytest.warns(id3.ID3Warning, match="'sky' has values that differ only in spaces"):
        pl.DataFrame({"sky": ["sun", twin, "fog"], "y": list("ppq")}).id3.fit("y")


@pytest.mark.parametrize(
    ("label", "twins"),
    [
        ("yes", ["Yes", "yes "]),
        ("Yes", ["YES", " yes"]),
        (">50K", [">50K."]),
        ("café", ["cafe\u0301"]),
        ("not ok", ["not  ok", "not\u00a0ok", "\ufeffnot ok"]),
        ("Y", ["y"]),
    ],
)
@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_twin_labels_are_refused(label, twins, dtype):
    clean = pl.DataFrame({"x": range(12), "y": [label] * 8 + ["N"] * 4})
    dirty = clean.with_columns(clean["y"].clone().scatter(range(len(twins)), twins).cast(dtype))
    assert_mended(dirty, clean)
    assert refusal(dirty, id3.gains) == refusal([dirty[:1], dirty[1:]]) == refusal(dirty)
    assert len(dirty.id3.fit("y", nominal="y").classes) == 2 + len(twins)


@pytest.mark.parametrize("gaps", [[""], [" ", ""], ["NA"], ["n/a", "N/A"], ["?"], ["NULL"], ["NaN"], ["\\N"]])
@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_gaps_among_the_labels_are_refused(gaps, dtype):
    clean = pl.DataFrame({"x": range(8 + len(gaps)), "y": ["none"] * 4 + ["-"] * 4 + [None] * len(gaps)})
    dirty = clean.with_columns(y=pl.Series([*clean["y"][:8], *gaps], dtype=dtype))
    assert_mended(dirty, clean)
    assert refusal(dirty, id3.gains) == refusal(dirty, id3.cross_validate) == refusal(dirty)
    assert len(dirty.id3.fit("y", nominal="y").classes) == 2 + len(gaps)


def test_gaps_among_later_labels_are_refused():
    later = pl.DataFrame({"x": range(3), "y": ["p", "q", "NA"]})
    tree = later[:2].id3.fit("y")
    for call in (lambda frame: frame.id3.evaluate(tree), tree.update):
        with pytest.raises(id3.ID3Error, match="holds 'NA', which is no class") as caught:
            call(later)
    mend = str(caught.value).split("null with ")[1].split(", or rename")[0]
    assert eval(f"later{mend}").id3.evaluate(tree).accuracy == 1
    assert later.id3.evaluate(later.id3.fit("y", nominal="y")).n_samples == 3


def test_letters_keep_their_case():
    assert pl.DataFrame({"x": range(3), "y": list("Aab")}).id3.fit("y").classes == ["A", "a", "b"]


@pytest.mark.parametrize("call", [id3.fit, id3.gains, id3.cross_validate])
@pytest.mark.parametrize("dtype", [pl.Int64, pl.Float64])
def test_a_target_of_many_numbers_needs_a_task(call, dtype):
    frame = pl.select(area=pl.int_range(50, 150), y=(pl.int_range(100, 200) * 1000).cast(dtype))
    assert "pass task='regression'" in refusal(frame, call)


@pytest.mark.parametrize(
    ("labels", "options"),
    [(range(30), {}), (range(1, 31), {}), (range(5, 105, 5), {}), (range(5, 35), {"task": "classification"})],
)
def test_codes_and_few_numbers_are_classes(labels, options):
    frame = pl.DataFrame({"x": labels, "y": labels})
    assert frame.id3.fit("y", max_depth=0, **options).classes == list(labels)


def test_a_boolean_has_both_classes_and_an_enum_those_that_occur():
    frame = pl.DataFrame({"x": [1, 2], "y": [False, False]})
    shares = frame.id3.predict_proba(frame.id3.fit("y"))["probability"]
    assert shares.to_list() == [{"false": 1, "true": 0}] * 2
    assert frame.with_columns(y=pl.lit("b", pl.Enum(["a", "b"]))).id3.fit("y").classes == ["b"]


def numbered(name, values=range(100)):
    return pl.DataFrame({name: values, "side": list("ab") * 50, "y": list("pq") * 50})


@pytest.mark.parametrize(
    "name",
    [
        *("id", "ID", "Idx", "index", "customer_id", "OrderId", "userID", "passengerid", "id_client"),
        *("Unnamed: 0", "", "row_nr", "RowNumber", "S.No", "#", "__index_level_0__", "编号", "用户ID"),
    ],
)
def test_row_numbers_are_left_out(name):
    with pytest.warns(id3.ID3Warning, match=r"identifies rows \(100 distinct values in 100\)"):
        tree = numbered(name).id3.fit("y")
    assert (list(tree.skipped), tree.features) == ([name], ["side"])
    assert numbered(name).id3.fit("y", features=[name], max_depth=0).features == [name]


@pytest.mark.parametrize("dtype", [pl.UInt8, pl.Float64, pl.Decimal(9, 0), pl.String])
def test_row_numbers_of_any_dtype_in_any_call(dtype):
    frame = numbered("id").cast({"id": dtype}).with_columns(w=2)
    with pytest.warns(id3.ID3Warning, match="'id': it identifies rows"):
        assert frame.id3.gains("y", weight="w")["feature"].to_list() == ["side"]
    with pytest.warns(id3.ID3Warning, match="'id': it identifies rows"):
        assert frame.id3.cross_validate("y", exclude="w", folds=2)["n_leaves"].to_list() == [2, 2]
    with pytest.warns(id3.ID3Warning, match="100 distinct values in 100"):
        fit_with(AS_IF_LARGE, list(frame.iter_slices(30)), memory_limit=1)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *((name, range(100)) for name in ("x", "year", "paid", "price_index", "humidity", "number_of_rooms")),
        ("store_id", [row % 90 for row in range(100)]),
        ("index", [row + 0.5 for row in range(100)]),
    ],
)
def test_other_numbers_stay(name, values):
    assert numbered(name, values).id3.fit("y", max_depth=0).features == [name, "side"]


def test_the_watermelons_lose_their_row_number():
    melons = textbook("watermelon2")
    plain = melons.drop("编号", strict=False)
    with pytest.warns(id3.ID3Warning, match="'编号'"):
        tree = plain.with_row_index("编号", offset=1).id3.fit(melons.columns[-1])
    assert tree.to_dict() == plain.id3.fit(melons.columns[-1]).to_dict()


@pytest.mark.parametrize(
    ("values", "rows", "weight", "stays"),
    [
        (149, 200, 1, False),
        (100, 200, 1, True),
        (20, 39, 1, False),
        (19, 30, 1, True),
        (10, 10, 1, False),
        (9, 9, 1, True),
        (149, 200, 5, True),
        (149, 200, 5.5, False),
        (200, 200, 5, False),
    ],
)
@pytest.mark.filterwarnings("ignore::polars_id3.ID3Warning")
def test_text_with_few_rows_a_value_is_left_out(values, rows, weight, stays):
    row = pl.int_range(rows)
    frame = pl.select(code=pl.format("c{}", row % values), x=row % 3, y=row % 2, w=weight)
    for source in (frame, list(frame.iter_slices(70))):
        assert id3.fit(source, "y", weight="w", max_depth=0).features == ["code", "x"][not stays :]


def test_no_feature_is_left():
    assert "'id' was left out because it identifies rows" in refusal(numbered("id").drop("side"))


@needs_reference
def test_the_reference_tables_keep_every_column():
    for path in [*REFERENCE.glob("*/*.parquet"), REFERENCE / "flights.parquet"]:
        frame, target = pl.scan_parquet(path), "origin" if path.stem == "flights" else "class"
        options = {"task": "regression"} if path.parent.name == "regression" else {}
        assert frame.id3.fit(target, max_depth=0, **options).skipped == {}
        if options:
            with pytest.raises(id3.ID3Error, match="task='regression'"):
                frame.id3.fit(target, max_depth=0)
