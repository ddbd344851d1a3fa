"""What every reader returns: examples as the user gave them, not yet split or encoded."""

import logging
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass

from sgdrun.config import Config
from sgdrun.data.dataset import Kind, Recipe
from sgdrun.data.rows import Array, Rows
from sgdrun.data.targets import Labels
from sgdrun.errors import InputError, quoted
from sgdrun.text import counted


@dataclass(frozen=True)
class Request:
    """How to read a file or frame."""

    config: Config
    trained: Recipe | None = None  # for test data, and for new input to a model
    predicting: bool = False
    keep: tuple[str, ...] = ()  # the columns to copy beside the predictions


class Source(ABC):
    """Wherever rows are asked for, they are in rising order."""

    place: str  # the file or argument, for messages
    kind: Kind
    notes: list[str]  # what the reader did
    target: str | None = None
    given_weights: Array | None = None  # from Python

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def labels(self, as_classes: bool | None) -> Labels | None: ...

    @abstractmethod
    def learn(self, rows: Array, standardize: bool, centre: bool, notes: list[str]) -> Recipe:
        """The recipe for the features, from these rows alone."""

    @abstractmethod
    def encode(self, recipe: Recipe, rows: Array, dtype: str, remarks: Counter[str]) -> Rows:
        """`remarks` counts the cells that each remark is about; see `remark_lines`."""

    def values_per_row(self, recipe: Recipe) -> float:
        """About how many features of a row are not zero."""
        return recipe.width

    def weights(self) -> Array | None:
        return self.given_weights

    def times(self) -> tuple[str, Array] | None:
        """A column of dates, and its values, if the rows are in the order of no such column."""
        return None

    def copied(self, name: str, rows: Array) -> list[str]:
        """A column's cells as the file has them."""
        raise InputError(f"{self.place}: it is not a table, so it has no column {quoted(name)} to keep.")

    def where(self, row: int) -> str:
        return f"{self.place}, example {row + 1}"

    def no_target(self) -> InputError:
        """What to tell a user who trains on examples without targets."""
        return InputError(f"{self.place}: the targets are missing. Give y together with X.")


def remark_lines(remarks: Counter[str]) -> list[str]:
    """The count goes where a remark says {cells} or {empty cells}."""
    lines = []
    for remark, count in sorted(remarks.items()):
        before, _, rest = remark.partition("{")
        plural, _, after = rest.partition("}")
        lines.append(before + counted(count, plural[:-1]) + after if rest else remark)
    return lines


def announce(place: str, notes: list[str]) -> None:
    """As warnings, which Python shows by default. A command that prints the notes itself leaves these out."""
    for note in notes:
        logging.getLogger("sgdrun.notices").warning("%s: %s", place, note)
