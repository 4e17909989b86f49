"""The manual's examples run, and it names the whole API."""

import ast
import doctest
import importlib
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import polars_id3 as id3
from polars_id3.namespace import ExprNamespace, FrameNamespace
from polars_id3.training.spec.options import FitOptions
from tests.tables import textbook

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MODULES = [module.name for module in pkgutil.walk_packages(id3.__path__, "polars_id3.")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_pages(page, tmp_path):
    (tmp_path / "weather").mkdir()
    textbook("weather").write_parquet(tmp_path / "weather" / "days.parquet")
    (tmp_path / "page.py").write_text("\n".join(blocks(page, "python")), encoding="utf-8")
    printed = subprocess.check_output(
        [sys.executable, "-X", "utf8", "page.py"], cwd=tmp_path, encoding="utf-8"
    )
    for shown in blocks(page, "text"):
        assert shown in printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\(([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("name", ["quickstart", "nightly_pipeline", "rank_by_segment", "score_in_duckdb"])
def test_examples(name):
    assert subprocess.check_output([sys.executable, "-X", "utf8", ROOT / "docs" / "examples" / f"{name}.py"])


def test_docstrings():
    results = [doctest.testmod(importlib.import_module(name), extraglobs={"pl": pl}) for name in MODULES]
    assert sum(result.failed for result in results) == 0
    assert sum(result.attempted for result in results) > 20


def test_the_api_page_is_complete():
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    members = [name for owner in (id3.Tree, FrameNamespace, ExprNamespace) for name in vars(owner)]
    names = [*id3.__all__, *FitOptions.__annotations__, *(name for name in members if name[0] != "_")]
    assert [name for name in names if not re.search(rf"`{name}\b", page)] == []


def test_imports_run_one_way():
    layers = ["errors", "keywords", "vectors", "threads", "dtypes", "sources", "measures", "model", "export"]
    layers += ["reports", "tree", "training", "api", "namespace", "sklearn"]
    for name in MODULES:
        source = Path(importlib.import_module(name).__file__).read_text(encoding="utf-8")
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("polars_id3"):
                imported = f"{node.module}.{node.names[0].name}".split(".")[1]
                assert layers.index(imported) <= layers.index(name.split(".")[1]), name
