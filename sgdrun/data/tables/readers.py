"""Files and data frames as tables."""

from pathlib import Path
from typing import Any

from sgdrun.data.matrix import label_array
from sgdrun.data.source import Request
from sgdrun.data.tables.delimited import read_delimited
from sgdrun.data.tables.frames import read_frame, read_parquet
from sgdrun.data.tables.table import Table
from sgdrun.data.tables.totals import leave_out_totals
from sgdrun.data.targets import Labels


def read_table(path: Path, kind: str, request: Request) -> Table:
    if kind != "workbook":
        _refuse(request, "sheet", f"workbooks, and {path.name} is not one")
    if kind == "parquet":
        _refuse(request, "header", f"text and workbooks, and {path.name} has names of its own")
        return Table(read_parquet(path, request), request)
    if kind == "workbook":
        from sgdrun.data.tables.workbook import read_workbook

        cells = read_workbook(path, request)
    else:
        cells = read_delimited(path, request)
    if not request.predicting:
        leave_out_totals(cells)
    return Table(cells, request)


def from_frame(frame: Any, y: Any, place: str, request: Request) -> Table:
    """A Polars or pandas frame. The target is `y` or, without it, the config's column."""
    cells = read_frame(frame, y, place, request)
    return Table(cells, request, None if y is None else Labels.of(label_array(y, len(cells), place)))


def _refuse(request: Request, key: str, reason: str) -> None:
    is_test_data = (
        request.trained is not None and not request.predicting
    )  # the key may be for the training data
    if request.config.get(key) is not None and not is_test_data:
        raise request.config.error(key, f"{key} applies only to {reason}. Remove it.")
