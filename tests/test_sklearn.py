"""The estimators, against scikit-learn's own solvers and against formulas."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model as peers
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import scale
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import check_estimator

import sgdrun
from sgdrun.sklearn import SGDClassifier, SGDRegressor

EXACT = {"solver": "newton-cholesky", "tol": 1e-12}


@pytest.fixture
def amounts():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(50, 3))
    return X, X @ [1, -2, 0] + 0.1 * generator.normal(size=50)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", [SGDClassifier(), SGDRegressor()])
def test_check_estimator(estimator):
    results = check_estimator(estimator)
    assert {result["status"] for result in results} <= {"passed", "skipped"}
    passed = {result["check_name"] for result in results if result["status"] == "passed"}
    assert "check_sample_weight_equivalence_on_sparse_data" in passed


@pytest.mark.parametrize("load", [load_iris, load_breast_cancer])
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3}])
def test_the_default_is_logistic_regression_with_c_of_1(load, class_weight):
    X, y = load(return_X_y=True)
    weights = np.random.default_rng(0).random(len(y))
    own = SGDClassifier(class_weight=class_weight).fit(X, y, weights)
    peer = peers.LogisticRegression(class_weight=class_weight, **EXACT).fit(X, y, weights)
    np.testing.assert_allclose(own.predict_proba(X), peer.predict_proba(X), atol=1e-4)
    np.testing.assert_allclose(np.exp(own.predict_log_proba(X)), own.predict_proba(X), atol=1e-12)
    assert np.isfinite(own.predict_log_proba(1e4 * X)).all()


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_the_default_penalty_does_not_silence_a_feature_in_small_units(form):
    X = np.random.default_rng(0).normal([1000, 0.1], [100, 0.02], (60, 2))
    X, y = np.column_stack([X, np.full(60, 0.1)]), X[:, 1] > 0.1
    own = SGDClassifier().fit(form(X), y)
    assert own.score(X, y) > 0.95
    assert own.gamma_ == pytest.approx(X[:, 1].var() / 60)
    peer = peers.LogisticRegression(C=1 / (60 * own.gamma_), **EXACT).fit(X, y)
    np.testing.assert_allclose(own.predict_proba(X), peer.predict_proba(X), atol=1e-4)
    assert SGDClassifier(gamma=1 / 60).fit(form(X), y).score(X, y) < 0.7


@pytest.mark.parametrize(
    ("own", "peer"),
    [
        (SGDRegressor(), peers.LinearRegression()),
        (SGDRegressor(engine="compiled"), peers.LinearRegression()),
        (SGDRegressor(model="huber", delta=1e3), peers.LinearRegression()),
        (SGDRegressor(l1=0.2), peers.Lasso(0.1, tol=1e-12)),
        (SGDRegressor(model="poisson", gamma=0.1), peers.PoissonRegressor(alpha=0.1, **EXACT)),
    ],
)
def test_regressors_reach_the_fit_under_an_offset(own, peer, amounts):
    X, y, weights = amounts[0], amounts[1] + 100, np.arange(50) % 3
    own.fit(X, y, weights), peer.fit(X, y, weights)
    np.testing.assert_allclose(own.predict(X), peer.predict(X), atol=1e-4)
    assert ((own.coef_ == 0) == (peer.coef_ == 0)).all()


def test_an_automatic_step_is_not_spent_on_the_offset(amounts):
    (X, y), model = amounts, SGDRegressor(batch_size=5, engine="numpy")
    assert model.fit(X, y + 1000).score(X, y + 1000) == pytest.approx(model.fit(X, y).score(X, y))


def test_the_squared_hinge_is_linear_svc_and_has_no_probabilities():
    X, y = load_iris(return_X_y=True)
    own = SGDClassifier(model="squared-hinge", bias=False).fit(X, y)
    np.testing.assert_allclose(
        own.coef_, LinearSVC(fit_intercept=False, tol=1e-10).fit(X, y).coef_, atol=1e-4
    )
    assert not hasattr(own, "predict_proba")
    assert SGDClassifier(model="softmax").fit(X, y > 0).decision_function(X).shape == (150,)


def test_sgd_is_multinomial_too():
    X, y = load_iris(return_X_y=True)
    own = SGDClassifier(gamma=0.1, batch_size="all", epochs=1500, alpha=0.5, engine="numpy").fit(scale(X), y)
    peer = peers.LogisticRegression(C=1 / (150 * 0.1), **EXACT).fit(scale(X), y)
    np.testing.assert_allclose(own.predict_proba(scale(X)), peer.predict_proba(scale(X)), atol=1e-6)


def test_a_poor_result_warns_or_raises(amounts):
    X, y = amounts
    with pytest.warns(ConvergenceWarning, match="no minimum") as caught:
        SGDClassifier(gamma=0).fit(X, X[:, 0] > 0)
    assert caught[0].filename == __file__
    with pytest.warns(ConvergenceWarning, match="no better than it began"):
        SGDRegressor(alpha=1.3, epochs=2, engine="numpy").fit(X, y)
    with pytest.raises(ValueError, match="diverged"):
        SGDRegressor(alpha=10, engine="numpy").fit(X, y)


@pytest.mark.parametrize(
    "keys",
    [
        {"engine": "compiled", "schedule": "inverse", "warmup": 9},
        {"optimizer": "adam", "algorithm": "minibatch"},
        {"optimizer": "nesterov", "iterate": "average", "average_from": 11},
        {"l1": 0.1, "algorithm": "shuffle-once", "alpha": None},
    ],
)
def test_calls_of_partial_fit_are_the_epochs_of_one_run(keys, amounts):
    keys = {"alpha": 0.02, "batch_size": 8, "epochs": 3, "engine": "numpy"} | keys
    weights, stepwise = 1 + np.arange(50) % 3, SGDRegressor(**keys)
    for _ in range(3):
        stepwise = pickle.loads(pickle.dumps(stepwise.partial_fit(*amounts, weights)))
    whole = SGDRegressor(**keys).fit(*amounts, weights)
    np.testing.assert_allclose(stepwise.predict(amounts[0]), whole.predict(amounts[0]), atol=1e-12)


@pytest.mark.parametrize("keys", [{"optimizer": "adam"}, {"schedule": "inverse-sqrt", "decay": 0.1}])
def test_parts_of_any_size_make_one_pass(keys):
    X, y = load_iris(return_X_y=True)
    keys = {"alpha": 0.02, "batch_size": 4, "algorithm": 4, "epochs": 1, "engine": "numpy"} | keys
    X, y = X[np.arange(150) * 61 % 150], y[np.arange(150) * 61 % 150]
    stepwise = SGDClassifier(**keys)
    for rows in np.split(np.arange(150), [4, 16, 44]):
        stepwise.partial_fit(X[rows], y[rows], classes=[2, 1, 0])
    np.testing.assert_allclose(stepwise.coef_, SGDClassifier(**keys).fit(X, y).coef_, atol=1e-12)


def test_a_lone_rows_weight_counts_against_those_before_it():
    model = SGDRegressor(alpha=0.25, bias=False, engine="numpy").partial_fit([[1, 0]], [1], [1])
    model.partial_fit([[0, 1]], [1], [3]).partial_fit([[1, 1]], [9], [0])
    assert model.coef_ == pytest.approx([0.5, 0.5 * 3 / 2])


def test_partial_fit_goes_on_from_a_fit(amounts):
    model = SGDRegressor(engine="numpy").fit(amounts[0], amounts[1] + 9)
    before = model.predict(amounts[0])
    model.partial_fit(amounts[0], amounts[1] + 9)
    np.testing.assert_allclose(model.predict(amounts[0]), before, atol=1e-9)
    assert not hasattr(SGDRegressor(optimizer="saga"), "partial_fit")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: SGDRegressor(model="softmax").fit(X, y), "for SGDClassifier"),
        (lambda X, y: SGDRegressor(model="poisson").fit(X, y), "from 0 up"),
        (lambda X, y: SGDRegressor().fit(X, y, y), "from 0 up"),
        (lambda X, y: SGDRegressor(alpha=[1, 2]).fit(X, y), "not a collection"),
        (lambda X, y: SGDRegressor(schedule="cosine", engine="numpy").partial_fit(X, y), "whole run"),
        (lambda X, y: SGDRegressor(iterate="random", engine="numpy").partial_fit(X, y), "at random"),
        (lambda X, y: SGDClassifier(model="logistic").fit(X, np.arange(50) % 3), "two classes"),
        (lambda X, y: SGDClassifier().partial_fit(X, y > 0), "first call"),
        (lambda X, y: SGDClassifier().partial_fit(X, np.arange(50) % 3, [0, 1]), "not in classes"),
        (lambda X, y: SGDClassifier(class_weight="balanced").partial_fit(X, y > 0, [0, 1]), "at once"),
    ],
)
def test_what_cannot_work_is_refused(call, message, amounts):
    with pytest.raises(sgdrun.InputError, match=message):
        call(*amounts)
