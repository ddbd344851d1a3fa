"""The rule that a model must beat. It needs only the targets, which are read a block at a time."""

from collections.abc import Iterator

import numpy as np

from sgdrun.data.dataset import Dataset
from sgdrun.data.rows import Array
from sgdrun.store.record import TrivialRule

BLOCK_ROWS = 1 << 20


def _blocks(y: Array) -> Iterator[Array]:
    return (y[start : start + BLOCK_ROWS] for start in range(0, len(y), BLOCK_ROWS))


def _mean_and_variance(y: Array) -> tuple[float, float]:
    first = np.float64(y[0])  # taken from all, so that equal targets have a variance of exactly 0
    mean = first + sum(float((block - first).sum()) for block in _blocks(y)) / len(y)
    return float(mean), sum(float(np.square(block - mean).sum()) / len(y) for block in _blocks(y))


def trivial_rule(dataset: Dataset) -> TrivialRule:
    """Like a run's errors, it counts every row alike."""
    recipe = dataset.description.recipe
    targets = {name: split.y for name, split in dataset.splits.items()}
    if recipe.classes:
        counts = sum(np.bincount(block, minlength=len(recipe.classes)) for block in _blocks(targets["train"]))
        commonest = int(np.argmax(counts))
        errors = {
            name: sum(int(np.count_nonzero(block != commonest)) for block in _blocks(y)) / len(y)
            for name, y in targets.items()
        }
        return TrivialRule(recipe.classes[commonest], errors)
    moments = {name: _mean_and_variance(y) for name, y in targets.items()}
    answer = moments["train"][0]
    return TrivialRule(
        answer + recipe.target_mean,
        errors={name: variance + (mean - answer) ** 2 for name, (mean, variance) in moments.items()},
        variances={name: variance for name, (_, variance) in moments.items()},
    )
