"""From the user's targets to a task, its classes and their numbers."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sgdrun.data import room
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


@dataclass(frozen=True)
class Labels:
    """A target for each row, with NaN where it is missing. A text is given by its place among the `texts`."""

    values: Array
    texts: Sequence[str] = ()  # in rising order
    typed: dict[float, str] = field(default_factory=dict)  # how the file spells a class that is a number
    exact: bool = False  # whether a text is only ever the class that is spelled alike

    @classmethod
    def of(cls, labels: Array) -> "Labels":
        """From numbers, or from text with "" for what is missing."""
        if labels.dtype.kind != "U":
            return cls(labels)
        texts, places = np.unique(labels, return_inverse=True)
        return cls(np.where(labels == "", np.nan, places), texts.tolist())

    def present(self) -> Array:
        """The rows that have a target."""
        return room.selected(self.values == self.values)

    def distinct(self, rows: Array) -> Array:
        return room.distinct(room.picked(self.values, rows))

    def label(self, value: Label) -> Label:
        value = value.item() if isinstance(value, np.generic) else value
        if self.texts:
            return self.texts[int(value)]
        return int(value) if isinstance(value, float) and value.is_integer() else value


def choose_task(labels: Labels, rows: Array, place: str) -> Task:
    distinct = labels.distinct(rows)
    if len(distinct) == 2:
        return TWO_CLASSES
    if labels.texts and len(distinct) > max(20, len(rows) / 2):
        raise InputError(
            f"{place}: the target has {len(distinct):,} different texts in {len(rows):,} rows, such as"
            f" {quoted(labels.label(distinct[0]))}. If these are amounts, remove their units; if they are"
            " classes, add model=softmax."
        )
    if labels.texts:
        return CLASSES
    if distinct.dtype.kind == "f" and room.mapped(lambda some: some != np.round(some), distinct).any():
        return AMOUNTS
    raise InputError(
        f"{place}: the target has {len(distinct):,} different whole numbers, which could be classes or "
        "amounts. Add model=softmax for classes, or model=least-squares for amounts."
    )


def find_classes(labels: Labels, rows: Array, task: Task, place: str) -> tuple[Label, ...]:
    distinct = labels.distinct(rows)
    if len(distinct) < 2:
        raise InputError(
            f"{place}: every training row has the class {quoted(labels.label(distinct[0]))}. Give at least two."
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
    return tuple(map(labels.label, distinct.tolist()))


def _as_number(label: Label) -> Label | None:
    if not isinstance(label, str):
        return label
    for kind in (int, float):
        with suppress(ValueError):
            return kind(label)
    return {"true": 1, "false": 0}.get(label.casefold())


class ClassFinder:
    """Finds labels among the classes, also where another file spells them in another way."""

    def __init__(self, classes: Sequence[Label]) -> None:
        self.classes = classes
        self.exact = {label: number for number, label in enumerate(classes)}
        self.by_number = _unambiguous(map(_as_number, classes))
        self.by_letters = _unambiguous(str(label).casefold() for label in classes)
        self.respelled: dict[str, Label] = {}

    def _find(self, label: Label, exact: bool) -> int:
        if label in self.exact:
            return self.exact[label]
        if not (isinstance(label, str) and isinstance(self.classes[0], str)):
            return self.exact.get(str(label), self.by_number.get(_as_number(label), -1))
        found = -1 if exact else self.by_letters.get(label.casefold(), -1)
        if found >= 0:
            self.respelled[label] = self.classes[found]
        return found

    def numbers(self, labels: Labels, rows: Array) -> Array:
        """Each row's place among the classes, or −1."""
        distinct = labels.distinct(rows)
        found = np.array(
            [self._find(labels.label(each), labels.exact) for each in distinct.tolist()], np.int32
        )
        return room.mapped(lambda some: found[np.searchsorted(distinct, labels.values[some])], rows)


def _unambiguous(keys: Iterable[Label | None]) -> dict[Label | None, int]:
    places: dict[Label | None, int] = {None: -1}
    for number, key in enumerate(keys):
        places[key] = -1 if key in places else number
    return places


def amounts(labels: Labels, rows: Array, dtype: str, place: str, less: float = 0.0) -> Array:
    if labels.texts:
        raise InputError(
            f"{place}: this model needs numbers, but the target holds text such as"
            f" {quoted(labels.label(labels.values[rows[0]]))}. Choose another target, or model=softmax."
        )

    def convert(some: Array) -> Array:
        values = labels.values[some].astype(np.float64)
        if np.abs(values).max(initial=0) > np.sqrt(np.finfo(dtype).max) / 100:
            raise InputError(f"{place}: the targets are too large to square in {dtype}. Rescale them.")
        return (values - less).astype(dtype)

    return room.mapped(convert, rows)
