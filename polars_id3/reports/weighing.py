"""Whether a report's weights are frequencies or importances, which decides how much evidence they are."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from polars_id3.model.examples import Examples
from polars_id3.vectors import number


class Weighing:
    """Unless told, weights are frequencies if all of them are whole, which is known after the last batch."""

    def __init__(self, weight_kind: str | None) -> None:
        self.may_be_importance = weight_kind != "frequency"
        self.is_importance = weight_kind == "importance"
        self._rows, self._total = 0, 0.0

    @property
    def mean_weight(self) -> float:
        return self._total / self._rows if self._rows else 1.0

    def watching(self, examples: Iterable[Examples]) -> Iterator[Examples]:
        for batch in examples:
            if self.may_be_importance and not self.is_importance:
                self.is_importance = not (batch.weight == batch.weight.floor()).all()
            self._rows, self._total = self._rows + len(batch.weight), self._total + number(batch.weight.sum())
            yield batch
