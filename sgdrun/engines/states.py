"""An optimizer's state as named arrays, and back with each number in its old type, which decides rounding."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sgdrun.data.rows import Array
from sgdrun.methods.optimizer import State

READERS: dict[str, Any] = {
    "array": np.array,
    "scalar": lambda saved: saved[()],
    "number": lambda saved: saved.item(),
}


def packed(state: State) -> dict[str, Array]:
    arrays = {}
    for name, value in state.items():
        kind = (
            "array"
            if isinstance(value, np.ndarray)
            else "scalar"
            if isinstance(value, np.generic)
            else "number"
        )
        arrays[f"{kind} {name}"] = np.asarray(value)
    return arrays


def unpacked(saved: Mapping[str, Array]) -> State:
    state = {}
    for key, value in saved.items():
        kind, _, name = key.partition(" ")
        if kind in READERS:
            state[name] = READERS[kind](value)
    return state
