"""Prepared data on disk. An entry is a seal, a line of JSON and the arrays; any damage makes it a miss."""

import io
import math
import os
import re
import threading
import time
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from sgdrun.data import room
from sgdrun.data.assemble import bar_if_long
from sgdrun.data.dataset import Dataset, Description, arrays_of
from sgdrun.data.rows import LINE_BYTES, Array, SparseRows, Split
from sgdrun.files import cache_folder, digest, replacing
from sgdrun.progress import Show

MAX_BYTES = 10 << 30
SIGNATURE = b"sgdrun prepared data "
ENTRY_NAME = re.compile(r"[0-9a-f]{32}")
DRAFT_NAME = re.compile(r"\.[0-9a-f]{32}\.tmp")
WRITTEN_AT_ONCE = 1 << 26
IN_BACKGROUND_ABOVE = 100_000_000  # bytes
ABANDONED_AFTER_SECONDS = 3600


class _Header(msgspec.Struct):
    description: Description
    array_counts: dict[str, int]  # by split; see `arrays_of`


def _seal(key: str, dataset: Dataset) -> bytes:
    return SIGNATURE + digest(key, dataset.fingerprint, dataset.description).encode() + b"\n"


def _read_array(file: io.BufferedReader, in_memory: bool) -> Array:
    file.seek(-file.tell() % LINE_BYTES, os.SEEK_CUR)
    np.lib.format.read_magic(file)
    shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    if dtype.hasobject:
        raise ValueError("a cache entry holds numbers only")
    start, size = file.tell(), math.prod(shape) * dtype.itemsize
    if in_memory or not size:
        stored = room.allocate(size, np.uint8)
        file.readinto(stored.data)
        return stored.view(dtype).reshape(shape)
    mapped = np.asarray(np.memmap(file, dtype, "r", start, shape))
    file.seek(start + size)
    return mapped


def _read(path: Path) -> tuple[bytes, dict[str, Split], Description]:
    in_memory = room.fits(path.stat().st_size)
    with path.open("rb") as file:
        seal, header = file.readline(), msgspec.json.decode(file.readline(), type=_Header)
        splits = {}
        for name, count in header.array_counts.items():
            arrays = [_read_array(file, in_memory) for _ in range(count)]
            if count < 4:
                splits[name] = Split(*arrays)
            else:
                starts, bundles, levels, *rest = arrays
                splits[name] = Split(
                    SparseRows(starts, bundles, levels, header.description.recipe.width), *rest
                )
    return seal, splits, header.description


def fetch(key: str) -> Dataset | None:
    """An entry that is too large for memory is mapped, and cannot be written to."""
    path = cache_folder("data") / key
    with suppress(Exception):
        seal, splits, description = _read(path)
        dataset = Dataset.of(splits, description)
        if seal == _seal(key, dataset):
            os.utime(path)
            return dataset
    return None


def _write_arrays(file: io.BufferedWriter, arrays: list[Array], show: Show) -> None:
    for array in map(np.ascontiguousarray, arrays):
        file.write(bytes(-file.tell() % LINE_BYTES))  # NumPy's own header keeps to that
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array))
        content = array.reshape(-1).view(np.uint8)
        for span in room.spans(len(content), WRITTEN_AT_ONCE):
            file.write(content[span].data)
            show(0, file.tell())


def keep(key: str, dataset: Dataset) -> Dataset:
    """Store an entry if the disk allows; the run does not depend on it. Return the dataset to go on with."""
    path = cache_folder("data") / key
    arrays = [array for split in dataset.splits.values() for array in arrays_of(split)]
    size = sum(array.nbytes for array in arrays)
    if not room.fits(size):  # mapping the entry frees the scratch space, and other processes can share it
        with bar_if_long("Storing", size) as show:
            is_stored = _store(path, dataset, arrays, show)
        return Dataset(_read(path)[1], dataset.description, dataset.fingerprint) if is_stored else dataset
    if size > IN_BACKGROUND_ABOVE:  # training goes on meanwhile, and the process waits for it at its end
        threading.Thread(target=_store, args=(path, dataset, arrays), name="sgdrun-cache").start()
    else:
        _store(path, dataset, arrays)
    return dataset


def _store(path: Path, dataset: Dataset, arrays: list[Array], show: Show = lambda piece, done: None) -> bool:
    header = _Header(dataset.description, {name: len(arrays_of(s)) for name, s in dataset.splits.items()})
    with suppress(OSError):
        with replacing(path) as draft:
            draft.touch(0o600)
            with draft.open("wb") as file:
                file.write(_seal(path.name, dataset) + msgspec.json.encode(header) + b"\n")
                _write_arrays(file, arrays, show)
        _evict(path.parent)
        return True
    return False


def _written_here(folder: Path, name: re.Pattern[str]) -> list[Path]:
    own = []
    for path in folder.iterdir():
        if name.fullmatch(path.name) and path.is_file() and not path.is_symlink():
            with suppress(OSError), path.open("rb") as file:
                if file.read(len(SIGNATURE)) == SIGNATURE:
                    own.append(path)
    return own


def _evict(folder: Path) -> None:
    """Remove the entries used longest ago, once the newer ones fill the cache, and what a kill left."""
    total = 0
    for path in sorted(_written_here(folder, ENTRY_NAME), key=lambda path: -path.stat().st_mtime):
        if total > MAX_BYTES:
            path.unlink()
        else:
            total += path.stat().st_size
    for path in _written_here(folder, DRAFT_NAME):
        if time.time() - path.stat().st_mtime > ABANDONED_AFTER_SECONDS:
            path.unlink()
