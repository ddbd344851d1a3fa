"""The built-in losses. docs/methods.md has their equations."""

from typing import Any, ClassVar

import numpy as np

from sgdrun.config import Config
from sgdrun.data.rows import Array
from sgdrun.data.targets import AMOUNTS, CLASSES, TWO_CLASSES, Task
from sgdrun.errors import PLUGIN_HINT, quoted, suggest
from sgdrun.objectives.loss import LOSSES, Loss, register

TINY = 1e-37  # its logarithm is finite in float32 too


def _softmax(z: Array) -> Array:
    powers = np.exp(z - z.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def _times_its_log(p: Any) -> Any:
    """p·log(p), which is 0 at 0."""
    return p * np.log(np.maximum(p, TINY))


@register
class Softmax(Loss):
    """log Σ exp(z) − z[y]"""

    name, title, task = "softmax", "the cross-entropy of softmax regression", CLASSES
    largest_curvature = 0.5
    has_bounded_slope = has_probabilities = couples_outputs = may_lack_minimum = True

    def outputs(self, classes: int) -> int:
        return classes

    def value(self, z: Array, y: Array) -> Array:
        z = z - z.max(axis=-1, keepdims=True)
        return np.log(np.exp(z).sum(axis=-1, keepdims=True)) - np.take_along_axis(z, y, axis=-1)

    def residual(self, z: Array, y: Array) -> Array:
        return _softmax(z) - (np.arange(z.shape[-1]) == y)

    def curvature(self, z: Array, y: Array) -> tuple[Array, Array]:
        p = _softmax(z)
        return p, p

    def conjugate(self, r: Array, y: Array) -> Array:
        return _times_its_log(r + (np.arange(r.shape[-1]) == y)).sum(axis=-1, keepdims=True)

    def probabilities(self, z: Array) -> Array:
        return _softmax(z)


@register
class Logistic(Loss):
    """log(1 + exp(−t·z))"""

    name, title, task = "logistic", "the logistic loss", TWO_CLASSES
    largest_curvature = 0.25
    has_bounded_slope = has_probabilities = may_lack_minimum = True

    def formula(self, z: Any, t: Any) -> Any:
        return np.maximum(-t * z, 0) + np.log1p(np.exp(-np.abs(z)))  # cannot overflow

    def slope(self, z: Any, t: Any) -> Any:
        return -t / (1 + np.exp(t * z))

    def bend(self, z: Array, t: Array) -> Array:
        odds = np.exp(-np.abs(z))
        return odds / np.square(1 + odds)

    def dual(self, r: Array, t: Array) -> Array:
        return _times_its_log(-t * r) + _times_its_log(1 + t * r)

    def probabilities(self, z: Array) -> Array:
        """This is softmax regression with the first score held at 0."""
        return _softmax(np.hstack([np.zeros_like(z), z]))


@register
class LeastSquares(Loss):
    """(z − t)²"""

    name, title, task = "least-squares", "the squared error", AMOUNTS
    largest_curvature = 2.0
    is_quadratic = True

    def formula(self, z: Any, t: Any) -> Any:
        return np.square(z - t)

    def slope(self, z: Any, t: Any) -> Any:
        return 2 * (z - t)

    def bend(self, z: Array, t: Array) -> Array:
        return np.full_like(z, 2)

    def dual(self, r: Array, t: Array) -> Array:
        return r * t + r * r / 4


@register
class SquaredHinge(Loss):
    """max(0, 1 − t·z)²"""

    name, title, task = "squared-hinge", "the squared hinge loss", CLASSES
    largest_curvature = 2.0
    has_straight_pieces = True

    def formula(self, z: Any, t: Any) -> Any:
        return np.square(np.maximum(1 - t * z, 0))

    def slope(self, z: Any, t: Any) -> Any:
        return -2 * t * np.maximum(1 - t * z, 0)

    def bend(self, z: Array, t: Array) -> Array:
        return 2.0 * (t * z < 1)

    def dual(self, r: Array, t: Array) -> Array:
        return r * t + r * r / 4


@register
class Huber(Loss):
    """(z − t)²/2 up to a distance of δ, and δ·(|z − t| − δ/2) beyond"""

    name, title, task = "huber", "the Huber loss", AMOUNTS
    defaults: ClassVar[dict[str, Any]] = {"delta": 1.0}
    largest_curvature = 1.0
    has_straight_pieces = True

    def formula(self, z: Any, t: Any) -> Any:
        slope = self.slope(z, t)
        return slope * (z - t - slope / 2)

    def slope(self, z: Any, t: Any) -> Any:
        return np.minimum(np.maximum(z - t, -self.keys["delta"]), self.keys["delta"])

    def bend(self, z: Array, t: Array) -> Array:
        return 1.0 * (np.abs(z - t) <= self.keys["delta"])

    def dual(self, r: Array, t: Array) -> Array:
        return r * t + r * r / 2


@register
class Poisson(Loss):
    """exp(z) − t·z + t·log(t) − t: half the deviance of a count t whose mean is exp(z)"""

    name, title, task = "poisson", "half the Poisson deviance", Task(classifies=False, non_negative=True)
    may_lack_minimum = True

    def curvature_bound(self, y: Array) -> float:
        """The curvature is the predicted count, which starts at 1 and tends to the targets."""
        return max(1.0, float(y.max()))

    def formula(self, z: Any, t: Any) -> Any:
        return np.exp(z) - t + t * (np.log(np.maximum(t, TINY)) - z)

    def slope(self, z: Any, t: Any) -> Any:
        return np.exp(z) - t

    def bend(self, z: Array, t: Array) -> Array:
        return np.exp(z)

    def dual(self, r: Array, t: Array) -> Array:
        return _times_its_log(r + t) - _times_its_log(t) - r

    def amount(self, z: Any) -> Any:
        return np.exp(z)


def usual_model(task: Task) -> str:
    """For a config that names none: the first loss above that does this task."""
    return next(name for name, kind in LOSSES.items() if kind.task == task)


def loss_of(config: Config) -> Loss:
    """The config's `model`, which must be set, with the keys that it takes."""
    if config.model not in LOSSES:
        raise config.error(
            "model",
            f"unknown model {quoted(config.model)}. {suggest(str(config.model), LOSSES)} {PLUGIN_HINT}",
        )
    kind = LOSSES[config.model]
    return kind(**{key: value for key in kind.defaults if (value := config.get(key)) is not None})


def task_of(config: Config) -> Task | None:
    """None where the targets are to decide."""
    return loss_of(config).task if config.model else None


def stored_loss(name: str, task: Task | None) -> Loss:
    """A stored run's loss. Where it is a user's own, its task is all that predicting needs."""
    if name in LOSSES and LOSSES[name].function is None:
        return LOSSES[name]()
    return type("Stored", (Loss,), {"name": name, "title": f"the loss {name}", "task": task or AMOUNTS})()
