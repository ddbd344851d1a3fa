"""The penalty (γ/2)·‖W‖² + l1·‖W‖₁. It leaves a bias alone."""

from typing import NamedTuple

import numpy as np

from sgdrun.data.rows import Array


class Penalty(NamedTuple):
    gamma: float
    l1: float
    features: int  # the columns of the parameters that are weights

    @property
    def is_zero(self) -> bool:
        return not (self.gamma or self.l1)

    def value(self, parameters: Array) -> float:
        W, total = parameters[:, : self.features], 0.0
        if self.gamma:
            total += self.gamma / 2 * float(np.einsum("kf,kf->", W, W, dtype=np.float64))
        if self.l1:
            total += self.l1 * float(np.abs(W).sum(dtype=np.float64))
        return total

    def gradient(self, parameters: Array) -> Array:
        """Of the smooth part."""
        gradient = self.gamma * parameters
        gradient[:, self.features :] = 0
        return gradient

    def prox(self, parameters: Array, step: float) -> Array:
        """Soft thresholding: each weight moves step·l1 towards 0, and stops there."""
        if not self.l1:
            return parameters
        shrunk = parameters.copy()
        W = shrunk[:, : self.features]
        W -= np.clip(W, -step * self.l1, step * self.l1)
        return shrunk

    def shortest_subgradient(self, parameters: Array, smooth_gradient: Array) -> Array:
        """Of the whole objective. It is 0 exactly at a minimum."""
        signs = np.sign(parameters)
        signs[:, self.features :] = 0
        return np.where(signs == 0, self.prox(smooth_gradient, 1), smooth_gradient + self.l1 * signs)

    def dual(self, mean_gradient: Array) -> tuple[float, float]:
        """The factor that makes residuals with this mean gradient feasible, and the conjugate there."""
        if self.gamma:
            excess = self.prox(mean_gradient, 1)[:, : self.features]
            return 1.0, float(np.einsum("kf,kf->", excess, excess, dtype=np.float64)) / (2 * self.gamma)
        return self.l1 / max(self.l1, float(np.abs(mean_gradient[:, : self.features]).max())), 0.0
