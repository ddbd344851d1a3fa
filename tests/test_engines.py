"""The compiled engine, held to the NumPy one. CI runs this file again with bounds checks and for narrow vectors.

Compiling is what takes the time, so each case keeps to the sizes that share one kernel, and varies all else.
"""

import os
import subprocess
import sys

import numba
import numpy as np
import pytest
from helpers import ALGORITHMS, as_sparse, make_problem
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import sgdrun
from sgdrun.engines.compiled.kernels import elementary  # noqa: F401
from sgdrun.engines.compiled.kernels.tiles import load, store, zeros
from sgdrun.objectives.loss import LOSSES
from sgdrun.training.evaluation import Evaluator
from sgdrun.training.trainer import Trainer


def random_examples(seed, n, features, model, outputs, layout, dtype):
    """Sparse rows have a fixed mean length, since that decides the size of their bundles."""
    generator = np.random.RandomState(seed)
    X = generator.randn(n, features)
    if layout != "dense":
        length = min({"sparse": 20, "bytes": 20, "short": 1}[layout], features)
        X *= generator.rand(n, features).argsort(axis=1) < length + generator.randint(0, 3, (n, 1)) * (
            length > 1
        )
    X[5::7] = 0
    X /= np.sqrt(np.count_nonzero(X) / n)
    y = generator.randint(0, max(outputs, 2), n).astype(np.int32)
    if not LOSSES[model].task.classifies:
        y = (generator.poisson(1, n) * generator.rand(n)).astype(dtype)
    if layout == "bytes":
        return as_sparse(np.minimum(np.ceil(np.abs(100 * X)), 255), 100, dtype), y
    return X.astype(dtype) if layout == "dense" else as_sparse(X.astype(dtype)), y


def assert_engines_agree(X, y, outputs, loop, scores=True, **config):
    results = []
    for engine in ("numpy", "compiled"):
        problem = make_problem(X, y, outputs, engine=engine, **config)
        trainer = Trainer(problem, threads=2)
        results.append([np.array(list(trainer.checkpoints())), trainer.passes])
        if scores:
            evaluator = Evaluator(problem, {"train": problem.examples}, 100, 2)
            measures = evaluator.assess(results[0][0][-evaluator.stack_size :])
            results[-1].append([list(each.values()) for each in measures])
    assert type(trainer.engine).__name__ == loop
    tolerance = 1e-10 if X.dtype == np.float64 else 3e-4
    for expected, found in zip(*results, strict=True):
        np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * max(1, np.abs(expected).max()))


ONE, FEW, MANY = (1, 3), (4, 9), (4, 80)  # batch sizes; from 4 on, residuals are found together
CASES = [  # loop, model, outputs, features, layout, dtype, batch sizes, settings
    ("Scaled", "softmax", (9, 16), (40, 700), "bytes", "float32", MANY, {"scores": True}),
    ("Scaled", "softmax", (25, 32), (30, 50), "sparse", "float64", ONE, {"weighted": True}),
    ("Scaled", "softmax", (9, 16), (90, 99), "short", "float64", MANY, {"iterate": "average"}),
    ("Scaled", "softmax", (97, 100), (1, 9), "dense", "float64", MANY, {"scores": True}),
    ("Scaled", "softmax", (10, 10), (150, 170), "dense", "float32", ONE, {}),
    ("Scaled", "poisson", (1, 1), (16, 40), "dense", "float64", MANY, {"iterate": "random", "scores": True}),
    ("Momentum", "logistic", (1, 1), (50, 99), "short", "float64", FEW, {"optimizer": "nesterov", "scores": True}),
    ("Momentum", "softmax", (3, 4), (50, 99), "short", "float32", ONE, {"optimizer": "momentum"}),
    ("Rule", "softmax", (3, 4), (30, 40), "sparse", "float64", MANY, {"optimizer": "adamw", "epsilon": 1e-3}),
    ("Rule", "squared-hinge", (3, 3), (40, 70), "dense", "float64", MANY,
        {"optimizer": "momentum", "iterate": "average", "l1": 0.01, "weighted": True, "scores": True}),
    ("Rule", "huber", (1, 1), (8, 40), "dense", "float32", ONE,
        {"optimizer": "rmsprop", "epsilon": 1e-2, "delta": 0.3, "scores": True}),
    ("Saga", "softmax", (5, 8), (30, 40), "sparse", "float64", MANY, {"optimizer": "saga", "weighted": True}),
    ("Saga", "softmax", (5, 8), (30, 40), "sparse", "float64", MANY, {"optimizer": "svrg", "weighted": True}),
    ("Saga", "least-squares", (1, 1), (16, 40), "dense", "float64", ONE, {"optimizer": "saga", "l1": 0.01}),
    ("Saga", "least-squares", (1, 1), (16, 40), "dense", "float64", ONE, {"optimizer": "svrg", "l1": 0.01}),
    ("Miso", "softmax", (9, 16), (30, 40), "sparse", "float64", (1, 1), {"optimizer": "miso", "l1": 0.01}),
    ("Miso", "squared-hinge", (5, 8), (1, 4), "dense", "float64", (1, 1), {"optimizer": "miso", "l1": 0.01}),
]  # fmt: skip


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case[0]}-{case[1]}-{case[4]}")
@settings(max_examples=25)
@given(data=st.data())
def test_engines_agree(case, data):
    (loop, model, outputs, features, layout, dtype, batch_sizes, config), draw = case, data.draw
    config = {"model": model, "dtype": dtype, "scores": False} | config
    outputs, n = draw(st.integers(*outputs)), draw(st.integers(batch_sizes[0], 75))
    X, y = random_examples(
        draw(st.integers(0, 999)), n, draw(st.integers(*features)), model, outputs, layout, dtype
    )
    if config.pop("weighted", False):
        config["weights"] = np.append(1, np.random.RandomState(n).randint(0, 4, n - 1)) * 2.5
    alpha_gamma = draw(st.sampled_from([0, 1e-7, 0.01] + [0.5, 1, 1.5] * (loop in ("Scaled", "Saga"))))
    if loop != "Miso":
        config |= {
            "alpha": 0.03125,
            "schedule": draw(st.sampled_from(["constant", "inverse", "cosine", "step"])),
        }
    assert_engines_agree(
        X,
        y,
        outputs,
        f"{loop}Loop",
        algorithm=draw(st.sampled_from(ALGORITHMS[2:])),
        gamma=alpha_gamma * 32,
        batch_size=draw(st.integers(*batch_sizes)),
        last_batch=draw(st.sampled_from(["equal", "mean"] + ["drop"] * (loop not in ("Saga", "Miso")))),
        bias=draw(st.booleans()),
        epochs=draw(st.integers(0, 4)),
        checkpoint_every=draw(st.none() | st.integers(1, 100)),
        **config,
    )


@pytest.mark.parametrize(("layout", "optimizer"), [("dense", "sgd"), ("sparse", "adam")])
@pytest.mark.parametrize("batch_size", [2101, "all"])
def test_two_threads_on_a_batch_agree_and_change_no_digit(layout, optimizer, batch_size):
    X, y = random_examples(0, 5000, 60, "softmax", 10, layout, "float64")
    config = {
        "model": "softmax",
        "optimizer": optimizer,
        "alpha": 0.1,
        "gamma": 1e-3,
        "bias": True,
        "epochs": 2,
    }
    config |= {"batch_size": batch_size, "iterate": "average"}
    assert_engines_agree(X, y, 10, "RuleLoop", scores=False, **config)
    trainers = [
        Trainer(make_problem(X, y, 10, engine="compiled", **config), threads=count) for count in (1, 2, 3)
    ]
    assert trainers[1].engine.pair
    assert len({trainer.fit().tobytes() for trainer in trainers}) == 1


def test_scoring_in_parts_and_a_class_that_training_never_saw():
    _, y = random_examples(0, 300, 700, "softmax", 10, "bytes", "float32")
    X = as_sparse(np.random.RandomState(0).randint(0, 9, (300, 700)), 100, "float32")
    stack = np.random.RandomState(1).randn(16, 10, 700).astype("float32")
    unseen = np.where(np.arange(300) < 50, -1, y)
    for engine in ("numpy", "compiled"):
        problem = make_problem(X, y, 10, model="softmax", dtype="float32", engine=engine)
        splits = {"train": problem.examples, "test": type(problem.examples)(X, unseen)}
        found = Evaluator(problem, splits, 100, 1).assess(stack)[3]
        z = X.to_scipy() @ stack[3].T
        assert found["test_error"] == pytest.approx(np.mean(z.argmax(axis=1) != unseen))
        assert found["test_loss"] == pytest.approx(problem.loss.value(z, y[:, None])[50:].mean(), rel=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exp_and_log_on_tiles_are_right_everywhere(dtype):
    @numba.njit
    def apply(x, results):
        like = zeros(x, 4, 1, 1)
        for at in range(0, len(x), 4):
            store(results, at, np.exp(load(x, at, like)))
            store(results, len(x) + at, np.log(load(x, at, like)))
            store(results, 2 * len(x) + at, np.log1p(load(x, at, like)))

    info = np.finfo(dtype)
    edges = [0, 1, np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal, np.log(info.max) - 1e-3]
    sizes = np.concatenate([edges, np.geomspace(1e-37, 1e37, 400), np.linspace(0.01, 800, 2000)])
    x = np.concatenate([sizes, -sizes]).astype(dtype)
    results = np.empty(3 * len(x), dtype)
    apply(x, results)
    with np.errstate(all="ignore"):
        expected = np.concatenate([np.exp(x), np.log(x), np.log1p(x)])
    np.testing.assert_allclose(results, expected, rtol=6 * info.eps, atol=2 * info.smallest_subnormal)


def test_awkward_matrices_give_the_result_of_tidy_ones():
    wide = 70_000
    untidy = sparse.csr_array(([1.0, 2, 3, 4, 5], [wide - 1, 3, 3, 66_000, 0], [0, 3, 3, 5]), (3, wide))
    y = np.array([1.5, 2, 3])

    def fit(X, engine):
        return sgdrun.sklearn.SGDRegressor(alpha=0.01, algorithm=4, engine=engine).fit(X, y).coef_

    expected = fit(sparse.csr_array(untidy.toarray()), "numpy")
    assert set(np.flatnonzero(expected)) == {0, 3, 66_000, wide - 1}
    np.testing.assert_allclose(fit(untidy, "compiled"), expected, atol=1e-14)
    assert untidy.indices.tolist() == [wide - 1, 3, 3, 66_000, 0]

    strided = np.random.RandomState(0).randn(6, 60)[::-2, ::3]
    strided.flags.writeable = False
    for X in (strided, np.asfortranarray(strided), strided.astype(">f8")):
        np.testing.assert_allclose(fit(X, "compiled"), fit(strided.copy(), "numpy"), atol=1e-14)


@pytest.mark.parametrize(("part", "value"), [("indices", 9), ("indices", -1), ("indptr", 99), ("indptr", -1)])
@pytest.mark.parametrize("layout", [sparse.csr_array, sparse.csc_array])
def test_a_malformed_sparse_matrix_never_reaches_the_kernel(layout, part, value):
    X, y = layout(np.eye(4)), [0.5, 1, 2, 3]
    getattr(X, part)[1] = value
    for fit in (
        sgdrun.train,
        sgdrun.sklearn.SGDRegressor().fit,
        lambda X, y: sgdrun.minibatch_sgd(X, y, 0.1, 1, 1, 0),
    ):
        with pytest.raises(sgdrun.InputError, match="malformed"):
            fit(X, y)


OUT_OF_BOUNDS = """
import numba, numpy, pytest
from sgdrun.engines.compiled.kernels.tiles import *

@numba.njit
def touch(a, case):
    t = zeros(a, 4, 1, 1)
    if case == 0: load(a, 5, t)
    if case == 1: pick(a, -1)
    if case == 2: store(a, 5, t)
    if case == 3: load_first(a, 6, t, 3)

for case in range(4):
    with pytest.raises(IndexError):
        touch(numpy.zeros(8), case)
"""


def test_bounds_checks_cover_the_vector_helpers():
    subprocess.run(
        [sys.executable, "-c", OUT_OF_BOUNDS], env=os.environ | {"NUMBA_BOUNDSCHECK": "1"}, check=True
    )
