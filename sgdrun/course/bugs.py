"""The assignment's mathematics, with the usual bugs as switches. A bug is named by trying it.

Without any bug, these functions give what `sgdrun.assignment` gives. Gradients and updates are computed for
many batches at once, so that the batch that a student's code drew can be found.
"""

import itertools
from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import Any

import numpy as np


class Bug(StrEnum):
    NO_PENALTY = "the penalty is missing"
    DOUBLE_PENALTY = "the penalty is doubled"
    HALF_PENALTY = "the penalty is halved"
    PENALTY_OVER_B = "the penalty is divided by B"
    PENALTY_OVER_N = "the penalty is divided by n"
    PENALTY_SIGN = "the penalty has the wrong sign"
    NORM_NOT_SQUARED = "the norm in the penalty is not squared"
    SPECTRAL_NORM = "the penalty uses the matrix 2-norm, not the Frobenius norm"
    SUM = "a sum is taken for the mean"
    SUM_WITH_PENALTY = "a sum is taken for the mean, penalty included"
    DIVIDED_TWICE = "the mean is divided by B once more"
    OVER_N = "the batch's sum is divided by n, not by B"
    MEAN_OF_ALL = "the mean is taken over classes as well as examples"
    SOFTMAX_OVER_EXAMPLES = "softmax is taken over the wrong axis: the examples, not the classes"
    SOFTMAX_OVER_ALL = "softmax is taken over the wrong axis: the whole matrix, not each column"
    RESIDUAL_SIGN = "the cross-entropy's part has the wrong sign"
    ASCENT = "the step goes up the gradient"
    NO_MOMENTUM = "the momentum is never used"
    DAMPED = "the gradient is multiplied by 1 − beta"
    OTHER_MOMENTUM = "Nesterov's momentum and plain momentum are mixed up"
    V_FROM_ZERO = "V starts at 0, not at W0"
    V_FROM_W0 = "V starts at W0, not at 0"
    FORGETS = "the running averages start again in each epoch"
    EPS_OUTSIDE = "eps is outside the square root; this course divides by √(v + eps)"
    NO_CORRECTION = "the bias correction is missing"
    CORRECTION_KEPT = "the bias-corrected averages are carried into the next update"
    T_COUNTS_EPOCHS = "t counts epochs, not updates"
    T_RESTARTS = "t starts again in each epoch"
    LOOK_AHEAD = "it saves Nesterov's V, where sgdrun saves W; the method is the same"  # a style, not a bug


Bugs = tuple[Bug, ...]

PENALTY = (Bug.NO_PENALTY, Bug.DOUBLE_PENALTY, Bug.HALF_PENALTY, Bug.PENALTY_SIGN)
SOFTMAX = (Bug.SOFTMAX_OVER_EXAMPLES, Bug.SOFTMAX_OVER_ALL)
SHARED = (*PENALTY, Bug.SUM, Bug.SUM_WITH_PENALTY, *SOFTMAX, Bug.RESIDUAL_SIGN)
IN_LOSS = (*SHARED, Bug.PENALTY_OVER_N, Bug.NORM_NOT_SQUARED, Bug.SPECTRAL_NORM, Bug.MEAN_OF_ALL)
IN_GRADIENT = (*SHARED, Bug.PENALTY_OVER_N, Bug.PENALTY_OVER_B, Bug.OVER_N, Bug.DIVIDED_TWICE)
IN_RULE = {
    "sgd": (Bug.ASCENT,),
    "momentum": (Bug.ASCENT, Bug.NO_MOMENTUM, Bug.DAMPED, Bug.OTHER_MOMENTUM, Bug.V_FROM_W0, Bug.FORGETS),
    "nesterov": (Bug.ASCENT, Bug.NO_MOMENTUM, Bug.OTHER_MOMENTUM, Bug.V_FROM_ZERO, Bug.LOOK_AHEAD),
    "adam": (
        *(Bug.ASCENT, Bug.EPS_OUTSIDE, Bug.NO_CORRECTION, Bug.CORRECTION_KEPT),
        *(Bug.T_COUNTS_EPOCHS, Bug.T_RESTARTS, Bug.FORGETS),
    ),
}


def suspects(possible: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
    """Each bug alone, and then each pair."""
    return itertools.chain(itertools.combinations(possible, 1), itertools.combinations(possible, 2))


def _factors(bugs: Bugs, B: Any, n: int) -> tuple[Any, Any]:
    """What the bugs multiply the mean cross-entropy and the penalty by."""
    effects = {
        Bug.NO_PENALTY: (1, 0),
        Bug.DOUBLE_PENALTY: (1, 2),
        Bug.HALF_PENALTY: (1, 1 / 2),
        Bug.PENALTY_OVER_B: (1, 1 / B),
        Bug.PENALTY_OVER_N: (1, 1 / n),
        Bug.PENALTY_SIGN: (1, -1),
        Bug.SUM: (B, 1),
        Bug.SUM_WITH_PENALTY: (B, B),
        Bug.DIVIDED_TWICE: (1 / B, 1 / B),
        Bug.OVER_N: (B / n, 1),
        Bug.RESIDUAL_SIGN: (-1, 1),
    }
    on_entropy = on_penalty = 1
    for bug in bugs:
        first, second = effects.get(bug, (1, 1))
        on_entropy, on_penalty = on_entropy * first, on_penalty * second
    return on_entropy, on_penalty


def _softmax(scores: Any, counts: Any, bugs: Bugs) -> Any:
    powers = np.exp(scores - scores.max())
    if Bug.SOFTMAX_OVER_EXAMPLES in bugs:
        return powers / (powers * counts).sum(axis=-1, keepdims=True)
    if Bug.SOFTMAX_OVER_ALL in bugs:
        return powers / (powers * counts).sum(axis=(-2, -1), keepdims=True)
    return powers / powers.sum(axis=0)


def loss(Xs: Any, Ys: Any, gamma: float, W: Any, bugs: Bugs = ()) -> Any:
    n = Xs.shape[1]
    on_entropy, on_penalty = _factors(bugs, n, n)
    entropy = -np.sum(Ys * np.log(_softmax(W @ Xs, 1, bugs))) / (Ys.size if Bug.MEAN_OF_ALL in bugs else n)
    norm = np.linalg.norm(W, 2 if Bug.SPECTRAL_NORM in bugs else "fro")
    return on_entropy * entropy + on_penalty * gamma / 2 * (norm if Bug.NORM_NOT_SQUARED in bugs else norm**2)


def counts_of(batches: Sequence[Sequence[int]], n: int) -> Any:
    """(batches, 1, n): how often each batch holds each example."""
    return np.array([[np.bincount(batch, minlength=n)] for batch in batches])


def gradients(Xs: Any, Ys: Any, counts: Any, gamma: float, W: Any, bugs: Bugs = ()) -> Any:
    """(batches, classes, features)."""
    B = counts.sum(axis=-1, keepdims=True)
    on_entropy, on_penalty = _factors(bugs, B, Xs.shape[1])
    residuals = (_softmax(W @ Xs, counts, bugs) - Ys) * counts
    return on_entropy * (residuals @ Xs.T) / B + on_penalty * gamma * W


class Rule:
    """A method in the middle of a run. `update` gives the models to be saved, one for each gradient."""

    def __init__(self, kind: str, values: dict[str, Any], W0: Any, per_epoch: int, bugs: Bugs) -> None:
        self.kind, self.values, self.per_epoch, self.bugs = kind, values, per_epoch, bugs
        if Bug.NO_MOMENTUM in bugs:
            self.kind = "sgd"
        elif Bug.OTHER_MOMENTUM in bugs:
            self.kind = "momentum" if kind == "nesterov" else "nesterov"
        from_W0 = Bug.V_FROM_ZERO not in bugs if self.kind == "nesterov" else Bug.V_FROM_W0 in bugs
        self.W, self.done = W0, 0
        self.memory = [W0 if from_W0 else 0 * W0, 0 * W0]

    def update(self, g: Any) -> Any:
        alpha = -self.values["alpha"] if Bug.ASCENT in self.bugs else self.values["alpha"]
        beta, (V, _) = self.values["beta"], self.memory
        if self.kind == "adam":
            return self._adam(g, alpha)
        if self.kind == "momentum":
            V = beta * V - alpha * g * (1 - beta if Bug.DAMPED in self.bugs else 1)
            W = self.W + V
        elif self.kind == "nesterov":
            previous, V = V, self.W - alpha * g
            W = V + beta * (V - previous)
        else:
            W = V = self.W - alpha * g
        self.offers = W, V, V
        return V if Bug.LOOK_AHEAD in self.bugs else W

    def _adam(self, g: Any, alpha: float) -> Any:
        rho1, rho2, eps = (self.values[name] for name in ("rho1", "rho2", "eps"))
        epoch, within = divmod(self.done, self.per_epoch)
        t = 1 + (
            epoch
            if Bug.T_COUNTS_EPOCHS in self.bugs
            else within
            if Bug.T_RESTARTS in self.bugs
            else self.done
        )
        m = m_hat = rho1 * self.memory[0] + (1 - rho1) * g
        v = v_hat = rho2 * self.memory[1] + (1 - rho2) * g * g
        if Bug.NO_CORRECTION not in self.bugs:
            m_hat, v_hat = m / (1 - rho1**t), v / (1 - rho2**t)
        root = np.sqrt(v_hat) + eps if Bug.EPS_OUTSIDE in self.bugs else np.sqrt(v_hat + eps)
        W = self.W - alpha * m_hat / root
        self.offers = (W, m_hat, v_hat) if Bug.CORRECTION_KEPT in self.bugs else (W, m, v)
        return W

    def accept(self, index: int) -> None:
        """Go on from one of the last update's results."""
        self.W, *self.memory = (offer[index] for offer in self.offers)
        self.done += 1
        if Bug.FORGETS in self.bugs and self.done % self.per_epoch == 0:
            self.memory = [0 * self.W, 0 * self.W]
