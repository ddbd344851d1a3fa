"""Metrics: what is measured at each checkpoint. Each is a column of `errors.csv`, in this order."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from sgdrun.data.rows import Array


class Checkpoint(Protocol):
    """What a metric may ask of one set of parameters. Only what it asks for is computed."""

    @property
    def parameters(self) -> Array: ...

    def error(self, split: str) -> float:
        """The weighted mean."""

    def loss(self, split: str) -> float:
        """The weighted mean, without the penalty."""

    def penalty(self) -> float: ...

    def gradient(self) -> Array:
        """Of the whole objective; with l1, the shortest of its subgradients."""

    def minimiser(self) -> Array: ...


class Metric(NamedTuple):
    name: str
    title: str
    split: str  # the rows that it needs
    function: Callable[[Checkpoint], float]
    is_error: bool = False  # a share of rows for classes, and a mean square for amounts
    on_request: bool = False  # only where the config's `track` names it

    def is_share(self, classifies: bool) -> bool:
        return self.is_error and classifies

    def unit(self, classifies: bool) -> str:
        if not self.is_error:
            return ""
        return "%" if classifies else "mean squared"


METRICS = {
    metric.name: metric
    for metric in (
        Metric("train_error", "training error", "train", lambda at: at.error("train"), is_error=True),
        Metric("test_error", "test error", "test", lambda at: at.error("test"), is_error=True),
        Metric("train_loss", "training loss", "train", lambda at: at.loss("train") + at.penalty()),
        Metric(
            "validation_error",
            "validation error",
            "validation",
            lambda at: at.error("validation"),
            is_error=True,
        ),
        Metric("test_loss", "test loss", "test", lambda at: at.loss("test")),
        Metric(
            "gradient_norm",
            "norm of the gradient",
            "train",
            lambda at: float(np.linalg.norm(at.gradient())),
            on_request=True,
        ),
        Metric(
            "distance",
            "distance to the minimiser",
            "train",
            lambda at: float(np.linalg.norm(at.parameters - at.minimiser())),
            on_request=True,
        ),
    )
}
