"""What a loss must know of itself, and the register of losses.

A loss is a function of the scores z = W·x + b, which have the outputs on their last axis, and of the targets y,
whose last axis has length 1. For classes, y holds their numbers from 0.
"""

from typing import Any, ClassVar

import numpy as np

from sgdrun.data.rows import Array
from sgdrun.data.targets import AMOUNTS, Task


class Loss:
    """A subclass gives `formula` and `slope`, which work element by element, and so run on both engines.

    For classes these get t = ±1, and several classes are each taken against the rest.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    task: ClassVar[Task] = AMOUNTS
    defaults: ClassVar[dict[str, Any]] = {}  # the config keys that it takes
    largest_curvature: ClassVar[float | None] = None  # by the scores; None if it has no known bound
    has_bounded_slope: ClassVar[bool] = False
    has_probabilities: ClassVar[bool] = False
    couples_outputs: ClassVar[bool] = False  # whether an output's residual depends on the others' scores
    has_straight_pieces: ClassVar[bool] = False
    is_quadratic: ClassVar[bool] = False
    may_lack_minimum: ClassVar[bool] = False  # without a penalty, it can fall for ever as the weights grow
    function: ClassVar[Any] = None  # the user's own, if it is not built in

    def __init__(self, **keys: Any) -> None:
        self.keys = self.defaults | keys

    @property
    def classifies(self) -> bool:
        return self.task.classifies

    def outputs(self, classes: int) -> int:
        return classes if classes > 2 else 1

    def curvature_bound(self, y: Array) -> float | None:
        """What step sizes must allow for, on these targets."""
        return self.largest_curvature

    def check(self, y: Array) -> None:
        """Refuse a loss that is at odds with itself."""

    def formula(self, z: Any, t: Any) -> Any:
        raise NotImplementedError

    def slope(self, z: Any, t: Any) -> Any:
        raise NotImplementedError

    def bend(self, z: Array, t: Array) -> Array:
        """The second derivative, which Newton's method needs."""
        raise NotImplementedError

    def dual(self, r: Array, t: Array) -> Array:
        """The convex conjugate, max over z of r·z − formula(z, t), which the duality gap needs."""
        raise NotImplementedError

    def amount(self, z: Any) -> Any:
        """What a score predicts, where the targets are amounts."""
        return z

    def targets(self, z: Array, y: Array) -> Array:
        if not self.classifies:
            return y
        positive = np.arange(z.shape[-1]) if z.shape[-1] > 1 else 1
        return 2 * (y == positive).astype(z.dtype) - 1

    def value(self, z: Array, y: Array) -> Array:
        return self.formula(z, self.targets(z, y)).sum(axis=-1, keepdims=True)

    def residual(self, z: Array, y: Array) -> Array:
        """The derivative of `value` by the scores."""
        return self.slope(z, self.targets(z, y))

    def curvature(self, z: Array, y: Array) -> tuple[Array, Array | None]:
        """(d, p), such that the Hessian by one example's scores is diag(d) − p·pᵀ."""
        return self.bend(z, self.targets(z, y)), None

    def conjugate(self, r: Array, y: Array) -> Array:
        return self.dual(r, self.targets(r, y)).sum(axis=-1, keepdims=True)

    def predict(self, z: Array) -> Array:
        """Class numbers, where a tie goes to the lowest, or amounts. The last axis has length 1."""
        if not self.classifies:
            return self.amount(z)
        return z.argmax(axis=-1, keepdims=True) if z.shape[-1] > 1 else (z > 0).astype(np.intp)

    def probabilities(self, z: Array) -> Array:
        """A column for each class, if `has_probabilities`."""
        raise NotImplementedError

    def error(self, z: Array, y: Array) -> Array:
        """Whether the class is wrong, or the squared error of the amount."""
        return self.predict(z) != y if self.classifies else np.square(self.predict(z) - y)


LOSSES: dict[str, type[Loss]] = {}


def register(kind: type[Loss]) -> type[Loss]:
    LOSSES[kind.name] = kind
    return kind
