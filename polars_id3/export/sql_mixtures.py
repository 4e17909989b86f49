"""SQL for the rows whose nulls go down every branch of a split, each part by its share."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from polars_id3.export.sql_plan import Plan, is_settled
from polars_id3.model.costs import merits
from polars_id3.model.shape import under

_MOST_DEPTH = {"sqlite": 40, "spark": 80}
_DEPTH_ELSEWHERE = 200
_TERMS_IN_A_ROW = 32
_BEST_RECORD = {"duckdb": ("ROW", "(GREATEST({}))[3]"), "spark": ("STRUCT", "GREATEST({}).col3")}
"""These engines would work out the subject of `CASE subject WHEN` again for each class."""


class Mixtures:
    """A mixture starts at each split that shares out its nulls and has no such split above it."""

    def __init__(self, plan: Plan, is_needed: pl.Series) -> None:
        self.plan, self.spell = plan, plan.sql.spell
        table = plan.sql.table
        nodes = table.nodes
        is_shared = nodes["node_id"].is_in(table.branches.drop_nulls("share")["parent_id"].implode())
        is_start = is_shared & ~under(nodes, is_shared) & is_needed
        self._is_within = is_start | under(nodes, is_start)
        self.starts: list[int] = is_start.arg_true().to_list()
        self._is_shared, self._shares = is_shared.to_list(), nodes["share"].to_list()
        self._features = nodes["feature"].to_list()
        self._is_null = {feature.name: plan.sql.is_null(feature) for feature in table.tested_features}
        most = _MOST_DEPTH.get(self.spell.dialect, _DEPTH_ELSEWHERE)
        if (nodes["depth"].filter(self._is_within) > most).any():
            raise self.spell.refusal(
                f"with fractional missing values it can be at most {most} levels deep; prune it first"
            )

    def has_nulls(self, start: int) -> str:
        """Whether a row could be shared out at or below a node."""
        names: dict[str, None] = {}
        waiting = [start]
        while waiting:
            node = waiting.pop()
            waiting += self.plan.children[node]
            if self._is_shared[node]:
                names[self._features[node]] = None
        return _joined([self._is_null[name] for name in names], "OR")

    def means(self, values: pl.Series) -> list[str]:
        """For each start, the mean of a node value over the places where a row's parts end."""
        nodes, value = self.plan.sql.table.nodes, values.to_list()
        is_fixed = is_settled(nodes, values)
        text: dict[int, str] = {}
        for node in (self._is_within & ~is_fixed).arg_true().reverse():
            terms = []
            # The deepest term goes first, where it costs a parser's stack the least.
            for child in reversed(self.plan.children[node]):
                if child in text:
                    terms.append(self._scaled(node, child, text.pop(child)))
                elif value[child]:
                    terms.append(self._part(node, child, value[child]))
            if value[node] and self._may_stop(node):
                terms.append(
                    self._as_double(f"WHEN {self._goes_on(node)} THEN 0 ELSE {self._number(value[node])}")
                )
            text[node] = _joined(terms or ["0"], "+")
        self.plan.check_length(sum(map(len, text.values())))
        return [f"({text.get(start) or self._number(value[start])})" for start in self.starts]

    def decisions(self) -> list[str]:
        """For each start, the class of least expected cost under a row's mixed probabilities."""
        table = self.plan.sql.table
        classes = self.spell.results(table.header.classes).to_list()
        merit = merits(table.header.costs, table.probabilities)
        merit = merit / (merit.arr.max().max() or 1.0)
        if len(classes) == 2:
            leads = self.means(merit.arr.get(1) - merit.arr.get(0))
            return [f"CASE WHEN {lead} > 1e-12 THEN {classes[1]} ELSE {classes[0]} END" for lead in leads]
        scores, length = [], 0
        for index in range(len(classes)):
            # Rounded, so that the first class wins a tie however the sums were ordered.
            scores.append([f"ROUND({mean} * 1e11)" for mean in self.means(merit.arr.get(index))])
            length += sum(map(len, scores[-1]))
            self.plan.check_length(length)
        return [self._best(classes, each) for each in zip(*scores, strict=True)]

    def _best(self, classes: list[str], scores: Sequence[str]) -> str:
        if self.spell.dialect in _BEST_RECORD:
            record, template = _BEST_RECORD[self.spell.dialect]
            ranked = enumerate(zip(scores, classes, strict=True))
            records = (f"{record}({score}, {-place}, {name})" for place, (score, name) in ranked)
            return template.format(",\n".join(records))
        greatest, function = scores, "MAX" if self.spell.dialect == "sqlite" else "GREATEST"
        while len(greatest) > 1:
            greatest = [f"{function}({', '.join(group)}, 0)" for group in _groups(greatest)]
        whens = "".join(f"\nWHEN {score} THEN {name}" for score, name in zip(scores, classes, strict=True))
        return f"CASE {greatest[0]}{whens}\nEND"

    def _scaled(self, node: int, child: int, mean: str) -> str:
        """The mean under a child, times the part of a row that goes there."""
        if self.spell.dialect == "sqlite":  # its parser has no room for a CASE at each level
            return f"({mean}) * {self._part(node, child, 1.0)}"
        # The guard skips subtrees that the row can't reach, and keeps Spark's generated code compilable.
        if not self._is_shared[node]:
            return f"CASE WHEN {self.plan.condition[child]} THEN {mean} ELSE 0 END"
        is_null = self._is_null[self._features[node]]
        share = self._as_double(f"WHEN {is_null} THEN {self._number(self._shares[child])} ELSE 1")
        return f"CASE WHEN {is_null} OR {self.plan.condition[child]} THEN {mean} ELSE 0 END * {share}"

    def _part(self, node: int, child: int, scale: float) -> str:
        """The part of a row at a node that goes on to one child, times a number."""
        whole = f"WHEN {self.plan.condition[child]} THEN {self._number(scale)} ELSE 0"
        if not self._is_shared[node]:
            return self._as_double(whole)
        share = self._number(scale * self._shares[child])
        return self._as_double(f"WHEN {self._is_null[self._features[node]]} THEN {share} {whole}")

    def _may_stop(self, node: int) -> bool:
        feature = self.plan.sql.table.header.feature_named[self._features[node]]
        return feature.is_matched_by_value or not self._is_shared[node]

    def _goes_on(self, node: int) -> str:
        ways = [self._is_null[self._features[node]]] if self._is_shared[node] else []
        return _joined([*ways, *(self.plan.condition[child] for child in self.plan.children[node])], "OR")

    def _as_double(self, branches: str) -> str:
        return f"CAST(CASE {branches} END AS {self.spell.double})"

    def _number(self, value: float) -> str:
        # SQLite's exact spelling is long, and a sum's last bit is not exact anyway.
        return repr(value) if self.spell.dialect == "sqlite" else self.spell.number(value)


def _joined(terms: Sequence[str], operator: str) -> str:
    """Terms joined by an operator. A long chain is bracketed, since it would be parsed into a deep tree."""
    while len(terms) > _TERMS_IN_A_ROW:
        terms = [f"({f' {operator} '.join(group)})" for group in _groups(terms)]
    return f" {operator} ".join(terms)


def _groups(terms: Sequence[str]) -> list[Sequence[str]]:
    return [terms[start : start + _TERMS_IN_A_ROW] for start in range(0, len(terms), _TERMS_IN_A_ROW)]
