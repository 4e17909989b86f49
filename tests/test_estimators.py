import numpy as np
import polars as pl
import pytest
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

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
