"""Telling a file's format, and handing it to its reader. Each reader is imported only when it is needed."""

import re
from pathlib import Path
from typing import Any

from sgdrun.config import Config
from sgdrun.data import idx
from sgdrun.data.compressed import SUFFIXES, open_data
from sgdrun.data.dataset import Recipe
from sgdrun.data.matrix import Matrix
from sgdrun.data.source import Source
from sgdrun.errors import InputError

LIBSVM_ROW = re.compile(rb"\s*[-+\d.eE,]+\s+(qid:\S+\s+)?-?\d+:[-+\w.]+(\s+\S+:|\s*#|\s*$)")
SPREADSHEETS = (".xlsx", ".xls", ".ods", ".numbers")


def files_of(path: Path) -> list[Path]:
    """The files whose content makes up the data at this path."""
    if not path.is_file() and not path.is_dir():
        raise InputError(f"{path}: there is no such file or folder. Give a path, mnist or meter-readings.")
    return list(idx.idx_files(path).values()) if path.is_dir() else [path]


def format_of(path: Path) -> str:
    if files_of(path) != [path]:
        return "idx"
    suffix = (path.with_suffix("") if path.suffix.lower() in SUFFIXES else path).suffix.lower()
    if suffix in SPREADSHEETS:
        raise InputError(f"{path}: sgdrun does not read workbooks. Save the sheet as CSV UTF-8.")
    with open_data(path) as file:
        start = file.read(1 << 20)
    if not start.strip():
        raise InputError(f"{path}: the file is empty. Check that it was saved.")
    for magic, name in (
        (b"PK\x03\x04", "npz"),
        (b"\x93NUMPY", "npz"),
        (b"PAR1", "parquet"),
        (b"\0\0\x08", "images"),
    ):
        if start.startswith(magic):
            return name
    lines = start.removeprefix(b"\xef\xbb\xbf").splitlines()[:1000]
    if suffix in (".svm", ".libsvm", ".svmlight") or (suffix not in (".csv", ".tsv") and _is_libsvm(lines)):
        return "libsvm"
    return "csv"


def _is_libsvm(lines: list[bytes]) -> bool:
    rows = [line for line in lines if line.partition(b"#")[0].strip()]
    with_features = [row for row in rows if not re.fullmatch(rb"\s*[-+\d.]+\s*(qid:\S+\s*)?(#.*)?", row)]
    return bool(rows) and 2 * sum(bool(LIBSVM_ROW.match(row)) for row in with_features) >= len(with_features)


def read_file(path: Path, config: Config, recipe: Recipe | None = None) -> list[Source]:
    """The examples in a file, and then its own test examples if it has any.

    `recipe` is given for new input to a trained model.
    """
    kind = format_of(path)
    if kind == "idx":
        return [*idx.read_folder(path)]
    if kind == "images":
        if recipe is None:
            raise InputError(f"{path}: IDX images need their labels. Give the folder that holds both.")
        return [Matrix(idx.read_idx(path), None, str(path))]
    if kind == "npz":
        from sgdrun.data.npz import read_npz

        return [*read_npz(path)]
    if kind == "libsvm":
        from sgdrun.data.libsvm import read_libsvm

        return [*read_libsvm([path], recipe)]
    from sgdrun.data.tables import read_table

    return [read_table(path, kind, config, recipe)]


def from_memory(X: Any, y: Any, place: str, config: Config) -> Source:
    if not hasattr(X, "columns"):
        return Matrix(X, y, place)
    from sgdrun.data.tables import from_frame

    return from_frame(X, y, place, config)
