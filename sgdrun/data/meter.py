"""Synthetic meter readings: a small least-squares problem that needs no file."""

import random

from sgdrun.errors import InputError

DAYS = 1000  # of `data: meter-readings`, drawn with seed 0


def meter_readings(n: int, seed: int = 0) -> tuple[list[list[float]], list[float]]:
    """`(X, y)` for n days of a building's energy use, with `X[i] = [temperature, occupancy]`.

    Temperature runs from −1 (cold) to 1 (hot) and occupancy from 0 (empty) to 1 (full). The energy is
    5 + 2·temperature + 3·occupancy, plus normal noise of standard deviation 0.25. With the bias, ‖x‖² ≤ 3,
    so a step size below 1/3 is stable at any batch size.
    """
    if not hasattr(n, "__index__") or n < 0:
        raise InputError(f"n must be a whole number of days from 0 up, not {n!r}.")
    generator = random.Random(int(seed))
    X, y = [], []
    for _ in range(n):
        temperature, occupancy = generator.uniform(-1, 1), generator.random()
        X.append([temperature, occupancy])
        y.append(5 + 2 * temperature + 3 * occupancy + generator.gauss(0, 0.25))
    return X, y
