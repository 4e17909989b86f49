"""A fit's checks and screening, made on a count table in place of the rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from polars_id3.sources import checked_weights
from polars_id3.training.encoding.census import Census, checked_census
from polars_id3.training.encoding.reading import check_target
from polars_id3.training.encoding.screening.contents import some_words
from polars_id3.training.encoding.screening.features import screen_features
from polars_id3.training.encoding.screening.labels import screen_classes
from polars_id3.training.spec.frames import TARGET
from polars_id3.training.spec.options import Options
from polars_id3.training.spec.roles import Roles
from polars_id3.vectors import number

_ROWS, _VALUE = pl.col("rows"), pl.col("value")


def usable_counts(words: dict[int, pl.Series], roles: Roles, options: Options, table: pl.Series) -> pl.Series:
    """For each row of a count table, whether it is of labelled rows, and of a feature that stays."""
    counts = table.struct.unnest()
    is_counted = ~counts["is_top"] & counts["label"].is_not_null() & (counts["rows"] > 0)
    contents = _CountedContents(counts, counts.filter(is_counted), words, roles)
    every_row = contents.of_one_feature.filter(pl.col("label").is_not_null())
    if roles.weight is not None:
        # A sum is NaN or infinite if a weight is.
        suspects = pl.concat([every_row["least"], every_row["count"].set(every_row["nulls"] > 0, None)])
        checked_weights(suspects, roles.weight)
    classes = contents.counted["label"].unique().sort()
    check_target(classes, roles)
    checked_census(contents.census, roles)
    screen_classes(classes, contents, roles, options)
    left_out = screen_features(contents, roles, options)
    return is_counted & ~counts["feature"].is_in([int(name) for name in left_out])


@dataclass(frozen=True)
class _CountedContents:
    counts: pl.DataFrame
    counted: pl.DataFrame
    """Only those of the labelled rows that have some weight."""
    dtypes: dict[int, pl.Series]
    roles: Roles

    @cached_property
    def of_one_feature(self) -> pl.DataFrame:
        """Counts in which each row of the source occurs once."""
        return self.counts.filter(~pl.col("is_top"), feature=len(self.roles.groups))

    @cached_property
    def census(self) -> Census:
        labelled = self.of_one_feature.filter(pl.col("label").is_not_null())
        is_weighted = self.roles.weight is not None
        return Census(
            rows=int(labelled["rows"].sum()),
            unlabelled=len(self.of_one_feature) - len(labelled),
            weight=number(labelled["count"].sum()),
            whole_weights=not (is_weighted and labelled["fractions"].sum()),
            least_target=0.0,
            most_target=0.0,
            known={name: int(values["rows"].sum()) for name, values in self._values.items()},
            words={name: len(values) for name, values in self._values.items()},
        )

    @cached_property
    def _values(self) -> dict[str, pl.DataFrame]:
        """For each feature, its values with their rows and weight."""
        values = (
            self.counted.drop_nulls("value").group_by("feature", "value").agg(pl.col("rows", "count").sum())
        )
        found = values.partition_by("feature", as_dict=True)
        return {str(index): found.get((index,), values.clear()) for index in range(len(self.roles.features))}

    def _spelt(self, name: str, codes: pl.Series) -> pl.Series:
        empty = self.dtypes[int(name)]
        return codes.cast(empty.to_physical().dtype).cat.to(empty.dtype).cast(pl.String)

    def words(self, names: Sequence[str], most: int) -> list[pl.Series]:
        return [some_words(self._spelt(name, self._values[name]["value"]), most) for name in names]

    def rows_with(self, name: str, words: Sequence[str]) -> Counter[str]:
        if name == TARGET:
            found = self.of_one_feature.group_by(value="label").agg(_ROWS.sum())
        else:
            found = self._values[name].with_columns(self._spelt(name, self._values[name]["value"]))
        return Counter(dict(found.filter(_VALUE.is_in(words)).select("value", "rows").iter_rows()))

    def known(self, name: str) -> int:
        return self.census.known[name]

    def known_weight(self, name: str) -> float:
        return number(self._values[name]["count"].sum())

    def distinct(self, name: str) -> int:
        return self.census.words[name]

    def is_whole(self, name: str) -> bool:
        raise AssertionError("numbers are nominal only where the caller says so, and are then not screened")

    def top(self) -> dict[str, str]:
        cells = self.counts.filter("is_top").drop_nulls("value").iter_slices(1)
        named = {cell["feature"].item(): cell["value"] for cell in cells}
        return {
            str(i): self._spelt(str(i), code).item() if i in self.dtypes else "" for i, code in named.items()
        }
