"""LIBSVM files, a block of lines at a time. Polars reads plain blocks, and scikit-learn all others."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from sgdrun.data.compressed import open_data
from sgdrun.data.dataset import Recipe
from sgdrun.data.matrix import Matrix
from sgdrun.data.rows import MAX_FEATURES, Array
from sgdrun.errors import InputError, quoted

BLOCK_BYTES = 1 << 22
HUGE_INDEX = re.compile(rb"(?m)^[^#\n]*?[ \t]\+?0*([1-9]\d{8,}):")  # nine digits: MAX_FEATURES and up


def read_libsvm(paths: list[Path], recipe: Recipe | None = None) -> list[Matrix]:
    """The files with one width and one index base: the recipe's, if there is one."""
    parsed = [_read(path) for path in paths]
    with_index_zero = [path for path, (X, _) in zip(paths, parsed, strict=True) if (X.indices == 0).any()]
    first = 0 if with_index_zero else 1
    if recipe and recipe.first_index is not None:
        if first < recipe.first_index:
            raise InputError(
                f"{with_index_zero[0]}: it has the index 0, but the training data counts from 1. Renumber it."
            )
        first = recipe.first_index
    width = recipe.width if recipe else max(1, *(X.shape[1] - first for X, _ in parsed))
    matrices = []
    for path, (X, y) in zip(paths, parsed, strict=True):
        X.resize(X.shape[0], width + first)  # features that training never saw have no weight
        X.indices -= first
        shifted = sparse.csr_array((X.data, X.indices, X.indptr), (X.shape[0], width))
        matrices.append(Matrix(shifted, y, str(path), first))
    return matrices


def _read(path: Path) -> tuple[Any, Array]:
    blocks = [_parse_plain(block) or _parse_block(path, block, line) for block, line in _blocks(path)]
    width = max(X.shape[1] for X, _ in blocks)
    for X, _ in blocks:
        X.resize(X.shape[0], width)
    return sparse.vstack([X for X, _ in blocks], format="csr"), np.concatenate([y for _, y in blocks])


def _blocks(path: Path) -> Iterator[tuple[bytes, int]]:
    """Whole lines, with the number of the first."""
    line = 1
    with open_data(path) as file:
        while block := file.read(BLOCK_BYTES) + file.readline():
            block = block.removeprefix(b"\xef\xbb\xbf")
            block = b"\n".join([*block.splitlines(), b""]) if b"\r" in block else block
            yield block, line
            line += block.count(b"\n")


def _parse_plain(block: bytes) -> tuple[Any, Array] | None:
    """Three times as fast: with a word on each line, the block is a table. None for anything unusual."""
    block = b"\n" + block
    if b"\n " in block or b"::" in block:
        return None
    table = b"index:value:label" + block.replace(b"\n", b"\n::").replace(b" ", b"\n")
    schema = {"index": pl.Int32, "value": pl.Float64, "label": pl.Float64}
    try:
        words = pl.read_csv(table, separator=":", quote_char=None, schema=schema)
    except pl.exceptions.PolarsError:
        return None
    is_item, has_value, is_label = (words[name].is_not_null().to_numpy() for name in schema)
    indices, values, y = (words[name].drop_nulls().to_numpy(writable=True) for name in schema)
    if not len(indices) or not len(y) or len(indices) != block.count(b":") or (is_item != has_value).any():
        return None
    starts = np.append(np.cumsum(is_item, dtype=np.int32)[is_label], np.int32(len(indices)))
    if not (
        0 <= indices.min() <= indices.max() < MAX_FEATURES
        and np.isfinite(values).all()
        and np.isfinite(y).all()
    ):
        return None
    X = sparse.csr_array((values, indices, starts), (len(y), int(indices.max()) + 1))
    return (X, y) if X.has_canonical_format else None


def _parse(block: bytes) -> tuple[Any, Array]:
    from sklearn.datasets import load_svmlight_file

    X, y = load_svmlight_file(io.BytesIO(block), zero_based=True)
    if not (np.isfinite(X.data).all() and np.isfinite(y).all()):
        raise ValueError("a value is not a finite number")
    return sparse.csr_array((X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)), X.shape), y


def _parse_block(path: Path, block: bytes, first_line: int) -> tuple[Any, Array]:
    if huge := HUGE_INDEX.search(block):
        line = first_line + block.count(b"\n", 0, huge.start())
        raise InputError(
            f"{path}, line {line}: the index {huge[1][:30].decode()} is past the limit of {MAX_FEATURES:,}"
            " features. Renumber or hash them."
        )
    try:
        return _parse(block)
    except (ValueError, OverflowError) as error:
        lines = block.splitlines(keepends=True)
        if len(lines) == 1:
            raise InputError(
                f"{path}, line {first_line}: {quoted(block.decode(errors='replace').strip())} cannot be read "
                f"({str(error)[:100].rstrip('.')}). Write 'label index:value ...' with rising indices."
            ) from None
        half = len(lines) // 2  # the parser names no line, so find it by halving
        _parse_block(path, b"".join(lines[:half]), first_line)
        _parse_block(path, b"".join(lines[half:]), first_line + half)
        raise
