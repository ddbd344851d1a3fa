"""A table's cells: which are empty, which columns are numbers, and how those numbers are written."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from sgdrun.data.rows import Array
from sgdrun.errors import InputError, quoted

MISSING = ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n", "?"]
MISSING_NUMBER = ["-", "--", "–", "—", ".", "none", "n.a.", "nil"]  # among text, these may be categories
DECIMAL_MARKS = {"point": (".", ","), "comma": (",", ".")}  # and the mark that then groups thousands


def folded(name: str) -> str:
    return " ".join(name.casefold().split())


def number_pattern(decimal: str) -> str:
    mark, group = map(re.escape, DECIMAL_MARKS[decimal])
    whole = rf"(?:[1-9][0-9]{{0,2}}(?:[{group}'’ ][0-9]{{2,3}})*[{group}'’ ][0-9]{{3}}|[0-9]+)"
    return rf"^[+-]?(?:(?:{whole}(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:e[+-]?[0-9]+)?|inf|infinity)$"


def _undecorated(text: pl.Series) -> pl.Series:
    """Numbers without what spreadsheets put around them: $5, (5), 5-, 5% and typographic signs."""
    text = text.str.to_lowercase().str.replace_many({"−": "-", "–": "-", "∞": "inf"})
    text = text.str.replace_all(r"\s*\p{Sc}\s*|^'", "").str.replace(r"^\((.*)\)$|^(.*[0-9])-$", "-${1}${2}")
    return text.str.replace(r"\s*%$", "e-2")


def _read_numbers(text: pl.Series, decimal: str) -> pl.Series:
    """Null where a cell is not a number in this convention."""
    mark, group = DECIMAL_MARKS[decimal]
    plain = text.str.replace_all(f"[{group}'’ ]", "").str.replace(mark, ".", literal=True)
    return plain.cast(pl.Float64, strict=False).set(
        ~text.str.contains(number_pattern(decimal)).fill_null(False), None
    )


@dataclass
class Cells:
    frame: pl.DataFrame  # columns of numbers, of categories, or of text that is yet to be understood
    place: str
    locate: Callable[[int], str]  # where a row is, such as "line 7"
    decimal: str | None = None
    prefers_point: bool = True  # whether 1.234 is a fraction if nothing else in the file tells
    notes: list[str] = field(default_factory=list)

    def error(self, name: str, row: int, message: str) -> InputError:
        return InputError(f"{self.place}, {self.locate(int(row))}, column {quoted(name)}: {message}")

    def text(self, name: str) -> pl.Series:
        """A column as tidy text, with "" for what is missing."""
        column = self.frame[name]
        text = column.cast(pl.String)
        if column.dtype.is_float():
            text = text.str.strip_suffix(".0")
        distinct = text.unique().drop_nulls()
        tidy = distinct.str.replace_all(r"[\u200b\ufeff]", "").str.replace_all(r"\s+", " ").str.strip_chars()
        tidy = tidy.str.normalize("NFC")
        tidy = tidy.set(tidy.str.to_lowercase().is_in(MISSING), "")
        return (text if tidy.equals(distinct) else text.replace(distinct, tidy)).fill_null("")

    def numbers(self, name: str, required: bool = False) -> Array | None:
        """A column as float64 with NaN for what is missing, or None if it is a column of text."""
        column = self.frame[name]
        if not column.dtype.is_numeric():
            if column.dtype != pl.String and not required:
                return None
            parsed = self._parse(name, required)
            if parsed is None:
                return None
            column = parsed
        values = column.cast(pl.Float64).to_numpy()
        if np.isinf(values).any():
            raise self.error(
                name, int(np.argmax(np.isinf(values))), "the value is infinite. Correct it or empty the cell."
            )
        return values

    def _readings(self, name: str) -> tuple[pl.Series, dict[str, pl.Series]]:
        """The distinct cells that are not missing, and the numbers that they are under each decimal mark."""
        distinct = self.text(name).unique(maintain_order=True)
        distinct = distinct.filter(~distinct.str.to_lowercase().is_in(["", *MISSING_NUMBER]))
        bare = _undecorated(distinct)
        return distinct, {
            mark: _read_numbers(bare, mark) for mark in ([self.decimal] if self.decimal else DECIMAL_MARKS)
        }

    def _plain_numbers(self, name: str) -> pl.Series | None:
        """The quick way, for a column whose cells need no tidying and leave no doubt."""
        raw = self.frame[name].cast(pl.String)
        plain = raw.cast(pl.Float64, strict=False)
        if plain.null_count() > raw.null_count():
            return None
        dotted = raw.filter(raw.str.contains(".", literal=True))
        proves_point = (
            self.decimal is None and not dotted.head(1000).str.contains(number_pattern("comma")).all()
        )
        return plain if dotted.is_empty() or self.decimal == "point" or proves_point else None

    def _parse(self, name: str, required: bool) -> pl.Series | None:
        if (plain := self._plain_numbers(name)) is not None:
            return plain
        text, (distinct, readings) = self.text(name), self._readings(name)
        best = min(readings.values(), key=pl.Series.null_count)
        if best.null_count():
            words = distinct.filter(best.is_null())
            is_word = text.is_in(words.implode())
            looks_numeric = words.str.contains(r"^[-+]?[0-9]*[.,]?[0-9]+$").sum()
            is_number = text.is_in(distinct.filter(best.is_not_null()).implode())
            mostly_words = is_word.sum() > is_number.sum() and 2 * (len(words) - looks_numeric) >= len(
                distinct
            )
            if mostly_words and not required:
                return None
            remedy = (
                ""
                if required
                else f" If these are categories, add categorical={name}; to leave them out, drop={name}."
            )
            cause = (
                "has another decimal mark than the rest" if looks_numeric == len(words) else "is not a number"
            )
            raise self.error(
                name, is_word.arg_max() or 0, f"{quoted(words[0])} {cause}. Correct or empty it.{remedy}"
            )
        if (in_percent := distinct.str.ends_with("%")).any() and (
            bare := distinct.filter(~in_percent & (best.abs() > 1))
        ).len():
            message = f"{quoted(bare[0])} has no percent sign, but other cells do. Write them all alike."
            raise self.error(name, (text == bare[0]).arg_max() or 0, message)
        valid = {mark: numbers for mark, numbers in readings.items() if not numbers.null_count()}
        if len(valid) == 2 and not valid["point"].equals(valid["comma"]):
            unclear = distinct.filter(valid["point"] != valid["comma"])[0]
            mark = self._mark_of_file or ("point" if self.prefers_point and "," not in unclear else None)
            if mark is None:
                raise self.error(
                    name,
                    (text == unclear).arg_max() or 0,
                    f"{quoted(unclear)} could be a fraction or thousands. Add decimal=point or decimal=comma.",
                )
            best = valid[mark]
        return text.replace_strict(distinct, best, default=None, return_dtype=pl.Float64)

    @functools.cached_property
    def _mark_of_file(self) -> str | None:
        """The decimal mark, if all the columns that allow only one agree."""
        marks = set()
        for column in self.frame.iter_columns():
            if column.dtype.is_float() and (column != column.round()).any():
                marks.add("point")
            elif column.dtype == pl.String:
                valid = [
                    mark
                    for mark, numbers in self._readings(column.name)[1].items()
                    if not numbers.null_count()
                ]
                marks |= set(valid) if len(valid) == 1 else set()
        return marks.pop() if len(marks) == 1 else None
