"""The default gamma of 1/n suits features of a size near 1. It must not silence one whose units are small."""

from typing import Any

import numpy as np
from sklearn.utils.sparsefuncs import mean_variance_axis

from sgdrun.data.rows import Array
from sgdrun.methods.problem import Problem

SAMPLE_ROWS = 1000
WORTHWHILE = 0.02  # a fall of the mean loss
BEYOND_CHANCE = 5.0  # a fall of the summed loss, which one feature of noise hardly ever gives


def _spreads(X: Any, weights: Array | None, bias: bool) -> Array:
    """Each column's mean square, about its mean if there is a bias. That of a constant is exactly 0."""
    if isinstance(X, np.ndarray):
        mean = np.average(X.astype(np.float64, copy=False), 0, weights)
        variance = np.average(np.square(X - mean), 0, weights)
    else:
        mean, variance = mean_variance_axis(X.astype(np.float64), 0, weights)
    return np.where(variance > np.square(1e-7 * mean), variance, 0) if bias else variance + np.square(mean)


def fairer_gamma(problem: Problem, X: Any, parameters: Array) -> float | None:
    """If the fit holds back features that matter, the gamma that the smallest would have if standardised.

    At the fit, the loss has the slope γ·w along a weight, and curves by at most c·spread. So without the
    penalty, that weight alone would lower it by at least (γ·w)² / (2·c·spread).
    """
    gamma, weights, bias = problem.penalty.gamma, problem.weights, bool(problem.config.bias)
    slopes = gamma * np.abs(parameters[:, : problem.features]).max(axis=0)
    fall = max(WORTHWHILE, BEYOND_CHANCE * gamma)
    limits = np.square(slopes) / (2 * (problem.loss.largest_curvature or np.inf) * fall)
    sample = X[:: 1 + X.shape[0] // SAMPLE_ROWS]
    suspects = np.flatnonzero(_spreads(sample, None, bias) < 10 * limits)  # saves a pass over most columns
    if not len(suspects):
        return None
    spreads = _spreads(X[:, suspects], weights, bias)
    held_back = spreads[(spreads > 0) & (spreads < np.minimum(limits[suspects], 1))]
    return gamma * float(held_back.min()) if len(held_back) else None
