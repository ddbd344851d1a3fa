"""A table's cells, kept column by column in pieces, so that no step needs a whole column in memory."""

import bisect
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from sgdrun.data.room import Shelf
from sgdrun.data.rows import Array, are_bytes
from sgdrun.data.source import Request
from sgdrun.errors import InputError, quoted, suggest

MISSING = ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n", "?"]
MISSING_VALUE = [
    *MISSING,
    "-",
    "--",
    "–",
    "—",
    ".",
    "none",
    "n.a.",
    "nil",
    "nat",
]  # the rest can be categories
PACKED = np.dtype("V1")  # a series in Arrow's format
NO_NAME = re.compile(r"|Unnamed: \d+|__index_level_\d+__")  # the last two come from pandas


def loosely(name: str) -> str:
    """A name without its letter case and its way of joining words."""
    return " ".join(name.replace("_", " ").replace("-", " ").casefold().split())


def listed(names: list[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def text_columns(request: Request) -> set[str]:
    """The loose names of the columns whose spelling matters, even if they look like numbers."""
    config, trained = request.config, request.trained
    names = [*config.categorical, *request.keep]
    if trained:
        names += [column.name for column in trained.columns if column.categories and not column.part]
    if config.target and (trained is None or trained.classes):
        names.append(config.target)
    return set(map(loosely, names))


def as_text(column: pl.Series) -> pl.Series:
    text = column.cast(pl.String)
    return text.fill_null("") if not column.dtype.is_float() else text.str.strip_suffix(".0").fill_null("")


class Texts(NamedTuple):
    """A piece of a column: its different texts, tidied, in order of appearance, and each row's place among them."""

    distinct: pl.Series
    places: Array
    start: int  # the first row

    def count(self, chosen: pl.Series) -> int:
        """How many cells have one of the chosen texts."""
        return int(np.count_nonzero(chosen.to_numpy()[self.places]))

    def first(self, chosen: pl.Series) -> tuple[int, str] | None:
        """The first row that has one of the chosen texts, and that text."""
        if not chosen.any():
            return None
        row = int(np.argmax(chosen.to_numpy()[self.places]))
        return self.start + row, self.distinct[int(self.places[row])]


class Cells:
    def __init__(self, header: list[str], place: str, unit: str = "row") -> None:
        header = [" ".join(name.split()) for name in header]
        self.names = [f"column {n}" if NO_NAME.fullmatch(name) else name for n, name in enumerate(header, 1)]
        self.unnamed = set(self.names) - set(header)
        self.place, self.unit = place, unit
        self.spellings: dict[str, list[str]] = defaultdict(list)
        for name in self.names:
            if name in self.spellings[loosely(name)]:
                raise InputError(f"{place}: two columns are called {quoted(name)}. Rename one.")
            self.spellings[loosely(name)].append(name)
        self.shelf = Shelf()
        self.bounds = [0]  # the first row of each piece, and the number of rows
        self.lines: list[Array] = []  # where the file has each row; without them, rows count from 1
        self.types: dict[str, pl.DataType] = {}
        self.notes: list[str] = []
        self.header_advice = ""  # for a column that is not found
        self.titles: dict[str, int] = {}  # the loose cells above the header, with their lines
        self.is_headerless = False
        self.sheet: str | None = None
        self.prefers_point = True  # whether 1.234 is a fraction if nothing else tells
        self.fractions_show_point = True  # whether a column that came as numbers tells of those that are text
        self._pieces: dict[str, list[Array | pl.Series]] = defaultdict(list)
        self._texts: dict[tuple[str, int], tuple[Array | pl.Series, Array]] = {}

    def __len__(self) -> int:
        return self.bounds[-1]

    def begin_piece(self, rows: int, lines: Array | None = None) -> None:
        """Each column's piece must then be added."""
        self.bounds.append(len(self) + rows)
        if lines is not None:
            self.lines.append(self.shelf.keep(lines))

    def add(self, name: str, piece: pl.Series) -> None:
        self.types[name] = piece.dtype
        if piece.dtype == pl.Float64:
            values = piece.to_numpy()
            self._pieces[name].append(
                self.shelf.keep(values.astype(np.uint8) if are_bytes(values) else values)
            )
        else:
            self._pieces[name].append(self._keep(piece))

    def _keep(self, piece: pl.Series) -> Array | pl.Series:
        if self.shelf.has_memory_for(int(piece.estimated_size()) + 16 * len(piece)):
            return piece
        packed = piece.to_frame().write_ipc(None, compat_level=pl.CompatLevel.oldest())
        return self.shelf.keep(np.frombuffer(packed.getbuffer(), PACKED))

    @staticmethod
    def _unpacked(kept: Array | pl.Series) -> pl.Series:
        if isinstance(kept, pl.Series):
            return kept
        if kept.dtype == PACKED:
            return pl.read_ipc(kept.tobytes()).to_series()
        return pl.Series(kept.astype(np.float64, copy=False))

    def cut(self, rows: int) -> None:
        """Leave out all rows after so many."""
        self.bounds = [*(bound for bound in self.bounds if bound < rows), rows]
        self._texts.clear()

    @property
    def piece_numbers(self) -> range:
        return range(len(self.bounds) - 1)

    def piece(self, name: str, number: int) -> pl.Series:
        return self._unpacked(self._pieces[name][number])[: self.bounds[number + 1] - self.bounds[number]]

    def numbers(self, name: str, number: int) -> Array:
        """A piece of a column that came as numbers: bytes, or floats with NaN for what is missing."""
        kept = self._pieces[name][number]
        if isinstance(kept, np.ndarray) and kept.dtype != PACKED:
            return kept[: self.bounds[number + 1] - self.bounds[number]]
        return self.shelf.keep(self.piece(name, number).cast(pl.Float64).to_numpy())

    def texts(self, name: str, number: int) -> Texts:
        if (name, number) not in self._texts:
            text = as_text(self.piece(name, number))
            distinct = text.unique(maintain_order=True)
            places = text.replace_strict(distinct, np.arange(len(distinct), dtype=np.int32)).to_numpy()
            if distinct.str.contains(r"[^!-~ ]|^ | $|  ").any():
                distinct = distinct.str.replace_all(r"[\u200b\ufeff]", "").str.replace_all(r"\s+", " ")
                distinct = distinct.str.strip_chars().str.normalize("NFC")
            self._texts[name, number] = self._keep(distinct), self.shelf.keep(places)
        kept, places = self._texts[name, number]
        return Texts(self._unpacked(kept), places, self.bounds[number])

    def all_texts(self, name: str) -> Iterator[Texts]:
        return (self.texts(name, number) for number in self.piece_numbers)

    def last_rows(self, count: int) -> list[list[str]]:
        rows: list[list[str]] = []
        for number in reversed(self.piece_numbers):
            if len(rows) < count:
                columns = [self.piece(name, number)[-count:].to_list() for name in self.names]
                rows[:0] = [list(map(_cell_text, row)) for row in zip(*columns, strict=True)]
        return rows[-count:]

    def where(self, row: int) -> str:
        number = bisect.bisect_right(self.bounds, row) - 1
        line = self.lines[number][row - self.bounds[number]] if self.lines else row + 1
        return f"{self.place}, {self.unit} {line}"

    def error(self, name: str, row: int, message: str) -> InputError:
        return InputError(f"{self.where(row)}, column {quoted(name)}: {message}")

    def find(self, name: str) -> str | None:
        """The column of this name, whatever its letter case and its way of joining words."""
        matches = self.spellings.get(loosely(name), [])
        if len(matches) > 1 and name not in matches:
            raise InputError(
                f"{self.place}: {quoted(name)} could be any of {listed(matches)}. Spell it exactly."
            )
        return name if name in matches else next(iter(matches), None)

    def require(self, name: str, role: str) -> str:
        if (found := self.find(name)) is None:
            raise InputError(f"{self.place}: there is no column {quoted(name)} ({role}). {self.advice(name)}")
        return found

    def advice(self, name: str) -> str:
        """For one who asked for a column that is not there."""
        if line := self.titles.get(loosely(name)):
            return (
                f"It is in {self.unit} {line}, which is taken for a title, since more words follow before the"
                " data. Remove any row of units or remarks under the header."
            )
        if self.is_headerless:
            return self.header_advice
        doubts_header = re.fullmatch(r"column \d+", loosely(name)) is not None
        return f"{suggest(name, self.names)} {self.header_advice if doubts_header else ''}".strip()


def _cell_text(cell: object) -> str:
    return "" if cell is None or cell != cell else str(cell).strip()
