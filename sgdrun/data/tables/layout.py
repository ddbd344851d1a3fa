"""Which of a table's first rows are titles, which is the header, and where the data starts.

All follows from their shape: above a column of numbers or dates, a word is a heading.
"""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from sgdrun.data.source import Request
from sgdrun.data.tables import dates
from sgdrun.data.tables.cells import MISSING_VALUE, Cells, loosely
from sgdrun.data.tables.numbers import PATTERNS
from sgdrun.errors import InputError
from sgdrun.text import counted

SAMPLE_ROWS = 200
VALUE = re.compile("|".join([*PATTERNS.values(), dates.PATTERN]))
DECORATION = re.compile(r"^[-+−–(' $€£¥₹]+|[-)% $€£¥₹]+$")

Row = list[str]


@functools.lru_cache(1 << 16)
def is_value(cell: str) -> bool:
    """Whether it looks like a number or a date."""
    return VALUE.match(DECORATION.sub("", " ".join(cell.lower().split()))) is not None


def is_word(cell: str) -> bool:
    return not is_value(cell) and cell.lower() not in MISSING_VALUE


def filled(row: Row) -> int:
    return len(row) - row.count("")


def commonest(counts: Iterable[int]) -> tuple[int, int]:
    """The commonest count above 1, the larger one on a tie, and how often it comes."""
    tally = Counter(count for count in counts if count > 1)
    return max(tally.items(), key=lambda pair: (pair[1], pair[0]), default=(1, 0))


@dataclass(frozen=True)
class Layout:
    header: int | None  # its place among the rows
    start: int  # the first row that is neither a title nor the header
    names: list[str]  # one for each cell of a row
    valued: list[int]  # the columns of numbers or dates

    def cells(self, rows: list[Row], lines: list[int], place: str, unit: str) -> Cells:
        """Room for the table's cells."""
        cells = Cells(self.names, place, unit)
        cells.is_headerless = self.header is None
        if self.header is None:
            names = f"{self.names[0]} to {self.names[-1]}" if len(self.names) > 1 else self.names[0]
            cells.notes.append(f"no header: the columns are {names}")
            cells.header_advice = (
                f"The table seems to have no header, so its columns are {names}. If {unit} {lines[self.start]}"
                " is one, add header=true."
            )
        else:
            cells.header_advice = f"If {unit} {lines[self.header]} is no header but data, add header=false."
            above = zip(rows[: self.header], lines, strict=False)
            cells.titles = {loosely(cell): line for row, line in above if filled(row) > 1 for cell in row}
        return cells


class _Sample:
    def __init__(self, rows: list[Row], quotes_names: bool) -> None:
        self.rows, self.quotes_names = rows, quotes_names
        self.width = commonest(len(row) for row in self._lower_half([row for row in rows if any(row)]))[0]
        regular = [row for row in rows if len(row) == self.width and any(row)]
        self.body = self._lower_half(regular)  # under any titles
        self.usually_filled = commonest(map(filled, self.body))[0]
        self.valued = [n for n, column in enumerate(zip(*self.body, strict=True)) if _is_valued(column)]
        first_data = next((n for n, row in enumerate(rows) if self.is_data(row)), len(rows))
        self.head = rows[: first_data + 1]  # the header can be no further down

    @staticmethod
    def _lower_half(rows: list[Row]) -> list[Row]:
        """But for its last row, which may be a total or a remark, if enough are left."""
        return rows[len(rows) // 2 : -1] if len(rows) > 5 else rows[len(rows) // 2 :]

    def is_full(self, row: Row) -> bool:
        return 2 * (filled(row) + (row[0] == "")) > self.usually_filled and any(row)

    def over_values(self, row: Row) -> list[str]:
        """The cells that stand over columns of numbers or dates."""
        return [row[number] for number in self.valued if number < len(row)]

    def is_data(self, row: Row) -> bool:
        cells = self.over_values(row)
        is_regular = len(row) == self.width and filled(row) >= self.usually_filled
        return is_regular and any(map(is_value, cells)) and not any(map(is_word, cells))

    def recurs(self, number: int) -> bool:
        """Whether most of a row's words come again further down their columns, as those of a header do not."""
        row = self.rows[number]
        below = [other for other in self.rows[number + 1 :] if len(other) == len(row) and other != row]
        words = [n for n, cell in enumerate(row) if is_word(cell)]
        return 2 * sum(any(other[n] == row[n] for other in below) for n in words) > len(words)

    def names(self, number: int) -> list[str] | None:
        """A row as a name for each column, if it fits them."""
        names, below = list(self.rows[number]), self.rows[number + 1 :]
        while len(names) > self.width and not names[-1]:
            names.pop()
        below = [row for row in below if len(row) == self.width and any(row)]
        if not any(any(row[len(names) :]) for row in below):
            return names + [""] * (self.width - len(names)) if len(names) <= self.width else None
        if len(names) == self.width - 1 and self._are_row_names([row[0] for row in below]):
            return ["", *names]  # R's write.table gives them no heading
        return None

    def _are_row_names(self, cells: list[str]) -> bool:
        count_up = cells == [str(number) for number in range(1, len(cells) + 1)]
        return len(set(cells)) == len(cells) and (count_up or self.quotes_names or all(map(is_word, cells)))

    def counts_up(self, number: int) -> bool:
        """Whether a row numbers the columns, as 0, 1, 2 or 2019, 2020, 2021 do, over rows that are unlike it."""
        cells = [cell for cell in self.over_values(self.rows[number]) if cell]
        if len(cells) < 3 or not all(re.fullmatch("[0-9]{1,4}", cell) for cell in cells):
            return False
        is_run = all(int(one) + 1 == int(other) for one, other in itertools.pairwise(cells))
        below = [cell for row in self.body for cell in self.over_values(row) if is_value(cell)]
        return is_run and 2 * sum(cell.isdigit() for cell in below) < len(below)

    def has_stray_word(self, number: int) -> bool:
        """Whether a row is data but for a word or so. Numbers that are headings rise, as years do."""
        cells = self.over_values(self.rows[number])
        values = list(filter(is_value, cells))
        rise = all((len(one), one) < (len(other), other) for one, other in itertools.pairwise(values))
        return len(values) > sum(map(is_word, cells)) and not rise

    def header(self, is_certain: bool, is_usual: bool) -> int | None:
        full = [n for n, row in enumerate(self.head) if self.is_full(row)]
        headings = {n: len(set(filter(is_word, self.over_values(self.rows[n])))) for n in full}
        if wordy := [n for n in full if headings[n] and (is_certain or not self.has_stray_word(n))]:
            return max(
                wordy,
                key=lambda n: (bool(self.names(n)), not self.recurs(n), headings[n], -n if is_certain else n),
            )
        first = next((n for n in full if self.names(n)), full[0] if full else None)
        if first is None or is_certain or self.counts_up(first):
            return first
        is_data = any(map(is_value, self.over_values(self.rows[first]))) or self.recurs(first)
        return first if is_usual and not is_data else None

    def is_title(self, row: Row) -> bool:
        """Above data without a header."""
        has_word = any(map(is_word, self.over_values(row)))
        is_out_of_shape = len(row) != self.width or (has_word and filled(row) == 1)
        return row == [""] or (is_out_of_shape and not any(map(is_value, row)))


def _is_valued(column: Iterable[str]) -> bool:
    counts = Counter(column)
    values = sum(count for cell, count in counts.items() if is_value(cell))
    return values > 2 * sum(count for cell, count in counts.items() if is_word(cell))


def find_layout(rows: list[Row], request: Request, place: str, quotes_names: bool = False) -> Layout:
    """`rows` are the table's first, blank ones included."""
    if not any(map(any, rows)):
        raise InputError(f"{place}: the table is empty. Check that it was saved.")
    sample, wanted, trained = _Sample(rows, quotes_names), request.config.header, request.trained
    was_headerless = bool(trained and trained.reading.headerless_columns)
    header = None
    if wanted is not False:
        header = _row_with_names(sample.head, request)
        if header is None:
            header = sample.header(wanted is True, not was_headerless)
    if header is not None:
        has_rows = any(map(any, rows[header + 1 :]))
        names = sample.names(header) if has_rows else None
        return Layout(header, header + 1, names or rows[header], sample.valued)
    start = next((n for n, row in enumerate(rows) if not sample.is_title(row)), 0)
    return Layout(None, start, _numbered(sample, request, place), sample.valued)


def _row_with_names(rows: list[Row], request: Request) -> int | None:
    """New input may have too few rows to show its shape, but its header has all the model's columns."""
    needed = {loosely(column.name) for column in request.trained.columns} if request.trained else set()
    return next((n for n, row in enumerate(rows) if needed and needed <= set(map(loosely, row))), None)


def _numbered(sample: _Sample, request: Request, place: str) -> list[str]:
    """Names for columns without a header. In new input, they skip the target's if that is left out."""
    trained, width = request.trained, sample.width
    count = trained.reading.headerless_columns if trained else None
    names = [f"column_{number}" for number in range(1, (count or width) + 1)]
    if trained and count == width + 1 and trained.target in names:
        names.remove(trained.target)
    if len(names) != width:
        raise InputError(
            f"{place}: it has {counted(width, 'column')} and no header, but the training file had {count}. Give"
            " the same columns, with or without the target."
        )
    return names
