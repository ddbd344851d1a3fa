"""A table as a source of examples: which columns count, and how their cells become features."""

import functools
import re
import unicodedata
from collections import defaultdict

import numpy as np
import polars as pl

from sgdrun.config import Config
from sgdrun.data.dataset import Column, Kind, Recipe
from sgdrun.data.matrix import mean_and_spread, within_range
from sgdrun.data.rows import SPARSE_BELOW, Array, Rows, as_rows
from sgdrun.data.tables.cells import Cells, folded
from sgdrun.errors import InputError, quoted, suggest
from sgdrun.text import counted

NEARLY_ALL = 0.9
COMMON = 0.02  # rarer categories are left out of the average category, which keeps it sparse
BLOCK_ROWS = 4096


def _listed(names: list[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def _category_key(category: str) -> str:
    """Yes, yes and "yes." are one category, as are 2 and 2.0; A and a, as single letters, are two."""
    if len(category) == 1:
        return category
    return re.sub(r"(?<=^\d)\.0$|(?<=\d\d)\.0$|\.$", "", unicodedata.normalize("NFKC", category).casefold())


class Table:
    kind: Kind = "table"

    def __init__(self, cells: Cells, config: Config, unnamed: set[str], y: Array | None) -> None:
        self.cells, self.config, self.unnamed, self.y = cells, config, unnamed, y
        self.place, self.names = cells.place, cells.frame.columns
        self.spellings = defaultdict(list)
        for name in self.names:
            self.spellings[self._loosely(name)].append(name)
        self.target = self._find(config.target) if config.target and y is None else None
        self.as_typed = {self._find(name) for name in config.categorical}
        self.notes = cells.notes
        self.numbers = functools.cache(cells.numbers)

    def __len__(self) -> int:
        return self.cells.frame.height

    @staticmethod
    def _loosely(name: str) -> str:
        return folded(name.replace("_", " ").replace("-", " "))

    def _find(self, name: str) -> str | None:
        """The column of this name, whatever its letter case and its way of joining words."""
        matches = self.spellings.get(self._loosely(name), [])
        if len(matches) > 1 and name not in matches:
            raise InputError(
                f"{self.place}: {quoted(name)} could be any of {_listed(matches)}. Spell it exactly."
            )
        return name if name in matches else next(iter(matches), None)

    def _require(self, name: str, role: str) -> str:
        if (found := self._find(name)) is None:
            raise InputError(
                f"{self.place}: there is no column {quoted(name)} ({role}). {suggest(name, self.names)}"
            )
        return found

    def no_target(self) -> InputError:
        name = self.config.target
        cause = (
            f"there is no target column {quoted(name)}" if name else "add target=NAME, the column to predict"
        )
        return InputError(f"{self.place}: {cause}. {suggest(name or '', self.names)}")

    def labels(self, as_classes: bool | None) -> Array | None:
        name = self.target
        if name is None:
            return self.y
        column = self.cells.frame[name]
        if column.dtype == pl.Boolean and not column.null_count():
            return column.to_numpy()
        are_codes = as_classes and column.dtype == pl.String and column.str.contains(r"^0[0-9]+$").any()
        numbers = None if name in self.as_typed or are_codes else self.numbers(name)
        if numbers is not None:
            return numbers
        distinct, places = self._distinct(name, None)
        spelling = self._spellings(name, distinct)
        return np.array([spelling[text] for text in distinct])[places]

    def _distinct(self, name: str, rows: Array | None) -> tuple[list[str], Array]:
        """The texts in these rows, in order of appearance, and each row's place among them."""
        text = self.cells.text(name) if rows is None else self.cells.text(name).gather(rows)
        distinct = text.unique(maintain_order=True)
        return distinct.to_list(), text.cast(pl.Enum(distinct)).to_physical().to_numpy()

    def _spellings(self, name: str, texts: list[str]) -> dict[str, str]:
        """For each text, the first spelling of its category."""
        first: dict[str, str] = {}
        return {
            text: text if name in self.as_typed else first.setdefault(_category_key(text), text)
            for text in texts
        }

    def learn(self, rows: Array, standardize: bool, centre: bool, notes: list[str]) -> Recipe:
        dropped = {self._require(name, "in drop") for name in self.config.drop}
        if self.target in dropped:
            raise self.config.error(
                "drop", f"{quoted(self.target)} is the target, so it cannot be dropped. Take it out of drop."
            )
        for name in self.config.categorical:
            self._require(name, "in categorical")
        columns, ignored = [], defaultdict(list)
        for name in self.names:
            if name != self.target and name not in dropped:
                learned = self._learn_column(name, rows, standardize, centre, notes)
                if isinstance(learned, Column):
                    columns.append(learned)
                else:
                    ignored[learned].append(name)
        remarks = [f"ignored as {reason}: {_listed(names)}" for reason, names in ignored.items()]
        if not columns:
            raise InputError(
                f"{self.place}: no column is left to learn from ({'; '.join(remarks) or 'only the target'})."
                " Add some."
            )
        if encoded := [
            f"{column.name} ({len(column.categories):,})" for column in columns if column.categories
        ]:
            remarks.append(f"one-hot encoded: {_listed(encoded)}")
        notes += remarks
        return Recipe("table", sum(len(column.categories) or 1 for column in columns), tuple(columns))

    def _learn_column(
        self, name: str, rows: Array, standardize: bool, centre: bool, notes: list[str]
    ) -> Column | str:
        """The column's encoding, or the reason to ignore it."""
        if name in self.unnamed and self._is_index(name):
            return "an unnamed index"
        numbers = None if name in self.as_typed else self.numbers(name)
        if numbers is not None:
            values = numbers[rows]
            values = values[values == values] if np.isnan(values).any() else values
            if not len(values) or values.min() == values.max():
                return "constant" if len(values) else "empty"
            mean, spread = map(float, mean_and_spread(values))
            if not np.isfinite(spread):
                raise self.cells.error(
                    name, int(np.nanargmax(np.abs(numbers))), "the value is too large. Rescale it."
                )
            return Column(name, mean, mean if standardize and centre else 0.0, spread if standardize else 1.0)
        distinct, places = self._distinct(name, rows)
        categories = tuple(dict.fromkeys(self._spellings(name, distinct).values()))
        if len(categories) == 1:
            return "constant" if categories[0] else "empty"
        filled = np.array([bool(text) for text in distinct])[places].sum()
        if sum(map(bool, categories)) > NEARLY_ALL * filled > 2 and name not in self.as_typed:
            return "a different text in nearly every row"
        if len(categories) < len(distinct):
            notes.append(
                f"{name}: merged categories that differ only in letter case or a final dot"
                f" (categorical={name} keeps them apart)"
            )
        numbers = self._category_numbers(Column(name, categories=categories), distinct)[places]
        shares = np.bincount(numbers) / len(rows)
        return Column(
            name, categories=categories, shares=tuple(np.where(shares < COMMON, 0, shares).tolist())
        )

    def _is_index(self, name: str) -> bool:
        """Row names or whole numbers in the first column, or distinct ones in the last."""
        text = self.cells.text(name)
        if text.n_unique() == 1 or text.str.contains(r"^-?\d*[.,]\d*[1-9]\d*$").any():
            return False
        return name == self.names[0] or (name == self.names[-1] and not text.is_duplicated().any())

    def encode(self, recipe: Recipe, rows: Array, dtype: str, notes: list[str]) -> Rows:
        if recipe.kind != "table":
            raise InputError(
                f"{self.place}: the training data has no column names. Give this data in the same form."
            )
        if missing := [column.name for column in recipe.columns if self._find(column.name) is None]:
            raise InputError(
                f"{self.place}: the model needs {counted(len(missing), 'column')} that this table lacks: "
                f"{_listed(missing, 20)}. Add or rename them."
            )
        values = np.ones((len(recipe.columns), len(rows)), dtype)
        shifts: dict[int, Array] = {}  # for one-hot columns, which of their features is the 1
        empty = unseen = 0
        for number, column in enumerate(recipe.columns):
            name = self._require(column.name, "a feature")
            if column.categories:
                distinct, places = self._distinct(name, rows)
                found = self._category_numbers(column, distinct)[places]
                values[number], shifts[number] = found >= 0, np.maximum(found, 0)
                blank = np.array([not text for text in distinct])[places]
                empty, unseen = empty + int(blank.sum()), unseen + int(((found < 0) & ~blank).sum())
            else:
                cells = self._required_numbers(name)[rows]
                blank = np.isnan(cells)
                cells[blank], empty = column.fill, empty + int(blank.sum())
                with np.errstate(over="ignore"):
                    values[number] = (cells - column.centre) / column.scale
        notes += [f"filled {counted(empty, 'empty cell')}"] * bool(empty)
        notes += [
            f"{counted(unseen, 'cell')} with a category unseen in training, taken as the average one"
        ] * bool(unseen)
        return within_range(_spread_out(recipe, values, shifts, dtype), self.place)

    def _required_numbers(self, name: str) -> Array:
        numbers = self.numbers(name)
        return np.asarray(self.cells.numbers(name, required=True) if numbers is None else numbers)

    @staticmethod
    def _category_numbers(column: Column, texts: list[str]) -> Array:
        exact = {category: number for number, category in enumerate(column.categories)}
        loose = {_category_key(category): number for category, number in exact.items()}
        return np.array([exact.get(text, loose.get(_category_key(text), -1)) for text in texts])


def _spread_out(recipe: Recipe, values: Array, shifts: dict[int, Array], dtype: str) -> Rows:
    """Rows of features from one value for each column and example, each moved right by its shift."""
    columns, count = values.shape
    if not shifts:
        dense = np.empty((count, columns), dtype)
        for start in range(0, count, BLOCK_ROWS):  # transposing in blocks stays in the cache
            dense[start : start + BLOCK_ROWS] = values[:, start : start + BLOCK_ROWS].T
        return as_rows(dense, dtype)
    sizes = np.array([len(column.categories) or 1 for column in recipe.columns])
    firsts = np.cumsum(sizes) - sizes
    places = np.tile(firsts.astype(np.int32), (count, 1))
    averages = []  # as (example, feature, value)
    for number, shift in shifts.items():
        places[:, number] += shift
        unknown, shares = np.flatnonzero(values[number] == 0), recipe.columns[number].shares
        averages += [
            (unknown, firsts[number] + k, share) for k, share in enumerate(shares) if share and len(unknown)
        ]
    if columns >= SPARSE_BELOW * recipe.width:
        dense = np.zeros((count, recipe.width), dtype)
        np.put_along_axis(dense, places, values.T, axis=1)
        for examples, feature, share in averages:
            dense[examples, feature] = share
        return as_rows(dense, dtype)
    from scipy import sparse

    shape = (count, recipe.width)
    matrix = sparse.csr_array(
        (values.T.ravel(), places.ravel(), np.arange(0, places.size + 1, columns)), shape
    )
    if averages:
        examples, features, weights = map(
            np.concatenate, zip(*(np.broadcast_arrays(*each) for each in averages), strict=True)
        )
        matrix += sparse.csr_array((weights, (examples, features)), shape)
    return as_rows(matrix, dtype)
