"""Checks of the functions that do not train: the gradient, the loss and the error."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sgdrun.course import bugs
from sgdrun.course.calls import Subject, Wrong, as_numbers, close, largest_difference
from sgdrun.course.example import EXAMPLES, tiny_classes

GAMMAS = (0.5, 0.2)
BATCHES = ([7, 2, 9], [3], [4, 10, 4, 1], list(range(EXAMPLES)))


def _compare(
    name: str, found: Any, formula: Callable[[bugs.Bugs], Any], possible: Sequence[bugs.Bug]
) -> None:
    if not close(found, formula(())).all():
        fitting = (tried for tried in bugs.suspects(possible) if close(found, formula(tried)).all())
        raise Wrong(f"it gives {largest_difference(name, found, formula(()))}", *next(fitting, ()))


def check_gradient(subject: Subject) -> None:
    for gamma in GAMMAS:
        for ii in BATCHES:
            _check_one_gradient(subject, ii, gamma)


def _check_one_gradient(subject: Subject, ii: list[int], gamma: float) -> None:
    Xs, Ys, W = tiny_classes()
    try:
        answer = subject({"ii": np.array(ii), "gamma": gamma})
    except Exception:  # the assignment lets ii be a vector or a list, so either will do
        answer = subject({"ii": list(ii), "gamma": gamma})
    found, counts = as_numbers(answer, W.shape, "the gradient"), bugs.counts_of([ii], EXAMPLES)

    def formula(tried: bugs.Bugs, counts: Any = counts) -> Any:
        return bugs.gradients(Xs, Ys, counts, gamma, W, tried)[0]

    try:
        _compare("gradient", found, formula, bugs.IN_GRADIENT)
    except Wrong as wrong:
        for bug, used in (
            ("ii is ignored", range(EXAMPLES)),
            ("an index that ii repeats counts once", {*ii}),
        ):
            if close(found, formula((), bugs.counts_of([list(used)], EXAMPLES))).all():
                wrong.bugs = [bug]
        raise


def check_loss(subject: Subject) -> None:
    for gamma, n in zip(GAMMAS, (EXAMPLES, 7), strict=True):
        Xs, Ys, W = tiny_classes(n)
        found = as_numbers(subject({"gamma": gamma}, n), (), "the loss")
        _compare("loss", found, lambda tried: bugs.loss(Xs, Ys, gamma, W, tried), bugs.IN_LOSS)  # noqa: B023


def check_error(subject: Subject) -> None:
    for n in (EXAMPLES, 7, 5):
        Xs, Ys, W = tiny_classes(n)
        found = as_numbers(subject({}, n), (), "the error")
        share = np.mean((W @ Xs).argmax(axis=0) != Ys.argmax(axis=0))
        if close(found, 100 * share):
            subject.note("it gives a percentage, where sgdrun gives a fraction")
        elif not close(found, share):
            usual = {
                "this is the accuracy, not the error": (1 - share, 100 * (1 - share)),
                "the count is not divided by n": (n * share,),
                "the count is divided by the number of features or classes": n * share / np.array(W.shape),
                "each mistake is counted twice": (2 * share,),
            }
            fitting = [bug for bug, values in usual.items() if close(found, np.array(values)).any()]
            raise Wrong(f"it gives {found:.6g}, not {share:.6g}", *fitting[:1])
