"""Kernels as machine code, kept on disk so that a later process need not even import Numba.

A cache entry is named after all of the training code, the kernel's options and the CPU, and starts with a
digest of itself. So an edit, another machine or damage each lead to compiling again, never to wrong code.
"""

import ctypes
import functools
import logging
import os
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import llvmlite
import numpy as np
import xxhash
from llvmlite import binding

from sgdrun.files import NUMERICAL_CODE, cache_folder, digest, source_digest, write_file

# Numba's calling convention: where to put the result and an exception, then the arguments; 0 is success.
SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_char_p] * 4)

log = logging.getLogger(__name__)
_one_at_a_time = threading.Lock()


@functools.cache
def cpu() -> tuple[str, str]:
    """Its name and its features. Numba's variables can choose another than this machine's."""
    if name := os.environ.get("NUMBA_CPU_NAME"):
        return name, os.environ.get("NUMBA_CPU_FEATURES", "")
    return binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()


def target_machine() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(binding.get_process_triple())
    return target.create_target_machine(*cpu(), opt=3, jit=True)


def _kind(value: Any) -> Any:
    """All that the machine code assumes of an argument."""
    if isinstance(value, np.ndarray):
        assert value.ndim == 1 and value.flags.c_contiguous and value.flags.aligned and value.dtype.isnative
        return value.dtype
    return (type(value), *map(_kind, value)) if isinstance(value, tuple) else type(value)


def _words(value: Any) -> Iterator[bytes]:
    """Eight bytes for a number; an address and a length for an array. `compiler.py` reads them back."""
    if isinstance(value, tuple):
        for member in value:
            yield from _words(member)
    elif isinstance(value, np.ndarray):
        yield struct.pack("Qq", value.ctypes.data, len(value))
    else:
        yield struct.pack("d" if isinstance(value, float) else "q", value)


class Kernel:
    """`builder(*options)`, such as "score.build_score", with its first arguments fixed. It frees the GIL."""

    def __init__(
        self, builder: str, options: tuple[Any, ...], fixed: tuple[Any, ...], example: tuple[Any, ...]
    ) -> None:
        self.fixed, self.fixed_words, self.kinds = fixed, b"".join(_words(fixed)), _kind(example)
        with _one_at_a_time:
            self.function = _load(builder, options, _kind(fixed), self.kinds)

    def __call__(self, *arguments: Any) -> None:
        assert _kind(arguments) == self.kinds
        result, exception = ctypes.create_string_buffer(8), ctypes.create_string_buffer(8)
        if self.function(result, exception, self.fixed_words, b"".join(_words(arguments))):
            raise RuntimeError(
                "a compiled kernel raised an exception; with bounds checks on, an index is out of range"
            )


@functools.cache
def _load(builder: str, options: tuple[Any, ...], *kinds: Any) -> Callable[..., int]:
    functions = [option for option in options if callable(option)]
    is_ours = all(function.__module__.startswith("sgdrun.") for function in functions)
    names = [option.__qualname__ if callable(option) else option for option in options]
    platform = (
        llvmlite.__version__,
        binding.get_process_triple(),
        cpu(),
        os.environ.get("NUMBA_BOUNDSCHECK"),
    )
    path = cache_folder("kernels") / digest(
        source_digest(*NUMERICAL_CODE), builder, names, repr(kinds), platform
    )
    entry = b""
    with suppress(OSError):
        seal, _, entry = path.read_bytes().partition(b"\n")
        entry = entry if is_ours and seal == _seal(path.name, entry) else b""
    if not entry:
        _announce()
        from sgdrun.engines.compiled.kernels.compiler import compile_kernel

        entry = b"\n".join(compile_kernel(builder, options, kinds))
        with suppress(OSError):  # a full disk costs the cache, not the run
            if is_ours:
                write_file(path, _seal(path.name, entry) + b"\n" + entry)
    symbol, _, code = entry.partition(b"\n")
    linker = binding.create_mcjit_compiler(binding.parse_assembly(""), target_machine())
    linker.add_object_file(binding.ObjectFileRef.from_data(code))
    linker.finalize_object()
    function: Any = SIGNATURE(linker.get_function_address(symbol.decode()))
    function.linker = linker  # it owns the code
    return function


def _seal(name: str, entry: bytes) -> bytes:
    return xxhash.xxh3_128_hexdigest(name.encode() + entry).encode()


@functools.cache
def _announce() -> None:
    log.info("Compiling for this machine. That takes a few seconds; later runs take the code from the cache.")
