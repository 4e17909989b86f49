"""Made-up loan applications for the other examples."""

import math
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


def loan_book(count: int, seed: int = 0) -> pl.DataFrame:
    """Loans that were made, of which about one in ten `defaulted`."""
    draw = random.Random(seed)
    loans = applications(count, seed + 1).drop("approved")
    amounts, defaults = [round(draw.lognormvariate(9.3, 0.6), -2) for _ in range(count)], []
    for loan, amount in zip(loans.iter_rows(named=True), amounts, strict=True):
        burden = math.log(amount / (loan["income"] or 30_000))
        odds = math.exp(-1.5 + 1.3 * burden + 0.6 * loan["missed_payments"] + 0.4 * (loan["home"] == "rents"))
        defaults.append(draw.random() < odds / (1 + odds))
    return loans.with_columns(amount=pl.Series(amounts), defaulted=pl.Series(defaults))
