"""Each library's ways from a parquet path to a fitted tree. The fastest of a library's ways counts."""

import inspect
import logging

import numpy as np
import polars as pl

THREADS = pl.thread_pool_size()


def encoded(frame, dtype=pl.Float32):
    """Text as codes, by the quickest means that we know, with the number of values of each text column."""
    schema = frame.collect_schema()
    text = [name for name in schema if schema[name] == pl.String]
    codes = [pl.col(name).cast(pl.Categorical(pl.Categories.random())) for name in text]
    numbers = frame.lazy().with_columns(codes).select(pl.all().to_physical().cast(dtype)).collect()
    sizes = {name: int(numbers[name].max()) + 1 for name in text if name != "y"}
    return numbers.drop("y", strict=False), numbers["y"].to_numpy() if "y" in schema else None, sizes


def ours(path, options):
    import polars_id3

    return lambda: polars_id3.fit(pl.scan_parquet(path), "y", **options).n_leaves


def lightgbm(path, depth, way):
    import lightgbm

    def fit():
        X, y, sizes = encoded(pl.scan_parquet(path))
        X, weight = X.drop("w", strict=False), X["w"].to_numpy() if "w" in X else None
        data = X.to_arrow() if way == "arrow" else X.to_numpy(order=way)
        table = lightgbm.Dataset(
            data, y, weight=weight, categorical_feature=[X.columns.index(name) for name in sizes]
        )
        objective = "regression" if pl.read_parquet_schema(path)["y"].is_float() else "binary"
        settings = {
            "objective": objective,
            "max_depth": depth,
            "num_leaves": 2**depth,
            "num_threads": THREADS,
        }
        # Choosing the layout saves LightGBM its own trial of both.
        model = lightgbm.train(settings | {"verbose": -1, "force_col_wise": True}, table, num_boost_round=1)
        return model.dump_model()["tree_info"][0]["num_leaves"]

    return fit


def xgboost(path, depth, way):
    import xgboost

    def fit():
        X, y, sizes = encoded(pl.scan_parquet(path))
        kinds = ["c" if name in sizes else "q" for name in X.columns]
        table = xgboost.QuantileDMatrix(
            X.to_numpy(order=way), y, feature_types=kinds, enable_categorical=True, nthread=THREADS
        )
        model = xgboost.train(
            {"objective": "binary:logistic", "max_depth": depth, "nthread": THREADS}, table, 1
        )
        return model.get_dump()[0].count("leaf")

    return fit


def ydf(path, depth, way):
    import ydf

    ydf.verbose(0)
    logging.getLogger("absl").setLevel(logging.ERROR)

    def fit():
        X, y, sizes = encoded(pl.scan_parquet(path))
        columns = {name: X[name].to_numpy() for name in X.columns} | {"y": y.astype(np.int32)}
        for name, size in sizes.items():
            codes = columns[name].astype(np.int32)
            columns[name] = np.arange(size).astype("S2")[codes] if way == "bytes" else codes
        learner = ydf.CartLearner(
            label="y",
            features=[ydf.Feature(name, ydf.Semantic.CATEGORICAL) for name in sizes],
            include_all_columns=True,
            max_depth=-1 if depth is None else depth + 1,
            min_examples=1,
            validation_ratio=0.0,
            num_threads=THREADS,
        )
        return (learner.train(columns).num_nodes() + 1) // 2

    return fit


def scikit_learn_tree(X, y, sizes, depth, way):
    """Native categories need version 1.10, two classes and at most 255 values; else codes are numbers."""
    from sklearn.tree import DecisionTreeClassifier

    options = {}
    if way == "categories" and "categorical_features" in inspect.signature(DecisionTreeClassifier).parameters:
        native = [X.columns.index(name) for name, size in sizes.items() if size <= 255]
        options = {"categorical_features": native} if native and y.max() < 2 else {}
    return DecisionTreeClassifier(max_depth=depth, random_state=0, **options).fit(X.to_numpy(), y)


def scikit_learn(path, depth, way):
    import sklearn.tree  # noqa: F401

    return lambda: scikit_learn_tree(*encoded(pl.scan_parquet(path)), depth, way).get_n_leaves()


PEERS = {
    "LightGBM": (lightgbm, ["fortran", "c", "arrow"], ["fortran", "c", "arrow"]),
    "XGBoost": (xgboost, ["fortran", "c"], ["fortran", "c"]),
    "YDF": (ydf, ["bytes", "integers"], ["bytes"]),
    "scikit-learn": (scikit_learn, ["categories", "codes"], ["codes"]),
}
"""Each peer's function, with its ways for a table with text and for one without."""


def our_prediction(path, depth):
    import polars_id3

    frame = pl.read_parquet(path)
    tree, X = polars_id3.fit(frame[:300_000], "y", algorithm="cart", max_depth=depth), frame.drop("y")
    return lambda: len(polars_id3.predict(X, tree))


def scikit_learn_prediction(path, depth, way):
    frame = pl.read_parquet(path)
    words = {name: pl.Enum(frame[name].unique()) for name in frame.select(pl.col(pl.String)).columns}

    def numbers(rows):
        return rows.lazy().drop("y").cast(words).select(pl.all().to_physical().cast(pl.Float32)).collect()

    sizes = {name: len(dtype.categories) for name, dtype in words.items()}
    model = scikit_learn_tree(numbers(frame[:300_000]), frame["y"][:300_000].to_numpy(), sizes, depth, way)
    return lambda: len(model.predict(numbers(frame).to_numpy()))


def our_gains(path):
    import polars_id3

    return lambda: len(polars_id3.gains(pl.scan_parquet(path), "y").collect())


def scikit_learn_gains(path):
    from sklearn.feature_selection import mutual_info_classif

    def rank():
        X, y, _ = encoded(pl.scan_parquet(path), pl.UInt8)
        return len(mutual_info_classif(X.to_numpy(), y, discrete_features=True))

    return rank
