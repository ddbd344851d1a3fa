"""The minimum f* of an objective: the default fit in float64, to a far smaller tolerance."""

import dataclasses
from typing import NamedTuple

import numpy as np

from sgdrun.config import Config
from sgdrun.config.schema import ONLY_AT_THE_END
from sgdrun.data.rows import Array, Rows, SparseRows
from sgdrun.errors import InputError, StudyFailed
from sgdrun.methods.problem import Problem
from sgdrun.training.evaluation import Evaluator
from sgdrun.training.resolve import resolve
from sgdrun.training.stopping import NO_MINIMUM, Convergence
from sgdrun.training.trainer import Trainer

TOLERANCE = 1e-13
ENOUGH = 1e-9  # where rounding keeps a solver from showing more


class Optimum(NamedTuple):
    loss: float | None  # None: there is no minimum
    train_error: float | None = None
    accuracy: float | None = None  # how far `loss` may lie above f*
    is_bound: bool = False  # whether that is proved by the duality gap, or is a close estimate


def objective_keys(problem: Problem) -> dict[str, object]:
    """The settings that, with the examples, decide the objective."""
    config = problem.config
    return {key: config.get(key) for key in ("model", "bias", "gamma", "l1", *problem.loss.defaults)}


def _in_float64(X: Rows) -> Rows:
    if X.dtype == np.float64:
        return X
    if not isinstance(X, SparseRows):
        return X.astype(np.float64)
    bundles = X.bundles
    if not len(X.levels):
        bundles = bundles.astype(
            [("columns", bundles.dtype["columns"]), ("values", np.float64, (X.bundle_size,))]
        )
    return SparseRows(X.starts, bundles, X.levels.astype(np.float64), X.width)


def _solve(problem: Problem, threads: int) -> tuple[Problem, Array, Convergence]:
    config = Config(optimizer="auto", epochs="auto", tolerance=TOLERANCE, checkpoint_every=ONLY_AT_THE_END)
    config = config.replace(
        data=problem.config.data, **objective_keys(problem) | {"gamma": problem.penalty.gamma}
    )
    if problem.loss.function:
        raise InputError(f"f* is known only for the built-in models, and '{problem.loss.name}' is not one.")
    examples = dataclasses.replace(problem.examples, X=_in_float64(problem.examples.X))
    trainer = Trainer(resolve(config, examples, problem.outputs), threads=threads)
    parameters = trainer.fit()
    assert trainer.convergence
    return trainer.problem, parameters, trainer.convergence


def find_optimum(problem: Problem, threads: int = 1) -> Optimum:
    solved, parameters, found = _solve(problem, threads)
    if not found.has_minimum:
        return Optimum(None)
    (measures,) = Evaluator(solved, {"train": solved.examples}, 1, threads).assess(parameters[None])
    if not found.converged and not (found.gap is not None and found.gap <= ENOUGH * measures["train_loss"]):
        raise StudyFailed("the optimum was not reached. Standardise the features, or raise gamma.")
    return Optimum(measures["train_loss"], measures["train_error"], found.gap, found.is_bound)


def find_minimiser(problem: Problem, threads: int = 1) -> Array:
    _, parameters, found = _solve(problem, threads)
    if not found.has_minimum:
        raise problem.config.error("track", f"there is no distance to track, since {NO_MINIMUM}")
    return parameters
