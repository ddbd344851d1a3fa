"""From the user's targets to a task, its classes and their numbers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sgdrun.data.rows import Array
from sgdrun.errors import InputError, quoted

MAX_CLASSES = 10_000

Label = bool | int | float | str


class Task(NamedTuple):
    """What a loss asks of the targets."""

    classifies: bool
    binary: bool = False  # exactly two classes
    centres: bool = False  # the loss depends on z − y alone, so the mean target can move into the bias
    non_negative: bool = False


CLASSES = Task(classifies=True)
TWO_CLASSES = Task(classifies=True, binary=True)
AMOUNTS = Task(classifies=False, centres=True)


def is_text(labels: Array) -> bool:
    return labels.dtype.kind == "U"


def present(labels: Array) -> Array:
    return labels != "" if is_text(labels) else labels == labels


def choose_task(labels: Array, place: str) -> Task:
    distinct = np.unique(labels)
    if len(distinct) == 2:
        return TWO_CLASSES
    if is_text(labels) and len(distinct) > max(20, len(labels) / 2):
        raise InputError(
            f"{place}: the target has {len(distinct):,} different texts in {len(labels):,} rows, such as"
            f" {quoted(distinct[0])}. If these are amounts, remove their units; if they are classes, add"
            " model=softmax."
        )
    if is_text(labels):
        return CLASSES
    if labels.dtype.kind == "f" and (distinct != np.round(distinct)).any():
        return AMOUNTS
    raise InputError(
        f"{place}: the target has {len(distinct):,} different whole numbers, which could be classes or "
        "amounts. Add model=softmax for classes, or model=least-squares for amounts."
    )


def find_classes(labels: Array, task: Task, place: str) -> tuple[Label, ...]:
    distinct = np.unique(labels).tolist()
    if len(distinct) < 2:
        raise InputError(
            f"{place}: every training row has the class {quoted(distinct[0])}. Give at least two."
        )
    if task.binary and len(distinct) > 2:
        raise InputError(
            f"{place}: this model needs two classes, but there are {len(distinct):,}. Use model=softmax, or"
            " least-squares for amounts."
        )
    if len(distinct) > MAX_CLASSES:
        raise InputError(
            f"{place}: {len(distinct):,} classes, past the limit of {MAX_CLASSES:,}. Check the target; "
            "for amounts use model=least-squares."
        )
    return tuple(
        int(label) if isinstance(label, float) and label.is_integer() else label for label in distinct
    )


def _identity(label: Label) -> Label:
    """What stays the same from one file to the next: 1, 1.0 and "+1" are one label."""
    try:
        return float(label)
    except ValueError:
        return {"true": 1.0, "false": 0.0}.get(str(label).casefold(), str(label).casefold())


def class_numbers(labels: Array, classes: Sequence[Label]) -> Array:
    """Each label's place among the classes, or −1."""
    exact = {label: number for number, label in enumerate(classes)}
    loose = {_identity(label): number for number, label in enumerate(classes)}
    distinct, inverse = np.unique(labels, return_inverse=True)
    numbers = [exact.get(label, loose.get(_identity(label), -1)) for label in distinct.tolist()]
    return np.array(numbers, np.int32)[inverse]


def amounts(labels: Array, dtype: str, place: str, less: float = 0.0) -> Array:
    if is_text(labels):
        raise InputError(
            f"{place}: this model needs numbers, but the target holds text such as {quoted(labels[0])}. "
            "Choose another target, or model=softmax."
        )
    if len(labels) and np.abs(labels.astype(np.float64)).max() > np.sqrt(np.finfo(dtype).max) / 100:
        raise InputError(f"{place}: the targets are too large to square in {dtype}. Rescale them.")
    return np.subtract(labels, less, dtype=np.float64).astype(dtype)
