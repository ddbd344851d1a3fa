"""Schedules: the factor on alpha at update t, which counts from 0 and is an array, out of `total` updates."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sgdrun.config import Config
from sgdrun.data.rows import Array

Factor = Callable[..., Any]


class Schedule(NamedTuple):
    function: Factor
    defaults: dict[str, Any]  # the config keys that it takes: values, or functions of (per_epoch, total)


SCHEDULES: dict[str, Schedule] = {}


def schedule(name: str, **defaults: Any) -> Callable[[Factor], Factor]:
    """Register a function as `schedule: name`, with defaults for those of decay and step_every it takes."""

    def register(function: Factor) -> Factor:
        SCHEDULES[name] = Schedule(function, defaults)
        return function

    return register


@schedule("constant")
def constant(t: Array, total: int) -> float:
    return 1.0


@schedule("inverse", decay=lambda per_epoch, total: 1 / per_epoch)
def inverse(t: Array, total: int, decay: float) -> Array:
    return 1 / (1 + decay * t)


@schedule("inverse-sqrt", decay=lambda per_epoch, total: 1 / per_epoch)
def inverse_sqrt(t: Array, total: int, decay: float) -> Array:
    return 1 / np.sqrt(1 + decay * t)


@schedule("linear")
def linear(t: Array, total: int) -> Array:
    return 1 - t / total


@schedule("cosine")
def cosine(t: Array, total: int) -> Array:
    return (1 + np.cos(np.pi / total * t)) / 2


@schedule("step", decay=0.1, step_every=lambda per_epoch, total: max(1, math.ceil(total / 3)))
def step(t: Array, total: int, decay: float, step_every: int) -> Array:
    return decay ** np.floor(t / step_every)


def step_sizes(config: Config, first: int, last: int, total: int) -> Array:
    """Alpha for each of the updates from `first` to before `last`."""
    function, keys = SCHEDULES[config.schedule]
    t = np.arange(first, last, dtype=np.float64)
    alphas = np.full(len(t), config.alpha, dtype=np.float64)
    alphas *= function(t, total, **{key: getattr(config, key) for key in keys})
    if first < config.warmup:
        alphas *= np.minimum(1, (t + 1) / config.warmup)
    return alphas
