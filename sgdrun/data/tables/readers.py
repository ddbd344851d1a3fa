"""Files and data frames as tables with usable column names."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from sgdrun.config import Config
from sgdrun.data.dataset import Recipe
from sgdrun.data.matrix import label_array
from sgdrun.data.tables.cells import Cells, folded
from sgdrun.data.tables.delimited import read_delimited
from sgdrun.data.tables.table import Table
from sgdrun.errors import InputError, quoted

NO_NAME = re.compile(r"|Unnamed: \d+|__index_level_\d+__")  # the last two come from pandas


def read_table(path: Path, kind: str, config: Config, recipe: Recipe | None) -> Table:
    if config.encoding:
        try:
            b"\0\0\0\0".decode(config.encoding)
        except (LookupError, UnicodeError):
            raise config.error(
                "encoding", f"unknown encoding {quoted(config.encoding)}. Try cp1252 or utf-16."
            ) from None
    if kind == "csv":
        wanted = [config.target or "", *(column.name for column in (recipe.columns if recipe else ()))]
        header, cells = read_delimited(path, config, {folded(name) for name in wanted if name})
        return _named(header, cells, config, None)
    try:
        frame = pl.read_parquet(path, glob=False)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(f"{path}: this Parquet file cannot be read ({error}). Export it again.") from None
    return from_frame(frame, None, str(path), config)


def from_frame(frame: Any, y: Any, place: str, config: Config) -> Table:
    """A Polars or pandas frame. The target is `y` or, without it, the config's column."""
    header = [str(name) for name in frame.columns]
    if isinstance(frame, pl.DataFrame):
        columns = frame.get_columns()
    elif hasattr(frame, "iloc"):
        columns = [_from_pandas(column) for _, column in frame.items()]
    else:
        raise InputError(
            f"{place}: a {type(frame).__name__} cannot be read. Give a pandas or Polars DataFrame."
        )
    own = getattr(y, "name", None)
    if isinstance(own, str) and own in header and len(header) > 1:  # the target must not be a feature too
        del columns[header.index(own)], header[header.index(own)]
    dropped = set(map(folded, config.drop))
    for name, column in zip(header, columns, strict=True):
        if (column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object)) and folded(
            name
        ) not in dropped:
            raise InputError(
                f"{place}, column {quoted(name)}: it holds {column.dtype}, not numbers or text. Add drop={name}."
            )
    numbered = pl.DataFrame({f"column_{number}": column for number, column in enumerate(columns)})
    if numbered.is_empty():
        raise InputError(f"{place}: the table is empty. Give at least one row and one column.")
    cells = Cells(numbered, place, lambda row: f"row {row + 1}", config.decimal)
    return _named(header, cells, config, None if y is None else label_array(y, numbered.height, place))


def _from_pandas(column: Any) -> pl.Series:
    """By way of NumPy and lists, since `pl.from_pandas` needs PyArrow."""
    if column.dtype.name == "bool":
        return pl.Series(column.to_numpy())
    if column.dtype.kind in "iuf":
        return pl.Series(column.to_numpy(np.float64, na_value=np.nan))
    cells = [None if missing else str(cell) for cell, missing in zip(column, column.isna(), strict=True)]
    return pl.Series(cells, dtype=pl.Categorical if column.dtype.name == "category" else pl.String)


def _named(header: list[str], cells: Cells, config: Config, y: Any) -> Table:
    header = [" ".join(name.split()) for name in header]
    names = [f"column {number}" if NO_NAME.fullmatch(name) else name for number, name in enumerate(header, 1)]
    seen: set[str] = set()
    for name in names:
        if name in seen:
            raise InputError(f"{cells.place}: two columns are called {quoted(name)}. Rename one.")
        seen.add(name)
    cells.frame = cells.frame.rename(dict(zip(cells.frame.columns, names, strict=True)))
    return Table(cells, config, set(names) - set(header), y)
