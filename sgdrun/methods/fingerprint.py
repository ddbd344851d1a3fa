"""A hash of what a user's function computes: its code, and the values that it reads from around it."""

import functools
import sys
import sysconfig
import types
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from sgdrun.files import PACKAGE, digest, file_digest

PLAIN = (type(None), bool, int, float, complex, str, bytes, np.generic, range, np.ufunc)
DEEPEST = 30


def fingerprint(function: Any) -> str:
    return digest(_describe(function, {}, 0))


@functools.cache
def _is_users(module: str | None) -> bool:
    """Not part of Python, of sgdrun or of an installed library."""
    file = getattr(sys.modules.get(module or ""), "__file__", None)
    if file is None:
        return module not in sys.builtin_module_names
    libraries = [str(PACKAGE), *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))]
    return "site-packages" not in file and not any(Path(file).is_relative_to(each) for each in libraries)


def _describe(value: Any, seen: dict[int, tuple[int, Any]], depth: int) -> Any:
    """`seen` numbers the objects met so far by their ids, and keeps them alive so that no id comes twice."""
    if isinstance(value, PLAIN):
        return repr(value)
    if depth > DEEPEST:
        return "..."
    if id(value) in seen:
        return seen[id(value)][0]
    if not isinstance(value, tuple):  # whether equal tuples are one object is Python's choice
        seen[id(value)] = len(seen), value
    describe = functools.partial(_describe, seen=seen, depth=depth + 1)
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return str(value.dtype), value.shape, xxhash.xxh3_128_hexdigest(value.tobytes())
    if isinstance(value, list | tuple):
        return [describe(member) for member in value]
    if isinstance(value, set | frozenset):  # their order differs from one process to the next
        return sorted(digest(_describe(member, dict(seen), depth + 1)) for member in value)
    if isinstance(value, dict):
        return describe(list(value.items()))
    if isinstance(value, types.CodeType):
        return value.co_code.hex(), value.co_names, describe(value.co_consts)
    if isinstance(value, types.ModuleType):
        file = Path(getattr(value, "__file__", None) or "")
        return value.__name__, file_digest(file) if _is_users(value.__name__) and file.is_file() else None
    if isinstance(value, types.FunctionType) and _is_users(value.__module__):
        return describe([value.__code__, value.__defaults__, value.__kwdefaults__, _surroundings(value)])
    if isinstance(value, type | types.FunctionType) and not _is_users(value.__module__):
        return value.__qualname__, describe(getattr(value, "__wrapped__", None))
    return describe(_contents(value))


def _contents(value: Any) -> Any:
    """What a class, a wrapper or any other object consists of."""
    if isinstance(value, type):
        return value.__bases__, {
            k: v for k, v in vars(value).items() if callable(v) or not k.startswith("__")
        }
    if isinstance(value, types.MethodType):
        return value.__func__, value.__self__
    if isinstance(value, property):
        return value.fget
    if hasattr(type(value), "__get__") and hasattr(
        value, "__wrapped__"
    ):  # such as a cached or static function
        return value.__wrapped__
    try:  # as pickle would take it apart
        parts = value.__reduce_ex__(4)
    except Exception:  # such as a file or a lock
        return type(value), getattr(value, "__dict__", None)
    if isinstance(parts, str):
        return parts
    return parts[:3], [list(items or ()) for items in parts[3:5]]


def _names_in(code: types.CodeType) -> set[str]:
    inner = (_names_in(constant) for constant in code.co_consts if isinstance(constant, types.CodeType))
    return set(code.co_names).union(*inner)


def _surroundings(function: types.FunctionType) -> list[Any]:
    """The globals and the enclosing variables that it names."""
    values = [function.__globals__.get(name) for name in sorted(_names_in(function.__code__))]
    for cell in function.__closure__ or ():
        try:
            values.append(cell.cell_contents)
        except ValueError:  # not yet assigned
            values.append(None)
    return values
