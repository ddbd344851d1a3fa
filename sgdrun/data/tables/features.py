"""What each column of a table becomes, learned from the training rows."""

import re
from collections import Counter, defaultdict

import numpy as np
import polars as pl

from sgdrun.data import room
from sgdrun.data.assemble import bar_if_long
from sgdrun.data.dataset import Column
from sgdrun.data.matrix import varies
from sgdrun.data.rows import Array
from sgdrun.data.tables import dates, texts
from sgdrun.data.tables.cells import Cells, listed
from sgdrun.data.tables.numbers import Numbers
from sgdrun.errors import InputError

NEARLY_ALL = 0.9
COMMON = 0.02  # rarer categories are left out of the average category, which keeps it sparse
NAMED_AS_ID = re.compile(r"(?i:(^|[\W_])(uu|gu|row)?id($|[\W_]))|[a-z0-9](ID|Id)$")


class Ignored(Exception):
    """With the reason why a column gives no feature."""


class Learner:
    def __init__(
        self, numbers: Numbers, times: dates.Dates, rows: Array, standardize: bool, centre: bool
    ) -> None:
        self.cells: Cells = numbers.cells
        self.numbers, self.times, self.rows = numbers, times, rows
        self.standardize, self.centre = standardize, centre
        self.notes: list[str] = []
        self._chosen = [
            (number, self.cells.shelf.keep(within))
            for number, within in room.by_piece(self.cells.bounds, rows)
        ]
        self._scratch = room.allocate(len(rows), np.float64)

    def columns(self, names: list[str], as_typed: set[str]) -> list[Column]:
        columns, ignored = [], defaultdict(list)
        with bar_if_long("Measuring columns", len(names) * len(self.rows)) as show:
            for done, name in enumerate(names, 1):
                try:
                    columns += [self._categories(name, True)] if name in as_typed else self._column(name)
                except Ignored as reason:
                    ignored[str(reason)].append(name)
                show(0, done * len(self.rows))
        remarks = [f"ignored as {reason}: {listed(names)}" for reason, names in ignored.items()]
        if not columns:
            raise InputError(
                f"{self.cells.place}: no column is left to learn from ({'; '.join(remarks) or 'only the target'})."
                " Add some."
            )
        self.notes += remarks
        if encoded := [
            f"{each.name} ({each.size:,})" for each in columns if each.categories and not each.part
        ]:
            self.notes.append(f"one-hot encoded: {listed(encoded)}")
        return columns

    def _column(self, name: str) -> list[Column]:
        if (name in self.cells.unnamed or NAMED_AS_ID.search(name)) and self.times.read(name) is None:
            self._ignore_row_names(name)
        if not self.numbers.is_plain(name) and (seconds := self.times.read(name)):
            return self._date_parts(name, seconds)
        if (pieces := self.numbers.read(name)) is not None:
            return [self._number(name, self._values(pieces))]
        if self.numbers.is_identifier(name):
            raise Ignored("an identifier")
        return [self._categories(name, False)]

    def _ignore_row_names(self, name: str) -> None:
        """Fractions are measurements, whatever the column is called."""
        pieces = self.cells.all_texts(name)
        if any(piece.distinct.str.contains(r"^-?\d*[.,]\d*[1-9]\d*$").any() for piece in pieces):
            return
        different, filled = texts.different_and_filled(self.cells, name, self.rows)
        if different < 2:
            return
        if name not in self.cells.unnamed:
            if different == filled:
                raise Ignored("an identifier")
        elif name == self.cells.names[0] or (name == self.cells.names[-1] and different == len(self.rows)):
            raise Ignored("an unnamed index")

    def _values(self, pieces: list[Array]) -> Array:
        """Those of the training rows that are not missing. They last until the next call."""
        count = 0
        for number, within in self._chosen:
            values = pieces[number][within]
            values = values[values == values] if np.isnan(values).any() else values
            self._scratch[count : count + len(values)] = values
            count += len(values)
        if not count:
            raise Ignored("empty")
        return self._scratch[:count]

    def _number(self, name: str, values: Array, part: str = "") -> Column:
        """This overwrites the values."""
        low, high = values.min(), values.max()
        if not varies(low, high, np.float32 if self.cells.types[name] == pl.Float32 else np.float64):
            raise Ignored("constant")
        with np.errstate(over="ignore", invalid="ignore"):
            mean = float(values.mean())
            values -= mean
            values *= values
            spread = float(np.sqrt(values.mean())) or 1.0
        if not np.isfinite(spread):
            column = room.joined(self.numbers.require(name))
            row = int(np.argmax(column == max(low, high, key=abs)))
            raise self.cells.error(name, row, "the value is too large. Rescale it.")
        centre = mean if self.standardize and self.centre else 0.0
        return Column(name, mean, centre, spread if self.standardize else 1.0, part=part)

    def _date_parts(self, name: str, pieces: list[Array]) -> list[Column]:
        seconds = room.joined([self._values(pieces)])
        if seconds.min() == seconds.max():
            raise Ignored("constant")
        days = room.distinct(room.mapped(lambda some: some // dates.DAY, seconds))
        clock = room.mapped(lambda some: some % dates.DAY, seconds)
        columns = []
        for part in dates.useful_parts(days, clock.min() < clock.max()):
            values = room.mapped(dates.PARTS[part], seconds)
            if values.min() == values.max():
                continue
            if part == dates.DAY_OF_WEEK:
                counts = {day: int(np.count_nonzero(values == n)) for n, day in enumerate(dates.WEEKDAYS)}
                columns.append(_one_hot(name, +Counter(counts), part))
            else:
                columns.append(self._number(name, values, part))
        self.notes.append(f"{name}: {dates.described([column.part for column in columns])}")
        return columns

    def _categories(self, name: str, as_typed: bool) -> Column:
        if not as_typed:
            different, filled = texts.different_and_filled(self.cells, name, self.rows)
            if different > NEARLY_ALL * filled > 2:
                raise Ignored("a different text in nearly every row")
        counts = texts.text_counts(self.cells, name, self.rows, as_typed)
        spellings = {text: text for text in counts} if as_typed else texts.first_spellings(counts)
        merged = Counter[str]()
        for text, count in counts.items():
            merged[spellings[text]] += count
        self.notes += texts.merge_notes(name, spellings)
        if len(merged) == 1:
            raise Ignored("empty" if "" in merged else "constant")
        return _one_hot(name, merged)


def _one_hot(name: str, counts: Counter[str], part: str = "") -> Column:
    shares = np.array(list(counts.values())) / counts.total()
    common = np.where(shares < COMMON, 0, shares)
    return Column(name, categories=tuple(counts), shares=tuple(common.tolist()), part=part)
