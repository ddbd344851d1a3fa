"""Tables whose columns have types already: Parquet files, and Polars and pandas frames."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from sgdrun.data.assemble import bar_if_long
from sgdrun.data.room import spans
from sgdrun.data.source import Request
from sgdrun.data.tables.cells import Cells, loosely
from sgdrun.errors import InputError, quoted

PIECE_ROWS = 1 << 18
PARQUET_ROWS = 1 << 20  # a usual row group, which would be unpacked again for each slice of it
PARQUET_CELLS = 1 << 21
PERIOD_UNITS = {"Y": "Y", "A": "Y", "M": "M", "D": "D", "h": "h", "H": "h", "min": "m", "T": "m", "s": "s"}


def read_parquet(path: Path, request: Request) -> Cells:
    try:
        return _read_parquet(path, request)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(f"{path}: this Parquet file cannot be read ({error}). Export it again.") from None


def _read_parquet(path: Path, request: Request) -> Cells:
    """A few columns at a time."""
    scan = pl.scan_parquet(path, glob=False)
    count, header = scan.select(pl.len()).collect().item(), scan.collect_schema().names()
    cells, categorical = _room_for(header, count, str(path)), _pandas_categories(path)
    with bar_if_long(f"Reading {path.name}", count * len(header)) as show:
        for rows in spans(count, PARQUET_ROWS):
            size = rows.stop - rows.start
            for piece in spans(size, PIECE_ROWS):
                cells.begin_piece(piece.stop - piece.start)
            for some in spans(len(header), PARQUET_CELLS // size):
                frame = scan.slice(rows.start, size).select(pl.nth(range(some.start, some.stop))).collect()
                for name, column in zip(cells.names[some], frame.get_columns(), strict=True):
                    if column.name in categorical and column.dtype.is_numeric():
                        column = column.cast(pl.String).cast(pl.Categorical)
                    _add(cells, name, column, request)
                show(0, rows.start * len(header) + size * some.stop)
    return cells


def _pandas_categories(path: Path) -> set[str]:
    """Parquet stores categories that are numbers as plain numbers, and pandas notes which they were."""
    try:
        columns = json.loads(pl.read_parquet_metadata(path)["pandas"])["columns"]
        return {column["field_name"] for column in columns if column["pandas_type"] == "categorical"}
    except (KeyError, TypeError, ValueError):
        return set()


def read_frame(frame: Any, y: Any, place: str, request: Request) -> Cells:
    header = [str(name) for name in frame.columns]
    if isinstance(frame, pl.DataFrame):
        columns = frame.get_columns()
    elif hasattr(frame, "iloc"):
        columns = list(_from_pandas(frame, request))
    else:
        raise InputError(
            f"{place}: a {type(frame).__name__} cannot be read. Give a pandas or Polars DataFrame."
        )
    own = getattr(y, "name", None)
    if isinstance(own, str) and own in header and len(header) > 1:  # the target must not be a feature too
        del columns[header.index(own)], header[header.index(own)]
    cells = _room_for(header, len(frame), place)
    for piece in spans(len(frame), PIECE_ROWS):
        cells.begin_piece(piece.stop - piece.start)
    for name, column in zip(cells.names, columns, strict=True):
        _add(cells, name, column, request)
    return cells


def _room_for(header: list[str], count: int, place: str) -> Cells:
    if not header or not count:
        raise InputError(f"{place}: the table is empty. Give at least one row and one column.")
    return Cells(header, place)


def _add(cells: Cells, name: str, column: pl.Series, request: Request) -> None:
    if isinstance(column.dtype, pl.Extension):
        is_period = column.dtype.ext_name() == "pandas.period"
        frequency = json.loads(column.dtype.ext_metadata() or "")["freq"] if is_period else ""
        column = _periods(column.ext.storage(), frequency)
    if column.dtype == pl.Duration:
        column = column.dt.total_seconds(fractional=True)
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
        if _is_needed(name, request):
            raise InputError(
                f"{cells.place}, column {quoted(name)}: it holds {column.dtype}, not numbers or text."
                f" Add drop={name}."
            )
        column = pl.Series(dtype=pl.String).extend_constant(None, len(column))
    for piece in spans(len(column), PIECE_ROWS):
        cells.add(name, column[piece])


def _is_needed(name: str, request: Request) -> bool:
    if request.trained is None:
        return loosely(name) not in map(loosely, request.config.drop)
    return loosely(name) in map(
        loosely, [*request.keep, *(column.name for column in request.trained.columns)]
    )


def _periods(ordinals: pl.Series, frequency: str) -> pl.Series:
    """The start of each of pandas's periods. Those of an unusual length stay numbers, which give the trend."""
    unit, counts = PERIOD_UNITS.get(frequency.removesuffix("-DEC")), ordinals.fill_null(0).to_numpy()
    if frequency == "Q-DEC":
        unit, counts = "M", 3 * counts
    elif frequency == "W-SUN":
        unit, counts = "D", 7 * counts - 10
    if unit is None:
        return ordinals
    starts = counts.astype(f"datetime64[{unit}]").astype("datetime64[us]")
    return pl.Series(starts).set(ordinals.is_null(), None)


def _from_pandas(frame: Any, request: Request) -> Iterator[pl.Series]:
    """By way of NumPy and lists, since `pl.from_pandas` needs PyArrow."""
    trained = request.trained.columns if request.trained else ()
    as_text = {
        *request.config.categorical,
        *(each.name for each in trained if each.categories and not each.part),
    }
    for name, column in frame.items():
        kind, is_text = column.dtype.kind, name in as_text
        if column.dtype.name in ("bool", "float32") or (kind in "iu" and not column.hasnans):
            yield pl.Series(column.to_numpy())
        elif kind in "iu":
            yield pl.Series(column.to_numpy(object, na_value=None).tolist(), dtype=pl.Int128)
        elif kind == "f":
            yield pl.Series(column.to_numpy(np.float64, na_value=np.nan))
        elif kind == "M" and not is_text:
            yield pl.Series(column.dt.tz_localize(None).to_numpy("datetime64[us]"))
        elif kind == "m" and not is_text:
            yield pl.Series(column.dt.total_seconds().to_numpy(np.float64, na_value=np.nan))
        elif column.dtype.name.startswith("period") and not is_text:
            ordinals = pl.Series(column.array.asi8).set(pl.Series(column.isna().to_numpy()), None)
            yield _periods(ordinals, column.array.freqstr)
        else:
            cells = [
                None if missing else str(cell) for cell, missing in zip(column, column.isna(), strict=True)
            ]
            yield pl.Series(cells, dtype=pl.Categorical if column.dtype.name == "category" else pl.String)
