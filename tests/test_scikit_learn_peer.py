"""CART against scikit-learn's, on float32 data with nodes large enough to have no ties."""

import numpy as np
import polars as pl
import pytest
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

KINDS = [("gini", 2), ("gini", 6), ("entropy", 3), ("squared_error", 0)]


def problem(seed, criterion, classes, nulls=0.0):
    draw = np.random.default_rng(seed)
    X = draw.normal(size=(3000, 4)).astype(np.float32)
    y = X @ [1, 0.6, -0.4, 0] + X[:, 0] * X[:, 1] + draw.normal(size=len(X))
    y = np.digitize(y, np.quantile(y, np.arange(1, classes) / classes)) if classes else y
    X[draw.random(X.shape) < nulls] = np.nan
    frame = pl.DataFrame(X).with_columns(y=y, w=draw.uniform(1, 2, len(X)))
    options = {"algorithm": "cart", "weight": "w", "task": "classification" if classes else "regression"}
    options |= {"criterion": "gain"} if criterion == "entropy" else {}

    def peer(**limits):
        kind = DecisionTreeClassifier if classes else DecisionTreeRegressor
        return kind(criterion=criterion, random_state=0, **limits)

    return frame[:2000], frame[2000:], options, peer


def fitted(model, train):
    return model.fit(train.drop("y", "w").to_numpy(), train["y"], sample_weight=train["w"].to_numpy())


def assert_agree(tree, model, frame):
    assert tree.n_leaves == model.get_n_leaves()
    expected = model.predict(frame.drop("y", "w").to_numpy())
    np.testing.assert_allclose(frame.id3.predict(tree)["prediction"], expected, rtol=1e-9)


@pytest.mark.parametrize(("criterion", "classes"), KINDS)
@pytest.mark.parametrize("limits", [{"max_depth": 4}, {"max_leaves": 17}, {"ccp_alpha": 0.012}])
def test_same_predictions(criterion, classes, limits):
    train, test, options, peer = problem(0, criterion, classes)
    named = {name.replace("max_leaves", "max_leaf_nodes"): value for name, value in limits.items()}
    assert_agree(train.id3.fit("y", **options, **limits), fitted(peer(**named), train), test)


@pytest.mark.parametrize(("criterion", "classes"), KINDS)
def test_same_side_for_missing_values(criterion, classes):
    train, _, options, peer = problem(1, criterion, classes, nulls=0.1)
    assert_agree(train.id3.fit("y", **options, max_depth=4), fitted(peer(max_depth=4), train), train)


@pytest.mark.parametrize(("criterion", "classes"), KINDS)
def test_same_cost_complexity_path(criterion, classes):
    train, test, options, peer = problem(2, criterion, classes)
    tree = train.id3.fit("y", **options, max_depth=5)
    expected = peer(max_depth=5).cost_complexity_pruning_path(
        train.drop("y", "w").to_numpy(), train["y"], sample_weight=train["w"].to_numpy()
    )
    path = tree.cost_complexity_path()
    np.testing.assert_allclose(path["ccp_alpha"], expected.ccp_alphas, atol=1e-12)
    np.testing.assert_allclose(path["impurity"], expected.impurities, atol=1e-12)
    for alpha, leaves in path.select("ccp_alpha", "n_leaves").iter_rows():
        assert tree.prune(ccp_alpha=alpha).n_leaves == leaves
    alpha = path["ccp_alpha"][-6] * 1.001
    assert_agree(tree.prune(ccp_alpha=alpha), fitted(peer(max_depth=5, ccp_alpha=alpha), train), test)
