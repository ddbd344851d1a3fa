"""Delimited text. Every line is the header, a row, blank or a title; any other is an error."""

import io
import itertools
import re
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl

from sgdrun.data import room
from sgdrun.data.blocks import MAX_LINE_BYTES, line_blocks, parsed_ahead
from sgdrun.data.rows import Array
from sgdrun.data.source import Request
from sgdrun.data.tables.cells import MISSING, Cells, loosely, text_columns
from sgdrun.data.tables.layout import SAMPLE_ROWS, commonest, find_layout, is_value, is_word
from sgdrun.data.tables.numbers import PATTERNS
from sgdrun.data.tables.records import SPACES, UNIT, Records, split_records
from sgdrun.errors import InputError, quoted
from sgdrun.text import counted

SEPARATORS = "\t;|,"  # a tie goes to the first: decimal commas come with another separator
SAMPLE_BYTES = 1 << 18
PARSING_BYTES = 1 << 27  # what a block of short cells takes while it is parsed
COMMON_MISSING = ["NA", "N/A", "n/a", "null", "NULL", "?"]
PLAIN_NUMBER = re.compile(
    r"[+-]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:e[+-]?[0-9]+)?|nan", re.IGNORECASE
)
QUOTE_REMEDY = (
    'Remove the quotation mark, or write the cell in quotation marks with its own doubled, as in "5"" nail".'
)


def read_delimited(path: Path, request: Request) -> Cells:
    encoding = request.config.encoding
    try:
        b"\0\0\0\0".decode(encoding or "utf-8")
    except (LookupError, UnicodeError):
        raise request.config.error(
            "encoding", f"unknown encoding {quoted(encoding)}. Try cp1252 or utf-16."
        ) from None
    try:
        return _Reader(path, request).read()
    except UnicodeError as error:
        near = b""
        if isinstance(error, UnicodeDecodeError):
            near = error.object[max(0, error.start - 20) : error.end + 10]
        raise InputError(
            f"{path}: the text is not {encoding or 'UTF-8'} (near {str(near)[1:]}). Save it as CSV UTF-8, or name"
            " its encoding, such as encoding=cp1252 or encoding=utf-16."
        ) from None


def _rows(sample: bytes, separator: str) -> list[list[str]]:
    records = split_records(sample, separator)
    return [records.cells(number) for number in range(len(records))]


def _choose_separator(sample: bytes, request: Request) -> str:
    """The one that gives most lines the same number of cells. `UNIT` stands for none."""
    lines = [line for line in sample.decode().split("\n") if line.strip()]
    names = {loosely(column.name) for column in request.trained.columns} if request.trained else set()
    if len(names) == 1 and lines and loosely(lines[0].strip('"')) in names:
        return UNIT

    def regularity(separator: str) -> tuple[int, int]:
        width, times = commonest(split_records(sample, separator).widths.tolist())
        is_regular = 2 * times > len(lines) if separator == SPACES else 4 * times > len(lines) or times > 1
        return (times, width if separator != "," else 0) if is_regular else (0, 0)

    def share_of_values(separator: str) -> float:
        cells = [cell for row in _rows(sample, separator)[-20:] for cell in row if cell]
        return sum(map(is_value, cells)) / max(1, len(cells))

    best = max(SEPARATORS, key=regularity)
    times = regularity(best)[0]
    best = best if times else UNIT
    if not times and b'"' in sample and any(2 * len(_rows(sample, each)) < len(lines) for each in SEPARATORS):
        return _choose_separator(sample.replace(b'"', b""), request)  # a stray quotation mark hides the rows
    if regularity(SPACES)[0] < max(1, times):
        return best
    share = share_of_values(best)
    return SPACES if share_of_values(SPACES) > share or (best == UNIT and share < 0.5) else best


class _Reader:
    def __init__(self, path: Path, request: Request) -> None:
        self.path, self.request = path, request
        sample = self._sample()
        self.separator = _choose_separator(sample, request)
        self.sample = split_records(sample, self.separator)
        self.rows = _rows(sample, self.separator)
        if self.sample.unclosed and not any(map(any, self.rows)):
            raise self._never_closed(self.sample)
        quotes_names = all(line.startswith(b'"') for line in sample.splitlines()[-5:] if line.strip())
        self.layout = find_layout(self.rows, request, str(path), quotes_names)
        self.width = len(self.layout.names)
        self.first_line = int(self.sample.lines[self.layout.start])
        self.others = Counter[str]()  # the lines that are not rows, by kind

    def _blocks(self, scale: int = 1) -> Generator[bytes]:
        for block in line_blocks(self.path, self.request.config.encoding or "utf-8", scale=scale):
            if b"\0" in block:
                raise InputError(
                    f"{self.path}: it holds NUL bytes, so it is UTF-16, damaged or no text. Save it as CSV"
                    " UTF-8, or add encoding=utf-16."
                )
            yield block

    def _sample(self) -> bytes:
        """The first lines; fewer of them if they are long."""
        lines: list[bytes] = []
        size = filled = 0
        with closing(self._blocks()) as blocks:
            for line in itertools.chain.from_iterable(map(io.BytesIO, blocks)):
                lines.append(line)
                size, filled = size + len(line), filled + bool(line.strip())
                if filled >= SAMPLE_ROWS or (size > SAMPLE_BYTES and filled >= 12):
                    break
        return b"".join(lines) or b"\n"

    def read(self) -> Cells:
        """Columns that start as plain numbers are read as such. If a later cell is none, they are read again."""
        numeric = self._plain_number_columns()
        cells, irregular = self._read(numeric)
        if irregular:
            del cells
            cells, _ = self._read(numeric - irregular)
        if not len(cells):
            line = self.sample.lines[self.layout.header or 0]
            raise InputError(f"{self.path}, line {line}: there are no rows under the header. Check the file.")
        cells.prefers_point = self.separator != ";"
        if self.others.keys() - {"header line"} or self.others["header line"] > 1:
            parts = [
                counted(len(cells), "row"),
                *(counted(count, kind) for kind, count in self.others.items()),
            ]
            cells.notes.insert(0, f"{counted(len(cells) + self.others.total(), 'line')}: {', '.join(parts)}")
        return cells

    def _plain_number_columns(self) -> set[int]:
        """Those that Polars can turn into numbers as it reads, which is far lighter than keeping their text."""
        decimal, trained = self.request.config.decimal, self.request.trained
        if decimal == "comma":
            return set()
        may_be_comma = self.separator != "," or bool(trained and trained.reading.decimal == "comma")
        as_text, comma = text_columns(self.request), re.compile(PATTERNS["comma"], re.IGNORECASE)
        rows = [row for row in self.rows[self.layout.start :] if len(row) == self.width]
        numeric = set()
        for number, column in enumerate(zip(*rows, strict=True)):
            cells = set(column) - {"", *COMMON_MISSING}
            is_plain = all(map(PLAIN_NUMBER.fullmatch, cells))
            is_clear = decimal or not may_be_comma or not all(map(comma.match, cells))
            if is_plain and is_clear and loosely(self.layout.names[number]) not in as_text:
                numeric.add(number)
        return numeric

    def _read(self, numeric: set[int]) -> tuple[Cells, set[int]]:
        cells = self.layout.cells(self.rows, self.sample.lines.tolist(), str(self.path), "line")
        irregular: set[int] = set()
        in_hand = 2 if room.fits(PARSING_BYTES) else 1
        blocks = parsed_ahead(lambda rows: self._parse(*rows[:2], numeric), self._accounted_rows(), in_hand)
        for (_, _, lines), parsed in blocks:
            columns = parsed.result()
            if len(columns[0]) != len(lines):
                raise InputError(
                    f"{self.path}, from line {lines[0]}: the rows cannot be told apart. Save it again."
                )
            irregular |= {number for number in numeric if columns[number].dtype == pl.String}
            if not irregular:
                cells.begin_piece(len(lines), lines)
                for name, column in zip(cells.names, columns, strict=True):
                    cells.add(name, column)
        return cells, irregular

    def _parse(self, text: bytes, separator: str, numeric: set[int]) -> list[pl.Series]:
        config, trained = self.request.config, self.request.trained
        categories = (
            category for column in (trained.columns if trained else ()) for category in column.categories
        )
        keeps_spelling = config.categorical or self.request.keep or set(categories) & set(COMMON_MISSING)

        def parse(as_numbers: set[int]) -> list[pl.Series]:
            schema = {str(n): pl.Float64 if n in as_numbers else pl.String for n in range(self.width)}
            return (
                pl.read_csv(
                    separator.join(schema).encode()
                    + b"\n"
                    + text,  # Polars takes some first bytes for an archive's
                    separator=separator,
                    quote_char=None,
                    schema=schema,
                    null_values=None if keeps_spelling else COMMON_MISSING,
                )
                .rechunk()
                .get_columns()
            )

        try:
            return parse(numeric)
        except pl.exceptions.ComputeError:
            return [_as_numbers(column) if n in numeric else column for n, column in enumerate(parse(set()))]

    def _accounted_rows(self) -> Iterator[tuple[bytes, str, Array]]:
        """For each block: its rows, their separator and their lines. The other lines are counted."""
        self.others.clear()
        line, unclosed, records = 1, b"", self.sample
        scale = min(4, 1 + self.width // 200)  # each column of each block has a cost of its own
        for block in self._blocks(scale):
            block = unclosed + block
            records = split_records(block, self.separator, line)
            self._check_quoted_lines(records, block)
            is_row = self._sort_lines(records, closes_file=block.isspace())
            if is_row.any():
                yield records.text_of(is_row), records.separator, records.lines[:-1][is_row]
            line, unclosed = int(records.lines[-1]), records.unclosed
            if len(unclosed) > MAX_LINE_BYTES:
                break
        if unclosed:
            raise self._never_closed(records)

    def _never_closed(self, records: Records) -> InputError:
        return InputError(
            f"{self.path}, line {records.lines[-1]}: a quoted cell is never closed. {QUOTE_REMEDY}"
        )

    def _sort_lines(self, records: Records, closes_file: bool) -> Array:
        """Which records are rows."""
        lines, is_empty = records.lines[:-1], np.diff(records.starts) == 1
        is_above, is_header = lines < self.first_line, self._repeats_header(records)
        if self.layout.header is not None:
            is_header |= lines == self.sample.lines[self.layout.header]
        is_row = (records.widths == self.width) & ~is_above & ~is_header & (not closes_file)
        is_title = np.zeros(len(records), bool)
        for number in np.flatnonzero(~is_row & ~is_header & ~is_empty).tolist():
            if any(records.cells(number)):
                is_title[number] = True
                if not is_above[number]:
                    raise self._wrong_width(records, number)
        spans = np.diff(records.lines)
        self.others += Counter(
            {
                "header line": int(spans[is_header].sum()),
                "title line": int(spans[is_title].sum()),
                "blank line": int(spans[~is_row & ~is_header & ~is_title].sum()),
                "continued line": int((spans[is_row] - 1).sum()),
            }
        )
        return is_row

    def _repeats_header(self, records: Records) -> Array:
        """As where files were joined. In a single column of text, it could as well be a row."""
        repeats, header = np.zeros(len(records), bool), self.layout.header
        if (
            header is None
            or not any(map(is_word, self.rows[header]))
            or not (self.width > 1 or self.layout.valued)
        ):
            return repeats
        text = self.sample.line(header).replace(self.sample.separator.encode(), records.separator.encode())
        is_as_long = np.diff(records.starts) == len(text)
        starts_alike = np.frombuffer(records.text, np.uint8)[records.starts[:-1]] == text[0]
        for number in np.flatnonzero(is_as_long & starts_alike).tolist():
            repeats[number] = records.line(number) == text
        return repeats

    def _wrong_width(self, records: Records, number: int) -> InputError:
        first, last, width = records.lines[number], records.lines[number + 1] - 1, int(records.widths[number])
        remedy = "Add what is missing, with a separator for each empty cell, or remove the line."
        if last > first:
            remedy = f"A quoted cell runs on to line {last}. {QUOTE_REMEDY}"
        elif width > self.width:
            remedy = "Put quotation marks around a cell that holds the separator."
        if self.layout.header is not None and first == self.first_line:
            remedy += f" If line {self.sample.lines[self.layout.header]} is no header, add header=false."
        usual = "other rows have" if self.layout.header is None else "header has"
        text = records.line(number).decode().strip("\r\n").replace(UNIT, self.separator)
        return InputError(
            f"{self.path}, line {first}: {counted(width, 'cell')}, but the {usual} {self.width}, in"
            f" {quoted(text)}. {remedy}"
        )

    def _check_quoted_lines(self, records: Records, block: bytes) -> None:
        """A cell may have several lines, but not lines that would be rows without the quotation marks."""
        long = np.flatnonzero(np.diff(records.lines) > 1).tolist()
        lines = block.split(b"\n") if long else []
        for number in long:
            first, end = records.lines[number : number + 2]
            own = [line for line in lines[first - records.lines[0] : end - records.lines[0]] if line.strip()]
            if first >= self.first_line and 2 * sum(map(self._is_like_a_row, own)) > len(own) > 1:
                raise InputError(
                    f"{self.path}, line {first}: a quoted cell runs on to line {end - 1}, over lines that look"
                    f" like rows. {QUOTE_REMEDY}"
                )

    def _is_like_a_row(self, line: bytes) -> bool:
        cells = line.decode().split(None if self.separator == SPACES else self.separator)
        return len(cells) == self.width and not any(is_word(cells[n].strip('" ')) for n in self._valued)

    @property
    def _valued(self) -> list[int]:
        return [number for number in self.layout.valued if number < self.width]


def _as_numbers(column: pl.Series) -> pl.Series:
    """The column as numbers if all its cells are plain ones or missing, else as it is."""
    text = column.str.strip_chars()
    numbers = text.cast(pl.Float64, strict=False)
    rest = text.filter(numbers.is_null()).drop_nulls()
    return numbers if rest.str.to_lowercase().is_in(MISSING).all() else column
