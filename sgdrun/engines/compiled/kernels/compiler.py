"""Compiling a kernel with Numba into an object file that needs neither Numba nor Python to run."""

import functools
import importlib
import re
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable
from numba.np.numpy_support import as_dtype

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they need no reference counting (`_nrt`).
INLINE = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True, "forceinline": True}
WORD = ir.IntType(64)


@functools.cache
def _register(function: Callable[..., Any]) -> None:
    register_jitable(**INLINE)(function)


def inline(function: Function) -> Function:
    """Let kernels call a plain function."""
    _register(function)
    return function


@functools.cache
def from_source(source: str) -> Callable[..., Any]:
    """The function that `engines/tracing.py` wrote.

    Its products are kept apart from its sums. LLVM could fuse a·b + c·d in either of two ways, and its copies of
    a loop for one thread and for two would then round differently.
    """
    source = re.sub(r"= (\S+) \* (\S+)$", r"= np.multiply(\1, \2)", source, flags=re.MULTILINE)
    names: dict[str, Any] = {"np": np, "__name__": __name__}
    exec(source, names)
    return inline(names["traced"])


def _numba_type(kind: Any) -> Any:
    if isinstance(kind, np.dtype):
        return numba.from_dtype(kind)[::1]
    if isinstance(kind, tuple):
        return types.BaseTuple.from_types([_numba_type(member) for member in kind[1:]], kind[0])
    return numba.typeof(kind())


def _read(context: Any, builder: Any, kind: Any, words: Iterator[Any]) -> Any:
    if isinstance(kind, types.BaseTuple):
        return context.make_tuple(builder, kind, [_read(context, builder, member, words) for member in kind])
    if isinstance(kind, types.Array):
        array, size = context.make_array(kind)(context, builder), WORD(as_dtype(kind.dtype).itemsize)
        data = builder.inttoptr(next(words), array.data.type)
        context.populate_array(
            array, data=data, shape=[next(words)], strides=[size], itemsize=size, meminfo=None
        )
        return array._getvalue()
    if isinstance(kind, types.Float):
        return builder.bitcast(next(words), ir.DoubleType())
    return context.cast(builder, next(words), types.int64, kind)


def _reader(kind: Any) -> Any:
    """A function from the words that `machine_code.py` packs to the arguments that they stand for."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        table = builder.bitcast(values[0], WORD.as_pointer())
        words = (builder.load(cgutils.gep(builder, table, n), align=1) for n in range(1000))
        return _read(context, builder, signature.return_type, words)

    return intrinsic(lambda typing, words: (_numba_type(kind)(words), generate))


def compile_kernel(
    builder: str, options: tuple[Any, ...], kinds: tuple[Any, ...], machine: Any
) -> tuple[bytes, bytes]:
    """The name of the entry point, and the object file."""
    module, name = builder.split(".")
    kernel = getattr(importlib.import_module(f"{__package__}.{module}"), name)(*options)
    # Not forced inline: optimising the whole kernel again inside `enter` would only take time.
    register_jitable(**INLINE | {"forceinline": False})(kernel)
    read_fixed, read_others = map(_reader, kinds)

    def enter(fixed: Any, others: Any) -> None:
        kernel(*(read_fixed(fixed) + read_others(others)))

    signature = (types.voidptr, types.voidptr)
    compiled = numba.njit(signature, no_cpython_wrapper=True, **INLINE | {"forceinline": False})(enter)
    code = machine.emit_object(binding.parse_assembly(compiled.inspect_llvm(signature)))
    return compiled.overloads[signature].fndesc.mangled_name.encode(), code
