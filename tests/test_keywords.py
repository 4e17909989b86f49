"""What an editor, `help` and a type checker see, and what an unknown keyword is told."""

import inspect
import pickle
import pydoc
import re

import polars as pl
import pytest

import polars_id3 as id3
from polars_id3.errors import suggest
from polars_id3.namespace import ExprNamespace, FrameNamespace
from polars_id3.training.spec.options import FitOptions

FRAME = pl.DataFrame({"x": [1, 2], "y": ["p", "q"]})


def public(owner):
    return [name for name, member in vars(owner).items() if inspect.isfunction(member) and name[0] != "_"]


@pytest.mark.parametrize("call", [FRAME.id3.fit, FRAME.lazy().id3.cross_validate, id3.fit])
def test_help_lists_every_option(call):
    assert set(FitOptions.__annotations__) <= set(inspect.signature(call).parameters)
    assert "min_samples_leaf: 'float | None'" in pydoc.render_doc(call)


@pytest.mark.parametrize("name", public(FrameNamespace))
def test_a_method_is_its_function_without_the_frame(name):
    method, function = getattr(FRAME.id3, name), getattr(id3, name)
    assert ["frame", *inspect.signature(method).parameters] == list(inspect.signature(function).parameters)
    assert method.__doc__.splitlines()[0] == function.__doc__.splitlines()[0]
    assert not re.search(r"^frame(,.*)?$", method.__doc__, re.MULTILINE)
    assert pickle.loads(pickle.dumps(function)) is function


@pytest.mark.parametrize(
    ("keyword", "near"),
    [
        ("max_dept", "'max_depth'"),
        ("depth", "'max_depth'"),
        ("min_samples", "'min_samples_leaf' or 'min_samples_split'"),
        ("max_leaf_nodes", "'max_leaves'"),
        ("random_state", "'seed'"),
        ("targets", "'target'"),
    ],
)
def test_near_matches(keyword, near):
    with pytest.raises(id3.ID3Error, match=rf"'{keyword}' is not an option; did you mean {near}\?"):
        FRAME.id3.fit("y", **{keyword: 1})


def test_every_call_answers_an_unknown_keyword():
    tree = FRAME.id3.fit("y")
    calls = [id3.load, *(getattr(id3, name) for name in public(FrameNamespace))]
    calls += [getattr(FRAME.id3, name) for name in public(FrameNamespace)]
    calls += [getattr(pl.col("y").id3, name) for name in public(ExprNamespace)]
    calls += [getattr(tree, name) for owner in type(tree).__mro__ for name in public(owner)]
    for call in calls:
        for name in set(inspect.signature(call).parameters) - {"frame"}:
            with pytest.raises(id3.ID3Error, match=f"did you mean .*'{name}'") as caught:
                call(**{f"{name}x": 1})
            assert isinstance(caught.value, TypeError)


def test_suggestions():
    assert suggest("AGE", ["ages", "age"]) == "; did you mean 'age'?"
    assert suggest("zzz", ["a", "b"]) == "; choose from 'a', 'b'"
