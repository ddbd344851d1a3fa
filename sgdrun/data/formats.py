"""Telling a file's format, and handing it to its reader. Each reader is imported only when it is needed."""

import re
from pathlib import Path
from typing import Any

from sgdrun.data import forks, idx
from sgdrun.data.compressed import SUFFIXES, open_data
from sgdrun.data.matrix import Matrix
from sgdrun.data.source import Request, Source
from sgdrun.errors import InputError

LIBSVM_ROW = re.compile(rb"\s*[-+\d.eE,]+\s+(qid:\S+\s+)?-?\d+:[-+\w.]+(\s+\S+:|\s*#|\s*$)")
WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
SIGNATURES = {  # each has a byte that no heading holds
    rb"PK\x03\x04": "zip",
    rb"\x93NUMPY": "npz",
    rb"PAR1[\x00-\x08\x0e-\x1f]": "parquet",
    rb"\0\0[\x08\x09\x0b-\x0e][\x01-\x08]": "images",
    rb"\xd0\xcf\x11\xe0": "workbook",
}


def files_of(path: Path) -> list[Path]:
    """The files whose content makes up the data at this path."""
    if not path.is_file() and not path.is_dir():
        raise InputError(f"{path}: there is no such file or folder. Give a path, mnist or meter-readings.")
    return list(idx.idx_files(path).values()) if path.is_dir() else [path]


def format_of(path: Path) -> str:
    if files_of(path) != [path]:
        return "idx"
    suffix = (path.with_suffix("") if path.suffix.lower() in SUFFIXES else path).suffix.lower()
    if suffix == ".numbers":
        raise InputError(f"{path}: sgdrun does not read Numbers documents. Export it as Excel or CSV.")
    with open_data(path) as file:
        start = file.read(1 << 20)
    if not start.strip():
        raise InputError(f"{path}: the file is empty. Check that it was saved.")
    for signature, name in SIGNATURES.items():
        if re.match(signature, start):
            return _zip_format(path, suffix) if name == "zip" else name
    lines = start.removeprefix(b"\xef\xbb\xbf").splitlines()[:1000]
    if suffix in (".svm", ".libsvm", ".svmlight") or (suffix not in (".csv", ".tsv") and _is_libsvm(lines)):
        return "libsvm"
    return "csv"


def _zip_format(path: Path, suffix: str) -> str:
    import zipfile

    try:
        with zipfile.ZipFile(path) as archive:
            return "workbook" if WORKBOOK_MEMBERS & set(archive.namelist()) else "npz"
    except zipfile.BadZipFile:  # its reader will say what is wrong
        return "npz" if suffix == ".npz" else "workbook"


def _is_libsvm(lines: list[bytes]) -> bool:
    rows = [line for line in lines if line.partition(b"#")[0].strip()]
    with_features = [row for row in rows if not re.fullmatch(rb"\s*[-+\d.]+\s*(qid:\S+\s*)?(#.*)?", row)]
    return bool(rows) and 2 * sum(bool(LIBSVM_ROW.match(row)) for row in with_features) >= len(with_features)


def read_file(path: Path, request: Request) -> list[Source]:
    """The examples in a file, and then its own test examples if it has any."""
    kind, recipe = format_of(path), request.trained
    if kind == "idx":
        return [*idx.read_folder(path)]
    if kind == "images":
        if recipe is None:
            raise InputError(f"{path}: IDX images need their labels. Give the folder that holds both.")
        return [Matrix(idx.read_idx(path), None, str(path))]
    if kind == "npz":
        from sgdrun.data.npz import read_npz

        return [*read_npz(path)]
    if kind == "libsvm" and not (recipe and recipe.kind == "table"):  # one column of numbers could be either
        from sgdrun.data.libsvm import read_libsvm

        return [*read_libsvm([path], recipe)]
    forks.before_reading(path)
    from sgdrun.data.tables import read_table

    return [read_table(path, kind, request)]


def from_memory(X: Any, y: Any, place: str, request: Request) -> Source:
    if not hasattr(X, "columns"):
        return Matrix(X, y, place)
    forks.before_reading(place)
    from sgdrun.data.tables import from_frame

    return from_frame(X, y, place, request)
