import math
from collections import Counter
from typing import get_args

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

import polars_id3 as id3
from polars_id3.measures.impurity import IMPURITIES, CriterionName
from tests import naive
from tests.tables import random_table

y = pl.col("y").id3
MEASURES = {
    "entropy": y.entropy(),
    "nats": y.entropy(base=math.e),
    "gini": y.gini(),
    "joint": y.joint_entropy("n1"),
    "conditional": y.conditional_entropy(pl.col("n1")),
    "gain": y.gain("n1", base=4),
    "ratio": y.gain_ratio("n1", base=10),
}


def by_hand(rows):
    of_y, of_x = (naive.entropy(Counter(row[name] for row in rows).values()) for name in ("y", "n1"))
    gain = naive.gain(rows, list(naive.by_value(rows, "n1").values()), "gain")
    gini = naive.impurity(rows, "gini")
    return [
        of_y,
        of_y * math.log(2),
        gini,
        of_x + of_y - gain,
        of_y - gain,
        gain / 2,
        gain / of_x if of_x else 0,
    ]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
def test_in_select_agg_and_over(seed, engine):
    frame = random_table(seed, 60, nulls=0.2, values=9)
    lazy, groups = frame.lazy(), naive.by_value(frame.to_dicts(), "n0")
    assert list(lazy.select(**MEASURES).collect(engine=engine).row(0)) == pytest.approx(
        by_hand(frame.to_dicts())
    )
    windows = lazy.select("n0", **{name: measure.over("n0") for name, measure in MEASURES.items()})
    for result in (lazy.group_by("n0").agg(**MEASURES), windows):
        for group, *figures in result.collect(engine=engine).rows():
            assert figures == pytest.approx(by_hand(groups[group]), abs=1e-12)


def test_nan_is_null_and_empty_is_zero():
    frame = pl.DataFrame({"y": [None, math.nan, 0.0, -0.0], "n1": list("aabb")})
    assert frame.select(y.entropy(), gain=y.gain("n1")).row(0, named=True) == {"y": 1, "gain": 1}
    assert frame.clear().select(**MEASURES).row(0) == (0,) * len(MEASURES)
    assert [frame.select(measure).columns for measure in MEASURES.values()] == [["y"]] * len(MEASURES)


@pytest.mark.parametrize("base", [1, 0, -2, "2", None])
def test_a_bad_base(base):
    with pytest.raises(id3.ID3Error, match="base="):
        y.entropy(base=base)


@pytest.mark.parametrize("missing", ["branch", "fractional", "learned"])
@pytest.mark.parametrize("by", [None, "n0", ["n1", "n0"]])
def test_the_gains_table(missing, by):
    frame = random_table(1, 150, nominal=3, nulls=0.1, weights="whole")
    table = frame.lazy().id3.gains("y", by=by, weight="w", missing=missing, base=4).collect()
    keys = [by] if isinstance(by, str) else by or []
    rows = frame.filter(pl.col("w") > 0)
    assert len(table) == (5 - len(keys)) * (rows.n_unique(keys) if keys else 1)
    for found in table.to_dicts():
        group = [row for row in rows.to_dicts() if all(row[key] == found[key] for key in keys)]
        gain = naive.best_gain(group, [found["feature"]], "gain", "multiway", missing) or 0
        entropy = naive.impurity(group, "gain")
        figures = [2 * found[name] for name in ("entropy", "conditional_entropy", "gain")]
        assert figures == pytest.approx([entropy, entropy - gain, gain], abs=1e-9)
    assert table.select((pl.col("gain").diff() <= 1e-9).over(keys or pl.lit(0)).all()).item()


@pytest.mark.parametrize("measure", ["joint_entropy", "conditional_entropy", "gain", "gain_ratio"])
def test_a_selector_on_either_side_gives_a_column_for_each(measure):
    frame = random_table(2, 60, nulls=0.1).with_columns(pl.col("x0").round()).rename({"x1": "*"})
    names, numeric = ["x0", "*"], cs.numeric()

    def of(first, second):
        return getattr(first.id3, measure)(second)

    for many, each in (
        (of(numeric, "y"), [of(cs.by_name(name), "y") for name in names]),
        (of(pl.col("y"), numeric), [of(pl.col("y"), name).alias(name) for name in names]),
    ):
        assert frame.select(many).columns == names
        assert_frame_equal(frame.lazy().select(many).collect(engine="streaming"), frame.select(each))
        assert_frame_equal(*(frame.group_by("n0").agg(form).sort("n0") for form in (many, each)))


@pytest.mark.parametrize("name", MEASURES)
def test_no_measure_holds_all_the_rows(name):
    plan = random_table(0).lazy().select(MEASURES[name])
    graph = plan.show_graph(engine="streaming", plan_stage="physical", raw_output=True)
    assert "group-by" in graph
    assert "in-memory-map" not in graph


@pytest.mark.parametrize("name", get_args(CriterionName))
def test_every_criterion_keeps_the_rules_of_an_impurity(name):
    impurity, draw = IMPURITIES[name], np.random.default_rng(0)
    first, second = draw.integers(0, 4, size=(2, 7, 500)) ** 5

    def cost(counts, dtype=pl.Float64):
        classes = [pl.Series(each).cast(dtype) for each in counts]
        return impurity.cost(sum(classes), sum(map(impurity.term, classes))).to_numpy()

    assert (cost(first) + cost(second) <= cost(first + second) + 1e-9).all()
    assert cost(first / 1024) * 1024 == pytest.approx(cost(first, pl.UInt32), abs=1e-9)
    assert (cost(first * 0) == 0).all()
