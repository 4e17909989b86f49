"""The methods of a tree that show it or export it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from polars_id3.errors import check_number
from polars_id3.export import dot, mermaid, page, rules, sql, text
from polars_id3.export.looks import Colors
from polars_id3.export.sketch import DRAWING, NOTEBOOK, PAGE, Branches, sketch
from polars_id3.keywords import methods_with_known_options
from polars_id3.model.table import NodeTable


@methods_with_known_options
class TreeViews:
    _table: NodeTable

    def importances(self) -> pl.DataFrame:
        """Each `feature`'s share of all gain (`importance`) and its number of `splits`, best first."""
        return rules.importances(self._table)

    def rules(self, *, positive: Any = None) -> pl.DataFrame:
        """A row for each leaf: `rule`, `conditions`, `prediction`, `support`, `coverage`, `confidence`.

        `confidence` is the share of the leaf's real rows that its prediction gets right, and null where
        it has none. A regression adds `std`, the target's standard deviation in the leaf.

        Parameters
        ----------
        positive
            The class of interest; by default the tree's. It adds that class's `rate` among the leaf's
            rows, the rate's `lift` over all rows, and the `probability` that the tree gives it.

        Examples
        --------
        >>> frame = pl.DataFrame({"age": [20, 40, 50], "y": ["a", "b", "a"]})
        >>> frame.id3.fit(target="y").rules(positive="b").select("rule", "rate").rows()
        [('age <= 30', 0.0), ('30 < age <= 45', 1.0), ('age > 45', 0.0)]
        """
        return rules.rules(self._table, self._table.header.positive_position(positive))

    def to_text(self, *, max_depth: int | None = None) -> str:
        """The whole tree as indented text, down to a depth. `print` shows its heaviest 100 lines or so."""
        check_number("max_depth", max_depth, 0, whole=True)
        return text.to_text(self._table, max_depth)

    def to_dict(self) -> Any:
        """The textbook's `{feature: {value: subtree or class}}`. A single leaf gives just its class."""
        return text.to_dict(self._table)

    def to_sql(
        self,
        dialect: str = "duckdb",
        *,
        output: sql.Output = "prediction",
        positive: Any = None,
        table: str | Sequence[str] | None = None,
    ) -> str:
        """The tree as one SQL expression, or an error if the dialect can't express it.

        Parameters
        ----------
        dialect
            `"duckdb"`, `"sqlite"`, `"postgres"`, `"spark"`, `"bigquery"` or `"snowflake"`.
        output
            `"prediction"`, `"probability"` or `"node_id"`: what `predict`, `predict_proba` or `node_expr`
            gives. Branches that can't change it are left out.
        positive
            The class whose probability to give; by default the tree's.
        table
            A table's name or alias to put before each column, or its parts: `["sales", "loans"]`.

        Examples
        --------
        >>> frame = pl.DataFrame({"sunny": [True, True, False], "play": ["yes", "yes", "no"]})
        >>> print(frame.id3.fit(target="play").to_sql(table="days"))
        CASE
          WHEN "days"."sunny" = FALSE THEN 'no'
          ELSE 'yes'
        END
        """
        return sql.to_sql(self._table, dialect, output, positive, table)

    def to_dot(
        self,
        *,
        max_depth: int | None = None,
        max_branches: Branches = "auto",
        positive: Any = None,
        title: str | None = None,
        colors: Colors | None = None,
    ) -> str:
        """The tree for Graphviz. Of a large tree it shows the heaviest part, and marks what is cut.

        Parameters
        ----------
        max_depth
            The deepest level to show. By default, heavy nodes are followed deeper than light ones.
        max_branches
            How many of a node's branches to show, the heaviest; None for all. By default, those that fit.
        positive
            The class whose rate every node shows and is shaded by; by default the tree's.
        title
            In place of the tree's summary; `""` for none.
        colors
            `{class: colour}`, or a list in the order of `classes`; for a regression, one colour.
            A colour is like `"#0072B2"` or `"steelblue"`.

        Examples
        --------
        >>> frame = pl.DataFrame({"age": [20, 40, 50], "buys": ["no", "no", "yes"]})
        >>> "33% yes" in frame.id3.fit(target="buys").to_dot(title="Who buys", colors={"yes": "crimson"})
        True
        """
        return dot.to_dot(sketch(self._table, DRAWING, max_depth, max_branches, positive, title, colors))

    def to_mermaid(
        self,
        *,
        max_depth: int | None = None,
        max_branches: Branches = "auto",
        positive: Any = None,
        title: str | None = None,
        colors: Colors | None = None,
    ) -> str:
        """The tree as a Mermaid flowchart, with the options of `to_dot`. It has a title only if given one."""
        drawn = sketch(self._table, DRAWING, max_depth, max_branches, positive, title or "", colors)
        return mermaid.to_mermaid(drawn)

    def to_html(
        self,
        *,
        max_depth: int | None = None,
        max_branches: Branches = "auto",
        positive: Any = None,
        title: str | None = None,
        colors: Colors | None = None,
    ) -> str:
        """One self-contained page with collapsible branches, with the options of `to_dot`."""
        return page.to_html(sketch(self._table, PAGE, max_depth, max_branches, positive, title, colors))

    def plot(
        self,
        path: str | os.PathLike[str],
        *,
        max_depth: int | None = None,
        max_branches: Branches = "auto",
        positive: Any = None,
        title: str | None = None,
        colors: Colors | None = None,
    ) -> Path:
        """Draw the tree to an `.svg`, `.png` or `.pdf` file by Graphviz, with the options of `to_dot`."""
        return dot.plot(sketch(self._table, DRAWING, max_depth, max_branches, positive, title, colors), path)

    def _repr_html_(self) -> str:
        return page.to_fragment(sketch(self._table, NOTEBOOK))

    def __str__(self) -> str:
        return text.to_short_text(self._table)

    def __repr__(self) -> str:
        return f"<{text.summary(self._table)}>"
