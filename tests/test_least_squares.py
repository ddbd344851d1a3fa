import random
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import sgdrun

LINE = [[1], [2], [3], [4], [5]], [3, 5, 7, 9, 11]


@pytest.mark.parametrize(
    ("batch_size", "epochs", "expected"),
    [(2, 1, (1.937, 0.6955, 0.25148025)), (5, 3, (2.122, 0.61, 0.030344)), (2, 0, (0, 0, 57))],
)
def test_minibatch_sgd(batch_size, epochs, expected):
    w, b, loss = sgdrun.minibatch_sgd(*LINE, 0.05, batch_size, epochs, 0)
    assert (type(w), type(b), type(loss)) == (list, float, float)
    assert (*w, b, loss) == pytest.approx(expected, abs=1e-12)
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("X", "y"),
    [
        ([], []),
        ([[1], [2, 3]], [1, 2]),
        ([[1]], [1, 2]),
        ([[np.nan]], [1]),
        ([[1]], [np.nan]),
        ([["a"]], [1]),
    ],
)
def test_minibatch_sgd_refuses_bad_data(X, y):
    with pytest.raises(ValueError, match=r"^[Xy]"):
        sgdrun.minibatch_sgd(X, y, 0.1, 1, 1, 0)


@pytest.mark.parametrize("batch_size", [1, 32])
def test_meter_readings_repeat_and_are_stable_at_the_largest_step(batch_size):
    X, y = sgdrun.meter_readings(300, 4)
    assert (X, y) == sgdrun.meter_readings(300, 4) != sgdrun.meter_readings(300, 5)
    w, b, loss = sgdrun.minibatch_sgd(X, y, 0.2, batch_size, 40, 0)
    assert [*w, b] == pytest.approx([2, 3, 5], abs=0.5)
    assert loss < 0.3


@pytest.mark.parametrize("seed", [-7, 2**70, np.int64(3)])
def test_any_integer_is_a_seed(seed):
    X, y = np.array(LINE[0], float), np.array(LINE[1])
    generator, w, b = random.Random(int(seed)), 0.0, 0.0
    for _ in range(3):
        order = list(range(5))
        generator.shuffle(order)
        for batch in (order[:2], order[2:4], order[4:]):
            residuals = 2 * (w * X[batch, 0] + b - y[batch])
            w, b = w - 0.02 * np.mean(residuals * X[batch, 0]), b - 0.02 * np.mean(residuals)
    found = sgdrun.minibatch_sgd(*LINE, 0.02, 2, 3, seed)
    assert (*found[0], found[1]) == pytest.approx((w, b), abs=1e-12)


@pytest.mark.parametrize("bad", [{"lr": -1}, {"batch_size": 0}, {"epochs": 1.5}, {"seed": 0.5}])
def test_messages_use_the_callers_names(bad):
    with pytest.raises(ValueError, match=f"{next(iter(bad))} must be"):
        sgdrun.minibatch_sgd(*LINE, **{"lr": 0.1, "batch_size": 2, "epochs": 1} | bad)


@settings(max_examples=40)
@given(st.integers(1, 30), st.integers(1, 10), st.integers(1, 35), st.integers(0, 4), st.integers(-9, 9))
def test_it_follows_its_definition(n, features, batch_size, epochs, seed):
    generator, shuffler = np.random.RandomState(n), random.Random(seed)
    X, y, w, b = generator.randn(n, features), 100 + generator.randn(n), np.zeros(features), 0.0
    for _ in range(epochs):
        order = list(range(n))
        shuffler.shuffle(order)
        for start in range(0, n, batch_size):
            rows = order[start : start + batch_size]
            errors = X[rows] @ w + b - y[rows]
            w, b = w - 0.04 * errors @ X[rows] / len(rows), b - 0.04 * errors.mean()
    found_w, *rest = sgdrun.minibatch_sgd(
        sparse.csr_array(X) if seed % 2 else X, y, 0.02, batch_size, epochs, seed
    )
    assert [*found_w, *rest] == pytest.approx([*w, b, np.mean((X @ w + b - y) ** 2)], rel=1e-10, abs=1e-10)


def test_too_large_a_step_shows_in_the_loss():
    assert not np.isfinite(sgdrun.minibatch_sgd(*LINE, 10, 2, 200)[2])
