"""The manual's pages and the docstrings run, and the manual names the whole API."""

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
    for name, program in re.findall(r'```python title="(.*?)"\n(.*?)```', page.read_text("utf-8"), re.DOTALL):
        (tmp_path / name).write_text(program, encoding="utf-8")
        subprocess.run([sys.executable, name], cwd=tmp_path, check=True)
    for shown in blocks(page, "text"):
        assert shown in printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\(([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_docstrings():
    results = [doctest.testmod(importlib.import_module(name), extraglobs={"pl": pl}) for name in MODULES]
    assert sum(result.failed for result in results) == 0
    assert sum(result.attempted for result in results) > 20


def test_the_api_page_is_complete():
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    members = [name for owner in (id3.Tree, FrameNamespace, ExprNamespace) for name in vars(owner)]
    names = [*id3.__all__, *FitOptions.__annotations__, *(name for name in members if name[0] != "_")]
    assert [name for name in names if not re.search(rf"`{name}\b", page)] == []
