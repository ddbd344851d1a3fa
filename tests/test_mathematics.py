import random

import numpy as np
import pytest
from helpers import make_problem
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import log_loss

from sgdrun.engines.compiled.shuffle import compile_shuffle
from sgdrun.engines.numpy import gradient
from sgdrun.methods.samplers import SAMPLERS, python_shuffle
from sgdrun.objectives.loss import LOSSES
from sgdrun.training.trainer import Trainer, checkpoint_count

LOSS_CASES = [
    *((name, 1) for name in ("logistic", "least-squares", "squared-hinge", "huber", "poisson")),
    ("softmax", 4),
    ("squared-hinge", 3),
]


@pytest.mark.parametrize(("name", "outputs"), LOSS_CASES)
def test_curvature_and_conjugate_belong_to_the_loss(name, outputs):
    generator, loss = np.random.RandomState(0), LOSSES[name]()
    z, change, y = *generator.randn(2, 50, outputs) * 2, generator.randint(0, max(outputs, 2), (50, 1))
    diagonal, p = loss.curvature(z, y)
    product = diagonal * change - (0 if p is None else p * (p * change).sum(axis=1, keepdims=True))
    measured = (loss.residual(z + 1e-6 * change, y) - loss.residual(z - 1e-6 * change, y)) / 2e-6
    np.testing.assert_allclose(product, measured, atol=1e-6)
    assert (
        (product * change).sum(axis=1) <= (loss.largest_curvature or np.inf) * (change**2).sum(axis=1) + 1e-9
    ).all()
    r = loss.residual(z, y)  # Fenchel and Young's inequality is an equation there
    np.testing.assert_allclose(
        loss.value(z, y) + loss.conjugate(r, y), (r * z).sum(axis=1, keepdims=True), atol=1e-9
    )


@pytest.mark.parametrize("bias", [0, 1])
@pytest.mark.parametrize(("name", "outputs"), LOSS_CASES)
def test_gradient_matches_finite_differences(name, outputs, bias):
    generator = np.random.RandomState(0)
    X, y, parameters = (
        generator.randn(7, 3),
        generator.randint(0, max(outputs, 2), 7),
        generator.randn(outputs, 3 + bias),
    )

    def objective(p):
        scores = X @ p[:, :3].T + p[:, 3:].sum(axis=1)
        return LOSSES[name]().value(scores, y[:, None]).mean() + 0.3 / 2 * (p[:, :3] ** 2).sum()

    nudges = 1e-6 * np.eye(parameters.size).reshape(-1, *parameters.shape)
    numerical = [(objective(parameters + nudge) - objective(parameters - nudge)) / 2e-6 for nudge in nudges]
    np.testing.assert_allclose(gradient(LOSSES[name](), X, y, parameters, 0.3).ravel(), numerical, atol=1e-8)


@pytest.mark.parametrize(("name", "outputs"), [("softmax", 3), ("logistic", 1)])
def test_losses_match_scikit_learn_and_do_not_overflow(name, outputs):
    z, y = np.random.RandomState(1).randn(12, outputs), np.arange(12)[:, None] % max(outputs, 2)
    assert LOSSES[name]().value(z, y).mean() == pytest.approx(log_loss(y, LOSSES[name]().probabilities(z)))
    assert np.isfinite(LOSSES[name]().value(1e6 * z, y)).all()


def test_a_tie_goes_to_the_lowest_class():
    y = np.array([[0], [1]])
    assert LOSSES["softmax"]().error(np.zeros((2, 3)), y).ravel().tolist() == [False, True]
    assert LOSSES["logistic"]().error(np.zeros((2, 1)), y).ravel().tolist() == [False, True]


@pytest.mark.parametrize(
    ("algorithm", "first", "second"),
    [
        ("minibatch", [4, 0, 3, 3, 3], [1, 3, 2, 4, 0]),
        ("minibatch-sequential", [0, 1, 2, 3, 4], [0, 1, 2, 3, 4]),
        ("reshuffle", [2, 1, 0, 4, 3], [0, 2, 1, 3, 4]),
        ("shuffle-once", [2, 1, 0, 4, 3], [2, 1, 0, 4, 3]),
    ],
)
def test_orders_are_pinned(algorithm, first, second):
    sampler = SAMPLERS[algorithm](5, 0, python_shuffle)
    assert [list(sampler.next_epoch()) for _ in range(2)] == [first, second]


def test_with_replacement_is_what_a_student_draws_one_at_a_time():
    student, sampler = np.random.RandomState(7), SAMPLERS["sgd"](600, 7, python_shuffle)
    assert [*sampler.next_epoch(), *sampler.next_epoch()] == [student.randint(0, 600) for _ in range(1200)]


@given(st.sampled_from([1, 2, 3, 4, 255, 256, 257, 70_000]) | st.integers(1, 3000), st.integers(0, 2**32 - 1))
def test_the_compiled_shuffle_is_pythons(n, seed):
    python, sampler = random.Random(seed), SAMPLERS["reshuffle"](n, seed, compile_shuffle())
    for _ in range(3):
        expected = list(range(n))
        python.shuffle(expected)
        assert sampler.next_epoch().tolist() == expected


@given(st.integers(1, 40), st.integers(1, 12), st.integers(0, 3), st.none() | st.integers(1, 30))
def test_checkpoints_hold_the_start_the_end_and_by_default_each_epochs_end(n, batch_size, epochs, every):
    problem = make_problem(
        np.ones((n, 1)), np.ones(n), alpha=0.1, batch_size=batch_size, epochs=epochs, checkpoint_every=every
    )
    trainer, total = Trainer(problem), epochs * -(-n // batch_size)
    reached = [trainer.done for _ in trainer.checkpoints()]
    assert len(set(reached)) == len(reached) == checkpoint_count(problem)
    if every:
        assert reached == [*range(0, total, every), total]
    else:
        assert set(range(epochs + 1)) <= set(map(problem.epoch_at, reached))
