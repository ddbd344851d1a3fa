"""The three models, as functions of the scores z = W·x + b and the targets y.

Scores have the outputs on their last axis. The compiled engine compiles the one-output functions as they are.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sgdrun.data.rows import Array

Formula = Callable[[Any, Any], Any]


def softmax(z: Array) -> Array:
    powers = np.exp(z - z.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def softmax_loss(z: Array, y: Array) -> Array:
    """log Σ exp(z) − z[y]"""
    z = z - z.max(axis=-1, keepdims=True)
    return np.log(np.exp(z).sum(axis=-1, keepdims=True)) - np.take_along_axis(z, y, axis=-1)


def softmax_residual(z: Array, y: Array) -> Array:
    return softmax(z) - (np.arange(z.shape[-1]) == y)


def softmax_error(z: Array, y: Array) -> Array:
    return z.argmax(axis=-1, keepdims=True) != y


def logistic_loss(z: Any, y: Any) -> Any:
    """log(1 + exp(−margin)), in a form that cannot overflow. y is 0 or 1."""
    margin = (2 * y - 1) * z
    return np.maximum(0 - margin, 0) + np.log1p(np.exp(0 - np.abs(margin)))


def logistic_residual(z: Any, y: Any) -> Any:
    return 1 / (1 + np.exp(-z)) - y


def logistic_error(z: Any, y: Any) -> Any:
    return (z > 0) != y


def squared_loss(z: Any, y: Any) -> Any:
    return (z - y) * (z - y)


def squared_residual(z: Any, y: Any) -> Any:
    return 2 * (z - y)


class Model(NamedTuple):
    loss: Formula
    residual: Formula  # the derivative of the loss by the scores
    error: Formula


MODELS = {
    "softmax": Model(softmax_loss, softmax_residual, softmax_error),
    "logistic": Model(logistic_loss, logistic_residual, logistic_error),
    "least-squares": Model(squared_loss, squared_residual, squared_loss),
}


def class_probabilities(z: Array) -> Array:
    """One column per class. Logistic regression is softmax regression with the first score held at 0."""
    return softmax(z if z.shape[1] > 1 else np.hstack([np.zeros_like(z), z]))


def predicted_classes(z: Array) -> Array:
    return z.argmax(axis=1) if z.shape[1] > 1 else (z[:, 0] > 0).astype(np.intp)
