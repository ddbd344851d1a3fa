"""A sheet of an Excel or OpenDocument workbook."""

import datetime
import functools
import re
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum

from sgdrun.data.compressed import open_data
from sgdrun.data.source import Request
from sgdrun.data.tables.cells import Cells, listed, loosely
from sgdrun.data.tables.layout import SAMPLE_ROWS, find_layout
from sgdrun.errors import InputError, quoted, suggest
from sgdrun.text import counted


def read_workbook(path: Path, request: Request) -> Cells:
    try:
        with open_data(path) as file, CalamineWorkbook.from_filelike(file) as workbook:
            sheet = _choose_sheet(workbook, path, request)
            has_others = len(workbook.sheet_names) > 1
    except CalamineError as error:
        raise InputError(
            f"{path}: this workbook cannot be read ({error}). Save it again, without a password."
        ) from None
    place = f"{path}, sheet {quoted(sheet.name)}"
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=True)
    while rows and not any(map(_text, rows[-1])):
        rows.pop()
    first = (sheet.start or (0, 0))[0] + 1
    lines = list(range(first, first + len(rows)))
    sample = [[_text(cell).strip() for cell in row] for row in rows[:SAMPLE_ROWS]]
    layout = find_layout(sample, request, place)
    cells = layout.cells(sample, lines, place, "row")
    if layout.start == len(rows):
        raise InputError(f"{place}, row {lines[-1]}: there are no rows under the header. Check the sheet.")
    if titles := sum(map(any, sample[: layout.start])) - (layout.header is not None):
        cells.notes.insert(0, f"{counted(titles, 'title row')} above the table")
    if has_others and not request.config.sheet:
        cells.notes.insert(0, f"read the sheet {quoted(sheet.name)}")
    cells.sheet, cells.fractions_show_point = sheet.name, False
    cells.begin_piece(len(rows) - layout.start, np.array(lines[layout.start :]))
    for name, column in zip(cells.names, zip(*rows[layout.start :], strict=True), strict=True):
        cells.add(name, _series(column))
    return cells


def _choose_sheet(workbook: CalamineWorkbook, path: Path, request: Request) -> CalamineSheet:
    names = [sheet.name for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    load = functools.partial(workbook.get_sheet_by_name, load_merged_cells=False)
    if wanted := request.config.sheet:
        alike = [name for name in names if loosely(name) == loosely(wanted)]
        if alike:
            return load(wanted if wanted in alike else alike[0])
        if not request.trained or request.predicting:  # a test file may call its only sheet anything
            raise InputError(f"{path}: there is no sheet {quoted(wanted)}. {suggest(wanted, names)}")
    with_cells = {name: sheet for name in names if (sheet := load(name)).start is not None}
    if not with_cells:
        raise InputError(f"{path}: the workbook is empty. Check that it was saved.")
    tables = [
        sheet for sheet in with_cells.values() if sheet.width > 1 and sheet.height > 1
    ]  # not mere notes
    if len(with_cells) == 1 or (len(tables) == 1 and not request.trained):
        return (tables or list(with_cells.values()))[0]
    if request.trained and request.trained.reading.sheet in with_cells:
        return with_cells[request.trained.reading.sheet]
    raise InputError(f"{path}: several sheets have cells: {listed(list(with_cells), 20)}. Add sheet=NAME.")


def _series(column: tuple[Any, ...]) -> pl.Series:
    kinds = {type(cell) for cell in column if cell != ""}
    if kinds <= {int, float}:
        return pl.Series([None if cell == "" else cell for cell in column], dtype=pl.Float64)
    if kinds == {bool}:
        return pl.Series([None if cell == "" else cell for cell in column], dtype=pl.Boolean)
    return pl.Series([_text(cell) or None for cell in column], dtype=pl.String)


def _text(cell: Any) -> str:
    if isinstance(cell, datetime.timedelta):
        cell = cell.total_seconds()
    if not isinstance(cell, float):
        return str(cell)
    text = repr(cell).removesuffix(".0")
    return (
        text + "0" if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text) else text
    )  # never to be taken for thousands
