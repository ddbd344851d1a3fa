"""A spread of shapes, each beside the fastest peer for it."""

import statistics

from datasets import FASHION, gaussian, text_like
from harness import check_same, header, race, ratio, row
from training import objective, own, with_jax, with_numpy, with_scikit_learn

from sgdrun.config import Config
from sgdrun.data.load import load_dataset
from sgdrun.data.rows import Split, as_rows
from sgdrun.methods.problem import Problem
from sgdrun.training.resolve import resolve
from sgdrun.training.trainer import Trainer

ALGORITHMS = {"random": "minibatch", "sequential": "minibatch-sequential", "reshuffled": "reshuffle"}
SHAPES = {
    "dense 20": (240_000, 20),
    "dense 200": (60_000, 200),
    "dense 2,000": (12_000, 2000),
    "500 × 5": (500, 5),
}
CELLS = [  # data, outputs, B, order, bits, epochs
    ("MNIST", 10, 8, "reshuffled", 32, 5),
    ("MNIST", 10, 600, "random", 64, 5),
    ("MNIST", 10, "all", "sequential", 32, 10),
    ("MNIST", 1, 60, "reshuffled", 64, 5),
    ("Fashion-MNIST", 10, 8, "random", 64, 3),
    ("Fashion-MNIST", 10, 600, "sequential", 32, 5),
    ("Fashion-MNIST", 3, 60, "reshuffled", 32, 5),
    ("dense 20", 1, 1, "reshuffled", 64, 3),
    ("dense 20", 1, 600, "random", 32, 10),
    ("dense 20", 3, 8, "sequential", 32, 5),
    ("dense 20", 10, 60, "random", 64, 5),
    ("dense 20", 26, "all", "sequential", 32, 5),
    ("dense 20", 100, 1, "random", 32, 1),
    ("dense 200", 1, 1, "sequential", 32, 5),
    ("dense 200", 1, "all", "sequential", 64, 20),
    ("dense 200", 3, 600, "reshuffled", 64, 10),
    ("dense 200", 10, 1, "reshuffled", 32, 5),
    ("dense 200", 26, 8, "random", 64, 3),
    ("dense 200", 100, 60, "sequential", 32, 3),
    ("dense 2,000", 1, 60, "random", 32, 10),
    ("dense 2,000", 3, 1, "random", 64, 5),
    ("dense 2,000", 10, "all", "sequential", 32, 10),
    ("dense 2,000", 26, 60, "reshuffled", 32, 5),
    ("dense 2,000", 100, 8, "sequential", 32, 1),
    ("dense 2,000", 100, 600, "random", 64, 2),
    ("sparse 1,000,000", 1, 1, "reshuffled", 64, 5),
    ("sparse 1,000,000", 1, "all", "sequential", 32, 5),
    ("sparse 1,000,000", 3, 60, "random", 32, 5),
    ("sparse 1,000,000", 10, 8, "sequential", 64, 2),
    ("sparse 1,000,000", 26, 600, "reshuffled", 32, 2),
    ("500 × 5", 1, 1, "reshuffled", 64, 10),
    ("500 × 5", 3, 20, "random", 32, 100),
    ("500 × 5", 10, "all", "sequential", 64, 10),
]


def examples_of(data, outputs, dtype):
    if "MNIST" in data:
        digits = load_dataset(Config(data="mnist" if data == "MNIST" else str(FASHION), dtype=dtype)).splits[
            "train"
        ]
        return Split(digits.X, digits.y % outputs if outputs > 1 else digits.y.astype(dtype))
    X, y = gaussian(*SHAPES[data], outputs, dtype) if data in SHAPES else text_like(120_000, outputs, dtype)
    return Split(as_rows(X, dtype), y)


def problem_of(data, outputs, B, order, bits, epochs):
    dtype, model = f"float{bits}", "softmax" if outputs > 1 else "least-squares"
    alpha = (0.05 if outputs > 1 else 0.005) * (1 if B == 1 else 5) * (0.1 if "MNIST" in data else 1)
    settings = {"algorithm": ALGORITHMS[order], "batch_size": B, "epochs": epochs, "checkpoint_every": 10**15}
    config = Config(
        model=model, bias=False, dtype=dtype, alpha=alpha, gamma=0 if "sparse" in data else 1e-4, **settings
    )
    return resolve(config, examples_of(data, outputs, dtype), outputs, evaluates=False)


def on_engine(problem, engine):
    return Problem(problem.config.replace(engine=engine), problem.examples, problem.outputs)


def numpy_engine_seconds(problem):
    """Scaled from its first third of a second, where it needs longer."""
    trainer = Trainer(on_engine(problem, "numpy"))
    while not trainer.finished and trainer.seconds < 0.3:
        trainer.advance()
    return trainer.seconds * problem.total_updates / trainer.done


def matrix():
    columns = (
        "data",
        "outputs",
        "B",
        "order",
        "bits",
        "sgdrun (ms)",
        "best peer",
        "peer (ms)",
        "ratio",
        "`auto` over the better engine",
    )
    header("The matrix, training only", *columns)
    ratios = []
    for cell in CELLS:
        if cell[0] == "Fashion-MNIST" and not FASHION.is_dir():
            continue
        problem = problem_of(*cell)
        peers = {"JAX": with_jax(problem)}
        if problem.batch_size >= (10_000 if "sparse" in cell[0] else 60):  # below, its overhead rules it out
            peers["NumPy"] = with_numpy(problem)
        if problem.batch_size == problem.outputs == 1:
            peers["scikit-learn"] = with_scikit_learn(problem)
        engines = {"auto": own(problem)} | (
            {"compiled": own(on_engine(problem, "compiled"))} if problem.config.engine == "numpy" else {}
        )
        times, weights = race(engines | peers, 3)
        best = min(peers, key=times.get)
        same_order = cell[3] != "reshuffled"
        check_same(
            objective(problem, weights["auto"]),
            objective(problem, weights[best]),
            1e-3 if same_order else 0.05,
            str(cell),
        )
        excess = max(0, times["auto"] / (times.get("compiled") or numpy_engine_seconds(problem)) - 1)
        ratios.append(times[best] / times["auto"])
        timings = (1e3 * times["auto"], best, 1e3 * times[best], ratio(times[best], times["auto"], 1))
        row(*cell[:5], *timings, f"**{excess:+.0%}**" if excess > 0.15 else f"{excess:+.0%}")
    print(f"\nGeometric mean of the ratios: {statistics.geometric_mean(ratios):.2f} (target 2.5).")
