"""Score inside DuckDB with the exported SQL, and query the node table there. Needs the sql extra."""

import duckdb
from loans import applications

import polars_id3 as id3

tree = id3.fit(applications(20_000), target="approved", algorithm="cart", max_leaves=6)
print(tree.to_sql("duckdb"))

new = applications(1000, seed=1).drop("approved")
scored = duckdb.sql(f"SELECT *, {tree.to_sql('duckdb')} AS prediction FROM new").pl()
assert scored.equals(id3.predict(new, tree))

duckdb.sql("SELECT condition, prediction, n_samples FROM tree WHERE is_leaf").show()
