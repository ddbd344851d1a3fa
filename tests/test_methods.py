import numpy as np
import pytest
from helpers import as_sparse, make_problem
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Lasso

import sgdrun
from sgdrun.methods.schedules import step_sizes
from sgdrun.training.trainer import Trainer

GENERATOR = np.random.RandomState(0)
X, Y = GENERATOR.randn(23, 4), GENERATOR.randint(0, 3, 23)


@pytest.mark.parametrize("optimizer", ["sgd", "momentum", "nesterov", "adam", "adamw", "adagrad", "rmsprop"])
def test_optimizers_match_optax(optimizer):
    """With PyTorch's defaults. Only optax's adagrad has ε inside the root, so there it is made negligible."""
    import jax
    import optax

    @jax.jit
    @jax.grad
    def gradient(p, X, Y):
        losses = optax.softmax_cross_entropy_with_integer_labels(X @ p[:, :4].T + p[:, 4], Y)
        return losses.mean() + 0.01 / 2 * (p[:, :4] ** 2).sum()

    with jax.enable_x64():
        rate = optax.cosine_decay_schedule(0.1, 4 * 5)
        peer = {
            "sgd": optax.sgd(rate),
            "momentum": optax.sgd(rate, 0.9),
            "nesterov": optax.sgd(rate, 0.9, nesterov=True),
            "adam": optax.adam(rate),
            "adamw": optax.adamw(rate, weight_decay=0.01),
            "adagrad": optax.adagrad(rate, initial_accumulator_value=0.0, eps=1e-20),
            "rmsprop": optax.rmsprop(rate, decay=0.99, eps=1e-8, eps_in_sqrt=False),
        }[optimizer]
        expected, update = np.zeros((3, 5)), jax.jit(peer.update)
        state = peer.init(expected)
        for start in [*range(0, 23, 5)] * 4:
            change, state = update(
                gradient(expected, X[start : start + 5], Y[start : start + 5]), state, expected
            )
            expected = expected + np.asarray(change)
    config = {"algorithm": 4, "alpha": 0.1, "gamma": 0.01, "epochs": 4, "schedule": "cosine", "bias": True}
    config |= {"epsilon": 1e-20} if optimizer == "adagrad" else {}
    problem = make_problem(X, Y, 3, model="softmax", optimizer=optimizer, B=5, last_batch="mean", **config)
    np.testing.assert_allclose(Trainer(problem).fit(), expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("last_batch", "counts"),
    [("equal", [1] * 23), ("mean", [1] * 20 + [5 / 3] * 3), ("drop", [1] * 20 + [0] * 3)],
)
def test_the_last_batch_decides_which_objective_a_fixed_order_minimises(last_batch, counts):
    counts, y = np.array(counts) / np.sum(counts), 1.0 * Y
    expected = np.linalg.solve(2 * (X.T * counts) @ X + 0.5 * np.eye(4), 2 * X.T @ (counts * y))
    config = {"algorithm": 4, "B": 5, "alpha": 0.05, "gamma": 0.5, "epochs": 400, "schedule": "cosine"}
    np.testing.assert_allclose(
        Trainer(make_problem(X, y, last_batch=last_batch, **config)).fit()[0], expected, atol=3e-3
    )


@pytest.mark.parametrize("optimizer", ["sgd", "momentum", "nesterov"])
def test_thresholding_reaches_the_lasso_with_exact_zeros(optimizer):
    expected = Lasso(0.1, tol=1e-14).fit(X, Y)
    config = {"B": "all", "alpha": 0.05, "l1": 0.2, "epochs": 600, "bias": True, "optimizer": optimizer}
    (found,) = Trainer(make_problem(X, 1.0 * Y, **config)).fit()
    np.testing.assert_allclose(found, [*expected.coef_, expected.intercept_], atol=1e-8)
    assert (found[:4] == 0).tolist() == (expected.coef_ == 0).tolist() != [False] * 4


@pytest.mark.parametrize("algorithm", [3, 4])
def test_sparse_rows_too_large_to_copy_train_alike(algorithm, monkeypatch):
    problem = make_problem(as_sparse(X * (X > 0)), 1.0 * Y, alpha=0.1, B=5, algorithm=algorithm)
    expected = Trainer(problem).fit()
    monkeypatch.setattr("sgdrun.engines.numpy.fits", lambda size: False)
    np.testing.assert_allclose(Trainer(problem).fit(), expected, atol=1e-14)


def test_whole_weights_count_like_repeated_rows():
    counts, config = np.arange(23) % 4, {"B": "all", "alpha": 0.3, "model": "softmax", "gamma": 0.1}
    repeated = make_problem(X.repeat(counts, axis=0), Y.repeat(counts), 3, **config)
    np.testing.assert_allclose(
        Trainer(make_problem(X, Y, 3, 7.0 * counts, **config)).fit(), Trainer(repeated).fit()
    )


def test_automatic_alpha_does_not_let_the_bias_swing():
    generator = np.random.RandomState(0)
    X = (generator.rand(1500, 1500) < 0.01) / 4
    y = 1 * (X @ generator.randn(1500) > 0)
    trainer = Trainer(make_problem(X, y, model="logistic", bias=True, epochs=1))
    losses = [np.logaddexp(0, (1 - 2 * y) * (X @ w[:-1] + w[-1])).mean() for (w,) in trainer.checkpoints()]
    assert max(losses[2:]) < 1.05 * losses[0] and losses[-1] < losses[0]


@pytest.mark.parametrize("gamma", [0, 3e-3])
def test_automatic_alpha_survives_rows_that_are_sorted_by_class(gamma):
    generator = np.random.RandomState(0)
    y = np.arange(600) // 300
    X = (generator.rand(600, 700) < np.where(np.arange(700) // 300 == y[:, None], 0.02, 0.003)) * 0.4
    X[:, -3:] = 0.4  # words that every text has
    problem = make_problem(X, y, model="logistic", algorithm=4, gamma=gamma, epochs=300)
    assert np.mean((X @ Trainer(problem).fit()[0] > 0) != y) < 0.05


@pytest.mark.parametrize(
    ("config", "factors"),
    [
        ({"schedule": "inverse", "decay": 0.5}, [1, 1 / 1.5, 1 / 2, 1 / 2.5]),
        ({"schedule": "inverse-sqrt", "decay": 3}, [1, 1 / 2, 7**-0.5, 10**-0.5]),
        ({"schedule": "linear"}, [1, 0.75, 0.5, 0.25]),
        ({"schedule": "cosine"}, [1, 0.5 + 8**-0.5, 0.5, 0.5 - 8**-0.5]),
        ({"schedule": "step", "decay": 0.5, "step_every": 3}, [1, 1, 1, 0.5]),
        ({"schedule": "linear", "warmup": 3}, [1 / 3, 0.5, 0.5, 0.25]),
    ],
)
def test_schedules_follow_their_equations(config, factors):
    config = make_problem(X, Y, alpha=2, **config).config
    assert [*step_sizes(config, 0, 1, 4), *step_sizes(config, 1, 4, 4)] == pytest.approx(
        2 * np.array(factors)
    )


def iterates(**config):
    problem = make_problem(
        X, 1.0 * Y, **{"algorithm": 4, "alpha": 0.05, "batch_size": 6, "epochs": 2, "bias": True} | config
    )
    return np.array(list(Trainer(problem).checkpoints()))


def test_the_average_is_the_mean_of_the_iterates_after_its_start():
    averaged = iterates(iterate="average", average_from=3, checkpoint_every=2)
    plain = iterates(checkpoint_every=1)
    np.testing.assert_allclose(
        averaged, [plain[0], plain[2], *(plain[4 : t + 1].mean(axis=0) for t in (4, 6, 8))], atol=1e-14
    )


def test_the_random_iterate_is_uniform():
    plain = iterates(checkpoint_every=1).tolist()
    drawn = [
        plain.index(iterates(iterate="random", seed=seed, checkpoint_every=99)[-1].tolist())
        for seed in range(800)
    ]
    assert np.bincount(drawn) == pytest.approx([0] + [100] * 8, abs=30)


@pytest.mark.parametrize("algorithm", ["minibatch", "shuffle-once", "reshuffle"])
def test_the_long_run_distance_to_the_optimum_is_as_theory_says(algorithm):
    a, s = np.array([-2.0, -1, 0, 0.5, 1, 4]), 0.2
    n, q = len(a), 1 - s
    c = s * q ** np.arange(n)
    V = a.var() * n / (n - 1) * ((c - c.mean()) ** 2).sum()
    theory = {
        "minibatch": s * a.var() / (2 - s),
        "shuffle-once": V / (1 - q**n) ** 2,
        "reshuffle": V / (1 - q ** (2 * n)),
    }
    seeds, epochs = (1200, 6) if algorithm == "shuffle-once" else (1, 8000)
    config = {
        "algorithm": algorithm,
        "alpha": s / 2,
        "batch_size": 1,
        "epochs": epochs,
        "checkpoint_every": n,
    }
    ends = [
        list(Trainer(make_problem(np.ones((n, 1)), a, seed=seed, **config)).checkpoints())[6:]
        for seed in range(seeds)
    ]
    assert np.mean((np.array(ends) - a.mean()) ** 2) == pytest.approx(theory[algorithm], rel=0.07)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"beta2": 0.9}, "beta2 does not apply to optimizer 'sgd'.*adam"),
        ({"schedule": "cosine", "decay": 1}, "decay does not apply to schedule 'cosine'"),
        ({"average_from": 5}, "does not apply to iterate 'last'"),
        ({"optimizer": "adan"}, "Did you mean 'adam'"),
        ({"model": "sofmax"}, "Did you mean 'softmax'"),
        ({"target": "y"}, "applies only to tables"),
    ],
)
def test_a_setting_that_does_not_apply_is_an_error(config, message):
    with pytest.raises(sgdrun.InputError, match=message):
        sgdrun.train(X, Y, **{"model": "softmax", "epochs": 1} | config)


@settings(max_examples=80)
@given(
    st.integers(0, 999),
    st.sampled_from([1, 7, 60, 400]),
    st.sampled_from(["minibatch", "minibatch-sequential", "reshuffle", "shuffle-once"]),
    st.sampled_from([1, 30, 1e5]),
    st.sampled_from([0, 240, -1]),
)
def test_automatic_alpha_is_stable_on_unscaled_data_with_an_outlier(
    seed, batch_size, algorithm, outlier, row
):
    generator = np.random.RandomState(seed)
    X = (generator.randn(301, 5) + generator.randn(5)) * 10 ** generator.uniform(-3, 4, 5)
    y = X @ generator.randn(5) + generator.randn(301)
    X[row] *= outlier
    problem = make_problem(X, y, batch_size=batch_size, algorithm=algorithm, bias=True, seed=seed)
    (w,) = Trainer(problem).fit()
    assert np.mean((X @ w[:5] + w[5] - y) ** 2) < (1 if outlier == 1 else 1000) * np.mean(y**2)


@pytest.mark.parametrize("batch_size", [1, 60])
def test_automatic_alpha_comes_close_to_the_exact_fit(batch_size):
    generator = np.random.RandomState(0)
    X = generator.randn(5000, 8) * 10 ** generator.uniform(-2, 3, 8) + 50
    y = X @ (generator.randn(8) / X.std(axis=0)) + generator.randn(5000)
    exact = np.linalg.lstsq(np.column_stack([X, np.ones(5000)]), y)[1][0] / 5000
    assert (
        sgdrun.train(X, y, batch_size=batch_size, test_fraction=0, engine="numpy").train_error < 1.02 * exact
    )
