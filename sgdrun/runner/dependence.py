"""Naming the columns that are combinations of others, whose coefficients the data cannot tell apart."""

import numpy as np

from sgdrun.data.dataset import Recipe
from sgdrun.data.rows import Array
from sgdrun.methods.optimizer import State

MOST_NAMES = 100


def dependent_columns(state: State, recipe: Recipe) -> list[str]:
    """From the state of a solver that has looked for them."""
    if "null" not in state or not state["null"].size:
        return []
    spreads = np.sqrt(state["centred"].diagonal()[: recipe.width])
    units = np.where(spreads > 0, spreads, 1)[:, None]
    basis = np.linalg.qr(state["null"][: recipe.width] * units)[0]
    features = recipe.feature_names()
    if recipe.kind != "table":
        return [features[at] for at in _support(basis)[:MOST_NAMES]]
    owners = np.array([_column_of(feature, recipe) for feature in features])
    for column in recipe.columns:
        if column.categories:  # its features always add up to 1, which is no news
            total = (owners == column.name)[:, None] * units
            total /= np.linalg.norm(total)
            if np.linalg.norm(basis.T @ total) > 1 - 1e-6:
                basis = basis - total @ (total.T @ basis)
    return list(dict.fromkeys(owners[_support(basis)].tolist()))[:MOST_NAMES]


def _column_of(feature: str, recipe: Recipe) -> str:
    return next(
        (c.name for c in recipe.columns if c.categories and feature.startswith(f"{c.name}=")), feature
    )


def _support(basis: Array) -> Array:
    return np.flatnonzero(np.linalg.norm(basis, axis=1) > 1e-5)
