"""The rule that a model must beat. It needs only the targets, which are read a block at a time."""

from collections.abc import Callable

import numpy as np

from sgdrun.data import room
from sgdrun.data.dataset import Dataset
from sgdrun.data.rows import Array, Split
from sgdrun.store.record import TrivialRule


def _mean(split: Split, function: Callable[[Array], Array]) -> float:
    """Of a function of the targets, weighted like a run's errors."""
    total, weights = 0.0, split.weights
    for span in room.spans(len(split)):
        values = function(split.y[span])
        total += float((values if weights is None else values * weights[span]).sum(dtype=np.float64))
    return total / (len(split) if weights is None else float(weights.sum(dtype=np.float64)))


def _mean_and_variance(split: Split) -> tuple[float, float]:
    first = np.float64(split.y[0])  # taken from all, so that equal targets have a variance of exactly 0
    mean = first + _mean(split, lambda y: y - first)
    return float(mean), _mean(split, lambda y: np.square(y - mean))


def _commonest(split: Split, classes: int) -> int:
    """By weight. Where classes are balanced, the one with most rows."""
    counts, totals = np.zeros(classes), np.zeros(classes)
    for span in room.spans(len(split)):
        counts += np.bincount(split.y[span], minlength=classes)
        totals += np.bincount(split.y[span], None if split.weights is None else split.weights[span], classes)
    return int(np.argmax(counts * np.isclose(totals, totals.max(), atol=0)))


def trivial_rule(dataset: Dataset) -> TrivialRule:
    recipe, splits = dataset.description.recipe, dataset.splits
    if recipe.classes:
        commonest = _commonest(splits["train"], len(recipe.classes))
        errors = {name: _mean(split, lambda y: y != commonest) for name, split in splits.items()}
        return TrivialRule(recipe.classes[commonest], errors)
    moments = {name: _mean_and_variance(split) for name, split in splits.items()}
    answer = moments["train"][0]
    return TrivialRule(
        answer + recipe.target_mean,
        errors={name: variance + (mean - answer) ** 2 for name, (mean, variance) in moments.items()},
        variances={name: variance for name, (_, variance) in moments.items()},
    )
