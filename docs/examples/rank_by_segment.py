"""Find what matters most for approval in each region."""

import polars as pl
from loans import applications

import polars_id3  # noqa: F401  (adds .id3)

loans = applications(20_000).lazy()

ranked = loans.id3.gains(target="approved", by="region")
print(ranked.group_by("region", maintain_order=True).head(2).select("region", "feature", "gain").collect())

# One measure, beside any other aggregation.
print(loans.group_by("region").agg(pl.len(), gain_of_home=pl.col("approved").id3.gain("home")).collect())
