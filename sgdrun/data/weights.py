"""How much each example counts."""

import numpy as np

from sgdrun.data import room
from sgdrun.data.rows import Array
from sgdrun.data.source import Source
from sgdrun.errors import InputError

LARGEST = 1e100  # so that sums of weights times targets stay finite


def own_weights(source: Source, rows: Array, role: str) -> Array | None:
    """The weights that the user gave to these rows."""
    if (all_weights := source.weights()) is None:
        return None
    weights = room.picked(all_weights, rows)
    is_sound = room.mapped(lambda some: (some >= 0) & (some <= LARGEST), weights)
    if not is_sound.all():
        first = int(np.argmin(is_sound))
        value = "missing" if np.isnan(weights[first]) else f"{weights[first]:g}"
        raise InputError(
            f"{source.where(int(rows[first]))}: the weight is {value}. Give a number from 0 to {LARGEST:g}."
        )
    if not weights.any():
        raise InputError(f"{source.place}: all {role} rows have the weight 0. Give some a weight above 0.")
    return weights


def balancing_factors(y: Array, weights: Array | None, classes: int) -> Array:
    """For each class, what gives them all one total weight. The last, at −1, is for a class unknown to training."""
    totals = np.zeros(classes)
    for span in room.spans(len(y)):
        np.add.at(totals, y[span], 1.0 if weights is None else weights[span])
    factors = np.divide(totals.sum(), classes * totals, out=np.ones(classes), where=totals > 0)
    return np.append(factors, 1.0)


def balanced(y: Array, weights: Array | None, factors: Array) -> Array:
    product = room.picked(factors, y)
    if weights is not None:
        product *= weights
    return product


def weighted_mean(values: Array, weights: Array | None) -> float:
    if weights is None:
        return float(values.mean())
    products = np.multiply(values, weights, out=room.allocate(len(values), np.float64))
    return float(products.sum() / weights.sum())
