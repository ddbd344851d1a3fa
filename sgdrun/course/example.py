"""The tiny data on which solutions are checked. Its weights are far from 0, so that every term shows."""

from typing import Any

import numpy as np

EXAMPLES, FEATURES, CLASSES = 12, 5, 10


def tiny_classes(n: int = EXAMPLES, alike: bool = False) -> tuple[Any, Any, Any]:
    """`(Xs, Ys, W0)` with n examples. If they are `alike`, it makes no difference which are drawn."""
    generator = np.random.RandomState(0)
    Xs = generator.uniform(0, 1, (FEATURES, EXAMPLES)).round(2)
    W0 = generator.uniform(-1, 1, (CLASSES, FEATURES)).round(2)
    labels = generator.randint(0, CLASSES, EXAMPLES)
    labels[::3] = (W0 @ Xs).argmax(axis=0)[::3]  # so that W0 gets some right
    chosen = [0] * n if alike else list(range(n))
    return np.ascontiguousarray(Xs[:, chosen]), np.ascontiguousarray(np.eye(CLASSES)[:, labels[chosen]]), W0


def tiny_amounts() -> tuple[list[list[float]], list[float]]:
    """`(X, y)` for `minibatch_sgd`."""
    X = [[0.9, -0.4, 0.3], [-0.7, 0.8, 0.5], [0.2, 0.6, -1.1], [1.3, 0.1, 0.7], [-0.5, -0.9, 0.4]]
    return X, [3.1, -0.6, 1.7, 4.3, 0.9]
