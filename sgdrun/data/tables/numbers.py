"""Which columns are numbers, and how those numbers are written."""

import functools
import re
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from sgdrun.data.rows import Array
from sgdrun.data.tables.cells import MISSING_VALUE, Cells, Texts
from sgdrun.errors import quoted

DECIMAL_MARKS = {"point": (".", ","), "comma": (",", ".")}  # and the mark that then groups thousands
CODES_AMONG_DIGITS = 0.05  # the share of cells such as A/5 21171 that makes a column of digits one of codes

Cell = tuple[int, str]  # its row and its text


def _pattern(decimal: str) -> str:
    mark, group = map(re.escape, DECIMAL_MARKS[decimal])
    whole = rf"(?:[1-9][0-9]{{0,2}}(?:[{group}'’ ][0-9]{{2,3}})*[{group}'’ ][0-9]{{3}}|[0-9]+)"
    return rf"^[+-]?(?:(?:{whole}(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:e[+-]?[0-9]+)?|inf|infinity)$"


PATTERNS = {decimal: _pattern(decimal) for decimal in DECIMAL_MARKS}


def readings(text: pl.Series) -> dict[str, pl.Series]:
    """The numbers that the texts are under each decimal mark, or null. $5, (5), 5- and 5% are numbers too."""
    text = text.str.to_lowercase().str.replace_many({"−": "-", "–": "-", "∞": "inf"})
    text = text.str.replace_all(r"\s*\p{Sc}\s*|^'", "").str.replace(r"^\((.*)\)$|^(.*[0-9])-$", "-${1}${2}")
    text = text.str.replace(r"\s*%$", "e-2")
    numbers = {}
    for decimal, (mark, group) in DECIMAL_MARKS.items():
        plain = text.str.replace_all(f"[{group}'’ ]", "").str.replace(mark, ".", literal=True)
        numbers[decimal] = plain.cast(pl.Float64, strict=False).set(
            ~text.str.contains(PATTERNS[decimal]), None
        )
    return numbers


def is_filled(text: pl.Series) -> pl.Series:
    return ~text.str.to_lowercase().is_in(MISSING_VALUE)


@dataclass
class _Survey:
    """What the texts of a column are, added up over its pieces."""

    values: dict[str, list[Array]] = field(default_factory=lambda: {mark: [] for mark in DECIMAL_MARKS})
    failures: Counter[str] = field(default_factory=Counter)  # by decimal mark, the cells that are no number
    first_failure: dict[str, Cell | None] = field(default_factory=dict)
    cells: int = 0
    texts: int = 0
    word_cells: int = 0  # no number under either mark
    words: int = 0
    code_cells: int = 0  # words with a digit
    codes: int = 0
    only_digits: bool = True  # in the numbers
    has_percent: bool = False
    without_percent: Cell | None = None
    unclear: Cell | None = None

    def add(self, piece: Texts, cells: Cells) -> None:
        text, filled = piece.distinct, is_filled(piece.distinct)
        numbers = readings(text)
        for mark, read in numbers.items():
            self.values[mark].append(cells.shelf.keep(read.to_numpy()))
            self.failures[mark] += piece.count(filled & read.is_null())
            self.first_failure[mark] = self.first_failure.get(mark) or piece.first(filled & read.is_null())
        either = numbers["point"].fill_null(numbers["comma"])
        is_word = filled & either.is_null()
        is_code = is_word & text.str.contains("[0-9]")
        self.cells, self.texts = self.cells + piece.count(filled), self.texts + int(filled.sum())
        self.word_cells, self.words = self.word_cells + piece.count(is_word), self.words + int(is_word.sum())
        self.code_cells, self.codes = self.code_cells + piece.count(is_code), self.codes + int(is_code.sum())
        self.only_digits &= (either.is_null() | ~text.str.contains("[^0-9]")).all()
        in_percent = text.str.ends_with("%")
        self.has_percent |= in_percent.any()
        is_large = (either.abs() > 1).fill_null(False)
        self.without_percent = self.without_percent or piece.first(~in_percent & is_large)
        self.unclear = self.unclear or piece.first((numbers["point"] != numbers["comma"]).fill_null(False))

    @property
    def marks(self) -> list[str]:
        """Those under which every cell is a number."""
        return [mark for mark in DECIMAL_MARKS if not self.failures[mark]]

    @property
    def is_text(self) -> bool:
        return 2 * self.word_cells > self.cells and 2 * self.words >= self.texts

    @property
    def is_identifier(self) -> bool:
        has_codes = self.codes >= 3 and self.code_cells >= CODES_AMONG_DIGITS * self.cells
        return self.only_digits and has_codes and 2 * self.texts > self.cells


class Numbers:
    """Reads columns as pieces of bytes, or of float64 with NaN for what is missing."""

    def __init__(self, cells: Cells, decimal: str | None, usual: str | None) -> None:
        """`decimal` is the user's word. `usual` is the training file's mark, for where this file does not tell."""
        self.cells, self.decimal, self.usual = cells, decimal, usual
        self.notes: list[str] = []
        self._marks_used: set[str] = set()
        self._read: dict[str, list[Array]] = {}
        self._surveys: dict[str, _Survey] = {}

    def read(self, name: str) -> list[Array] | None:
        """None for a column of text. A stray word among numbers is an error."""
        kind = self.cells.types[name]
        if self.is_plain(name):
            return self.require(name)
        if kind != pl.String:
            return None
        if self._is_without_digits(name) or self._survey(name).is_text or self._survey(name).is_identifier:
            return None
        remedy = f" If these are categories, add categorical={name}; to leave them out, drop={name}."
        return self._keep(name, self._parse(name, remedy))

    def is_plain(self, name: str) -> bool:
        """Whether a quick look shows the column to be numbers."""
        if name not in self._read and self.cells.types[name] == pl.String and (plain := self._plain(name)):
            self._keep(name, plain)
        return name in self._read or self.cells.types[name].is_numeric()

    def require(self, name: str) -> list[Array]:
        if name in self._read:
            return self._read[name]
        if self.cells.types[name].is_numeric():
            return self._keep(name, [self.cells.numbers(name, number) for number in self.cells.piece_numbers])
        return self._keep(name, self._plain(name) or self._parse(name, ""))

    def is_identifier(self, name: str) -> bool:
        """Whether a column that `read` took for text is digits and codes, mostly different."""
        return name in self._surveys and self._surveys[name].is_identifier and not self._surveys[name].is_text

    @property
    def mark(self) -> str | None:
        """The decimal mark of the columns read so far, if they agree."""
        marks = self._marks_used or self._marks_of_typed_columns()
        return self.decimal or (next(iter(marks)) if len(marks) == 1 else None)

    def _keep(self, name: str, pieces: list[Array]) -> list[Array]:
        for start, piece in zip(self.cells.bounds, pieces, strict=False):
            if np.isinf(piece).any():
                row = start + int(np.argmax(np.isinf(piece)))
                raise self.cells.error(name, row, "the value is infinite. Correct it or empty the cell.")
        self._read[name] = pieces
        return pieces

    def _is_without_digits(self, name: str) -> bool:
        """The quick way to tell text."""
        has_words = False
        for piece in self.cells.all_texts(name):
            if piece.distinct.str.contains("[0-9]").any():
                return False
            has_words = has_words or is_filled(piece.distinct).any()
        return has_words

    def _plain(self, name: str) -> list[Array] | None:
        """The quick way, for a column whose cells need no tidying and leave no doubt."""
        pieces, has_dots, shows_point = [], False, self.decimal == "point"
        for number in self.cells.piece_numbers:
            text = self.cells.piece(name, number).cast(pl.String)
            plain = text.cast(pl.Float64, strict=False)
            if plain.null_count() > text.null_count():
                return None
            pieces.append(self.cells.shelf.keep(plain.to_numpy()))
            if not shows_point and len(dotted := text.filter(text.str.contains(".", literal=True))):
                has_dots = True
                shows_point = not self.decimal and not dotted.head(1000).str.contains(PATTERNS["comma"]).all()
        if has_dots and shows_point:
            self._marks_used.add("point")
        return pieces if shows_point or not has_dots else None

    def _survey(self, name: str) -> _Survey:
        if name not in self._surveys:
            self._surveys[name] = _Survey()
            for piece in self.cells.all_texts(name):
                self._surveys[name].add(piece, self.cells)
        return self._surveys[name]

    def _parse(self, name: str, remedy: str) -> list[Array]:
        survey = self._survey(name)
        mark = self.decimal or min(DECIMAL_MARKS, key=survey.failures.__getitem__)
        if failure := survey.first_failure[mark]:
            is_number = any(read[0] is not None for read in readings(pl.Series([failure[1]])).values())
            cause = "has another decimal mark than the rest" if is_number else "is not a number"
            raise self.cells.error(
                name, failure[0], f"{quoted(failure[1])} {cause}. Correct or empty it.{remedy}"
            )
        if survey.has_percent and (bare := survey.without_percent):
            message = f"{quoted(bare[1])} has no percent sign, but other cells do. Write them all alike."
            raise self.cells.error(name, bare[0], message)
        if len(survey.marks) == 1:
            self._marks_used.add(mark)
        elif survey.unclear and not self.decimal:
            mark = self._settle(name, *survey.unclear)
            self._marks_used.add(mark)
        pieces = zip(survey.values[mark], self.cells.all_texts(name), strict=True)
        return [self.cells.shelf.keep(values[piece.places]) for values, piece in pieces]

    def _settle(self, name: str, row: int, text: str) -> str:
        """The mark of a column whose cells can all be read in two ways."""
        if self._mark_of_file:
            return self._mark_of_file
        if self.usual:
            number = readings(pl.Series([text]))[self.usual][0]
            self.notes.append(
                f"{name}: read {quoted(text)} as {number:.15g}, with the training file's decimal {self.usual}"
            )
            return self.usual
        if self.cells.prefers_point and "," not in text:
            return "point"
        message = f"{quoted(text)} could be a fraction or thousands. Add decimal=point or decimal=comma."
        raise self.cells.error(name, row, message)

    def _marks_of_typed_columns(self) -> set[str]:
        for name, kind in self.cells.types.items():
            if kind.is_float() and self.cells.fractions_show_point:
                for number in self.cells.piece_numbers:
                    values = self.cells.numbers(name, number)
                    if values.dtype != np.uint8 and (values[np.isfinite(values)] % 1 > 0).any():
                        return {"point"}
        return set()

    @functools.cached_property
    def _mark_of_file(self) -> str | None:
        """The decimal mark, if all the columns that allow only one agree."""
        marks = self._marks_of_typed_columns()
        for name, kind in self.cells.types.items():
            if kind == pl.String and len(allowed := self._survey(name).marks) == 1:
                marks.update(allowed)
        return marks.pop() if len(marks) == 1 else None
