"""How close default settings come to the exact fit on the same split, over many seeds.

python benchmarks/accuracy.py FOLDER     (a folder with the public files named below)
"""

import sys
import warnings
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from sgdrun.config import build_config, from_keywords
from sgdrun.data.rows import as_matrix
from sgdrun.runner.job import JobMaker
from sgdrun.training.evaluation import Evaluator
from sgdrun.training.trainer import Trainer

SEEDS = 50
CASES = [
    ("housing.csv", {"target": "median_house_value", "model": "least-squares", "epochs": 10}),
    ("winequality-red.csv", {"target": "quality", "model": "least-squares", "epochs": 100}),
    ("winequality-red.csv", {"target": "quality", "model": "softmax", "epochs": 100}),
    ("ENB2012_data.csv", {"target": "Y1", "drop": "Y2", "epochs": 1000}),
    ("ENB2012_data.csv", {"target": "Y2", "drop": "Y1", "epochs": 300}),
    ("mnist_small.csv", {"target": "label", "model": "softmax", "epochs": 100}),
    ("a9a", {"test_data": "a9a.t", "epochs": 10}),
    ("heart_scale", {"epochs": 300}),
]


def exact_errors(job):
    splits = [(as_matrix(split.X), split.y) for split in job.dataset.splits.values()]
    if job.config.model == "least-squares":
        designs = [np.column_stack([X, np.ones(len(X))]) for X, _ in splits]
        w = np.linalg.lstsq(designs[0], splits[0][1])[0]
        return [np.mean((design @ w - y) ** 2) for design, (_, y) in zip(designs, splits, strict=True)]
    (X, y), _ = splits
    with warnings.catch_warnings(action="ignore"):  # separable data has no exact fit to converge to
        fit = LogisticRegression(C=np.inf, fit_intercept=job.config.bias, max_iter=5000, tol=1e-8).fit(X, y)
    return [1 - fit.score(X, y) for X, y in splits]


def main(folder):
    print("| file | target, model | epochs | alpha | exact: training, test | worst seed: training, test |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name, settings in CASES:
        settings = settings | {"data": folder / name, "engine": "compiled", "checkpoint_every": 10**9}
        settings |= {"test_data": folder / settings["test_data"]} if "test_data" in settings else {}
        make, config = JobMaker(), build_config(from_keywords(settings))
        jobs = [make(config.replace(seed=seed)) for seed in range(SEEDS)]
        evaluator = Evaluator(jobs[0].problem, jobs[0].dataset.splits, 1, 1)
        worst = np.max([evaluator.assess(Trainer(job.problem).fit()[None])[0][:2] for job in jobs], axis=0)
        config, exact = jobs[0].config, np.array(exact_errors(jobs[0]))
        if config.model == "least-squares":
            cells = [f"{e:.4g}" for e in exact], [f"{excess:+.1%}" for excess in worst / exact - 1]
        else:
            cells = [f"{e:.1%}" for e in exact], [f"{100 * excess:+.1f} points" for excess in worst - exact]
        task = ", ".join(filter(None, (config.target, config.model)))
        print(
            f"| `{name}` | {task} | {config.epochs} | {config.alpha} | {' | '.join(map(', '.join, cells))} |"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
