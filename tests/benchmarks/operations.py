"""Every feature at one size and at ten times that size, to show what grows faster than its job."""

import compileall
import io
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import polars as pl

import polars_id3 as id3
from tests.benchmarks.measuring import best_time, duration, header, measure, row
from tests.benchmarks.tables import made_up

CART = {"algorithm": "cart", "max_depth": 8}


def fits(rows, seed):
    """Each entry makes a table and gives the options to fit it with."""
    index = pl.int_range(pl.len())

    def mixed(**shape):
        return made_up("mixed", rows, seed, **shape)

    def with_nulls():
        frame = mixed()
        return frame.with_columns(
            pl.when(index.hash(i) % 10 >= 3).then(name) for i, name in enumerate(frame.columns[:-1])
        )

    return {
        "CART to depth 8": (mixed, CART),
        "text alone, id3 to depth 4": (lambda: made_up("text", rows, seed), {"max_depth": 4}),
        "sorted input": (lambda: mixed().sort("f0", "f1"), CART),
        "weights": (lambda: mixed().with_columns(w=(index.hash(1) % 1000 + 1) / 500), CART | {"weight": "w"}),
        "regression": (lambda: mixed(classes=0), CART | {"task": "regression"}),
        "100 classes": (lambda: mixed(classes=100), CART),
        "1,000 features, a twentieth of the rows": (
            lambda: made_up("mixed", rows // 20, seed, features=1000),
            CART,
        ),
        "a 50,000-value feature": (
            lambda: mixed().with_columns(wide=pl.format("w{}", index.hash(2) % 50_000)),
            CART | {"features": pl.all()},
        ),
        "30% nulls, c45 to depth 4": (with_nulls, {"algorithm": "c45", "max_depth": 4}),
        "c45, a tenth of the rows": (lambda: mixed()[: rows // 10], {"algorithm": "c45"}),
        "prune='cv', a tenth of the rows": (
            lambda: mixed()[: rows // 10],
            {"algorithm": "cart", "prune": "cv"},
        ),
        "auto, a tenth of the rows": (lambda: mixed()[: rows // 10], {"algorithm": "auto"}),
    }


def on_a_tree(leaves, seed, folder):
    frame = made_up("mixed", 3 * leaves, seed)
    fitted, path = frame.id3.fit("y"), folder / f"{leaves}.parquet"
    fitted.save(path)

    def tree():
        return id3.Tree(replace(fitted._table))  # nothing cached

    groups = pl.select(g=pl.int_range(20 * leaves).hash(seed) % leaves).with_columns(
        x=pl.int_range(pl.len()).hash(1) % 5, y=pl.int_range(pl.len()).hash(2) % 3
    )
    return fitted.n_leaves, {
        "fit": lambda: frame.id3.fit("y"),
        "fit with prune='pessimistic'": lambda: frame.id3.fit("y", prune="pessimistic"),
        "fit with prune='cv'": lambda: frame.id3.fit("y", prune="cv"),
        "fit with algorithm='auto'": lambda: frame.id3.fit("y", algorithm="auto"),
        "cross_validate": lambda: frame.id3.cross_validate("y"),
        "predict": lambda: frame.id3.predict(tree()),
        "predict_proba": lambda: frame.id3.predict_proba(tree()),
        "explain": lambda: frame.id3.explain(tree()),
        "evaluate": lambda: frame.id3.evaluate(tree()),
        "prune by ccp_alpha": lambda: tree().prune(ccp_alpha=1e-5),
        "prune on a validation frame": lambda: tree().prune(validation=frame),
        "prune by depth, and merge": lambda: tree().prune(max_depth=6, merge_leaves=True),
        "save": lambda: tree().save(path),
        "load": lambda: id3.load(path),
        "print": lambda: print(tree(), file=io.StringIO()),
        **{
            name: lambda name=name: getattr(tree(), name)()
            for name in (
                "rules",
                "importances",
                "to_arrow",
                "to_dict",
                "to_sql",
                "to_dot",
                "to_mermaid",
                "to_html",
            )
        },
        "entropy for a group a leaf": lambda: groups.group_by("g").agg(pl.col("y").id3.entropy()),
        "gain for a group a leaf": lambda: groups.group_by("g").agg(pl.col("y").id3.gain("x")),
        "gains, by a group a leaf": lambda: groups.id3.gains("y", by="g"),
    }


def large_fit(name, seed):
    make, options = fits(1_000_000, seed)[name]
    frame = make()
    return lambda: frame.id3.fit("y", **options).n_leaves


def compare(name, small, large, *more):
    times = [best_time(work, patience=1) for work in (small, large)]
    row(name, *map(duration, times), f"{times[1] / times[0]:.1f}x", *more)


def import_time():
    script = "import time, polars; t = time.time(); import polars_id3; print(time.time() - t)"
    compileall.compile_dir(Path(id3.__file__).parent, quiet=1)  # as pip does
    return min(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(5))


def run(folder, is_wanted, seed, data):
    weather = pl.read_csv(Path(__file__).parents[1] / "textbook" / "weather.csv")
    print(f"Import, after Polars: {duration(import_time())}.", end=" ")
    print(f"The 14-row table: {duration(best_time(lambda: weather.id3.fit('play'), runs=30))}.\n")
    header("Fit of a DataFrame", "100,000 rows", "1,000,000 rows", "Growth", "Memory")
    sizes = fits(100_000, seed), fits(1_000_000, seed)
    for name in filter(is_wanted, sizes[0]):
        frames = [(size[name][0](), size[name][1]) for size in sizes]
        compare(
            name,
            *(
                lambda frame=frame, options=options: frame.id3.fit("y", **options)
                for frame, options in frames
            ),
            f"{measure(large_fit, name, seed, repeat=False).megabytes:.0f} MB",
        )
    (few, small), (many, large) = on_a_tree(10_000, seed, folder), on_a_tree(100_000, seed, folder)
    print()
    header("On a tree and its rows", f"{few:,} leaves", f"{many:,} leaves", "Growth")
    for name in filter(is_wanted, small):
        compare(name, small[name], large[name])
