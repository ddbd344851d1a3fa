"""Files of the user's own methods: loading them, here and in workers, and showing where they fail."""

import linecache
import modulefinder
import sys
import threading
import traceback
import types
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import decode_source
from pathlib import Path
from typing import Any, NamedTuple

from sgdrun.errors import InputError
from sgdrun.files import digest, file_digest
from sgdrun.methods.fingerprint import fingerprint

MAX_BYTES = 1_000_000


class Plugin(NamedTuple):
    path: str  # as it was given
    source: str
    neighbours: tuple[str, ...] = ()  # digests of the files beside it that it imports, at any depth


class OwnCodeError(InputError):
    """An exception in the user's code, as a message that shows their line."""


_origins: dict[Any, tuple[Plugin, str]] = {}  # by function, with its fingerprint when it was loaded
_newly_registered: list[Any] = []
one_at_a_time = threading.RLock()


def load_file(path: Path) -> None:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        source = decode_source(content)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the plugin's path.") from None
    except (SyntaxError, UnicodeError):
        raise InputError(f"{path}: this is not Python in UTF-8. Give a .py file.") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{path}: a plugin holds at most {MAX_BYTES:,} bytes. Move its data out.")
    load(Plugin(str(path), source, _neighbours(path)))


def _neighbours(path: Path) -> tuple[str, ...]:
    finder = modulefinder.ModuleFinder([str(path.absolute().parent)], excludes=["sgdrun"])
    with suppress(SyntaxError, ValueError):  # running it will show the line
        finder.run_script(str(path))
    files = [
        vars(module)["__file__"] for name, module in sorted(finder.modules.items()) if name != "__main__"
    ]
    return tuple(file_digest(Path(file)) for file in files if file)


def load(plugin: Plugin) -> None:
    """Run it as a module of its own."""
    with one_at_a_time:
        _newly_registered.clear()
        _run(plugin)
        for function in _newly_registered:  # now, before training can change what the function reads
            _origins[function] = plugin, fingerprint(function)


def _run(plugin: Plugin) -> None:
    name = f"_plugin_{digest(plugin.source)[:12]}"
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = plugin.path
    if (folder := str(Path(plugin.path).absolute().parent)) not in sys.path:
        sys.path.append(folder)  # for the modules beside it
    lines = plugin.source.splitlines(keepends=True)
    linecache.cache[plugin.path] = (len(plugin.source), None, lines, plugin.path)  # a worker has no such file
    try:
        code = compile(plugin.source, plugin.path, "exec")
    except SyntaxError as error:
        line = (error.text or "").strip()
        raise OwnCodeError(f"{plugin.path}, line {error.lineno}: {error.msg}\n    {line}") from None
    except ValueError:  # it holds a zero byte
        raise InputError(f"{plugin.path}: this is not Python. Give a .py file.") from None
    with _shown_at([plugin.path]):
        exec(code, vars(module))


def plugin_of(function: Any) -> Plugin | None:
    """The plugin that registered this function; None if the user's own program did."""
    return _origins[function][0] if function in _origins else None


def identity(function: Any) -> str:
    """What stands for a user's function in a run's id."""
    if function not in _origins:
        return fingerprint(function)
    plugin, as_loaded = _origins[function]
    return digest(plugin.source, plugin.neighbours, as_loaded)


def has_changed(function: Any) -> bool:
    """Whether a plugin's function now finds other values around it than when it was loaded."""
    return function in _origins and fingerprint(function) != _origins[function][1]


def note_registered(function: Any) -> None:
    _newly_registered.append(function)


def own_lines_shown(functions: Iterable[Any]) -> Any:
    """A context in which an exception from these functions becomes a message."""
    return _shown_at([function.__code__.co_filename for function in functions])


@contextmanager
def _shown_at(files: list[str]) -> Iterator[None]:
    try:
        yield
    except OwnCodeError:
        raise
    except Exception as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in files]
        if not frames:
            raise
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        place = f"{frames[-1].filename}, line {frames[-1].lineno}"
        raise OwnCodeError(f"{place}: {cause}\n    {frames[-1].line}") from error
