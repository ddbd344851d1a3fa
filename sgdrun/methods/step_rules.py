"""Step rules: how a gradient moves the weights. The equations and defaults are PyTorch's.

A rule maps (w, g, m, v, step) to the new (w, m, v), element by element. g includes gamma·w; m and v are the
rule's memory and start at 0. `step` has alpha, t (from 1) and the rule's keys. Both engines run the same function.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from sgdrun.data.rows import Array
from sgdrun.methods import step_size
from sgdrun.methods.optimizer import OPTIMIZERS, Optimizer, Refusal, State
from sgdrun.methods.problem import Problem

Update = Callable[[Any, Any, Any, Any, Any], tuple[Any, Any, Any]]


class StepRule(Optimizer):
    is_linear = False  # in w, g and m, with no use for v

    def __init__(self, name: str, rule: Update, defaults: dict[str, Any]) -> None:
        self.name, self.rule, self.defaults = name, rule, defaults

    def update(self, w: Array, state: State, step: Any) -> Array:
        if not state:
            state.update(m=np.zeros_like(w), v=np.zeros_like(w))
        w, state["m"], state["v"] = self.rule(w, step.gradient(w), state["m"], state["v"], step)
        return w


class LinearRule(StepRule):
    is_linear = True

    def shrinking(self, problem: Problem) -> float:
        """In the long run, momentum moves the weights by α·g / (1 − β)."""
        return 1 / (1 - (problem.config.beta or 0))

    def automatic_alpha(self, problem: Problem) -> float | None:
        return step_size.for_plain_steps(problem) / self.shrinking(problem)


class AdaptiveRule(StepRule):
    def automatic_alpha(self, problem: Problem) -> float | None:
        return step_size.for_unit_steps(problem)

    def refusal(self, problem: Problem) -> Refusal | None:
        if problem.penalty.l1:
            return "l1", (
                f"l1 does not work with optimizer '{self.name}': it scales each weight's step, so thresholding"
                " would minimise another objective. Use sgd, momentum, saga or auto."
            )
        return None


class ShrinkingRule(AdaptiveRule):
    def automatic_alpha(self, problem: Problem) -> float | None:
        """Its steps shrink like 1/√t, so they must start larger."""
        return step_size.for_unit_steps(problem) * 30


def built_in(kind: type[StepRule], **defaults: float) -> Callable[[Update], Update]:
    def register(rule: Update) -> Update:
        name = rule.__name__.replace("_", "-")
        OPTIMIZERS[name] = kind(name, rule, defaults)
        return rule

    return register


@built_in(LinearRule)
def sgd(w: Any, g: Any, m: Any, v: Any, step: Any) -> tuple[Any, Any, Any]:
    """w ← w − α·g"""
    return w - step.alpha * g, m, v


@built_in(LinearRule, beta=0.9)
def momentum(w: Any, g: Any, m: Any, v: Any, step: Any) -> tuple[Any, Any, Any]:
    """m ← β·m + g;  w ← w − α·m"""
    m = step.beta * m + g
    return w - step.alpha * m, m, v


@built_in(LinearRule, beta=0.9)
def nesterov(w: Any, g: Any, m: Any, v: Any, step: Any) -> tuple[Any, Any, Any]:
    """m ← β·m + g;  w ← w − α·(g + β·m)"""
    m = step.beta * m + g
    return w - step.alpha * (g + step.beta * m), m, v


@built_in(AdaptiveRule, beta=0.9, beta2=0.999, epsilon=1e-8)
def adam(w: Any, g: Any, m: Any, v: Any, step: Any) -> tuple[Any, Any, Any]:
    """m ← β·m + (1 − β)·g;  v ← β₂·v + (1 − β₂)·g²;  w ← w − α·m̂ / (√v̂ + ε)

    m̂ = m / (1 − βᵗ) and v̂ = v / (1 − β₂ᵗ) make up for the start at 0.
    """
    m = step.beta * m + (1 - step.beta) * g
    v = step.beta2 * v + (1 - step.beta2) * g * g
    v_hat = v * (1 / (1 - step.beta2**step.t))
    return w - step.alpha / (1 - step.beta**step.t) * m / (np.sqrt(v_hat) + step.epsilon), m, v


@built_in(AdaptiveRule, beta=0.9, beta2=0.999, epsilon=1e-8, weight_decay=0.01)
def adamw(w: Any, g: Any, m: Any, v: Any, step: Any) -> tuple[Any, Any, Any]:
    """w ← (1 − α·weight_decay)·w, and then Adam's step"""
    return adam((1 - step.alpha * step.weight_decay) * w, g, m, v, step)


@built_in(ShrinkingRule, epsilon=1e-10)
def adagrad(w: Any, g: Any, m: Any, v: Any, step: Any) -> tuple[Any, Any, Any]:
    """m ← m + g²;  w ← w − α·g / (√m + ε)"""
    m = m + g * g
    return w - step.alpha * g / (np.sqrt(m) + step.epsilon), m, v


@built_in(AdaptiveRule, beta2=0.99, epsilon=1e-8)
def rmsprop(w: Any, g: Any, m: Any, v: Any, step: Any) -> tuple[Any, Any, Any]:
    """m ← β₂·m + (1 − β₂)·g²;  w ← w − α·g / (√m + ε)"""
    m = step.beta2 * m + (1 - step.beta2) * g * g
    return w - step.alpha * g / (np.sqrt(m) + step.epsilon), m, v
