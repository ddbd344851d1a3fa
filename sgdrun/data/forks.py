"""Polars reads tables and LIBSVM files on threads of its own, which a forked process inherits only in name."""

import os

from sgdrun.errors import InputError

_first_reader: list[int] = []


def before_reading(place: object) -> None:
    """Fail at once where Polars would wait for ever."""
    if not _first_reader:
        _first_reader.append(os.getpid())
    if _first_reader[0] != os.getpid():
        raise InputError(
            f"{place}: this process was forked from one that had read data, and the reader's threads do not"
            ' survive a fork. Start processes with multiprocessing.get_context("spawn"), or use sgdrun.sweep.'
        )
