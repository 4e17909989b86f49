"""Made-up loan applications for the other examples."""

import random

import polars as pl


def applications(count: int, seed: int = 0) -> pl.DataFrame:
    draw = random.Random(seed)
    rows = []
    for _ in range(count):
        region, home = draw.choice(["north", "south"]), draw.choice(["owns", "rents", "other"])
        income, missed = round(draw.lognormvariate(10.6, 0.4)), draw.choice([0, 0, 0, 1, 2])
        is_sound = missed == 0 and (income > 35_000 if region == "north" else home == "owns")
        rows.append(
            {
                "year": draw.choice([2024, 2025, 2026]),
                "region": region,
                "home": home,
                "income": income if draw.random() > 0.03 else None,
                "missed_payments": missed,
                "approved": is_sound != (draw.random() < 0.05),
            }
        )
    return pl.DataFrame(rows)
