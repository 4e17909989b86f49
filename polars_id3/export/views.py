"""The methods of a tree that show it or export it."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import polars as pl

from polars_id3.errors import check_number
from polars_id3.export import dot, mermaid, page, rules, sql, text
from polars_id3.export.sketch import sketch
from polars_id3.model.table import NodeTable

_NODES_IN_A_DRAWING = 60
_NODES_IN_A_PAGE = 3000
_NODES_IN_A_NOTEBOOK = 500


class TreeViews:
    _table: NodeTable

    def importances(self) -> pl.DataFrame:
        """Each `feature`'s share of all gain (`importance`) and its number of `splits`, best first."""
        return rules.importances(self._table)

    def rules(self) -> pl.DataFrame:
        """A row for each leaf: `rule`, `conditions`, `prediction`, `support`, `coverage`, `confidence`.

        Examples
        --------
        >>> frame = pl.DataFrame({"age": [20, 40, 50], "y": ["a", "b", "a"]})
        >>> frame.id3.fit(target="y").rules()["rule"].to_list()
        ['age <= 30', '30 < age <= 45', 'age > 45']
        """
        return rules.rules(self._table)

    def to_text(self, *, max_depth: int | None = None) -> str:
        """The indented text that `print` shows, down to a depth."""
        check_number("max_depth", max_depth, 0, whole=True)
        return text.to_text(self._table, max_depth)

    def to_dict(self) -> Any:
        """The textbook's `{feature: {value: subtree or class}}`. A single leaf gives just its class."""
        return text.to_dict(self._table)

    def to_sql(self, dialect: str = "duckdb") -> str:
        """One SQL expression that gives the prediction, or an error if the dialect can't express it.

        Parameters
        ----------
        dialect
            `"duckdb"`, `"sqlite"`, `"postgres"`, `"spark"`, `"bigquery"` or `"snowflake"`.

        Examples
        --------
        >>> frame = pl.DataFrame({"sky": ["sun", "sun", "rain"], "play": ["yes", "yes", "no"]})
        >>> print(frame.id3.fit(target="play").to_sql())
        CASE
          WHEN "sky" = 'rain' THEN 'no'
          WHEN "sky" = 'sun' THEN 'yes'
          ELSE 'yes'
        END
        """
        return sql.to_sql(self._table, dialect)

    def to_dot(self, *, max_depth: int | None = None, max_branches: int | None = 12) -> str:
        """The tree for Graphviz. What is cut off is marked.

        Parameters
        ----------
        max_depth
            The deepest level to show. By default, as many as can be read.
        max_branches
            The most branches to show under a node, the heaviest first; None for all.
        """
        return dot.to_dot(sketch(self._table, max_depth, max_branches, _NODES_IN_A_DRAWING))

    def to_mermaid(self, *, max_depth: int | None = None, max_branches: int | None = 12) -> str:
        """The tree as a Mermaid flowchart, cut as by `to_dot`."""
        return mermaid.to_mermaid(sketch(self._table, max_depth, max_branches, _NODES_IN_A_DRAWING))

    def to_html(self, *, max_depth: int | None = None, max_branches: int | None = 50) -> str:
        """One self-contained page with collapsible branches, cut as by `to_dot`."""
        return page.to_html(sketch(self._table, max_depth, max_branches, _NODES_IN_A_PAGE))

    def plot(
        self, path: str | os.PathLike[str], *, max_depth: int | None = None, max_branches: int | None = 12
    ) -> Path:
        """Draw the tree to an `.svg`, `.png` or `.pdf` file through Graphviz, cut as by `to_dot`."""
        return dot.plot(sketch(self._table, max_depth, max_branches, _NODES_IN_A_DRAWING), path)

    def _repr_html_(self) -> str:
        return page.to_fragment(sketch(self._table, None, 20, _NODES_IN_A_NOTEBOOK))

    def __str__(self) -> str:
        return self.to_text()

    def __repr__(self) -> str:
        return f"<{text.summary(self._table)}>"
