"""A table's rows as features, by a recipe, a block at a time."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from sgdrun.data import room
from sgdrun.data.assemble import BLOCK_VALUES, from_dense, from_items
from sgdrun.data.dataset import Column, Recipe
from sgdrun.data.matrix import within_range
from sgdrun.data.rows import SPARSE_BELOW, Array, Items, Rows, sample_step
from sgdrun.data.tables import dates
from sgdrun.data.tables.cells import MISSING, listed
from sgdrun.data.tables.numbers import Numbers
from sgdrun.data.tables.texts import category_key
from sgdrun.errors import InputError, quoted
from sgdrun.text import counted

FILLED = "filled {empty cells}"
UNSEEN = "{cells} with a category unseen in training, taken as the average one"
RESPELLED = "{cells} taken for a category that differs only in letter case or a final dot"
ROWS_AT_LEAST = 256  # in a block, so that a wide table is not slowed by the work for each column


class _Categories:
    def __init__(self, column: Column) -> None:
        self.name, self.first_unseen = column.name, ""
        self.exact = {category: number for number, category in enumerate(column.categories)}
        self.loose = {category_key(category): number for category, number in self.exact.items()}

    def find(self, text: str) -> tuple[int, str]:
        """The text's place among the categories, or −1, and what there is to remark."""
        if text and text in self.exact:
            return self.exact[text], ""
        if text.lower() in MISSING:
            return self.exact.get("", -1), FILLED
        number = self.loose.get(category_key(text), -1)
        if number >= 0:
            return number, RESPELLED
        self.first_unseen = self.first_unseen or text
        return number, f"{UNSEEN}: column {quoted(self.name)}, such as {quoted(self.first_unseen)}"


class Encoder:
    def __init__(self, recipe: Recipe, numbers: Numbers, times: dates.Dates) -> None:
        self.recipe, self.numbers, self.times, self.cells = recipe, numbers, times, numbers.cells
        if recipe.kind != "table":
            raise InputError(
                f"{self.cells.place}: the training data has no column names. Give this data in the same form."
            )
        found = {column.name: self.cells.find(column.name) for column in recipe.columns}
        if missing := [name for name, own in found.items() if own is None]:
            advice = self.cells.header_advice if len(missing) == len(found) else ""
            raise InputError(
                f"{self.cells.place}: the model needs {counted(len(missing), 'column')} that this table lacks: "
                f"{listed(missing, 20)}. Add or rename them. {advice}".strip()
            )
        self.names = [str(found[column.name]) for column in recipe.columns]
        self.categories = {
            n: _Categories(column) for n, column in enumerate(recipe.columns) if column.categories
        }
        for name, column in zip(self.names, recipe.columns, strict=True):
            if column.part == dates.TREND:
                self._check_days(name, had_days=not 0 <= column.fill <= 1)
        sizes = np.array([column.size for column in recipe.columns])
        self.firsts = np.cumsum(sizes) - sizes  # each column's first feature

    def _check_days(self, name: str, had_days: bool) -> None:
        """A time of day by itself falls on day 0, which is far from the trend of any dates."""
        has_later_days = any((piece > 2 * dates.DAY).any() for piece in self.times.require(name))
        if name in self.times.clocks if had_days else has_later_days:
            wanted = "dates" if had_days else "times of day without a date"
            raise InputError(
                f"{self.cells.place}, column {quoted(name)}: the training data has {wanted} there. Give the same."
            )

    def encode(self, rows: Array, dtype: str, remarks: Counter[str]) -> Rows:
        width = self.recipe.width
        if len(self.names) < SPARSE_BELOW * width:
            blocks = (self._items(*block) for block in self._blocks(rows, dtype, remarks))
            return within_range(from_items(blocks, len(rows), width, dtype), self.cells.place)
        sample = np.zeros((0, width))  # too few features are never stored sparse
        if width >= 32:
            sample = np.vstack(list(self._dense_blocks(rows[:: sample_step(len(rows))], dtype, Counter())))
        encoded = from_dense(self._dense_blocks(rows, dtype, remarks), len(rows), sample, dtype)
        return within_range(encoded, self.cells.place)

    def _blocks(
        self, rows: Array, dtype: str, remarks: Counter[str]
    ) -> Iterator[tuple[Array, dict[int, Array]]]:
        """A value for each column and example; and for the one-hot columns, each example's category or −1."""
        for piece, within in room.by_piece(self.cells.bounds, rows):
            found = {number: self._category(number, piece, within, remarks) for number in self.categories}
            for span in room.spans(len(within), max(ROWS_AT_LEAST, BLOCK_VALUES // len(self.names))):
                chosen = within[span]
                values = np.empty((len(self.names), len(chosen)), dtype)
                with np.errstate(over="ignore"):
                    for number in range(len(values)):
                        is_one_hot = number in found
                        own = (
                            found[number][span] >= 0
                            if is_one_hot
                            else self._number(number, piece, chosen, remarks)
                        )
                        values[number] = own
                yield values, {number: categories[span] for number, categories in found.items()}

    def _number(self, number: int, piece: int, rows: Array, remarks: Counter[str]) -> Array:
        column, name = self.recipe.columns[number], self.names[number]
        if column.part:
            values = dates.PARTS[column.part](self.times.require(name)[piece][rows])
        else:
            values = self.numbers.require(name)[piece].take(rows)
        if values.dtype == np.uint8:
            values = values.astype(np.float64)
        elif (is_empty := np.isnan(values)).any():
            values[is_empty] = column.fill
            if column.part in ("", dates.TREND):  # a date counts once
                remarks[FILLED] += int(is_empty.sum())
        values -= column.centre
        values /= column.scale
        return values

    def _category(self, number: int, piece: int, rows: Array, remarks: Counter[str]) -> Array:
        name, categories = self.names[number], self.categories[number]
        if self.recipe.columns[number].part:
            weekdays = dates.PARTS[dates.DAY_OF_WEEK](self.times.require(name)[piece][rows])
            known = np.array([*(categories.exact.get(day, -1) for day in dates.WEEKDAYS), -1])
            return known[np.nan_to_num(weekdays, nan=-1).astype(int)]
        texts = self.cells.texts(name, piece)
        places = texts.places[rows]
        counts, found = np.bincount(places), np.zeros(len(texts.distinct), int)
        used = np.flatnonzero(counts)
        for place, text in zip(used.tolist(), texts.distinct.gather(used).to_list(), strict=True):
            found[place], remark = categories.find(text)
            if remark:
                remarks[remark] += int(counts[place])
        return found[places]

    def _places(self, count: int, found: dict[int, Array]) -> Array:
        """The feature of each example's value in each column."""
        places = np.tile(self.firsts.astype(np.int32), (count, 1))
        for number, categories in found.items():
            places[:, number] += np.maximum(categories, 0)
        return places

    def _averages(self, found: dict[int, Array]) -> Iterator[tuple[Array, int, float]]:
        """(examples, feature, value), for the cells that are in no category."""
        for number, categories in found.items():
            if len(unknown := np.flatnonzero(categories < 0)):
                for feature, share in enumerate(self.recipe.columns[number].shares, self.firsts[number]):
                    if share:
                        yield unknown, feature, share

    def _dense_blocks(self, rows: Array, dtype: str, remarks: Counter[str]) -> Iterator[Array]:
        for values, found in self._blocks(rows, dtype, remarks):
            if not found:
                yield values.T
                continue
            dense = np.zeros((values.shape[1], self.recipe.width), dtype)
            np.put_along_axis(dense, self._places(len(dense), found), values.T, axis=1)
            for examples, feature, share in self._averages(found):
                dense[examples, feature] = share
            yield dense

    def _items(self, values: Array, found: dict[int, Array]) -> Items:
        columns, count = values.shape
        items = Items(np.full(count, columns), self._places(count, found).ravel(), values.T.ravel())
        if not (averages := list(self._averages(found))):
            return items
        from scipy import sparse

        shape = (count, self.recipe.width)
        matrix = sparse.csr_array((items.values, items.columns, np.arange(count + 1) * columns), shape)
        examples, features, shares = map(
            np.concatenate, zip(*(np.broadcast_arrays(*each) for each in averages), strict=True)
        )
        matrix += sparse.csr_array((shares, (examples, features)), shape)
        return Items(np.diff(matrix.indptr), matrix.indices, matrix.data)
