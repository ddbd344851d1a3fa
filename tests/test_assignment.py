import functools
import inspect

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import log_loss

from sgdrun import assignment
from sgdrun.config import Config

GENERATOR = np.random.RandomState(0)
Xs, Ys, W0 = GENERATOR.rand(5, 20), np.eye(3)[GENERATOR.randint(0, 3, 20)].T, GENERATOR.randn(3, 5)
SETTINGS = {"Xs": Xs, "Ys": Ys, "gamma": 0.01, "W0": W0, "alpha": 0.1, "num_epochs": 2, "monitor_period": 3}
OWN = {"B": 4, "beta": 0.9, "rho1": 0.8, "rho2": 0.95, "eps": 0.01}


def call(name, **changes):
    function = getattr(assignment, name)
    own = {key: value for key, value in OWN.items() if key in inspect.signature(function).parameters}
    return function(**SETTINGS | own | changes)


def gradient(ii, W):
    return (softmax(W @ Xs[:, ii], axis=0) - Ys[:, ii]) @ Xs[:, ii].T / len(ii) + 0.01 * W


def monitored(models):
    """W0, every third model, and the last."""
    return models[::3] + ([models[-1]] if (len(models) - 1) % 3 else [])


@pytest.mark.parametrize(
    ("name", "B", "at_random"),
    [
        ("stochastic_gradient_descent", 1, True),
        ("sgd_sequential_scan", 1, False),
        ("sgd_minibatch", 4, True),
        ("sgd_minibatch_sequential_scan", 4, False),
    ],
)
def test_the_four_algorithms_match_a_students_loop(name, B, at_random):
    models, stream = [W0.copy()], np.random.RandomState(3)
    for t in range(2 * 20 // B):
        ii = stream.randint(0, 20, B) if at_random else (t * B + np.arange(B)) % 20
        expected = gradient(ii, models[-1])
        found = assignment.multinomial_logreg_grad_i(Xs, Ys, ii, 0.01, models[-1])
        np.testing.assert_allclose(found, expected, atol=1e-14)
        models.append(models[-1] - 0.1 * expected)
    np.testing.assert_allclose(call(name, seed=3), monitored(models), atol=1e-13)
    np.random.seed(3)
    np.testing.assert_allclose(call(name), monitored(models), atol=1e-13)
    assert np.allclose(call(name)[-1], models[-1]) != at_random  # the global generator has moved on
    assert (models[0] == W0).all()


def test_a_short_last_batch_is_averaged_over_its_own_size():
    W = W0 - 0.1 * gradient(range(15), W0)
    found = call("sgd_minibatch_sequential_scan", B=15, num_epochs=1, monitor_period=100)
    np.testing.assert_allclose(found, [W0, W - 0.1 * gradient(range(15, 20), W)], atol=1e-14)


@pytest.mark.parametrize(("name", "beta"), [("gradient_descent", 0), ("gd_nesterov", 0.9)])
def test_full_batch_methods(name, beta):
    models, V = [W0], W0
    for _ in range(7):
        previous, V = V, models[-1] - 0.1 * gradient(range(20), models[-1])
        models.append(V + beta * (V - previous))
    np.testing.assert_allclose(call(name, num_epochs=7), monitored(models), atol=1e-13)


def test_momentum_and_the_courses_adam():
    heavy, adam, V, s, r = [W0], [W0], 0, 0, 0
    for t, ii in enumerate(np.arange(40).reshape(10, 4) % 20, 1):
        V = 0.9 * V - 0.1 * gradient(ii, heavy[-1])
        heavy.append(heavy[-1] + V)
        g = gradient(ii, adam[-1])
        s, r = 0.8 * s + 0.2 * g, 0.95 * r + 0.05 * g**2
        adam.append(adam[-1] - 0.1 * s / (1 - 0.8**t) / np.sqrt(r / (1 - 0.95**t) + 0.01))
    np.testing.assert_allclose(call("sgd_mss_with_momentum"), monitored(heavy), atol=1e-13)
    np.testing.assert_allclose(call("adam"), monitored(adam), atol=1e-13)


@pytest.mark.parametrize("name", ["sgd_minibatch", "gd_nesterov", "adam"])
def test_alpha_0_leaves_the_weights(name):
    assert all((W == W0).all() for W in call(name, alpha=0))


def test_the_compiled_engine_runs_the_courses_adam(monkeypatch):
    expected = call("adam")
    monkeypatch.setattr(assignment, "Config", functools.partial(Config, engine="compiled"))
    np.testing.assert_allclose(call("adam"), expected, atol=1e-12)


def test_the_loss():
    expected = log_loss(Ys.argmax(axis=0), softmax(W0 @ Xs, axis=0).T) + 0.25 * np.linalg.norm(W0) ** 2
    assert assignment.multinomial_logreg_loss(Xs, Ys, 0.5, W0) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    "bad",
    [{"B": 0}, {"num_epochs": -1}, {"monitor_period": 0}, {"rho1": 1}, {"eps": "x"}, {"alpha": None}],
)
def test_messages_use_the_callers_names(bad):
    with pytest.raises(ValueError, match=f": {next(iter(bad))} must be"):
        call("adam", **bad)


def test_arrays_that_do_not_agree():
    with pytest.raises(ValueError, match=r"W0 is \(5, 3\).*\(classes, features\)"):
        call("sgd_sequential_scan", W0=W0.T)
    with pytest.raises(ValueError, match="below 20"):
        assignment.multinomial_logreg_grad_i(Xs, Ys, [20], 0, W0)


def test_on_mnist():
    arrays = Xs, Ys, Xs_te, Ys_te = assignment.load_MNIST_dataset()
    assert all(array.flags.c_contiguous and array.dtype == np.float64 for array in arrays)
    models = assignment.sgd_minibatch_sequential_scan(Xs, Ys, 1e-4, np.zeros((10, 784)), 0.05, 60, 10, 100)
    assert len(models) == 101
    assert assignment.multinomial_logreg_error(Xs_te, Ys_te, models[-1]) == 0.0807

    first = np.random.RandomState(5).permutation(60_000)[:50]
    for shuffled, stored in zip(assignment.load_MNIST_dataset(shuffle_seed=5)[:2], (Xs, Ys), strict=True):
        assert (shuffled[:, :50] == stored[:, first]).all()
