import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_iris

import sgdrun


@pytest.mark.parametrize(
    ("program", "unwanted"),
    [
        (
            "import sgdrun; sgdrun.minibatch_sgd(*sgdrun.meter_readings(200, 0), 0.1, 8, 20, 0)",
            {"numba", "scipy", "matplotlib"},
        ),
        (
            "from sgdrun.cli import cli; cli(['--help'], standalone_mode=False)",
            {"numpy", "matplotlib", "numba", "yaml"},
        ),
    ],
)
def test_light_calls_import_little(program, unwanted):
    modules = subprocess.check_output(
        [sys.executable, "-c", f"{program}\nimport sys; print(*sys.modules)"], text=True
    ).split()
    assert "sgdrun" in modules
    assert not unwanted & set(modules)


@pytest.mark.parametrize("form", [np.array, sparse.coo_matrix, pd.DataFrame, np.ndarray.tolist])
def test_train_predict_plot_and_load(form):
    X, numbers = load_iris(return_X_y=True)
    y = np.array(["a", "b", "c"])[numbers]
    run = sgdrun.train(form(X), y, epochs=60, test_fraction=0, alpha=0.1)
    assert np.mean(run.predict(form(X)) != y) == pytest.approx(run.train_error)
    assert run.train_error < 0.15
    assert run.predict_proba(form(X)).shape == (150, len(run.classes))
    assert len(run.checkpoints) == len(run.curve["epoch"])
    assert run.plot()._repr_png_().startswith(b"\x89PNG")
    assert (sgdrun.load_run(run.record.id[:6]).weights == run.weights).all()
    assert sgdrun.train(data=(form(X), y), epochs=60, test_fraction=0, alpha=0.1).cached


def test_sweep_in_memory():
    result = sgdrun.sweep(*sgdrun.meter_readings(100, 0), alpha=np.array([1e-4, 0.1, 50]), seed=range(2))
    assert [(row["alpha"], row["count"], row["diverged"]) for row in result.summary] == [
        (0.1, 2, 0),
        (1e-4, 2, 0),
        (50, 2, 2),
    ]
    assert result.best.config["alpha"] == 0.1
    result.plot(kind="alpha", path="alpha.svg")
    assert "diverged" in Path("alpha.svg").read_text()
