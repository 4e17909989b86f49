"""Five-fold scores on the public tables' own folds, over three seeds, beside the peers' recorded figures."""

import json
from statistics import mean

import polars as pl

import polars_id3 as id3
from tests.benchmarks.measuring import header, row

SEEDS = 3
PEERS = {
    "classification": {"j48": "J48", "sklearn_ccp": "scikit-learn, tuned", "ydf_cart": "YDF CART"},
    "more": {"j48": "J48", "sklearn_ccp": "scikit-learn, tuned", "c50py": "c50py"},
}


def scores(frame, seeds, **options):
    """Means over the folds' rows, and then over the seeds."""
    found = pl.concat(
        id3.cross_validate(frame, "class", folds="fold", seed=seed, **options) for seed in seeds
    )
    weight = pl.col("n_samples") / pl.col("n_samples").sum()
    return found.select((pl.exclude("fold", "n_leaves") * weight).sum(), pl.col("n_leaves").mean()).row(
        0, named=True
    )


def sized(accuracy, leaves):
    return f"{accuracy:.1%} ({leaves:,.0f})"


def table(title, columns, rows, cell):
    """Each row is a name and its figures, each a tuple. A column with a gap has no mean."""
    print()
    header(title, *columns)
    kept = []
    for name, figures in rows:
        row(name, *("" if each is None else cell(*each) for each in figures))
        kept.append(figures)
    means = [
        None if None in column else map(mean, zip(*column, strict=True)) for column in zip(*kept, strict=True)
    ]
    row("**Mean**", *("" if each is None else f"**{cell(*each)}**" for each in means))


def run(folder, is_wanted, seed, data):
    seeds = range(seed, seed + SEEDS)
    recorded = {"classification": data / "reference.json", "more": data / "more" / "reference.json"}
    recorded = {kind: json.loads(path.read_text())["sets"] for kind, path in recorded.items()}

    def read(kind, name):
        return pl.read_parquet(data / kind / f"{name}.parquet")

    def ours(kind, name, seeds, **options):
        found = scores(read(kind, name), seeds, **options)
        return found["accuracy"], found["n_leaves"]

    def theirs(kind, name, peer):
        figures = recorded[kind][name].get(peer)
        return figures and (figures["cv_accuracy"], figures["cv_mean_leaves"])

    for kind, peers in PEERS.items():
        if is_wanted(f"{kind}, any size"):
            rows = (
                (
                    name,
                    [
                        ours(kind, name, seeds, algorithm="auto"),
                        ours(kind, name, [0], algorithm="c45"),
                        *(theirs(kind, name, peer) for peer in peers),
                    ],
                )
                for name in recorded[kind]
            )
            table("Table", ["`auto`", "`c45`", *peers.values()], rows, sized)
        if is_wanted(f"{kind}, depth 3"):
            rows = (
                (
                    name,
                    [
                        ours(kind, name, seeds, algorithm="auto", max_depth=3),
                        ours(kind, name, [0], algorithm="cart", max_depth=3, lookahead=8),
                        ours(kind, name, [0], algorithm="cart", max_depth=3),
                        theirs(kind, name, "optimal_depth3"),
                    ],
                )
                for name in recorded[kind]
            )
            table("Depth 3", ["`auto`", "`cart`, `lookahead=8`", "`cart`", "Optimal solvers"], rows, sized)
    if is_wanted("log loss"):
        ways = [{"algorithm": "auto"}, {"scoring": "log_loss"}, {"algorithm": "cart", "scoring": "log_loss"}]
        rows = (
            (
                name,
                [
                    *((scores(read("more", name), seeds, **way)["log_loss"],) for way in ways),
                    *((each["log_loss"][peer],) for peer in ("imodels_shrinkage", "sklearn_log_loss")),
                ],
            )
            for name, each in recorded["more"].items()
            if each["log_loss"].get("imodels_shrinkage")
        )
        columns = ["`auto`", '`scoring="log_loss"`', "The same, `cart`", "imodels", "scikit-learn, tuned"]
        table("Log loss", columns, rows, "{:.3f}".format)
    if is_wanted("noise"):
        rows = ((name, _without_and_with_noise(read("more", name), seeds)) for name in recorded["more"])
        table("Noise", ["`auto`", "With a random 300-value column"], rows, sized)
    if is_wanted("regression"):
        rows = (
            (name, _regression(read("regression", name), seeds)) for name in ("abalone", "california-housing")
        )
        table("R²", ["`auto`", "scikit-learn, tuned"], rows, lambda r2, leaves: f"{r2:.3f} ({leaves:,.0f})")


def _without_and_with_noise(frame, seeds):
    noisy = frame.with_columns(code=pl.format("k{}", pl.int_range(pl.len()).hash(1) % 300))
    # Naming the features keeps the column even where it would be left out as an identifier.
    found = (
        scores(each, seeds[:1], algorithm="auto", features=each.drop("class", "fold").columns)
        for each in (frame, noisy)
    )
    return [(each["accuracy"], each["n_leaves"]) for each in found]


def _regression(frame, seeds):
    from sklearn.model_selection import GridSearchCV, KFold
    from sklearn.tree import DecisionTreeRegressor

    ours = scores(frame, seeds, algorithm="auto", task="regression")
    X, y = frame.drop("class", "fold").to_dummies(pl.selectors.string()).to_numpy(), frame["class"].to_numpy()
    grid = {"min_samples_leaf": [1, 5, 10, 20, 40], "max_leaf_nodes": [16, 32, 64, 128, 256, 512, 1024]}
    peer = []
    for fold in range(5):
        held = (frame["fold"] == fold).to_numpy()
        search = GridSearchCV(
            DecisionTreeRegressor(random_state=0), grid, cv=KFold(3, shuffle=True, random_state=0)
        )
        best = search.fit(X[~held], y[~held]).best_estimator_
        peer.append((best.score(X[held], y[held]), best.get_n_leaves()))
    return [(ours["r2"], ours["n_leaves"]), tuple(map(mean, zip(*peer, strict=True)))]
