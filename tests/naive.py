"""Row-by-row answers that share no code with the library. A row is a dict, and y is its target."""

import itertools
import math
from collections import Counter, defaultdict

TIE = 1e-9


def entropy(counts):
    total = sum(counts)
    return -sum(count / total * math.log2(count / total) for count in counts if count)


def weight(rows):
    return sum(row.get("w", 1) for row in rows)


def class_counts(rows):
    counts = Counter()
    for row in rows:
        counts[row["y"]] += row.get("w", 1)
    return counts


def impurity(rows, criterion):
    total = weight(rows)
    if criterion == "variance":
        mean = sum(row["y"] * row.get("w", 1) for row in rows) / total
        return sum((row["y"] - mean) ** 2 * row.get("w", 1) for row in rows) / total
    counts = class_counts(rows).values()
    return 1 - sum((count / total) ** 2 for count in counts) if criterion == "gini" else entropy(counts)


def gain(rows, groups, criterion):
    """Rows that are in no group are unknown, and dilute the gain."""
    known = [row for group in groups for row in group]
    after = sum(weight(group) * impurity(group, criterion) for group in groups)
    return (weight(known) * impurity(known, criterion) - after) / weight(rows)


def by_value(rows, feature):
    groups = defaultdict(list)
    for row in rows:
        groups[row[feature]].append(row)
    return groups


def id3(rows, features):
    """The textbook's recursion on nominal features, with null as a value."""
    counts = class_counts(rows)
    gains = {
        feature: gain(rows, list(groups.values()), "gain")
        for feature in features
        if len(groups := by_value(rows, feature)) > 1
    }
    if len(counts) == 1 or not gains:
        return min(counts, key=lambda label: (-counts[label], label))
    best = next(feature for feature, value in gains.items() if value >= max(gains.values()) - TIE)
    return {best: {value: id3(group, features) for value, group in by_value(rows, best).items()}}


def divisions(rows, feature, nominal_split, missing):
    """Every way in which a feature may divide the rows, with whether it is at a threshold."""
    groups = by_value(rows, feature)
    nulls = groups.pop(None, [])
    values = sorted(groups)

    def rows_of(chosen):
        return [row for value in chosen for row in groups[value]]

    is_ordered = feature.startswith("x")
    if is_ordered:
        ways = [[rows_of(values[:at]), rows_of(values[at:])] for at in range(1, len(values))]
    elif nominal_split == "subset":
        subsets = (s for size in range(1, len(values)) for s in itertools.combinations(values[1:], size))
        ways = [[rows_of(subset), rows_of(set(values) - set(subset))] for subset in subsets]
    else:
        ways = [list(groups.values())] if len(values) > 1 else []
    for way in ways:
        if not nulls or missing == "fractional":
            yield way, is_ordered
        elif missing == "branch":
            yield [*way, nulls], is_ordered
        else:
            for at in range(len(way)):
                yield [*way[:at], way[at] + nulls, *way[at + 1 :]], is_ordered
    is_binary = is_ordered or nominal_split == "subset"
    if nulls and values and missing != "fractional" and (is_binary or len(values) == 1):
        yield [rows_of(values), nulls], False


def best_gain(rows, features, criterion, nominal_split, missing, min_leaf=0):
    gains = [
        gain(rows, way, criterion)
        for feature in features
        for way, _ in divisions(rows, feature, nominal_split, missing)
        if min(map(weight, way)) >= min_leaf - TIE
    ]
    return max(gains, default=None)


def takes(node, value):
    """Whether a row of the node table admits a value."""
    if value is None:
        return node["takes_null"]
    match node["operator"]:
        case "in":
            return value in node["values"]
        case "<=":
            return value <= float(node["threshold"])
        case ">":
            return value > float(node["threshold"])
    return node["operator"] == "not null"


def families(tree):
    nodes = tree.nodes.to_dicts()
    children = defaultdict(list)
    for node in nodes[1:]:
        children[node["parent_id"]].append(node)
    return nodes, children


def visit(tree, rows):
    """Each node with its rows, and their known part in each of its children."""
    nodes, children = families(tree)
    reached = {0: rows}
    for node in nodes:
        here, feature = reached[node["node_id"]], node["feature"]
        groups = [[row for row in here if takes(child, row[feature])] for child in children[node["node_id"]]]
        yield node, here, groups
        for child, group in zip(children[node["node_id"]], groups, strict=True):
            share = weight(group) / sum(map(weight, groups))
            is_fractional = tree.settings["missing"] == "fractional"
            unknown = [row for row in here if row[feature] is None and is_fractional]
            reached[child["node_id"]] = group + [row | {"w": row.get("w", 1) * share} for row in unknown]


def distributions(tree, rows):
    """Each row's class shares, or its predicted quantity in a list of one."""
    nodes, children = families(tree)

    def descend(node, row):
        below = children[node["node_id"]]
        if below and row[node["feature"]] is None and tree.settings["missing"] == "fractional":
            parts = [[share * c["n_samples"] / node["n_samples"] for share in descend(c, row)] for c in below]
            return [sum(column) for column in zip(*parts, strict=True)]
        for child in below:
            if takes(child, row[node["feature"]]):
                return descend(child, row)
        counts = node["class_counts"]
        return [count / sum(counts) for count in counts] if counts else [node["prediction"]]

    return [descend(nodes[0], row) for row in rows]
