"""The guard that keeps an output option from overwriting an input."""

import os
from collections.abc import Iterable
from pathlib import Path

from sgdrun.errors import InputError


def _is_same(first: Path, second: Path) -> bool:
    try:
        return first.samefile(second)
    except OSError:
        return False


def check_output(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse a path that is one of the inputs, by any link or spelling, or lies inside one that is a folder."""
    target = Path(os.path.realpath(path))
    entry = Path(os.path.realpath(path.parent), path.name)  # where `path` itself is, if it is a link
    folders = {*target.parents, *entry.parents} if path.name != ".." else set(target.parents)
    for source in dict.fromkeys(inputs):
        if _is_same(target, source):
            raise InputError(f"{path}: the output would overwrite the input {source}. Choose another path.")
        if not source.is_dir():
            continue
        is_inside = any(_is_same(folder, source) for folder in folders)
        if is_inside or (target.exists() and any(_is_same(target, file) for file in source.iterdir())):
            raise InputError(
                f"{path}: the output would go into the input folder {source}. Choose a path outside it."
            )
