"""The check of `minibatch_sgd`. It returns only its last model, so it is called for one epoch more each time."""

import itertools
import random
from enum import StrEnum
from typing import Any

import numpy as np

from sgdrun.course.bugs import suspects
from sgdrun.course.calls import Subject, Wrong, as_numbers, close, largest_difference
from sgdrun.course.example import tiny_amounts

X, Y = map(np.array, tiny_amounts())
N, FEATURES = X.shape
DESIGN = np.column_stack([X, np.ones(N)])  # the bias is the last parameter
SHUFFLES = np.array(list(itertools.permutations(range(N))))
DRAWS = np.array(list(itertools.product(range(N), repeat=N)))
EPOCHS, SEEDS = 8, 8  # so many shuffles are all alike by chance with a probability under 1e-10

Order = tuple[frozenset[int], ...]  # an epoch's batches


class Slip(StrEnum):
    NO_TWO = "the factor 2 of the squared error's gradient is missing"
    SUM = "a sum is taken for the mean"
    OVER_N = "the batch's sum is divided by n, not by its size"
    OVER_BATCH_SIZE = "the short last batch is divided by batch_size, not by its own size"
    DROPPED = "a batch is skipped: the short last one"
    ASCENT = "the step goes up the gradient"
    NO_BIAS = "b is never updated"
    LATE_BIAS = "b's gradient is taken after w has moved"


def _epoch(start: Any, orders: Any, lr: float, B: int, slips: tuple[Slip, ...] = ()) -> Any:
    """The parameters after an epoch in each of these orders."""
    parameters = np.tile(start, (len(orders), 1))
    for first in range(0, N - N % B if Slip.DROPPED in slips else N, B):
        rows, targets = DESIGN[orders[:, first : first + B]], Y[orders[:, first : first + B]]
        sizes = {Slip.SUM: 1, Slip.OVER_N: N, Slip.OVER_BATCH_SIZE: B}
        size = next((sizes[slip] for slip in slips if slip in sizes), targets.shape[1])
        factor = lr * (1 if Slip.NO_TWO in slips else 2) * (-1 if Slip.ASCENT in slips else 1) / size

        residuals = np.einsum("obf,of->ob", rows, parameters) - targets
        parameters[:, :-1] -= factor * np.einsum("ob,obf->of", residuals, rows[..., :-1])
        if Slip.LATE_BIAS in slips:
            residuals = np.einsum("obf,of->ob", rows, parameters) - targets
        if Slip.NO_BIAS not in slips:
            parameters[:, -1] -= factor * residuals.sum(axis=1)
    return parameters


def _fit(subject: Subject, lr: float, B: int, epochs: int, seed: int) -> Any:
    """The parameters, once the loss is seen to be theirs."""
    answer = subject({"lr": lr, "batch_size": B, "epochs": epochs, "seed": seed})
    if not isinstance(answer, tuple | list) or len(answer) != 3:
        raise Wrong("it does not return (w, b, loss)")
    parameters = np.append(as_numbers(answer[0], (FEATURES,), "w"), as_numbers(answer[1], (), "b"))
    loss, expected = as_numbers(answer[2], (), "the loss"), np.mean(np.square(DESIGN @ parameters - Y))
    if not close(loss, expected):
        usual = {
            "the loss is halved": expected / 2,
            Slip.SUM: expected * N,
            "the loss is a root": expected**0.5,
        }
        raise Wrong(
            f"it gives loss = {loss:.6g}, but the mean squared error of its w and b is {expected:.6g}",
            *(bug for bug, value in usual.items() if close(loss, value)),
        )
    return parameters


def _batches(order: Any, B: int) -> Order:
    return tuple(frozenset(map(int, order[first : first + B])) for first in range(0, N, B))


def _orders(subject: Subject, lr: float, B: int, epochs: int, seed: int) -> list[Order]:
    """The batches of each epoch, if some shuffle gives each epoch's result."""
    start, orders = np.zeros(FEATURES + 1), []
    for epoch, due in enumerate(_seeded_shuffles(seed, epochs), 1):
        found = _fit(subject, lr, B, epoch, seed)
        if not close(_fit(subject, lr, B, epoch, seed), found).all():
            raise Wrong("two calls with one seed give different results", "the seed is not used")
        fitting = close(found, _epoch(start, SHUFFLES, lr, B)).all(axis=1)
        if not fitting.any():
            (expected,) = _epoch(start, np.array([due]), lr, B)
            place = f"update {epoch}" if B == N else f"epoch {epoch}"
            difference = largest_difference("[*w, b]", found, expected)
            raise Wrong(f"{place} gives {difference}", *_slips(start, found, lr, B))
        orders.append(_batches(SHUFFLES[fitting.argmax()], B))
        start = found
    return orders


def _slips(start: Any, found: Any, lr: float, B: int) -> tuple[str, ...]:
    def gives(*arguments: Any) -> bool:
        return bool(close(found, _epoch(*arguments)).all(axis=1).any())

    if close(found, start).all() or (B == N and gives(_epoch(start, SHUFFLES, lr, B)[0], SHUFFLES, lr, B)):
        return ("the number of updates is wrong",)
    if slips := next((slips for slips in suspects(list(Slip)) if gives(start, SHUFFLES, lr, B, slips)), None):
        return slips
    return ("the examples are drawn with replacement, not shuffled",) if gives(start, DRAWS, lr, B) else ()


def _seeded_shuffles(seed: int, epochs: int) -> list[list[int]]:
    generator, orders = random.Random(seed), [list(range(N)) for _ in range(epochs)]
    for order in orders:
        generator.shuffle(order)
    return orders


def check_regression(subject: Subject) -> None:
    _orders(subject, 0.1, N, 2, 0)  # one batch of all: the order cannot matter
    firsts = [_orders(subject, 0.05, 2, 1, seed)[0] for seed in range(SEEDS)]
    if len(set(firsts)) == 1:
        unshuffled = firsts[0] == _batches(range(N), 2)
        bug = "the examples are not shuffled" if unshuffled else "the seed is not used"
        raise Wrong(f"{SEEDS} seeds all give the same batches", bug)

    orders = _orders(subject, 0.05, 2, EPOCHS, 1)
    if len(set(orders)) == 1:
        raise Wrong(f"{EPOCHS} epochs all use the same batches", "one shuffle is used again and again")
    if firsts != [_batches(_seeded_shuffles(seed, 1)[0], 2) for seed in range(SEEDS)]:
        return subject.note(
            "it does not shuffle with random.Random(seed), so its numbers differ from sgdrun's"
        )
    for epoch, (order, due) in enumerate(zip(orders, _seeded_shuffles(1, EPOCHS), strict=True), 1):
        if order != _batches(due, 2):
            used, expected = ([sorted(batch) for batch in each] for each in (order, _batches(due, 2)))
            raise Wrong(
                f"epoch {epoch} uses the batches {used}, not {expected}",
                "an epoch does not shuffle a fresh list(range(n)) with the one random.Random(seed)",
            )
    return None
