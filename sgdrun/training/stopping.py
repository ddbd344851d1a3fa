"""`epochs: auto`: stopping once f − f* is shown to be under tolerance·f, or once that is out of reach."""

import math
from collections.abc import Callable

import msgspec

from sgdrun.methods.optimizer import Evidence
from sgdrun.methods.problem import Problem

FIRST_TEST = 6  # epochs
PATIENCE = 150  # epochs without a gap that is a tenth lower
NO_MINIMUM = (
    "the objective has no minimum: there is no penalty and the training data is separable, wholly or in part,"
    " so the loss falls for ever as the weights grow. Set gamma above 0."
)


class Convergence(msgspec.Struct, frozen=True):
    converged: bool
    gap: float | None  # f − f* is at most this, or about this; None if it is unknown
    evidence: str  # what the gap is
    is_bound: bool
    has_minimum: bool
    tolerance: float

    def __str__(self) -> str:
        if not self.has_minimum:
            return NO_MINIMUM
        if self.converged:
            return f"f − f* is under {self.tolerance:g} of f ({self.evidence} is {self.gap:.1e})"
        shown = (
            "could not be measured" if self.gap is None else f"may still be {self.gap:.1e} ({self.evidence})"
        )
        return (
            f"f − f* {shown}, and the tolerance is {self.tolerance:g} of f. Raise gamma or tolerance, set"
            " standardize=true, or try another optimizer, such as newton."
        )


class StoppingRule(msgspec.Struct):
    """A test costs a pass over the data, so the next is put shortly before the gap should reach its goal."""

    next_test: int = FIRST_TEST
    tested_at: int = 0
    gap: float = 0.0
    best_gap: float = 1e300
    best_at: int = 0
    verdict: Convergence | None = None

    def observe(self, problem: Problem, epoch: int, measure: Callable[[], Evidence], is_free: bool) -> None:
        if not is_free and epoch < min(self.next_test, problem.epochs):
            return
        found, tolerance = measure(), float(problem.config.tolerance or 0)
        goal, gap = tolerance * found.value, found.gap if math.isfinite(found.gap) else 1e300
        if gap < 0.9 * self.best_gap:
            self.best_gap, self.best_at = gap, epoch
        converged = found.has_minimum and gap <= goal
        if converged or not found.has_minimum or epoch >= min(problem.epochs, self.best_at + PATIENCE):
            known = gap if gap < 1e300 else None
            self.verdict = Convergence(
                converged, known, found.source, found.is_bound, found.has_minimum, tolerance
            )
            return
        wait = max(2, epoch // 2)
        if 0 < goal < gap < self.gap:
            rate = math.log(self.gap / gap) / (epoch - self.tested_at)
            wait = min(epoch, math.ceil(0.9 * math.log(gap / goal) / rate))
        self.next_test, self.tested_at, self.gap = epoch + wait, epoch, gap
