import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.datasets import make_classification
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import polars_id3 as id3
from polars_id3.sklearn import ID3Classifier, ID3Regressor
from tests.tables import predictions, random_table


@parametrize_with_checks([ID3Classifier(), ID3Regressor()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X,
        lambda X: X.to_pandas(),
        lambda X: X.to_pandas().astype({"n0": "category", "x1": "Int64"}),
        lambda X: X.to_arrow(),
        lambda X: X.to_numpy(),
        lambda X: [list(row) for row in X.rows()],
    ],
    ids=["polars", "pandas", "pandas dtypes", "arrow", "numpy", "lists"],
)
def test_every_kind_of_input_gives_the_same_tree(convert):
    frame = random_table(0, nulls=0.1)
    tree, X = frame.id3.fit("y", algorithm="c45"), convert(frame.drop("y"))
    model = ID3Classifier(algorithm="c45").fit(X, frame["y"])
    assert model.predict(X).tolist() == predictions(frame, tree)
    expected = frame.id3.predict_proba(tree)["probability"].struct.unnest().to_numpy()
    np.testing.assert_allclose(model.predict_proba(X), expected)


def test_searches_and_pipelines():
    frame = random_table(1, 200).with_columns(y=pl.col("x0").abs() > 0.7)
    search = GridSearchCV(ID3Classifier(), {"max_depth": np.array([0, 2])}, cv=3).fit(
        frame.drop("y"), frame["y"]
    )
    assert search.best_estimator_.tree_.settings["max_depth"] == 2
    numbers = random_table(2, 300, nominal=0, ordered=1, classes=0)
    pipeline = make_pipeline(StandardScaler(), ID3Regressor(max_depth=2))
    assert cross_val_score(pipeline, numbers.drop("y").to_numpy(), numbers["y"], cv=3).mean() > 0


BOTH = pytest.mark.parametrize("estimator", [ID3Classifier, ID3Regressor])
ZIGZAG = [0, 1, 0] * 4


@BOTH
@pytest.mark.parametrize(
    "values",
    [
        pd.Categorical([1, 2, 3]),
        pd.Categorical([0.5, 2, 30]),
        pd.Categorical(["1", "2.5", "30"]),
        pd.Categorical(["a", 1, (2, 3)]),
        pd.Categorical([True, False, None]),
        pd.Categorical(pd.date_range("2024-01-01", periods=3, tz="UTC")),
        pd.Categorical(pd.period_range("2024-01", periods=3, freq="M")),
        pd.cut([1, 5, 9], 3),
    ],
    ids=lambda values: values.categories.inferred_type,
)
def test_pandas_categoricals_are_categories(estimator, values):
    X = pd.DataFrame({"x": values.take([0, 1, 2] * 4)})
    model = estimator().fit(X, ZIGZAG)
    assert (model.get_depth(), model.get_n_leaves()) == (1, 3)
    reordered = X.assign(x=X["x"].cat.reorder_categories(values.categories[::-1]))
    for rows in (X, reordered, X.astype(object)):
        assert model.predict(rows).tolist() == ZIGZAG


@BOTH
@pytest.mark.parametrize("ordinal", ["x", ["x"], 0, [-1], [True]], ids=str)
@pytest.mark.parametrize("order", [["low", "mid", "high"], [30, 10, 20]], ids=str)
def test_ordered_categoricals_split_in_their_order(estimator, ordinal, order):
    X = pd.DataFrame({"x": pd.Categorical(order * 2, categories=order, ordered=True)})
    model = estimator(ordinal=ordinal).fit(X, [0, 0, 1] * 2)
    assert model.tree_.nodes.select("operator", "threshold").row(1) == ("<=", str(order[1]))
    assert model.predict(pd.DataFrame({"x": order})).tolist() == [0, 0, 1]


@BOTH
@pytest.mark.parametrize("gap", [None, np.nan])
def test_a_row_with_no_values(estimator, gap):
    X = pd.DataFrame({"sky": ["sun", "fog", "sun", "sun"], "wind": [1.0, 1, 1, 9]})
    y = [1, 0, 1, 0]
    named, plain = estimator().fit(X, y), estimator().fit(X.to_numpy(), y)
    (expected,) = predictions(pl.DataFrame({"sky": [None], "wind": [None]}), named.tree_)
    assert named.predict(pd.DataFrame({"sky": [gap], "wind": [gap]})).tolist() == [expected]
    assert plain.predict([[gap, gap]]).tolist() == [expected]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"nominal": [2]}, "nominal names column 2, but X has 2"),
        ({"monotone": [1]}, "one entry for each of the 2 columns"),
        ({"ordinal": "a"}, "'a' has no order"),
        ({"class_weight": {"z": 2}}, "'z', but the classes are"),
        ({"min_weight_fraction_leaf": 0.6}, "min_weight_fraction_leaf=0.6"),
    ],
    ids=str,
)
def test_bad_parameters(parameters, message):
    with pytest.raises(id3.ID3Error, match=message):
        ID3Classifier(**parameters).fit(
            pd.DataFrame({"a": pd.Categorical(list("uv")), "b": [1, 2]}), ["p", "q"]
        )


@BOTH
def test_columns_are_screened(estimator):
    X = pd.DataFrame({"id": range(12), "x": ["1.5", "2.5", "?"] * 4})
    with pytest.raises(id3.ID3Error, match="'x' holds numbers as text"):
        estimator().fit(X, ZIGZAG)
    with pytest.warns(id3.ID3Warning, match="'id': it identifies rows"):
        assert estimator(nominal=1).fit(X, ZIGZAG).feature_importances_.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("parameters", "options"),
    [
        ({"monotone": {2: -1}}, {"monotone": {"x0": -1}}),
        ({"monotone": [0, 0, 1, 0], "positive": "c0"}, {"monotone": {"x0": 1}, "positive": "c0"}),
        *(
            (same, same)
            for same in (
                {"costs": {"c0": 5}},
                {"smoothing": 10},
                {"scoring": "log_loss"},
                {"lookahead": 3},
                {"weight_kind": "importance", "min_samples_leaf": 9},
            )
        ),
    ],
    ids=str,
)
def test_parameters_are_the_options_of_fit(parameters, options):
    frame = random_table(3, 120, classes=2, weights="whole")
    tree = frame.id3.fit("y", weight="w", algorithm="cart", max_depth=3, **options)
    X = frame.drop("y", "w")
    model = ID3Classifier(algorithm="cart", max_depth=3, **parameters).fit(X, frame["y"], frame["w"])
    assert model.tree_ == tree
    assert model.predict(X).tolist() == predictions(frame, tree)


def numbers(rows=200):
    X, y = make_classification(rows, 5, n_informative=3, n_redundant=0, flip_y=0.1, random_state=0)
    return X.astype(np.float32), y


def test_a_random_state_gives_the_seed():
    X, y = numbers(60)
    drawn = ID3Classifier(prune="cv", random_state=np.random.RandomState(4)).fit(X, y)
    seed = np.random.RandomState(4).randint(2**31 - 1)
    assert drawn.tree_ == ID3Classifier(prune="cv", random_state=seed).fit(X, y).tree_


@pytest.mark.parametrize(
    ("parameters", "weight"),
    [
        ({}, 2.5),
        ({"min_samples_leaf": 0.1}, None),
        ({"min_samples_leaf": 15, "class_weight": {0: 1, 1: 4, 7: 2}}, None),
        ({"min_weight_fraction_leaf": 0.1, "class_weight": {1: 4}}, np.linspace(0.1, 2, 200)),
    ],
)
def test_weights_and_limits_as_in_scikit_learn(parameters, weight):
    X, y = numbers()
    ours = ID3Classifier(algorithm="cart", max_depth=2, **parameters).fit(X, y, weight)
    theirs = DecisionTreeClassifier(max_depth=2, random_state=0, **parameters).fit(X, y, weight)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-12)
    np.testing.assert_allclose(np.exp(ours.predict_log_proba(X)), theirs.predict_proba(X), atol=1e-12)


def test_a_boolean_of_one_class():
    model = ID3Classifier().fit([[1], [2]], [True, True])
    assert (model.classes_.tolist(), model.predict_proba([[1]]).tolist()) == ([True], [[1]])


@pytest.mark.parametrize(
    "parameters",
    [{"class_weight": {2: 5}}, {"class_weight": "balanced"}, {"costs": {(2, 0): 5}, "positive": 2}],
)
def test_bagging_loses_a_rare_class(parameters):
    X, y = numbers(40)
    y[0] = 2
    bag = BaggingClassifier(ID3Classifier(**parameters), n_estimators=6, random_state=1).fit(X, y)
    assert {len(each.tree_.classes) for each in bag.estimators_} == {2, 3}
    np.testing.assert_allclose(bag.predict_proba(X).sum(axis=1), 1)


def test_boosting_with_a_size_limit():
    X, y = numbers()
    ours, theirs = (
        AdaBoostClassifier(tree, n_estimators=10, random_state=0).fit(X, y).score(X, y)
        for tree in (
            ID3Classifier(algorithm="cart", max_depth=2, min_samples_leaf=5),
            DecisionTreeClassifier(max_depth=2, min_samples_leaf=5),
        )
    )
    assert ours == pytest.approx(theirs, abs=0.02)


def test_columns_in_another_order_are_refused():
    X = pl.DataFrame({"a": [1, 2], "b": [4, 3]})
    with pytest.raises(ValueError, match="order"):
        ID3Classifier().fit(X, ["p", "q"]).predict(X.select("b", "a"))
