"""What every reader returns: examples as the user gave them, not yet split or encoded."""

from typing import Protocol

from sgdrun.data.dataset import Kind, Recipe
from sgdrun.data.rows import Array, Rows
from sgdrun.errors import InputError


class Source(Protocol):
    place: str  # the file or argument, for messages
    kind: Kind
    target: str | None
    notes: list[str]  # what the reader left out

    def __len__(self) -> int: ...

    def labels(self, as_classes: bool | None) -> Array | None:
        """The targets as numbers or text, with NaN or "" where one is missing. None if there are none."""

    def no_target(self) -> InputError:
        """What to tell a user who trains on examples without targets."""

    def learn(self, rows: Array, standardize: bool, centre: bool, notes: list[str]) -> Recipe:
        """The recipe for the features, from these rows alone."""

    def encode(self, recipe: Recipe, rows: Array, dtype: str, notes: list[str]) -> Rows: ...
