"""Opening a data file that may be compressed, and saying why where it cannot be read."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sgdrun.errors import InputError

OPENERS: dict[bytes, Any] = {  # by whole signatures, which no heading can be taken for
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
SUFFIXES = (".gz", ".bz2", ".xz")
MAX_BYTES = 64 << 30


def _opener(path: Path) -> Any:
    with path.open("rb") as file:
        start = file.read(10)
    return next((opener for magic, opener in OPENERS.items() if re.match(magic, start)), None)


def is_compressed(path: Path) -> bool:
    return _opener(path) is not None


@contextmanager
def open_data(path: Path) -> Iterator[Any]:
    try:
        with (_opener(path) or open)(path, "rb") as file:
            yield file
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        if cause := getattr(error, "strerror", None):
            raise InputError(f"{path}: {cause}. Check the path and its permissions.") from None
        raise InputError(f"{path}: the archive is damaged ({error}). Get a fresh copy.") from None
