"""What each option adds to a fit, and the jobs of many roots beside a loop over scikit-learn's tree."""

import polars as pl

import polars_id3 as id3
from tests.benchmarks.contenders import encoded
from tests.benchmarks.measuring import best_time, duration, header, row
from tests.benchmarks.tables import made_up, public

CART = {"algorithm": "cart", "max_depth": 8}
SHALLOW = CART | {"max_depth": 3}


def fitting(frame, **options):
    return lambda: id3.fit(frame, "y", **options)


def option_cases(seed):
    """Each gives a plain fit, and the same with an option."""
    frame = made_up("mixed", 2_000_000, seed)
    graded = frame.with_columns(pl.col("f2").cast(pl.Enum(frame["f2"].unique().sort())))
    start = id3.fit(frame[:10_000], "y", algorithm="cart", max_depth=2)
    options = {
        "class_weight": "balanced",
        "costs": {1: 5},
        "positive": 0,
        "smoothing": 20,
        "monotone": {"f1": 1, "f3": 1},
        "start": start,
        "by": "f0",
    }
    for name, value in options.items():
        yield f"2M mixed, `{name}`", fitting(frame, **CART), fitting(frame, **CART, **{name: value})
    yield "2M mixed, `ordinal`", fitting(graded, **CART), fitting(graded, **CART, ordinal="f2")
    yield (
        '2M mixed, `scoring="log_loss"`, against `prune="cv"`',
        fitting(frame, **CART, prune="cv"),
        fitting(frame, **CART, scoring="log_loss"),
    )
    yield (
        "2M mixed to depth 3, `lookahead=8`",
        fitting(frame, **SHALLOW),
        fitting(frame, **SHALLOW, lookahead=8),
    )
    floats = made_up("floats", 300_000, seed)
    yield (
        "300k floats, `c45` against `cart`",
        fitting(floats, algorithm="cart"),
        fitting(floats, algorithm="c45"),
    )


def peer_cases(seed, data):
    """Each gives scikit-learn's way, on numbers that are ready for it, and ours from the frame."""
    from sklearn.model_selection import cross_val_score
    from sklearn.tree import DecisionTreeClassifier

    def folds(frame):
        X, y, _ = encoded(frame)
        X = X.to_numpy()
        return (
            lambda: cross_val_score(DecisionTreeClassifier(), X, y, cv=10),
            lambda: id3.cross_validate(frame, "y", folds=10, algorithm="cart"),
        )

    frame = made_up("mixed", 300_000, seed)
    X, y, _ = encoded(frame)
    groups = list(zip(X.to_numpy(order="c").reshape(1000, 300, -1), y.reshape(1000, 300), strict=True))
    yield (
        "1,000 groups of 300 rows, depth 4",
        lambda: [DecisionTreeClassifier(max_depth=4).fit(*group) for group in groups],
        fitting(frame.with_columns(g=pl.int_range(300_000) // 300), by="g", algorithm="cart", max_depth=4),
    )
    yield "10 folds of 20,000 x 10 floats", *folds(made_up("floats", 20_000, seed, features=10))
    if data.is_dir():
        yield "10 folds of adult", *folds(public(data, "adult"))


def run(folder, is_wanted, seed, data):
    header("Fit of a DataFrame", "Plain", "With it", "Ratio")
    for name, plain, asked in option_cases(seed):
        if is_wanted(name):
            times = best_time(plain, patience=3), best_time(asked, patience=3)
            row(name, *map(duration, times), f"{times[1] / times[0]:.2f}x")
    print()
    header("CART", "scikit-learn", "polars_id3", "Its time over ours")
    for name, theirs, ours in peer_cases(seed, data):
        if is_wanted(name):
            times = best_time(theirs, patience=3), best_time(ours, patience=3)
            row(name, *map(duration, times), f"{times[0] / times[1]:.2f}x")
    print()
    header('`"auto"`', "Time")
    for name in filter(is_wanted, ["credit-a", "sick", "adult"] if data.is_dir() else []):
        row(name, duration(best_time(fitting(public(data, name), algorithm="auto"), patience=3)))
