"""Imports run one way: between the layers, between training's stages, and between any two modules."""

import ast
import graphlib
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "polars_id3"
ORDERS = {
    (): "version errors keywords vectors threads dtypes sources measures model export reports tree training "
    "api namespace sklearn",
    ("training",): "spec storage encoding counting routing splitting growth pruning",
}
"""The parts of a package, from the lowest. Any that are not named stand above those that are."""


def import_graph(root):
    """Each module, as the parts of its name below the package, with the modules that it imports anywhere."""
    paths = {path.relative_to(root).with_suffix("").parts: path for path in root.rglob("*.py")}
    paths = {name[:-1] if name[-1] == "__init__" else name: path for name, path in paths.items()}
    graph = {name: set() for name in paths}
    for name, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            for target in imported_names(node, path.parent.relative_to(root.parent).parts):
                if target[0] == root.name:
                    graph[name].add(target[1:] if target[1:] in paths else target[1:-1])
    return graph


def imported_names(node, package):
    if isinstance(node, ast.Import):
        return [tuple(alias.name.split(".")) for alias in node.names]
    if not isinstance(node, ast.ImportFrom):
        return []
    start = package[: len(package) + 1 - node.level] if node.level else ()
    return [(*start, *(node.module.split(".") if node.module else ()), alias.name) for alias in node.names]


def parts_graph(graph, package):
    """The imports between a package's own modules and sub-packages."""
    depth, parts = len(package), {}
    for name, imported in graph.items():
        if name[:depth] == package and len(name) > depth:
            inside = {other[depth] for other in imported if other[:depth] == package and len(other) > depth}
            parts.setdefault(name[depth], set()).update(inside - {name[depth]})
    return parts


def upward_imports(parts, order):
    rank = dict.fromkeys(parts, len(order)) | {name: index for index, name in enumerate(order)}
    return [(name, other) for name in sorted(parts) for other in parts[name] if rank[other] > rank[name]]


def cycle(graph):
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return None


GRAPH = import_graph(PACKAGE)


@pytest.mark.parametrize("package", ORDERS, ids=lambda package: ".".join(package) or "top")
def test_layers_import_only_those_below(package):
    parts, order = parts_graph(GRAPH, package), ORDERS[package].split()
    assert set(order) <= set(parts)
    assert upward_imports(parts, order) == []


def test_no_cycle_between_modules():
    assert cycle(GRAPH) is None


def test_no_cycle_between_the_parts_of_any_package():
    cycles = {package: cycle(parts_graph(GRAPH, package)) for package in {name[:-1] for name in GRAPH}}
    assert {package: found for package, found in cycles.items() if found} == {}


def test_the_checks_find_planted_faults(tmp_path):
    sources = {
        "low/a.py": "def late():\n    from ..high import c",
        "low/b.py": "",
        "high/c.py": "import toy.low.b\nfrom toy.high.d import name",
        "high/d.py": "from . import c",
    }
    for name, source in sources.items():
        (tmp_path / "toy" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "toy" / name).write_text(source)
    graph = import_graph(tmp_path / "toy")
    assert upward_imports(parts_graph(graph, ()), ["low", "high"]) == [("low", "high")]
    assert set(cycle(parts_graph(graph, ()))) == {"low", "high"}
    assert set(cycle(graph)) == {("high", "c"), ("high", "d")}
