"""Our time beside each peer's, from a parquet path to a fitted tree, in one run on the same threads."""

from functools import cache
from statistics import geometric_mean

import polars as pl

from tests.benchmarks import contenders
from tests.benchmarks.measuring import duration, header, measure, row
from tests.benchmarks.tables import made_up, public

KINDS = ["text", "mixed", "floats"]
PUBLIC = ["adult", "connect-4", "letter", "mushroom", "nursery", "flights"]
CART = {"algorithm": "cart", "max_depth": 8}
FITS = [
    ("2M text, ID3 to depth 4", ("text", 2_000_000), {"max_depth": 4}, 4, ["LightGBM"]),
    (
        "2M text, CART to depth 8",
        ("text", 2_000_000),
        CART,
        8,
        ["LightGBM", "XGBoost", "YDF", "scikit-learn"],
    ),
    *(
        (f"2M {kind}, exact CART to depth 8", (kind, 2_000_000), CART, 8, ["LightGBM", "YDF", "scikit-learn"])
        for kind in KINDS[1:]
    ),
    *(
        (f"2M {kind}, {name}", (kind, 2_000_000, name), CART | options, 8, ["LightGBM"])
        for name, options in (("float weights", {"weight": "w"}), ("regression", {"task": "regression"}))
        for kind in KINDS[:2]
    ),
    *(
        (
            f"2M {kind}, the same with max_bins=255",
            (kind, 2_000_000),
            CART | {"max_bins": 255},
            8,
            ["LightGBM", "XGBoost"],
        )
        for kind in KINDS[1:]
    ),
    *(
        (
            f"300k {kind}, {name.upper()} fully grown",
            (kind, 300_000),
            {"algorithm": name},
            None,
            ["YDF", "scikit-learn"],
        )
        for kind in KINDS
        for name in ("id3", "cart")
    ),
    *((f"{name}, ID3 fully grown", (name, None), {}, None, ["scikit-learn"]) for name in PUBLIC),
]


def fastest(measures):
    return min(measures, key=lambda found: found.seconds)


def run(folder, is_wanted, seed, data):
    @cache
    def path(name, rows, variant=""):
        frame = (
            made_up(name, rows, seed, classes=0 if variant == "regression" else 2)
            if rows
            else public(data, name)
        )
        if variant == "float weights":
            frame = frame.with_columns(w=(pl.int_range(rows).hash(seed) % 1000 + 1) / 500)
        frame.write_parquet(file := folder / f"{name}{rows}{variant}.parquet")
        return file

    @cache
    def peer_fit(peer, table, depth):
        fit, with_text, without = contenders.PEERS[peer]
        return fastest(
            measure(fit, path(*table), depth, way) for way in (without if table[0] == "floats" else with_text)
        )

    def report(name, ours, theirs):
        def cell(found, leaves):
            return f"{duration(found.seconds)}, {found.megabytes:.0f} MB" + (
                f", {found.result:,} leaves" * leaves
            )

        peers = [
            f"{peer} **{found.seconds / ours.seconds:.2f}x** ({cell(found, False)})"
            for peer, found in theirs.items()
        ]
        row(name, cell(ours, not name.startswith(("predict", "gains"))), "; ".join(peers))
        return fastest(theirs.values()).seconds / ours.seconds

    header("Work", "polars_id3", "Each peer's time over ours (its time and memory)")
    ratios = {"the public tables but flights": [], "predict, depth 8": [], "predict, fully grown": []}
    for name, table, options, depth, peers in FITS:
        if is_wanted(name) and (table[1] or data.is_dir()):
            ours = measure(contenders.ours, path(*table), options)
            ratio = report(name, ours, {peer: peer_fit(peer, table, depth) for peer in peers})
            ratios["the public tables but flights"] += [] if table[1] or table[0] == "flights" else [ratio]
    for depth, group in ((8, "predict, depth 8"), (None, "predict, fully grown")):
        for kind in filter(lambda kind: is_wanted(f"{group}, 2M {kind}"), KINDS):
            ways = ["codes"] if kind == "floats" else ["codes", "categories"]
            rows = path(kind, 2_000_000)
            theirs = fastest(measure(contenders.scikit_learn_prediction, rows, depth, way) for way in ways)
            ours = measure(contenders.our_prediction, rows, depth)
            ratios[group].append(report(f"{group}, 2M {kind}", ours, {"scikit-learn": theirs}))
    if is_wanted(name := "gains, 2M text"):
        rows = path("text", 2_000_000)
        report(
            name,
            measure(contenders.our_gains, rows),
            {"scikit-learn": measure(contenders.scikit_learn_gains, rows)},
        )
    for group, found in ratios.items():
        if found:
            row(f"Geometric mean of {group}", "", f"scikit-learn **{geometric_mean(found):.2f}x**")
