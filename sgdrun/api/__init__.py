"""sgdrun from Python: the commands' work, with results as objects."""

from sgdrun.api.calls import compare, load_run, sweep, train, tune
from sgdrun.api.results import ComparisonResult, Result, SweepResult, TuningResult, plot

__all__ = [
    "ComparisonResult",
    "Result",
    "SweepResult",
    "TuningResult",
    "compare",
    "load_run",
    "plot",
    "sweep",
    "train",
    "tune",
]
