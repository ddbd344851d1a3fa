"""A row at the foot of a spreadsheet that sums up the others. As an example, it would wreck a fit."""

import re
from collections.abc import Iterator

import numpy as np

from sgdrun.data.rows import Array
from sgdrun.data.tables.cells import Cells
from sgdrun.data.tables.layout import filled, is_value
from sgdrun.data.tables.numbers import readings
from sgdrun.errors import InputError, quoted
from sgdrun.text import counted

LABEL = re.compile(r"(grand )?(totals?|totale|sum|summe|gesamt)\b", re.IGNORECASE)
FOOT_ROWS = 5
FEWEST_ROWS = 10  # above an unlabelled row; fewer might add up to it by chance


def leave_out_totals(cells: Cells) -> None:
    """Only if all its numbers are sums and no data follows. A "Total" with only some sums is asked about."""
    foot = cells.last_rows(FOOT_ROWS)
    for number, texts in enumerate(foot):
        row, below = len(cells) - len(foot) + number, foot[number + 1 :]
        label = next((text for text in texts if LABEL.match(text)), None)
        closes = not any(filled(other) > 1 or any(map(is_value, other)) for other in below)
        # A sum of 0 shows nothing. Columns that came as numbers are the quickest to rule a row out.
        names = [name for name, text in zip(cells.names, texts, strict=True) if _is_amount(text)]
        names.sort(key=lambda name: not cells.types[name].is_numeric())
        if label and row >= 2:
            are_sums = [
                _is_sum(cells, name, row, 1e-3) for name in names
            ]  # the cells above may be shown rounded
        elif closes and row >= FEWEST_ROWS and len(names) > 1:
            are_sums = [all(_is_sum(cells, name, row, 1e-9) for name in names)]
        else:
            continue
        if any(are_sums):
            if not (all(are_sums) and closes):
                raise InputError(
                    f"{cells.where(row)}: the row {quoted(label)} holds some sums of the rows above. If it is a"
                    " row of totals, remove it; if it is an example, move it further up."
                )
            named = f" ({quoted(label)})" if label else ""
            rest = f", and {counted(len(below), 'row')} without data under it" if below else ""
            cells.notes.append(f"left out a closing row of totals{named}{rest}")
            cells.cut(row)
            return


def _is_amount(text: str) -> bool:
    return is_value(text) and re.search("[1-9]", text) is not None


def _is_sum(cells: Cells, name: str, row: int, tolerance: float) -> bool:
    return bool(np.isclose(*_totals(cells, name, row), rtol=tolerance, atol=0).any())


def _totals(cells: Cells, name: str, row: int) -> tuple[Array, Array]:
    """Under each decimal mark: the row's number, and the sum of those above it."""
    own, totals = np.zeros(2), np.zeros(2)
    for start, values in zip(cells.bounds, _loosely_as_numbers(cells, name), strict=False):
        with np.errstate(over="ignore", invalid="ignore"):
            totals += np.nansum(values[:, : max(0, row - start)], axis=1)
        if 0 <= row - start < values.shape[1]:
            own[:] = values[:, row - start]
    return own, totals


def _loosely_as_numbers(cells: Cells, name: str) -> Iterator[Array]:
    for number in cells.piece_numbers:
        if cells.types[name].is_numeric():
            yield cells.numbers(name, number)[None]
        else:
            piece = cells.texts(name, number)
            yield np.array([read.to_numpy()[piece.places] for read in readings(piece.distinct).values()])
