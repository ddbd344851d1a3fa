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

PLAIN = (
    type(None),
    bool,
    int,
    float,
    complex,
    str,
    bytes,
    np.generic,
    range,
    types.BuiltinFunctionType,
    np.ufunc,
)
DEEPEST = 12


def fingerprint(function: Any) -> str:
    return digest(_describe(function, ()))


@functools.cache
def _is_users(module: str | None) -> bool:
    """Not part of Python, of sgdrun or of an installed library."""
    file = getattr(sys.modules.get(module or ""), "__file__", None)
    if file is None:
        return module not in sys.builtin_module_names
    libraries = [str(PACKAGE), *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))]
    return "site-packages" not in file and not any(Path(file).is_relative_to(each) for each in libraries)


def _describe(value: Any, within: tuple[int, ...]) -> Any:
    if isinstance(value, PLAIN):
        return repr(value)
    if id(value) in within or len(within) > DEEPEST:
        return "..."
    describe = functools.partial(_describe, within=(*within, id(value)))
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return str(value.dtype), value.shape, xxhash.xxh3_128_hexdigest(value.tobytes())
    if isinstance(value, list | tuple):
        return [describe(member) for member in value]
    if isinstance(value, set | frozenset):
        return sorted(digest(describe(member)) for member in value)
    if isinstance(value, dict):
        return describe(list(value.items()))
    if isinstance(value, types.CodeType):
        return value.co_code.hex(), value.co_names, describe(value.co_consts)
    if isinstance(value, types.ModuleType):
        file = Path(getattr(value, "__file__", None) or "")
        return value.__name__, file_digest(file) if _is_users(value.__name__) and file.is_file() else None
    if isinstance(value, types.FunctionType) and _is_users(value.__module__):
        return describe([value.__code__, value.__defaults__, value.__kwdefaults__, _surroundings(value)])
    if isinstance(value, functools.partial):
        return describe([value.func, value.args, value.keywords])
    if isinstance(value, np.random.Generator):
        return describe(value.bit_generator.state)
    if isinstance(value, np.random.RandomState):
        return describe(value.get_state(legacy=False))
    if isinstance(value, type | types.FunctionType) and not _is_users(value.__module__):
        return value.__qualname__
    attributes = {k: v for k, v in getattr(value, "__dict__", {}).items() if not k.startswith("__")}
    if isinstance(value, type):
        return describe([attributes, vars(value).get("__call__")])
    return describe([type(value), attributes])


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
