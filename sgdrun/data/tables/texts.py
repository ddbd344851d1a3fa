"""Columns of text: their categories, and the labels of a target."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from sgdrun.data import room
from sgdrun.data.rows import Array
from sgdrun.data.tables.cells import MISSING, Cells
from sgdrun.data.tables.numbers import is_filled
from sgdrun.data.targets import MAX_CLASSES, Labels
from sgdrun.errors import quoted

EXACT_BELOW = 2**53  # past it, two whole numbers can be one float


def category_key(text: str) -> str:
    """Yes, yes and "yes." are one category, as are 2 and 2.0; A and a, as single letters, are two."""
    if len(text) == 1:
        return text
    return re.sub(r"(?<=^\d)\.0$|(?<=\d\d)\.0$|\.$", "", unicodedata.normalize("NFKC", text).casefold())


def _chosen_texts(cells: Cells, name: str, rows: Array) -> Iterator[tuple[pl.Series, Array]]:
    """For each piece, the texts of these rows in order of appearance, and how often each comes."""
    for number, within in room.by_piece(cells.bounds, rows):
        piece = cells.texts(name, number)
        places = pl.Series(piece.places[within])
        yield piece.distinct.gather(places.unique(maintain_order=True)), places.unique_counts().to_numpy()


def text_counts(cells: Cells, name: str, rows: Array, as_typed: bool) -> Counter[str]:
    """In order of appearance, with "" for what is missing."""
    counts = Counter[str]()
    for texts, times in _chosen_texts(cells, name, rows):
        for text, count in zip(texts.to_list(), times.tolist(), strict=True):
            counts[text if as_typed or text.lower() not in MISSING else ""] += count
    return counts


def different_and_filled(cells: Cells, name: str, rows: Array) -> tuple[int, int]:
    """How many different texts these rows have, whatever their letter case, and in how many cells.

    Counted by their hashes, since the texts of an identifier may not fit in memory.
    """
    hashes, filled = [np.zeros(0, np.uint64)], 0
    for texts, times in _chosen_texts(cells, name, rows):
        lower = texts.str.to_lowercase()
        is_present = ~lower.is_in(MISSING)
        hashes.append(cells.shelf.keep(lower.filter(is_present).hash().to_numpy()))
        filled += int(times[is_present.to_numpy()].sum())
    return len(room.distinct(room.joined(hashes))), filled


def first_spellings(texts: Iterable[str]) -> dict[str, str]:
    """For each text, the first spelling of its category."""
    first: dict[str, str] = {}
    return {text: first.setdefault(category_key(text), text) for text in texts}


def merge_notes(name: str, spellings: dict[str, str]) -> list[str]:
    merged = [f"{quoted(text)} as {quoted(first)}" for text, first in spellings.items() if text != first]
    if not merged:
        return []
    more = f" and {len(merged) - 3:,} more" if len(merged) > 3 else ""
    return [f"{name}: merged spellings, {', '.join(merged[:3])}{more} (categorical={name} keeps them apart)"]


def text_labels(cells: Cells, name: str, as_typed: bool, notes: list[str]) -> Labels:
    texts: dict[str, None] = {}
    for piece in cells.all_texts(name):
        texts |= dict.fromkeys(piece.distinct.to_list())
    present = [text for text in texts if text and (as_typed or text.lower() not in MISSING)]
    spellings = {text: text for text in present} if as_typed else first_spellings(present)
    notes += merge_notes(name, spellings)
    classes = sorted(set(spellings.values()))
    places = {label: place for place, label in enumerate(classes)}
    values = room.allocate(len(cells), np.float64)
    for piece in cells.all_texts(name):
        own = np.array([places.get(spellings.get(text, ""), np.nan) for text in piece.distinct.to_list()])
        values[piece.start : piece.start + len(piece.places)] = own[piece.places]
    return Labels(values, classes, exact=as_typed)


def typed_classes(cells: Cells, name: str, values: Array, notes: list[str]) -> dict[float, str] | None:
    """How a column of numbers spells each; None if only their text can tell its classes apart or give them back."""
    typed: dict[float, str] = {}
    spellings = {}
    for piece in cells.all_texts(name):
        numbers = np.empty(len(piece.distinct))
        numbers[piece.places] = values[piece.start : piece.start + len(piece.places)]
        for text, number, filled in zip(
            piece.distinct, numbers.tolist(), is_filled(piece.distinct), strict=True
        ):
            if len(typed) > MAX_CLASSES:  # which is refused later
                return {}
            if filled:
                if not _is_plain(text, number):
                    return None
                spellings[text] = typed.setdefault(number, text)
    notes += merge_notes(name, spellings)
    return typed


def _is_plain(text: str, number: float) -> bool:
    """1, +1, 1.0 and 1.5 are; 01, 1.10 and $1 are not. Programs write 1.000e+00 for a plain 1."""
    if abs(number) >= EXACT_BELOW:
        return False
    if re.fullmatch(r"[-+]?[0-9]\.[0-9]+e[-+][0-9]+", text, re.IGNORECASE):
        return True
    if number.is_integer():
        return re.fullmatch(r"[-+]?(0|[1-9][0-9]*)([.,]0*)?", text) is not None
    return text.removeprefix("+").replace(",", ".") == repr(number)
