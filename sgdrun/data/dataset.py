"""Prepared data, and the recipe that turns new input into features in the same way."""

from dataclasses import dataclass
from typing import Literal

import msgspec
import numpy as np
import xxhash

from sgdrun.data.rows import Array, SparseRows, Split
from sgdrun.data.targets import Label, Task

Kind = Literal["table", "array", "sparse", "images"]


class Column(msgspec.Struct, frozen=True, omit_defaults=True):
    """A table's column: a number, which enters as (x − centre) / scale, or a feature per category."""

    name: str
    fill: float = 0.0
    centre: float = 0.0
    scale: float = 1.0
    categories: tuple[str, ...] = ()  # "" stands for an empty cell
    shares: tuple[float, ...] = ()  # of the categories: the features of a cell that is in none of them
    part: str = ""  # of a date, which has a column for each

    @property
    def size(self) -> int:
        return len(self.categories) or 1


class Reading(msgspec.Struct, frozen=True, omit_defaults=True):
    """How the training data was written. New input is read alike, unless it plainly shows otherwise."""

    decimal: str | None = None
    date_orders: dict[str, str] = {}  # by column
    headerless_columns: int | None = None
    sheet: str | None = None
    brightest: float | None = None  # of the pixels
    labels: tuple[str, ...] = ()  # as typed, of classes that are numbers


class Recipe(msgspec.Struct, frozen=True, omit_defaults=True):
    """All that was learned from the training rows before training. A run stores it as `features.json`."""

    kind: Kind
    width: int
    columns: tuple[Column, ...] = ()  # of a table
    centre: tuple[float, ...] = ()  # of a standardised matrix
    scale: tuple[float, ...] = ()
    divisor: float = 1.0  # 255 for pixels
    image_shape: tuple[int, ...] = ()
    first_index: int | None = None  # of a LIBSVM file
    target: str | None = None
    target_mean: float = 0.0  # training sees the targets less this; a stored bias has it back
    classes: tuple[Label, ...] = ()
    reading: Reading = Reading()

    def feature_names(self) -> list[str]:
        if self.kind != "table":
            return [f"x{(self.first_index or 0) + number}" for number in range(self.width)]
        names = []
        for column in self.columns:
            categories = [f"{column.name}={category or '(empty)'}" for category in column.categories]
            names += categories or [f"{column.name}: {column.part}" if column.part else column.name]
        return names

    def in_original_units(
        self, weights: Array, bias: Array, from_average: bool = True
    ) -> tuple[Array, Array]:
        """The weights and bias that give the same scores on features as the file has them."""
        centre, scale = np.array(self.centre or 0.0), np.array(self.scale or 1.0) * self.divisor
        if self.kind == "table":
            sizes = [column.size for column in self.columns]
            centre = np.repeat([column.centre for column in self.columns], sizes)
            scale = np.repeat([column.scale for column in self.columns], sizes)
            weights = weights.copy()
            for column, end in zip(self.columns, np.cumsum(sizes), strict=True):
                # A constant can move between a column's categories and the bias.
                if from_average and column.shares and bias.any():
                    own = weights[:, end - len(column.shares) : end]
                    usual = own @ np.array(column.shares)
                    own -= usual[:, None]
                    bias = bias + usual
        return weights / scale, bias - (weights / (scale / self.divisor) * centre).sum(axis=1)


class Description(msgspec.Struct, frozen=True):
    recipe: Recipe
    task: Task
    settled: dict[str, str | bool | float | None]  # the config keys whose defaults the data decides
    notes: list[str]  # what was done to the data, for the summary


@dataclass(frozen=True)
class Dataset:
    splits: dict[str, Split]  # "train", and where there are any, "test" and "validation"
    description: Description
    fingerprint: str  # a hash of the examples and the recipe

    @classmethod
    def of(cls, splits: dict[str, Split], description: Description) -> "Dataset":
        """The same examples have one fingerprint, however their file spelled them.

        Stored runs hold fingerprints, so the recipe's JSON must stay as it is: msgspec leaves out a float that
        was not given, but not one that was given and equals its default.
        """
        recipe = msgspec.to_builtins(description.recipe)
        recipe.pop("reading", None)
        hasher = xxhash.xxh3_128(msgspec.json.encode(recipe))
        for name, split in splits.items():
            for array in arrays_of(split):
                hasher.update(f"{name} {array.dtype.descr} {array.shape}".encode())
                hasher.update(np.ascontiguousarray(array).view(np.uint8).data)
        return cls(splits, description, hasher.hexdigest())


def arrays_of(split: Split) -> list[Array]:
    X = split.X
    arrays = [X.starts, X.bundles, X.levels, split.y] if isinstance(X, SparseRows) else [X, split.y]
    return arrays if split.weights is None else [*arrays, split.weights]
