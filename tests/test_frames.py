"""The frames that cross the packages of `training` have the columns that are declared for them."""

import pytest

from polars_id3.training.counting.counts import Counts
from polars_id3.training.growth.descent import Descent
from polars_id3.training.spec import frames
from tests.tables import AS_IF_LARGE, fit_with, random_table


def assert_laid_out(frame, layout):
    declared = layout.required | layout.optional
    assert set(layout.required) <= set(frame.columns) <= set(declared)
    assert {name: dtype for name, dtype in frame.schema.items() if declared[name] not in (None, dtype)} == {}


@pytest.mark.parametrize(
    "options",
    [
        {"algorithm": "c45", "weight": "w", "class_weight": "balanced", "by": "n1"},
        {"algorithm": "cart", "task": "regression", "lookahead": 3},
    ],
    ids=str,
)
def test_every_frame_is_as_declared(options, monkeypatch):
    seen = set()

    def check(owner, name, found):
        original = getattr(owner, name)

        def checked(*arguments):
            result = original(*arguments)
            for layout, frame in found(result, *arguments).items():
                assert_laid_out(frame, getattr(frames, layout))
                seen.add(layout)
            return result

        monkeypatch.setattr(owner, name, checked)

    def routed(result, descent, frontier, splits, leftovers=None):
        shard = frontier.shards.only
        found = {"LEVEL": frontier.nodes, "SPLITS": splits, "ROOTS": frontier.forest.roots}
        return found | {"EXAMPLES": shard.examples, "PARTS": shard.parts}

    check(Counts, "_entries", lambda result, *arguments: {"ENTRIES": result})
    check(Descent, "route", routed)
    check(Descent, "nodes", lambda result, *arguments: {"NODES": result})
    frame = random_table(1, 150, classes=0 if "task" in options else 3, nulls=0.1, weights="float")
    fit_with(AS_IF_LARGE, frame, max_depth=3, **options)
    assert seen == {name for name, value in vars(frames).items() if isinstance(value, frames.Layout)}
