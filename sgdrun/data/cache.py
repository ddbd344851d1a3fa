"""Prepared data on disk. An entry is a seal, a line of JSON and the arrays; any damage makes it a miss."""

import io
import math
import os
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from sgdrun.data.dataset import Dataset, Description, arrays_of
from sgdrun.data.rows import Array, SparseRows, Split, aligned_zeros
from sgdrun.files import cache_folder, digest, replacing

MAX_BYTES = 10 << 30


class _Header(msgspec.Struct):
    description: Description
    is_sparse: dict[str, bool]


def _seal(key: str, dataset: Dataset) -> bytes:
    return digest(key, dataset.fingerprint, dataset.description).encode() + b"\n"


def _read_array(file: io.BufferedReader) -> Array:
    np.lib.format.read_magic(file)
    shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    if dtype.hasobject:
        raise ValueError("a cache entry holds numbers only")
    stored = aligned_zeros(math.prod(shape) * dtype.itemsize, np.dtype(np.uint8))
    file.readinto(stored.data)
    return stored.view(dtype).reshape(shape)


def fetch(key: str) -> Dataset | None:
    path = cache_folder("data") / key
    with suppress(Exception), path.open("rb") as file:
        seal, header = file.readline(), msgspec.json.decode(file.readline(), type=_Header)
        splits = {}
        for name, is_sparse in header.is_sparse.items():
            y, *X = (_read_array(file) for _ in range(4 if is_sparse else 2))
            width = header.description.recipe.width
            splits[name] = Split(SparseRows(X[0], X[1], X[2], width) if is_sparse else X[0], y)
        dataset = Dataset.of(splits, header.description)
        if seal == _seal(key, dataset):
            os.utime(path)
            return dataset
    return None


def keep(key: str, dataset: Dataset) -> None:
    """Store an entry if the disk allows; the run does not depend on it."""
    folder = cache_folder("data")
    header = _Header(
        dataset.description, {name: isinstance(s.X, SparseRows) for name, s in dataset.splits.items()}
    )
    with suppress(OSError):
        with replacing(folder / key) as draft, draft.open("wb") as file:
            file.write(_seal(key, dataset) + msgspec.json.encode(header) + b"\n")
            for split in dataset.splits.values():
                for array in (split.y, *arrays_of(split.X)):
                    np.save(file, array)
        _evict(folder)


def _evict(folder: Path) -> None:
    """Remove the entries used longest ago, once the newer ones fill the cache."""
    total = 0
    for path in sorted(folder.iterdir(), key=lambda path: -path.stat().st_mtime):
        if total > MAX_BYTES:
            path.unlink()
        else:
            total += path.stat().st_size
