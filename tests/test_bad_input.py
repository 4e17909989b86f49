"""Wrong options, and tables as people really save them."""

import io
import subprocess
import sys
import weakref

import polars as pl
import pytest

import polars_id3 as id3
from tests.tables import predictions

FRAME = pl.DataFrame({"age": [1, 2], "sky": list("ab"), "approved": list("pq")})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "aproved"}, "target 'aproved' is not a column; did you mean 'approved'"),
        ({"features": ["agee", "zzz"]}, "(?s)'agee'.*did you mean 'age'.*'zzz'"),
        ({"features": ["approved"]}, "is the target"),
        ({"features": pl.col("age") + 1}, "names or Polars selectors"),
        ({"features": []}, "no usable feature"),
        ({"exclude": "skye"}, "exclude 'skye'"),
        ({"nominal": pl.selectors.by_name("zip")}, "nominal names a column"),
        ({"weight": "sky"}, "'sky' has dtype String"),
        ({"max_dept": 2}, "did you mean 'max_depth'"),
        ({"algorithm": "C4.5"}, "'c45'"),
        ({"max_depth": -1}, "max_depth=-1"),
        ({"max_depth": 2.5}, "whole number"),
        ({"max_depth": True}, "max_depth=True"),
        ({"min_gain": float("nan")}, "min_gain=nan"),
        ({"max_bins": 1}, "max_bins=1"),
        ({"memory_limit": "1GB"}, "memory_limit='1GB'"),
        ({"temp_dir": "no such folder"}, "temp_dir"),
        ({"client": "tcp://"}, "dask.distributed.Client"),
        ({"class_weight": {"z": 2}}, "'z', but the classes are 'p', 'q'"),
        ({"class_weight": {"p": -1}}, r"class_weight\['p'\]"),
        ({"class_weight": "equal"}, "'balanced'"),
        ({"prune": "reduced_error"}, "needs validation"),
        ({"prune": "cost_complexity"}, "needs ccp_alpha"),
        ({"prune": "cv", "ccp_alpha": 0.1}, "ccp_alpha works with"),
        ({"confidence": 0.1, "ccp_alpha": 0.1}, "confidence and ccp_alpha"),
        ({"confidence": 0.9}, "confidence=0.9"),
        ({"algorithm": "auto", "prune": None}, "chooses its own"),
        ({"criterion": "variance"}, "needs task='regression'"),
        ({"task": "regression"}, "'approved' has dtype String"),
        ({"task": "regression", "target": "age", "criterion": "gini"}, "criterion='gini'"),
        ({"task": "regression", "target": "age", "prune": "pessimistic"}, "prune='pessimistic'"),
        ({"task": "regression", "target": "age", "class_weight": "balanced"}, "class_weight"),
    ],
    ids=lambda case: case if isinstance(case, str) else ",".join(case),
)
def test_bad_options(options, message):
    with pytest.raises(id3.ID3Error, match=message):
        FRAME.id3.fit(**{"target": "approved"} | options)


def test_other_bad_arguments():
    tree = FRAME.id3.fit("approved")
    for call, message in [
        (lambda: id3.fit(FRAME.to_pandas(), "approved"), "from_pandas"),
        (lambda: FRAME.id3.predict("tree.parquet"), "expected a Tree"),
        (lambda: FRAME.id3.predict(tree, unseen="skip"), "unseen='skip'"),
        (lambda: FRAME.id3.gains("approved", max_depth=1), "'max_depth' is not an option"),
        (lambda: FRAME.id3.cross_validate("approved", folds=1), "folds=1"),
        (lambda: FRAME.id3.cross_validate("approved", folds=3), "more than the 2 rows"),
        (lambda: FRAME.id3.fit("age", task="regression").proba_expr(), "no probabilities"),
    ]:
        with pytest.raises(id3.ID3Error, match=message):
            call()


def test_a_target_that_is_an_identifier(monkeypatch):
    frame = pl.select(x=pl.int_range(20_000), y=pl.int_range(20_000))
    with pytest.raises(id3.ID3Error, match="more than 10,000 classes.*task='regression'"):
        frame.id3.fit("y")
    with pytest.raises(id3.ID3Error, match="5,000 classes in 5,000 rows.*identifier"):
        frame.head(5000).id3.fit("y")
    monkeypatch.setattr("polars_id3.training.encoding.dataset.MAX_CLASS_COUNTS", 10_000)
    with pytest.raises(id3.ID3Error, match="too large.*max_depth"):
        frame.head(500).id3.fit("y", task="classification")


CSV = "sky,rain,play\n" + "sun,1.5,yes\nsun,2.5,yes\nfog,1.5,no\nfog,7.5,yes\nsun,9.5,no\n" * 3


def read(text, **options):
    return pl.read_csv(io.StringIO(text), **options)


@pytest.mark.parametrize("filler", ["\n", ",,\n"])
def test_empty_rows_change_nothing(filler):
    padded = read(CSV.replace("no\n", "no\n" + filler))
    assert padded.id3.fit("play") == read(CSV).id3.fit("play")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CSV.replace(",", ";"), "separator="),
        (CSV.upper(), "did you mean 'PLAY'"),
        ("Report,,\n" + CSV, "skip_rows="),
    ],
)
def test_a_misread_header_is_explained(text, message):
    with pytest.raises(id3.ID3Error, match=message):
        read(text).id3.fit("play")


def test_misspelt_values_at_prediction():
    tree = pl.DataFrame({"sky": ["sun", "sun", "fog"], "y": list("ppq")}).id3.fit("y")
    with pytest.warns(id3.ID3Warning, match="'sky' holds ' Fog'"):
        assert predictions(pl.DataFrame({"sky": [" Fog"]}), tree) == ["p"]


def test_the_import_loads_no_optional_package():
    optional = {"sqlglot", "graphviz", "sklearn", "dask", "distributed", "numpy", "pandas", "pyarrow", "tqdm"}
    script = f"import sys, polars_id3; print({optional} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("module", "extra", "call"),
    [
        ("sqlglot", "sql", lambda tree: tree.to_sql()),
        ("graphviz", "plot", lambda tree: tree.plot("tree.svg")),
        ("distributed", "dask", lambda tree: FRAME.id3.fit("approved", client=object())),
        ("sklearn", "sklearn", lambda tree: __import__("polars_id3.sklearn")),
    ],
)
def test_a_missing_extra_gives_its_install_command(module, extra, call, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, "polars_id3.sklearn", raising=False)
    with pytest.raises(ImportError, match=rf"pip install .*\[{extra}\]"):
        call(FRAME.id3.fit("approved"))


def test_the_namespace_does_not_keep_its_frame_alive():
    frame = FRAME.clone()
    frame.id3.fit("approved")
    reference = weakref.ref(frame)
    del frame
    assert reference() is None
