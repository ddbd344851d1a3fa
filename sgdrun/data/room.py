"""Room for arrays of any size: in memory while they fit with ease, and mapped from disk past that.

The code that fills them is the same either way, and so are the results.
"""

import errno
import functools
import math
import mmap
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from sgdrun.data.rows import LINE_BYTES, Array, aligned_zeros
from sgdrun.errors import InputError
from sgdrun.files import cache_folder

USUAL_MEMORY = 8 << 30  # where the system does not tell
PROGRAM_BYTES = 750 << 20  # for the libraries, their threads and the blocks in hand
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
SPAN = 1 << 20  # elements worked on at a time


@functools.cache
def _installed_memory() -> int:
    limits = []
    for path in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min([*limits, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")])


def memory_limit() -> int:
    """The bytes that this process may use."""
    if sys.platform == "win32":
        return USUAL_MEMORY
    import resource

    allowed = resource.getrlimit(resource.RLIMIT_DATA)[0]
    return _installed_memory() if allowed == resource.RLIM_INFINITY else min(allowed, _installed_memory())


def fits(size: int) -> bool:
    """Whether an array of so many bytes belongs in memory, beside a handful of its like."""
    return size <= max(16 << 20, (memory_limit() - PROGRAM_BYTES) // 8)


def allocate(shape: int | tuple[int, ...], dtype: Any) -> Array:
    """Zeros, which start on a cache line."""
    size = (shape if isinstance(shape, int) else math.prod(shape)) * np.dtype(dtype).itemsize
    memory = aligned_zeros(size, np.dtype(np.uint8)) if fits(size) or not size else _on_disk(size)
    return memory.view(dtype).reshape(shape)


def _on_disk(size: int) -> Array:
    """The file has no name, so it goes when the array does, even after a kill."""
    folder = cache_folder("data")
    try:
        if size > shutil.disk_usage(folder).free:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        with tempfile.TemporaryFile(dir=folder) as file:
            file.truncate(size)
            if sys.platform == "linux":  # else a full disk would show only later, as a crash
                os.posix_fallocate(file.fileno(), 0, size)
            return np.frombuffer(mmap.mmap(file.fileno(), size), np.uint8)
    except OSError as error:
        raise InputError(
            f"{folder}: the data is too large for memory, and another {size / 1e6:,.0f} MB of it cannot be"
            f" mapped from here ({error.strerror}). Free some space, set SGDRUN_CACHE_DIR to a folder on a"
            " larger disk, or lift any ulimit on file size or address space."
        ) from None


class Shelf:
    """Keeps copies of many small arrays, whose total size is not known beforehand."""

    def __init__(self) -> None:
        self.size, self.free = 0, np.zeros(0, np.uint8)

    def has_memory_for(self, size: int) -> bool:
        """If it has, the caller keeps these bytes itself."""
        self.size += size
        return fits(self.size)

    def keep(self, array: Array) -> Array:
        if self.has_memory_for(array.nbytes):
            return array
        if array.nbytes > len(self.free):
            self.free = _on_disk(array.nbytes + self.size // 4)  # growing, since each holds a file open
        copy = self.free[: array.nbytes].view(array.dtype).reshape(array.shape)
        self.free = self.free[-(-array.nbytes // LINE_BYTES) * LINE_BYTES :]
        copy[...] = array
        return copy


def spans(count: int, step: int | None = None) -> Iterator[slice]:
    step = max(1, SPAN if step is None else step)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def mapped(function: Callable[[Array], Array], values: Array) -> Array:
    """`function(values)`, for a function that treats each element by itself."""
    result = allocate(len(values), function(values[:0]).dtype)
    for span in spans(len(values)):
        result[span] = function(values[span])
    return result


def picked(values: Array, rows: Array) -> Array:
    return mapped(values.__getitem__, rows)


def joined(pieces: list[Array], dtype: Any = None) -> Array:
    return np.concatenate(pieces, out=allocate(sum(map(len, pieces)), dtype or pieces[0].dtype))


def selected(chosen: Array, values: Array | None = None) -> Array:
    """The values where `chosen` is true or, without values, the positions."""
    result = allocate(int(np.count_nonzero(chosen)), np.intp if values is None else values.dtype)
    done = 0
    for span in spans(len(chosen)):
        part = np.flatnonzero(chosen[span]) + span.start if values is None else values[span][chosen[span]]
        result[done : done + len(part)] = part
        done += len(part)
    return result


def distinct(values: Array) -> Array:
    """In rising order."""
    ordered = joined([values])
    ordered.sort()
    is_new = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_new[1:])
    return selected(is_new, ordered)


def by_piece(bounds: list[int], rows: Array) -> Iterator[tuple[int, Array]]:
    """For rising rows, and pieces that start at `bounds`: each piece's number, and the rows within it."""
    cuts = np.searchsorted(rows, bounds)
    for number in np.flatnonzero(np.diff(cuts)).tolist():
        yield number, rows[cuts[number] : cuts[number + 1]] - bounds[number]
