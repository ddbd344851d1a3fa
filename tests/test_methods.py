import math

import numpy as np
import pytest
from helpers import make_problem
from hypothesis import given, settings
from hypothesis import strategies as st

import sgdrun
from sgdrun.methods.optimizer import OPTIMIZERS
from sgdrun.methods.schedules import SCHEDULES, step_sizes
from sgdrun.training.trainer import Trainer

ENGINES = ["numpy", "compiled"]
GENERATOR = np.random.RandomState(0)
X, Y = GENERATOR.randn(23, 4), GENERATOR.randint(0, 3, 23)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("optimizer", ["sgd", "momentum", "nesterov", "adam"])
@pytest.mark.parametrize("batch_size", [5, 23])
def test_optimizers_match_optax(optimizer, engine, batch_size):
    import jax
    import optax

    def objective(p, rows):
        losses = optax.softmax_cross_entropy_with_integer_labels(X[rows] @ p[:, :4].T + p[:, 4], Y[rows])
        return losses.mean() + 0.01 / 2 * (p[:, :4] ** 2).sum()

    with jax.enable_x64():
        rate = optax.cosine_decay_schedule(0.1, 4 * math.ceil(23 / batch_size))
        momentum = None if optimizer == "sgd" else 0.9
        peer = optax.adam(rate) if optimizer == "adam" else optax.sgd(rate, momentum, optimizer == "nesterov")
        expected = jax.numpy.zeros((3, 5))
        state = peer.init(expected)
        for start in [*range(0, 23, batch_size)] * 4:
            change, state = peer.update(
                jax.grad(objective)(expected, slice(start, start + batch_size)), state
            )
            expected += change
    config = {"algorithm": 4, "alpha": 0.1, "gamma": 0.01, "epochs": 4, "schedule": "cosine", "bias": True}
    config["last_batch"] = "mean"
    problem = make_problem(
        X, Y, 3, model="softmax", optimizer=optimizer, engine=engine, batch_size=batch_size, **config
    )
    np.testing.assert_allclose(Trainer(problem).fit(), expected, rtol=0, atol=1e-9)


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


@pytest.mark.parametrize("engine", ENGINES)
def test_the_average_is_the_mean_of_the_iterates_after_its_start(engine):
    averaged = iterates(iterate="average", average_from=3, checkpoint_every=2, engine=engine)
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


@pytest.mark.parametrize("engine", ENGINES)
def test_a_registered_rule_and_schedule_run_and_are_never_served_from_the_store(engine):
    size = [1.0]

    @sgdrun.schedule("halved")
    def halved(t, total):
        return size[0] / 2

    @sgdrun.step_rule("doubled")
    def doubled(w, g, m, v, step):
        return w - 2 * step.alpha * g, m, v

    try:
        config = {"model": "softmax", "alpha": 0.1, "engine": engine}
        own = sgdrun.train(X, Y, optimizer="doubled", schedule="halved", **config)
        np.testing.assert_allclose(own.weights, sgdrun.train(X, Y, **config).weights, atol=1e-14)
        size[0] = 0
        assert not sgdrun.train(X, Y, optimizer="doubled", schedule="halved", **config).weights.any()
    finally:
        del SCHEDULES["halved"], OPTIMIZERS["doubled"]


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
    assert sgdrun.train(X, y, batch_size=batch_size, test_fraction=0).train_error < 1.02 * exact
