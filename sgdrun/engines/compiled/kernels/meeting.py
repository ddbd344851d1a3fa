"""How the two threads of a batch wait for each other. A batch takes microseconds, so they spin."""

import os
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from sgdrun.data.rows import Array
from sgdrun.engines.compiled.arguments import SIGNAL_GAP
from sgdrun.engines.compiled.kernels.compiler import inline

PATIENCE = 20_000  # spins, before the core is offered to other threads


def _signal(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.gep(context.make_array(signature.args[0])(context, builder, values[0]).data, [values[1]])


@intrinsic
def _publish(typing: Any, signals: Any, at: Any, turn: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store_atomic(values[2], _signal(context, builder, signature, values), "release", 8)
        return context.get_dummy_value()

    return types.none(signals, types.int64, types.int64), generate


@intrinsic
def _observe(typing: Any, signals: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(_signal(context, builder, signature, values), "acquire", 8)

    return types.int64(signals, types.int64), generate


@intrinsic
def _give_way(typing: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if hasattr(os, "sched_yield"):
            kind = ir.FunctionType(ir.IntType(32), [])
            builder.call(cgutils.get_or_insert_function(builder.module, kind, "sched_yield"), [])
        return context.get_dummy_value()

    return types.none(), generate


@inline
def meet(signals: Array, thread: int, threads: int, turn: int) -> None:
    """Return once the other thread has come to this turn too. Each then sees all that the other wrote."""
    if threads == 1:
        return
    _publish(signals, thread * SIGNAL_GAP, turn)
    spins = 0
    while _observe(signals, (1 - thread) * SIGNAL_GAP) < turn:
        spins += 1
        if spins > PATIENCE:
            _give_way()
