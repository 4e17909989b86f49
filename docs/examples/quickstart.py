"""Write parquet, scan it, rank the features, fit, print, predict and export."""

import tempfile
from pathlib import Path

import polars as pl

import polars_id3 as id3

# The weather table of J. R. Quinlan, "Induction of Decision Trees" (1986).
DAYS = """\
outlook,temperature,humidity,windy,play
sunny,hot,high,false,no
sunny,hot,high,true,no
overcast,hot,high,false,yes
rainy,mild,high,false,yes
rainy,cool,normal,false,yes
rainy,cool,normal,true,no
overcast,cool,normal,true,yes
sunny,mild,high,false,no
sunny,cool,normal,false,yes
rainy,mild,normal,false,yes
sunny,mild,normal,true,yes
overcast,mild,high,true,yes
overcast,hot,normal,false,yes
rainy,mild,high,true,no
"""

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    pl.read_csv(DAYS.encode()).write_parquet(folder / "weather.parquet")
    weather = pl.scan_parquet(folder / "weather.parquet")

    print(weather.id3.gains(target="play").select("feature", "gain", "gain_ratio").collect())

    tree = weather.id3.fit(target="play")
    print(tree)

    print(weather.id3.predict(tree).head(3).collect())

    print(
        pl.from_arrow(tree.to_arrow()).select("node_id", "parent_id", "condition", "prediction", "n_samples")
    )
    tree.save(folder / "tree.parquet")
    assert id3.load(folder / "tree.parquet") == tree
