import gzip
import hashlib
import os

import numpy as np
import pytest
from helpers import CONFIGS, ROOT

import sgdrun
from sgdrun.data.idx import MNIST_FOLDER

WHOLE = bool(
    os.environ.get("SGDRUN_TEST_WHOLE")
)  # as in CI: all ten epochs on NumPy too, which takes a minute


@pytest.mark.parametrize("number", [1, 2, 3, 4])
@pytest.mark.parametrize(
    ("engine", "dtype"), [("compiled", "float64"), ("compiled", "float32"), ("numpy", "float64")]
)
def test_standard_runs_follow_the_reference_at_every_checkpoint(number, engine, dtype):
    epochs = 10 if engine == "compiled" or WHOLE else 1
    run = sgdrun.train(CONFIGS / f"alg{number}.yaml", engine=engine, dtype=dtype, epochs=epochs)
    expected = np.genfromtxt(ROOT / f"tests/reference/alg{number}.csv", delimiter=",", names=True)[
        : 10 * epochs + 1
    ]
    errors, loss = (6e-7, 1e-9) if dtype == "float64" else (5e-4, 1e-5)
    for column, tolerance in zip(expected.dtype.names, (0, 0, errors, errors, loss), strict=True):
        np.testing.assert_allclose(run.curve[column], expected[column], rtol=0, atol=tolerance)
    assert run.checkpoints.shape == (10 * epochs + 1, 10, 784)
    assert (run.checkpoints[-1] == run.weights).all()


def test_mnist_has_its_published_sums():
    sums = {
        f.name[:12]: hashlib.sha256(gzip.decompress(f.read_bytes())).hexdigest()[:20]
        for f in MNIST_FOLDER.glob("*.gz")
    }
    assert sums == {
        "train-images": "ba891046e6505d7aadcb",
        "train-labels": "65a50cbbf4e906d70832",
        "t10k-images-": "0fa7898d509279e48295",
        "t10k-labels-": "ff7bcfd416de33731a30",
    }
