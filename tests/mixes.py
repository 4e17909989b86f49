"""Seeded odd tables, each with a random mix of the options of `fit`."""

import math
import random
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal

import polars as pl

import polars_id3 as id3

SIZES = pl.Enum(["low", "mid", "high", "top", "off", "far"])
# Each kind of column, from a whole number from 0 to 5.
NOMINAL = {
    "text": lambda k: pl.Series([f"v'{i}" for i in k]),
    "categorical": lambda k: pl.Series([f"k{i}" for i in k], dtype=pl.Categorical),
    "flag": lambda k: pl.Series([i > 2 for i in k]),
    "enum": lambda k: pl.Series([SIZES.categories[i] for i in k], dtype=SIZES),
}
ORDERED = {
    "whole": lambda k: pl.Series([i - 2 for i in k], dtype=pl.Int16),
    "float": lambda k: pl.Series([i * 0.7 + place % 3 / 5 for place, i in enumerate(k)]),
    "single": lambda k: pl.Series([i * 0.3 for i in k], dtype=pl.Float32),
    "date": lambda k: pl.Series([date(2020, 2, 27) + timedelta(i) for i in k]),
    "moment": lambda k: pl.Series([datetime(2020, 1, 1, i) for i in k]),
    "extreme": lambda k: pl.Series([[-math.inf, -0.0, 0.0, math.nan, 1e300, math.inf][i] for i in k]),
    "huge": lambda k: pl.Series([2**64 - 9 + i for i in k], dtype=pl.UInt64),
    "span": lambda k: pl.Series([timedelta(hours=i - 1) for i in k]),
    "money": lambda k: pl.Series([Decimal(i) / 4 for i in k], dtype=pl.Decimal(8, 2)),
}
CLASSES = {"text": NOMINAL["text"], "enum": NOMINAL["enum"], "whole": ORDERED["whole"]}
CLASSES |= {"flag": lambda k: pl.Series([i > 0 for i in k]), "date": ORDERED["date"]}
AWKWARD = ["*", "^a.*$", "len", "a b", "count", "value", "root", "target", "weight", "0", "row", "node", "é"]
AWKWARD += [
    "literal",
    "index",
    "class",
    "label",
    "parent_id",
    "key",
    "place",
    "",
    "group",
    "actual",
    "share",
    "fold",
    "1",
]


@dataclass
class Mix:
    frame: pl.DataFrame
    later: pl.DataFrame
    """Other rows of the same columns, with more values and more nulls."""
    target: str
    options: dict

    @property
    def weight(self):
        return self.options.get("weight")

    def weights(self, frame):
        return [1] * len(frame) if self.weight is None else frame[self.weight].to_list()


def mix(seed):
    draw = random.Random(seed)
    names = draw.sample(AWKWARD, 8) if draw.random() < 0.4 else list("ywghabcd")
    target, weight, *keys = names[:4]
    kinds = {name: draw.choice([*NOMINAL, *ORDERED]) for name in names[4 : draw.randint(5, 8)]}
    by = {
        key: draw.choice([*NOMINAL, "whole", "date", "single", "money", "extreme"])
        for key in keys[: draw.choice([0, 0, 0, 1, 1, 2])]
    }
    classes, labels = draw.choice([0, 0, 1, 2, 2, 2, 2, 3, 4]), draw.choice(list(CLASSES))
    weights = draw.choice([None, None, [0, 1, 2, 3], [0.25, 1.5, 7.125]])
    nulls = {name: draw.choice([0, 0, 0, 0, 0.1, 0.3, 0.3, 1]) for name in kinds | by}
    tops = {name: draw.choice([0, 2, 4, 4, 4, 4]) for name in kinds} | dict.fromkeys(by, 3)

    def table(rows, more):
        codes = {name: [draw.randint(0, top + more) for _ in range(rows)] for name, top in tops.items()}
        signal = [sum(row) + draw.gauss(0, 1) for row in zip(*codes.values(), strict=True)]
        columns = {}
        for name, kind in (kinds | by).items():
            is_null = pl.Series([draw.random() < nulls[name] + more / 10 for _ in range(rows)])
            columns[name] = pl.select(
                pl.when(~is_null).then((NOMINAL | ORDERED)[kind](codes[name]))
            ).to_series()
        columns[target] = CLASSES[labels]([int(s // 3) % classes for s in signal]) if classes else signal
        if weights:
            columns[weight] = [weights[-1], *draw.choices(weights, k=rows - 1)]
        return pl.DataFrame(columns)

    frame, later = table(draw.choice([1, 2, 5, 14, 40, 40, 90, 90, 200]), 0), table(40, 1)
    options = {"algorithm": draw.choice(["id3", "c45", "cart", "auto"])}
    options |= {"by": list(by)} if by else {}
    options |= {"weight": weight} if weights else {}
    options |= {} if classes else {"task": "regression"}
    _add_columns(draw, options, kinds)
    _add_growth(draw, options, later)
    if classes:
        _add_classes(draw, options, frame[target].alias("y").unique().sort().to_list())
    if draw.random() < 0.2:
        shared = {name: options[name] for name in ("task", "ordinal") if name in options}
        rows, preset = draw.choice([frame, later]), draw.choice(["id3", "c45", "cart"])
        depth = draw.randint(1, 2)
        options["start"] = id3.fit(
            rows, target, algorithm=preset, max_depth=depth, features=list(kinds), **shared
        )
    return Mix(frame, later, target, options)


def _perhaps(draw, options, chance, **choices):
    options |= {name: draw.choice(values) for name, values in choices.items() if draw.random() < chance}


def _add_columns(draw, options, kinds):
    ordinal = [name for name, kind in kinds.items() if kind == "enum" and draw.random() < 0.6]
    ordered = [name for name, kind in kinds.items() if kind in ORDERED or name in ordinal]
    options |= {"ordinal": ordinal} if ordinal else {}
    if ordered and draw.random() < 0.3:
        options["monotone"] = {name: draw.choice([1, -1]) for name in ordered[:2]}
    if "weight" in options:
        _perhaps(draw, options, 0.4, weight_kind=["frequency", "importance"])


def _add_growth(draw, options, later):
    _perhaps(draw, options, 0.3, max_depth=[0, 1, 2, 3, 3], max_leaves=[1, 2, 5, 9], smoothing=[0, 4, 50])
    _perhaps(draw, options, 0.12, min_samples_leaf=[2, 5, 0.1], min_samples_split=[6, 0.3], min_gain=[0.05])
    _perhaps(draw, options, 0.12, missing=["branch", "fractional", "learned"], max_bins=[2, 4])
    _perhaps(draw, options, 0.12, nominal_split=["multiway", "subset"])
    if "max_depth" in options or "max_leaves" in options:
        _perhaps(draw, options, 0.4, lookahead=[1, 3])
    prunings = [{"prune": None}, {"prune": "cv"}, {"ccp_alpha": 0.02}, {"validation": later}]
    if "task" not in options:
        prunings += [{"confidence": 0.1}, {"scoring": "log_loss"}]
    if options["algorithm"] != "auto" and draw.random() < 0.5:
        options |= draw.choice(prunings)


def _add_classes(draw, options, classes):
    first, last = draw.choice(classes), classes[-1]
    _perhaps(draw, options, 0.3, class_weight=["balanced", {first: 4}, {first: 0}])
    _perhaps(
        draw, options, 0.3, costs=[{first: 5}, {first: 0}, {(classes[0], last): 3 * (classes[0] != last)}]
    )
    _perhaps(draw, options, 0.1, criterion=["gain", "gain_ratio", "gini"])
    _perhaps(draw, options, 1 if "monotone" in options else 0.3, positive=[first])
