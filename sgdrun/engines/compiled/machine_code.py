"""Kernels as machine code, kept on disk so that a later process need not even import Numba.

A cache entry is named after the kernels' source, the kernel's options and the CPU, and starts with a
digest of itself. So an edit, another machine or damage each lead to compiling again, never to wrong code.
"""

import ctypes
import functools
import io
import logging
import os
import pickle
import struct
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite
import numpy as np
import xxhash
from llvmlite import binding

from sgdrun.errors import InputError
from sgdrun.files import cache_folder, digest, source_digest, write_file
from sgdrun.threads import available_cores

# Numba's calling convention: where to put the result and an exception, then the arguments; 0 is success.
SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_char_p] * 4)

KERNEL_CODE = (
    "engines/compiled/kernels/*.py",
    "engines/compiled/arguments.py",
    "engines/compiled/machine_code.py",
)

EMPTY = bytes(16)
Word = ctypes.c_char * 8

log = logging.getLogger(__name__)
_one_at_a_time = threading.Lock()
_together = threading.local()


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


def _pack(value: Any, words: list[Any]) -> Any:
    """Add a number, or an array's address and length, to the words that `compiler.py` reads back.

    Return the value's kind: all that the machine code assumes of it.
    """
    if isinstance(value, np.ndarray):
        if not value.size:
            words.append(EMPTY)
        else:
            assert (
                value.ndim == 1 and value.flags.c_contiguous and value.flags.aligned and value.dtype.isnative
            )
            words.append(struct.pack("Qq", _address(value), len(value)))
        return value.dtype
    if isinstance(value, tuple):
        return (type(value), *[_pack(member, words) for member in value])
    words.append(struct.pack("d" if isinstance(value, float) else "q", value))
    return type(value)


def _address(array: Any) -> int:
    if array.flags.writeable:  # three times as fast
        return ctypes.addressof(ctypes.c_char.from_buffer(array))
    return array.ctypes.data


class Order(NamedTuple):
    """All that decides a kernel's code."""

    builder: str  # such as "score.build_score"
    options: tuple[Any, ...]  # its arguments
    kinds: tuple[Any, ...]  # of the kernel's fixed arguments, and of the others


class Kernel:
    """`builder(*options)` with its first arguments fixed. It frees the GIL."""

    def __init__(
        self, builder: str, options: tuple[Any, ...], fixed: tuple[Any, ...], example: tuple[Any, ...]
    ) -> None:
        words: list[bytes] = []
        self.fixed, self.kinds = fixed, _pack(example, [])
        order = Order(builder, options, (_pack(fixed, words), self.kinds))
        self.fixed_words = b"".join(words)
        if (wanted := getattr(_together, "orders", None)) is not None:
            wanted.append(order)
            return
        with _one_at_a_time:
            self.function = _load(order)

    def __call__(self, *arguments: Any) -> None:
        words: list[bytes] = []
        kinds = _pack(arguments, words)
        assert kinds == self.kinds
        if self.function(Word(), Word(), self.fixed_words, b"".join(words)):
            raise RuntimeError(
                "a compiled kernel raised an exception; with bounds checks on, an index is out of range"
            )


@contextmanager
def compiling_together() -> Iterator[None]:
    """Kernels made inside are only noted. Those that are missing are then compiled, on two cores if there are."""
    orders: list[Order] = []
    _together.orders = orders
    try:
        yield
    finally:
        _together.orders = None
    with _one_at_a_time:
        missing = [order for order in orders if not _cached(order)]
        # A process that has Numba warm already is done before another has imported it.
        if (
            len(missing) > 1
            and available_cores() > 1
            and f"{__package__}.kernels.compiler" not in sys.modules
        ):
            with _helper_compiling(missing[1:]):
                _load(missing[0])
        for order in orders:
            _load(order)


@contextmanager
def _helper_compiling(orders: list[Order]) -> Iterator[None]:
    """Another process fills the cache meanwhile. Whatever it fails at is compiled here afterwards."""
    program = f"import pickle, sys; sys.path[:] = {sys.path!r}; from {__name__} import _compile\n"
    program += "for order in pickle.load(sys.stdin.buffer): _compile(order)"
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        [sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=quiet, stderr=quiet
    ) as helper:
        with suppress(OSError), helper.stdin or io.BytesIO() as orders_in:
            pickle.dump(orders, orders_in)
        yield


def _path_of(order: Order) -> Path:
    platform = (
        llvmlite.__version__,
        binding.get_process_triple(),
        cpu(),
        os.environ.get("NUMBA_BOUNDSCHECK"),
    )
    return cache_folder("kernels") / digest(source_digest(*KERNEL_CODE), repr(order), platform)


def _cached(order: Order) -> bytes:
    """The name of the entry point, and the object file; or nothing."""
    path = _path_of(order)
    with suppress(OSError):
        seal, _, entry = path.read_bytes().partition(b"\n")
        if seal == _seal(path.name, entry):
            return entry
    return b""


def _compile(order: Order) -> bytes:
    _announce()
    try:
        from sgdrun.engines.compiled.kernels.compiler import compile_kernel

        entry = b"\n".join(compile_kernel(*order, target_machine()))
    except Exception as error:  # a missing or changed Numba can fail in any way
        raise InputError(
            f"compiling is impossible here ({type(error).__name__}). Reinstall Numba, or set engine=numpy."
        ) from error
    path = _path_of(order)
    with suppress(OSError):  # a full disk costs the cache, not the run
        write_file(path, _seal(path.name, entry) + b"\n" + entry)
    return entry


@functools.cache
def _load(order: Order) -> Callable[..., int]:
    symbol, _, code = (_cached(order) or _compile(order)).partition(b"\n")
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
