"""An estimator has no curve and no summary, so a poor result must raise or warn."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from sgdrun.data.rows import Array
from sgdrun.errors import InputError
from sgdrun.methods.problem import Problem
from sgdrun.objectives.objective import scores_of
from sgdrun.training.evaluation import has_diverged
from sgdrun.training.stopping import Convergence

SAMPLE_ROWS = 1000
CALLER_OF_FIT = 4  # frames up


def warn_unconverged(convergence: Convergence) -> None:
    if not convergence.converged:
        text = str(convergence).replace("set standardize=true", "scale the features")
        warnings.warn(f"the fit did not converge: {text}", ConvergenceWarning, stacklevel=CALLER_OF_FIT)


def _first_and_last_loss(problem: Problem, X: Any, parameters: Array, stride: int) -> tuple[float, float]:
    y = problem.examples.y[::stride, None]
    weights = 1 if problem.weights is None else problem.weights[::stride, None]
    with np.errstate(all="ignore"):
        scores = scores_of(X if stride == 1 else X[::stride], parameters)
        first, last = (float((weights * problem.loss.value(z, y)).mean()) for z in (0 * scores, scores))
    return first, last


def check_result(problem: Problem, X: Any, parameters: Array, warns: bool) -> None:
    """Of a fixed number of epochs. A sample of the rows clears most results; only all rows can condemn one."""
    stride = 1 + len(problem.examples) // SAMPLE_ROWS
    first, last = _first_and_last_loss(problem, X, parameters, stride)
    if last < first:
        return
    first, last = _first_and_last_loss(problem, X, parameters, 1)
    remedy = "Scale the features, or change alpha." if problem.config.alpha else "Scale the features."
    # Bounded residuals cannot feed on themselves, and a single batch's targets may all be near 0.
    scale = np.inf if problem.loss.has_bounded_slope else first if warns else 1 + first
    if has_diverged(last, scale or 1):
        raise InputError(f"training diverged at alpha={problem.config.alpha or 0:g}. {remedy}")
    if warns and last >= first > 0:
        message = f"training ended no better than it began: the loss went from {first:.5g} to {last:.5g}."
        warnings.warn(f"{message} {remedy}", ConvergenceWarning, stacklevel=CALLER_OF_FIT)
