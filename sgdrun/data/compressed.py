"""Opening a data file that may be compressed, and saying why where it cannot be read."""

import bz2
import codecs
import gzip
import lzma
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sgdrun.data.assemble import bar_if_long
from sgdrun.errors import InputError

OPENERS: dict[bytes, Any] = {  # by whole signatures, which no heading can be taken for
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
SUFFIXES = (".gz", ".bz2", ".xz")
MAX_BYTES = 64 << 30
BLOCK_BYTES = 1 << 22
MAX_LINE_BYTES = 1 << 26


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


def line_blocks(path: Path, encoding: str, errors: str = "strict", scale: int = 1) -> Iterator[bytes]:
    """A text file in UTF-8, as blocks of whole lines that each end in a line feed.

    Empty lines go with the line after them, so that those which close the file are a block of their own.
    """
    rest = b""
    for text in codecs.iterdecode(_raw_blocks(path, scale * BLOCK_BYTES), encoding, errors):
        block = rest + text.replace("\ufeff", "").encode()
        if b"\r" in block:
            whole = len(block.rstrip(b"\r"))  # a line feed may yet follow
            block = _with_line_feeds(block[:whole]) + block[whole:]
        end = block.rfind(b"\n")
        while end >= 0 and (end == 0 or block[end - 1] == ord("\n")):
            end -= 1
        if end > 0:
            yield block[: end + 1]
        rest = block[end + 1 :]
        if len(rest) > MAX_LINE_BYTES:
            raise InputError(
                f"{path}: a line is past the limit of {MAX_LINE_BYTES >> 20} MB. Check the file."
            )
    if rest := _with_line_feeds(rest):
        yield rest if rest.endswith(b"\n") else rest + b"\n"


def _with_line_feeds(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")  # Windows can double \r


def _raw_blocks(path: Path, size: int) -> Iterator[bytes]:
    with open_data(path) as file, bar_if_long(f"Reading {path.name}", path.stat().st_size) as show:
        while block := file.read(size):
            yield block
            show(0, os.lseek(file.fileno(), 0, os.SEEK_CUR))
