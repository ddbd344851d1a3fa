"""Fast, exactly repeatable experiments with stochastic gradient descent on linear models."""

import importlib
from typing import TYPE_CHECKING, Any

from sgdrun.errors import InputError

__version__ = "0.2.0"
__all__ = [
    "ComparisonResult",
    "InputError",
    "Result",
    "SweepResult",
    "TuningResult",
    "compare",
    "load_run",
    "loss",
    "meter_readings",
    "method",
    "minibatch_sgd",
    "plot",
    "sampler",
    "schedule",
    "step_rule",
    "sweep",
    "train",
    "tune",
]

# Imported on first use, so that `sgdrun --help` loads no numerical library. All others are in `api`.
_HOMES = {
    "meter_readings": "data.meter",
    "minibatch_sgd": "least_squares",
    **dict.fromkeys(("loss", "method", "sampler", "schedule", "step_rule"), "methods.own"),
}

if TYPE_CHECKING:
    from sgdrun.api import (
        ComparisonResult,
        Result,
        SweepResult,
        TuningResult,
        compare,
        load_run,
        plot,
        sweep,
        train,
        tune,
    )
    from sgdrun.data.meter import meter_readings
    from sgdrun.least_squares import minibatch_sgd
    from sgdrun.methods.own import loss, method, sampler, schedule, step_rule


def __getattr__(name: str) -> Any:
    if name in ("assignment", "sklearn"):
        return importlib.import_module(f"sgdrun.{name}")
    if name not in __all__:
        raise AttributeError(f"module 'sgdrun' has no attribute {name!r}")
    return getattr(importlib.import_module(f"sgdrun.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__", "assignment", "sklearn"]
