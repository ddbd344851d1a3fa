"""SVRG, SAGA and accelerated MISO: SGD on the difference from a stored residual.

A linear model's gradient at one example is residual·xᵀ, so storing a gradient takes one number per output. The
stored residuals are also a point of the dual problem, whose value lies below f* and so bounds f − f*.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sgdrun.data.room import allocate, mapped
from sgdrun.data.rows import Array
from sgdrun.methods import step_size
from sgdrun.methods.optimizer import Evidence, Optimizer, Refusal, State, register
from sgdrun.methods.problem import Problem
from sgdrun.objectives.objective import Block

FLOAT32_TOLERANCE = 1e-4


def _mean_conjugate(problem: Problem, residuals: Array, factor: float) -> float:
    def total(block: Block) -> float:
        weights = len(problem.examples) * np.asarray(block.weights)
        own = residuals[block.rows] * (factor / np.where(weights > 0, weights, 1))
        return float((block.weights * problem.loss.conjugate(own, block.y)).sum())

    return float(problem.objective().sum(total, with_features=False))


class StoredResiduals(Optimizer):
    """The state holds `residuals` (examples, outputs), each times its example's weight."""

    usual_batch_size, converges = 1, True
    refreshes = True  # whether a visit replaces the example's stored residual

    def mean_gradient(self, problem: Problem, w: Array, state: State) -> Array:
        """The mean of residualᵢ·xᵢᵀ over the stored residuals."""
        return state["mean"]

    def automatic_alpha(self, problem: Problem) -> float | None:
        return step_size.for_reduced_variance(problem)

    def refusal(self, problem: Problem) -> Refusal | None:
        config = problem.config
        if config.iterate != "last":
            return "iterate", f"with optimizer '{self.name}' the last iterate converges. Remove iterate."
        if problem.visits_per_epoch < len(problem.examples):
            return "last_batch", f"optimizer '{self.name}' needs every example. Remove last_batch."
        if not problem.stops_by_itself:
            return None
        if problem.penalty.is_zero or problem.loss.function:
            return "epochs", (
                f"optimizer '{self.name}' can show that it has converged only for a built-in model with gamma or"
                " l1 above 0. Set one of those, a number of epochs, or optimizer=auto."
            )
        if config.dtype == "float32" and (config.tolerance or 0) < FLOAT32_TOLERANCE:
            return "dtype", (
                f"in float32, optimizer '{self.name}' cannot show a tolerance below {FLOAT32_TOLERANCE:g}."
                " Raise tolerance, or use dtype=float64."
            )
        return None

    def evidence(self, problem: Problem, w: Array, state: State, value: Callable[[], float]) -> Evidence:
        mean = self.mean_gradient(problem, w, state)
        feasible, of_penalty = problem.penalty.dual(mean)
        dual = -_mean_conjugate(problem, state["residuals"], feasible) - of_penalty
        if problem.config.bias:
            # The dual asks for residuals that add up to 0. Allow for how far their sum could still move the bias.
            bias, excess = self.point(problem, w, state)[:, -1], feasible * mean[:, -1]
            reach = 1 + np.abs(bias)
            if gamma := problem.penalty.gamma:
                reach = np.minimum(reach, np.abs(excess) * problem.squared_norms.mean() / gamma)
            dual += float(bias @ excess - reach @ np.abs(excess))
        primal = value()
        return Evidence(primal, abs(primal - dual), "the duality gap", is_bound=not problem.config.bias)


@register
class Saga(StoredResiduals):
    """g = mean over the batch of (residual − stored)·xᵀ + mean over all examples of stored·xᵀ + γ·W"""

    name = "saga"

    def update(self, w: Array, state: State, step: Any) -> Array:
        problem = step.problem
        if not state:
            state["residuals"] = np.zeros((len(problem.examples), len(w)), w.dtype)
            state["mean"] = np.zeros_like(w)
        change = step.residuals(w, step.batch) - state["residuals"][step.rows]
        if self.refreshes and len(change) > 1:  # a row that is drawn twice has nothing new the second time
            repeated = np.ones(len(change), bool)
            repeated[np.unique(step.rows, return_index=True)[1]] = False
            change[repeated] = 0
        total = step.sum_of_gradients(change, step.batch)
        g = total / len(change) + state["mean"] + problem.penalty.gradient(w)
        if self.refreshes:
            np.add.at(state["residuals"], step.rows, change)
            state["mean"] += total / len(problem.examples)
        return w - step.alpha * step.share * g


@register
class Svrg(Saga):
    """As SAGA, but all residuals are stored at the start of each epoch, and only then."""

    name, refreshes = "svrg", False

    def update(self, w: Array, state: State, step: Any) -> Array:
        if step.starts_epoch:
            everything = range(len(step.problem.examples))
            state["residuals"] = step.residuals(w, everything)
            state["mean"] = step.sum_of_gradients(state["residuals"], everything) / len(everything)
        return super().update(w, state, step)


@register
class Miso(StoredResiduals):
    """MISO under Catalyst (Lin, Mairal and Harchaoui, 2015).

    An epoch works on the objective plus (κ/2)·‖W − C‖², whose curvature is at least μ = γ + κ, and keeps
    w = (κ·C − mean of stored·xᵀ)/μ. The model is w, thresholded by l1/μ. A bias has no γ, so its κ is all of μ.
    Between epochs the centre C moves on with momentum.
    """

    name, takes_alpha = "miso", False

    @staticmethod
    def curvature(problem: Problem) -> float:
        """Coupled outputs seldom come near their bound, and steps converge at up to twice the safe length."""
        return (problem.loss.largest_curvature or 0) / (1.9 if problem.loss.couples_outputs else 1)

    @staticmethod
    def _bias_boost(problem: Problem) -> float:
        """The square of the constant feature that stands for the bias. At 1 it would lag behind long rows."""
        of_features = float(problem.squared_norms.mean()) - 1
        return of_features / 4 if problem.config.bias and of_features > 1e-9 else 1.0

    def _smoothness(self, problem: Problem) -> Array:
        """Each example's largest curvature."""
        smoothness = allocate(len(problem.examples), np.float64)
        np.multiply(
            self._bias_boost(problem) - 1, 1 if problem.weights is None else problem.weights, out=smoothness
        )
        smoothness += problem.squared_norms
        smoothness *= self.curvature(problem)
        return smoothness

    def strength(self, problem: Problem) -> float:
        """μ. At this one, a single epoch solves its own problem well enough to move on."""
        smoothness = self._smoothness(problem)
        usual = 1.5 * math.sqrt(float(smoothness @ smoothness) / len(smoothness)) / len(smoothness)
        return max(usual, problem.penalty.gamma) or 1.0

    def rates(self, problem: Problem) -> Array:
        """For each example, the share of the way to its new residual that a visit goes."""
        total = self.strength(problem) * len(problem.examples)
        return mapped(
            lambda each: (total / (total + each)).astype(problem.config.dtype), self._smoothness(problem)
        )

    def _pull(self, problem: Problem, state: State, centre: Array) -> Array:
        """κ·C/μ"""
        return centre - problem.penalty.gradient(centre) / state["strength"]

    def begin_epoch(self, problem: Problem, w: Array, state: State) -> Array:
        if "centre" not in state:
            state.update(
                strength=self.strength(problem), centre=w.copy(), previous=w.copy(), streak=0, epoch=1
            )
            state["bias_boost"] = self._bias_boost(problem)
            return self._pull(problem, state, w)
        model = self.point(problem, w, state)
        move = model - state["previous"]
        overshoots = np.vdot(state["centre"] - model, move) > 0
        state["streak"] = 0 if overshoots else state["streak"] + 1
        root = math.sqrt(problem.penalty.gamma / state["strength"])
        momentum = min((1 - root) / (1 + root), state["streak"] / (state["streak"] + 2))
        centre = model + momentum * move
        w = w + self._pull(problem, state, centre - state["centre"])
        state.update(centre=centre, previous=model.copy(), epoch=state["epoch"] + 1)
        return w

    def update(self, w: Array, state: State, step: Any) -> Array:
        problem, n = step.problem, len(step.problem.examples)
        if not state:
            state.update(residuals=np.zeros((n, len(w)), w.dtype), rates=self.rates(problem))
        if step.starts_epoch:
            w = self.begin_epoch(problem, w, state)
        residuals = step.residuals(self.point(problem, w, state), step.batch)
        change = state["rates"][step.rows, None] * (residuals - state["residuals"][step.rows])
        state["residuals"][step.rows] += change
        move = step.sum_of_gradients(change, step.batch) / (state["strength"] * n)
        move[:, problem.features :] *= state["bias_boost"]
        return w - move

    def point(self, problem: Problem, w: Array, state: State) -> Array:
        return problem.penalty.prox(w, 1 / state["strength"]) if "strength" in state else w

    def shrinking(self, problem: Problem) -> float:
        return 0.0

    def mean_gradient(self, problem: Problem, w: Array, state: State) -> Array:
        mean = state["strength"] * (self._pull(problem, state, state["centre"]) - w)
        mean[:, problem.features :] /= state["bias_boost"]
        return mean

    def evidence(self, problem: Problem, w: Array, state: State, value: Callable[[], float]) -> Evidence:
        """With l1 alone, the duality gap falls only like the root of f − f*. So once its square is small, allow
        instead for what the dual's violation could still gain: over as many epochs again, at the present speed.
        """
        proved = super().evidence(problem, w, state, value)
        if problem.penalty.gamma or not proved.value > proved.gap:
            return proved
        model = self.point(problem, w, state)
        violation = problem.penalty.shortest_subgradient(model, self.mean_gradient(problem, w, state))
        reach = state["epoch"] * np.linalg.norm(model - state["previous"])
        dual = np.vdot(violation, model) - _mean_conjugate(problem, state["residuals"], 1)
        estimate = abs(proved.value - float(dual)) + float(np.linalg.norm(violation) * reach)
        gap = max(estimate, proved.gap**2 / proved.value)
        return proved if proved.gap <= gap else Evidence(proved.value, gap, "the estimated duality gap")

    def refusal(self, problem: Problem) -> Refusal | None:
        if problem.batch_size > 1:
            return "batch_size", "optimizer 'miso' takes one example per update. Remove batch_size."
        if problem.loss.largest_curvature is None:
            return "optimizer", (
                f"optimizer 'miso' needs a bound on the loss's curvature, and model '{problem.loss.name}' has"
                " none. Use saga or auto."
            )
        return super().refusal(problem)
