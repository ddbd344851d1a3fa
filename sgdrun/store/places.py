"""Paths to data as they are stored: so that they move with the project, and name nobody's home folder."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sgdrun.config import Config
from sgdrun.config.schema import BUILT_IN_DATA, IN_MEMORY, PATH_KEYS


def absolute(path: str | Path) -> Path:
    """Without following links, as a config's paths are read."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def paths_in(settings: Mapping[str, Any]) -> dict[str, str]:
    """The settings that name a file or a folder."""
    values = {key: settings.get(key) for key in PATH_KEYS}
    return {key: value for key, value in values.items() if value and value not in (*BUILT_IN_DATA, IN_MEMORY)}


def _home() -> Path:
    return Path(os.path.realpath(os.path.expanduser("~")))  # noqa: PTH111 (never raises)


def anchored(path: str) -> str:
    """A spelling that holds wherever the project is."""
    for home in (absolute(os.path.expanduser("~")), _home()):  # noqa: PTH111
        if home != home.parent and Path(path).is_relative_to(home):
            return Path("~", Path(path).relative_to(home)).as_posix()
    return path


def is_in_project(path: str, folder: Path, project: Path | None = None) -> bool:
    """Whether the working folder, or else `project`, holds both the data and the folder that refers to it."""
    for top in (Path.cwd(), absolute(project or ".")):
        holds_both = Path(path).is_relative_to(top) and absolute(folder).is_relative_to(top)
        if holds_both and top not in _home().parents:
            return True
    return False


def _are_neighbours(path: str, folder: Path) -> bool:
    """Whether they share more than a home folder, or one such as /tmp: then they probably move together."""
    shared = [each for each in absolute(folder).parents if Path(path).is_relative_to(each)]
    return bool(shared) and len(shared[0].parts) > 2 and not _home().is_relative_to(shared[0])


def portable(settings: Mapping[str, Any], folder: Path, project: Path | None = None) -> dict[str, Any]:
    """The settings for a file in `folder`. Data that moves with that file gets a relative path."""
    stored = dict(settings)
    for key, path in paths_in(settings).items():
        if is_in_project(path, folder, project) or _are_neighbours(path, folder):
            relative = Path(os.path.relpath(path, folder)).as_posix()
            stored[key] = relative if relative.startswith("../") else f"./{relative}"
        else:
            stored[key] = anchored(path)
    return stored


def portable_yaml(config: Config, folder: Path, project: Path | None = None) -> str:
    return config.replace(**paths_in(portable(config.settings(), folder, project))).as_yaml()


def located(settings: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """The settings of a file in `folder`, with paths that work from anywhere."""
    paths = paths_in(settings)
    return dict(settings) | {
        key: os.path.abspath(os.path.join(folder, os.path.expanduser(path)))  # noqa: PTH100, PTH111, PTH118 (fast)
        for key, path in paths.items()
    }
