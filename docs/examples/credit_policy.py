"""A credit policy of at most 8 rules, checked on later loans. Writes policy.svg; needs the plot extra."""

import polars as pl
from loans import loan_book

import polars_id3 as id3

loans = loan_book(30_000)
past, held_out = loans.filter(pl.col("year") < 2026).drop("year"), loans.filter(year=2026)

first_question = id3.fit(past, "defaulted", features="missed_payments", algorithm="cart", max_depth=1)
policy = id3.fit(
    past,
    "defaulted",
    algorithm="cart",
    start=first_question,
    max_leaves=8,
    min_samples_leaf=0.05,  # of all the rows
    costs={True: 5},  # a missed default costs five good loans refused
    monotone={"amount": 1, "income": -1},  # risk never falls with the amount, nor rises with income
)

print(policy, id3.evaluate(held_out, policy), sep="\n\n")
with pl.Config(fmt_str_lengths=100, tbl_width_chars=160, float_precision=3):
    print(id3.segments(held_out, policy).drop("node_id", "share"))
refused = id3.explain(held_out.filter(policy.predict_expr()), policy, reasons=3)
print("The first refusal:", *refused.select("rule", "reasons").row(0), sep="\n")
policy.plot("policy.svg", title="Chance of default")
