"""The printed tree, and the rules."""

import math
import re

import polars as pl
import pytest

import polars_id3 as id3
from polars_id3.export.figures import percent
from tests.tables import PRESETS, needs_reference, random_table, reference_table, textbook
from tests.test_sql import strangers

RARE = pl.DataFrame({"x": [0] * 76 + [1] * 24, "y": ["well"] * 98 + ["ill"] * 2})


def test_text():
    tree = pl.DataFrame({"x": [1, 2, 3, 3, 3, 4], "y": ["p", "q", "p", "p", "q", None]}).id3.fit("y")
    assert str(tree).splitlines() == [
        "id3 tree for y: 3 leaves, depth 2, 5 rows (1 with a null target left out)",
        "x <= 1: p (1)",
        "x > 1",
        "|   x <= 2: q (1)",
        "|   x > 2: p (3/1)",
    ]
    assert tree.to_text(max_depth=1).endswith("x > 1: p (4/2) ...")
    assert tree.to_text(max_depth=0).endswith("\nall rows: p (5/2) ...")


@pytest.mark.parametrize(
    ("means", "texts"),
    [
        ([156493.6, 20.0], ["156494", "20"]),
        ([1e9 + 0.25, 1e9 + 0.5], ["1000000000.25", "1000000000.5"]),
        ([1.23456789e20, -1.23456789e-9], ["1.2346e+20", "-1.2346e-09"]),
        ([99999.97, 0.1 + 0.2], ["100000", "0.3"]),
    ],
)
def test_a_mean_has_no_false_digits(means, texts):
    tree = pl.DataFrame({"x": [0, 1], "y": means}).id3.fit("y", task="regression")
    assert re.findall(r": (\S+) \(1\)", str(tree)) == texts


def test_a_large_weight_keeps_its_digits_and_its_errors():
    frame = pl.DataFrame({"x": [0, 0], "y": list("pq"), "w": [1234567890123, 1]})
    title, line = str(frame.id3.fit("y", weight="w")).splitlines()
    assert title.endswith(" 1,234,567,890,124 rows")
    assert line == "all rows: p (1234567890124/1)"


def test_only_a_pure_node_reads_as_0_or_100_percent():
    shares = [0, 1e-7, 0.00023, 0.02, 0.643, 0.9896, 0.996, 0.99996, 1 - 1e-7, 1]
    assert " ".join(map(percent, shares)) == "0% <0.001% 0.023% 2% 64% 99% 99.6% 99.996% >99.999% 100%"


@pytest.mark.parametrize("algorithm", ["id3", "cart"])
def test_print_shows_the_heaviest_hundred_lines(algorithm):
    tree = random_table(5, 900, nominal=3, values=11).id3.fit("y", algorithm=algorithm)
    whole, (_, *lines, last) = tree.to_text().splitlines(), str(tree).splitlines()
    assert len(whole) == len(tree.nodes) > 400
    assert 95 <= len(lines) <= 100 and "to_text()" in last
    branches = [line for line in lines if not re.match(r"[| ]*\.\.\.", line)]
    remaining = iter(line.split(":")[0] for line in whole)
    assert all(line.split(":")[0] in remaining for line in branches)
    assert f"... {len(whole) - 1 - len(branches):,} of {len(whole) - 1:,} branches" in last
    weights = [
        int(found[1] or found[2])
        for line in lines
        if (found := re.search(r"\((\d+)[/)]|(\d+) rows?\)", line))
    ]
    assert sum(weights) == 900
    assert max(int(weight) for weight in re.findall(r"\((\d+)\S* \.\.\.", str(tree))) < 45


def test_print_marks_the_branches_that_it_cuts():
    values = [f"v{value:03}" for value in range(300) for _ in range(9 if value >= 250 else 3)]
    tree = pl.DataFrame({"x": values, "y": [value < "v100" for value in values]}).id3.fit("y")
    assert all(f"x = v{value}:" in str(tree) for value in range(250, 300))
    assert str(tree).splitlines()[-2] == "... 203 more branches (203 leaves, 609 rows)"


def test_an_overgrown_tree_names_auto():
    noisy = pl.select(x=pl.int_range(100)).with_columns(y=(pl.col("x") > 49) ^ (pl.col("x") % 5 == 2))
    title = str(noisy.id3.fit("y")).splitlines()[0]
    assert title.endswith('; unpruned, and 20 leaves hold one row: algorithm="auto" may predict better')
    others = [noisy.id3.fit("y", algorithm="c45"), noisy.id3.fit("y", max_depth=2)]
    others.append(textbook("watermelon2a").id3.fit("好瓜"))
    assert not any("auto" in str(tree) for tree in others)


@pytest.mark.parametrize("options", [{"class_weight": "balanced"}, {"costs": {"ill": 49}}])
def test_real_rows_are_reported_whatever_is_believed(options):
    tree = RARE.id3.fit("y", **options)
    rule = tree.rules(positive="ill").row(1, named=True)
    assert (rule["prediction"], rule["support"], rule["coverage"]) == ("ill", 24, 0.24)
    assert (rule["confidence"], rule["rate"], rule["lift"]) == pytest.approx((2 / 24, 2 / 24, 100 / 24))
    assert rule["probability"] == pytest.approx(98 / 120 if "class_weight" in options else 2 / 24)
    assert str(tree).splitlines()[::2] == [
        "id3 tree for y: 2 leaves, depth 1, 100 rows",
        "x > 0: ill (24/22)",
    ]


@needs_reference
def test_balanced_rules_count_real_patients():
    frame = reference_table("hypothyroid")
    tree = frame.id3.fit("class", algorithm="cart", max_leaves=6, class_weight="balanced")
    right = (pl.col("class") == tree.predict_expr()).mean()
    counted = frame.group_by(tree.node_expr()).agg(pl.len(), right=right).sort("node_id")
    assert tree.rules()["support"].to_list() == counted["len"].to_list()
    assert tree.rules()["confidence"].to_list() == pytest.approx(counted["right"].to_list())
    assert (24, 0.08) in tree.rules().select("support", pl.col("confidence").round(2)).rows()


def test_importances_under_class_weight_are_scikit_learns():
    from sklearn.tree import DecisionTreeClassifier

    frame = random_table(2, 400, nominal=0, ordered=3)
    options = {"max_depth": 3, "class_weight": {"c0": 7, "c1": 1, "c2": 2}}
    ours = frame.id3.fit("y", algorithm="cart", **options).importances().sort("feature")["importance"]
    theirs = DecisionTreeClassifier(random_state=0, **options).fit(
        frame.drop("y").to_numpy(), frame["y"].to_list()
    )
    assert ours.to_list() == pytest.approx(theirs.feature_importances_)


def test_a_regressions_rules_give_the_spread():
    frame = random_table(1, classes=0)
    tree = frame.id3.fit("y", task="regression", max_depth=2)
    spreads = frame.group_by(tree.node_expr()).agg(pl.col("y").std(ddof=0)).sort("node_id")["y"]
    assert tree.rules()["std"].to_list() == pytest.approx(spreads.to_list())
    with pytest.raises(id3.ID3Error, match="regression"):
        tree.rules(positive=1)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_nodes_without_rows(classes):
    frame = random_table(1, classes=classes)
    tree = frame.id3.fit("y", task="classification" if classes else "regression", max_depth=2)
    tree = tree.update(frame.head(2), decay=0)
    empty = tree.rules().filter(support=0)
    assert len(empty) and empty["confidence" if classes else "std"].is_null().all()
    assert "(0)" in str(tree)
    for picture in (tree.to_dot(), tree.to_mermaid(), tree.to_html()):
        assert "0 rows" in picture and not re.search(r"\b(nan|inf|None)\b", picture)


def test_an_ordinal_feature_reads_as_a_bound():
    sizes = pl.Series(["low", "mid", "high", "top"] * 2, dtype=pl.Enum(["low", "mid", "high", "top"]))
    tree = pl.DataFrame({"x": sizes, "y": list("pqqr") * 2}).id3.fit("y", ordinal="x")
    assert sorted(tree.rules()["rule"]) == ['"low" < x <= "high"', 'x <= "low"', 'x > "high"']
    assert 'x <= "low": p (2)' in str(tree)
    assert "&lt;= &quot;low&quot;" in tree.to_dot()
    assert "IN ('mid', 'high', 'top')" in tree.to_sql()


def test_a_long_list_reads_as_what_it_leaves_out():
    values = [*"abcdefghijklmnopqrstuvwx", None, "y", "<unseen>"]
    tree = pl.DataFrame({"x": values * 3, "t": ([0] * 25 + [1] * 2) * 3}).id3.fit("t", algorithm="cart")
    assert set(tree.rules()["rule"]) == {'x in {"<unseen>", y}', 'x not in {"<unseen>", y, <unseen>} or null'}


def holds(condition, row, named):
    """Read a condition as a person would. `named` has the values that the tree lists, by feature."""
    if condition.endswith(" or null"):
        is_null = row[re.search(r"[nx]\d", condition)[0]] is None
        return is_null or holds(condition.removesuffix(" or null"), row, named)
    if found := re.fullmatch(r"(\w+) is (not )?null", condition):
        return (row[found[1]] is None) != bool(found[2])
    if found := re.fullmatch(r"(n\d) not in \{(.*)<unseen>\}", condition):
        return row[found[1]] in named[found[1]] - set(found[2].split(", "))
    if found := re.fullmatch(r"(n\d) (?:=|in) \{?(.*?)\}?", condition):
        return row[found[1]] in found[2].split(", ")
    low, name, operator, bound = re.fullmatch(r"(?:(\S+) < )?(x\d) (<=|>) (\S+)", condition).groups()
    low, high = (bound, math.inf) if operator == ">" else (low or -math.inf, bound)
    return row[name] is not None and float(low) < row[name] <= float(high)


@pytest.mark.parametrize(
    ("algorithm", "seed", "values"),
    [*((each, seed, 5) for each in PRESETS for seed in range(3)), ("cart", 5, 30)],
)
def test_each_rule_selects_its_leafs_rows(algorithm, seed, values):
    frame = random_table(seed, 150, nulls=0.1 * (seed % 5), values=values)
    tree = frame.id3.fit("y", algorithm=algorithm)
    rows = strangers(frame, seed).fill_nan(None).id3.explain(tree).to_dicts()
    listed = tree.nodes.group_by(pl.col("feature").gather("parent_id")).agg("values")
    named = {name: {value for each in lists for value in each or []} for name, lists in listed.rows()}
    for rule in tree.rules().to_dicts():
        selected = [row for row in rows if all(holds(each, row, named) for each in rule["conditions"])]
        assert selected == [row for row in rows if row["node_id"] == rule["node_id"]]
        assert {row["rule"] for row in selected} <= {rule["rule"]}
        assert len({re.search(r"[nx]\d", c)[0] for c in rule["conditions"]}) == len(rule["conditions"])
    assert tree.rules()["support"].sum() == pytest.approx(len(frame))
    assert tree.rules()["rule"].str.contains("not in").any() == (values > 5)
