"""Schedules: the factor on alpha at update t, which counts from 0 and is an array, out of `total` updates."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sgdrun.config import Config
from sgdrun.data.rows import Array

Factor = Callable[..., Any]


class Schedule(NamedTuple):
    factor: Factor
    defaults: dict[str, Any]  # the config keys that it takes: values, or functions of (per_epoch, total)
    function: Any = None  # the user's own, if it is not built in


SCHEDULES: dict[str, Schedule] = {}


def built_in(name: str, **defaults: Any) -> Callable[[Factor], Factor]:
    def register(factor: Factor) -> Factor:
        SCHEDULES[name] = Schedule(factor, defaults)
        return factor

    return register


@built_in("constant")
def constant(t: Array, total: int) -> float:
    return 1.0


@built_in("inverse", decay=lambda per_epoch, total: 1 / per_epoch)
def inverse(t: Array, total: int, decay: float) -> Array:
    return 1 / (1 + decay * t)


@built_in("inverse-sqrt", decay=lambda per_epoch, total: 1 / per_epoch)
def inverse_sqrt(t: Array, total: int, decay: float) -> Array:
    return 1 / np.sqrt(1 + decay * t)


@built_in("linear")
def linear(t: Array, total: int) -> Array:
    return 1 - t / total


@built_in("cosine")
def cosine(t: Array, total: int) -> Array:
    return (1 + np.cos(np.pi / total * t)) / 2


@built_in("step", decay=0.1, step_every=lambda per_epoch, total: max(1, math.ceil(total / 3)))
def step(t: Array, total: int, decay: float, step_every: int) -> Array:
    return decay ** np.floor(t / step_every)


def step_sizes(config: Config, first: int, last: int, total: int) -> Array:
    """Alpha for each of the updates from `first` to before `last`."""
    schedule = SCHEDULES[config.schedule]
    t = np.arange(first, last, dtype=np.float64)
    alphas = np.full(len(t), config.alpha or 0, dtype=np.float64)
    alphas *= schedule.factor(t, total, **{key: config.get(key) for key in schedule.defaults})
    if first < config.warmup:
        alphas *= np.minimum(1, (t + 1) / config.warmup)
    return alphas
