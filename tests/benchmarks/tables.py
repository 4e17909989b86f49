"""Made-up tables with a noisy target."""

import numpy as np
import polars as pl


def made_up(kind, rows, seed=0, *, features=20, classes=2, part=0):
    """Text has 2 to 12 values. Each `part` of one seed follows the same rule. 0 classes is a quantity."""
    rule, draw = np.random.default_rng(seed), np.random.default_rng([seed, part + 1])
    columns, signal = {}, draw.normal(size=rows)
    for index in range(features):
        if kind == "text" or (kind == "mixed" and index % 2 == 0):
            size = 2 + index * 3 % 11
            codes, effects = draw.integers(size, size=rows), rule.normal(size=size)
            columns[f"f{index}"] = pl.Series([f"value {code}" for code in range(size)]).gather(codes)
            signal += 0.8**index * ((effects - effects.mean()) / effects.std())[codes]
        else:
            columns[f"f{index}"] = draw.normal(size=rows)
            signal += 0.8**index * columns[f"f{index}"]
    edges = np.linspace(-2, 2, classes + 1)[1:-1]
    return pl.DataFrame(columns | {"y": np.digitize(signal, edges).astype(np.int16) if classes else signal})


def public(data, name):
    """A public table with its target named y."""
    if name == "flights":
        flights = pl.read_parquet(data / "flights.parquet").drop_nulls("arr_delay")
        return flights.with_columns(y=pl.col("arr_delay") > 15).drop("arr_delay")
    return pl.read_parquet(data / "classification" / f"{name}.parquet").drop("fold").rename({"class": "y"})
