"""Reading a text file a block of lines at a time."""

import codecs
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import TypeVar

from sgdrun.data.assemble import bar_if_long
from sgdrun.data.compressed import open_data
from sgdrun.errors import InputError
from sgdrun.threads import helper_threads

BLOCK_BYTES = 1 << 22
MAX_LINE_BYTES = 1 << 26

Block = TypeVar("Block")
Parsed = TypeVar("Parsed")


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


def parsed_ahead(
    parse: Callable[[Block], Parsed], blocks: Iterable[Block], in_hand: int
) -> Iterator[tuple[Block, Future[Parsed]]]:
    """In order. Other threads parse while this one reads on."""
    waiting: deque[tuple[Block, Future[Parsed]]] = deque()
    for block in blocks:
        waiting.append((block, helper_threads().submit(parse, block)))
        if len(waiting) == in_hand:
            yield waiting.popleft()
    yield from waiting
