"""The compiled engine, held to the NumPy one. CI runs this file once more with bounds checks on."""

import os
import subprocess
import sys

import numpy as np
import pytest
from helpers import ALGORITHMS, as_sparse, make_problem
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import sgdrun
from sgdrun.training.evaluation import Evaluator
from sgdrun.training.trainer import Trainer


def random_examples(seed, n, features, model, outputs, is_sparse, dtype):
    generator = np.random.RandomState(seed)
    X = generator.randn(n, features) * (generator.rand(n, features) < 0.6) / np.sqrt(features)
    X[generator.rand(n) < 0.15] = 0
    y = (
        generator.randn(n).astype(dtype)
        if model == "least-squares"
        else generator.randint(0, max(outputs, 2), n).astype(np.int32)
    )
    if is_sparse == "bytes":
        return as_sparse(np.minimum(np.abs(100 * X).round(), 255), 100, dtype), y
    return as_sparse(X.astype(dtype)) if is_sparse else X.astype(dtype), y


def assert_engines_agree(X, y, outputs, **config):
    results = []
    for engine in ("numpy", "compiled"):
        problem = make_problem(X, y, outputs, engine=engine, **config)
        checkpoints = np.array(list(Trainer(problem, threads=2).checkpoints()))
        evaluator = Evaluator(problem, {"train": problem.examples}, 100, 2)
        reference = results[0][0] if results else checkpoints
        metrics = evaluator.assess(reference[-evaluator.stack_size :])
        results.append((checkpoints, [list(m.values()) for m in metrics]))
    tolerance = 1e-10 if X.dtype == np.float64 else 3e-4
    for expected, found in zip(*results, strict=True):
        np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * max(1, np.abs(expected).max()))


CASES = [  # each is another compiled kernel: model, outputs, features, sparse, dtype, optimizer, iterate
    ("softmax", (9, 16), (1, 40), True, "float32", "sgd", "last"),
    ("softmax", (9, 16), (40, 700), "bytes", "float32", "sgd", "last"),
    ("softmax", (25, 32), (5, 20), "bytes", "float64", "sgd", "last"),
    ("softmax", (9, 16), (1, 40), True, "float64", "sgd", "average"),
    ("softmax", (3, 4), (1, 40), True, "float64", "adam", "last"),
    ("softmax", (97, 100), (1, 12), True, "float64", "sgd", "last"),
    ("softmax", (25, 26), (1, 9), False, "float64", "sgd", "last"),
    ("softmax", (97, 100), (1, 9), False, "float32", "momentum", "last"),
    ("softmax", (10, 10), (150, 170), False, "float32", "sgd", "last"),
    ("softmax", (3, 3), (40, 70), False, "float64", "nesterov", "average"),
    ("logistic", (1, 1), (1, 40), True, "float64", "sgd", "random"),
    ("logistic", (1, 1), (8, 40), False, "float32", "sgd", "average"),
    ("least-squares", (1, 1), (1, 40), False, "float64", "sgd", "last"),
    ("least-squares", (1, 1), (1, 40), True, "float64", "momentum", "average"),
]


@pytest.mark.parametrize(
    ("model", "outputs", "features", "is_sparse", "dtype", "optimizer", "iterate"), CASES
)
@settings(max_examples=30)
@given(data=st.data())
def test_engines_agree(model, outputs, features, is_sparse, dtype, optimizer, iterate, data):
    draw = data.draw
    outputs, n, algorithm = (
        draw(st.integers(*outputs)),
        draw(st.integers(1, 75)),
        draw(st.sampled_from(ALGORITHMS)),
    )
    X, y = random_examples(
        draw(st.integers(0, 999)), n, draw(st.integers(*features)), model, outputs, is_sparse, dtype
    )
    alpha_gamma = draw(st.sampled_from([0, 1e-7, 0.01, 0.5, 1, 1.5] if optimizer == "sgd" else [0, 0.01]))
    assert_engines_agree(
        X,
        y,
        outputs,
        **{
            "model": model,
            "dtype": dtype,
            "optimizer": optimizer,
            "iterate": iterate,
            "algorithm": algorithm,
        },
        alpha=0.03125,
        gamma=alpha_gamma * 32,
        batch_size=1 if algorithm.startswith("sgd") else draw(st.integers(1, 80)),
        bias=draw(st.booleans()),
        epochs=draw(st.integers(0, 3)),
        checkpoint_every=draw(st.none() | st.integers(1, 100)),
        schedule=draw(st.sampled_from(["constant", "inverse", "cosine", "step"])),
        **({"epsilon": 1e-3} if optimizer == "adam" else {}),
    )


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("batch_size", [70, 1101, "all"])
def test_large_batches_agree_and_ignore_the_thread_count(is_sparse, batch_size):
    X, y = random_examples(0, 5000, 333, "softmax", 10, is_sparse, "float64")
    config = {
        "model": "softmax",
        "alpha": 0.5,
        "gamma": 1e-3,
        "batch_size": batch_size,
        "bias": True,
        "epochs": 2,
    }
    assert_engines_agree(X, y, 10, **config)
    problem = make_problem(X, y, 10, engine="compiled", **config)
    assert len({Trainer(problem, threads=threads).fit().tobytes() for threads in (1, 2, 3)}) == 1


def test_awkward_matrices_give_the_result_of_tidy_ones():
    wide = 70_000
    untidy = sparse.csr_array(([1.0, 2, 3, 4, 5], [wide - 1, 3, 3, 66_000, 0], [0, 3, 3, 5]), (3, wide))
    y, config = np.array([1.5, 2, 3]), {"alpha": 0.01, "test_fraction": 0, "model": "least-squares"}
    expected = sgdrun.train(sparse.csr_array(untidy.toarray()), y, engine="numpy", **config).weights
    assert set(np.flatnonzero(expected)) == {0, 3, 66_000, wide - 1}
    np.testing.assert_allclose(
        sgdrun.train(untidy, y, engine="compiled", **config).weights, expected, atol=1e-14
    )
    assert untidy.indices.tolist() == [wide - 1, 3, 3, 66_000, 0]

    strided = np.random.RandomState(0).randn(6, 40)[::-2, ::3]
    strided.flags.writeable = False
    config |= {"standardize": False}
    expected = sgdrun.train(strided.copy(), y, engine="numpy", **config).weights
    for X in (strided, np.asfortranarray(strided), strided.astype(">f8")):
        np.testing.assert_allclose(
            sgdrun.train(X, y, engine="compiled", force=True, **config).weights, expected, atol=1e-14
        )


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


@pytest.mark.parametrize("call", ["load(a, 5, t)", "pick(a, -1)", "store(a, 5, t)", "load_first(a, 6, t, 3)"])
def test_bounds_checks_cover_the_vector_helpers(call):
    program = (
        "import numba, numpy\nfrom sgdrun.engines.compiled.kernels.tiles import *\n"
        f"@numba.njit\ndef f(a):\n    t = zeros(a, 4, 1, 1)\n    {call}\nf(numpy.zeros(8))"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], env=os.environ | {"NUMBA_BOUNDSCHECK": "1"}, capture_output=True
    )
    assert b"IndexError" in done.stderr
