"""Calling a student's function, and what can be said of the answer."""

import copy
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sgdrun.course.example import EXAMPLES, tiny_amounts, tiny_classes

DATA = ("Xs", "Ys", "W0", "W", "X", "y")  # the parameters that get the tiny data
TOLERANCE = 1e-5  # lets float32 pass; a mistake moves the tiny weights a hundred times as far


class Wrong(Exception):
    """How an answer differs from the right one, and the usual bugs that would explain it."""

    def __init__(self, difference: str, *bugs: str) -> None:
        self.difference, self.bugs = difference, list(bugs)


@dataclass
class Subject:
    """A student's function."""

    name: str
    parameters: list[str]
    function: Callable[..., Any]
    notes: list[str] = field(default_factory=list)  # on what is right, but worth knowing
    last_call: str = ""  # as Python that repeats it

    def __call__(self, values: dict[str, Any], n: int = EXAMPLES, alike: bool = False) -> Any:
        names = [name for name in self.parameters if name in DATA]
        if "Xs" in names:
            originals: tuple[Any, ...] = tiny_classes(n, alike)
            maker, options = "tiny_classes", "alike=True" if alike else "" if n == EXAMPLES else str(n)
        else:
            originals, maker, options = tiny_amounts(), "tiny_amounts", ""
        arguments = [name if name in names else _as_python(values[name]) for name in self.parameters]
        self.last_call = (
            f"import random, numpy; from sgdrun.course.example import {maker}\n"
            f"random.seed(0); numpy.random.seed(0); {', '.join(names)} = {maker}({options})\n"
            f"{self.name}({', '.join(arguments)})"
        )

        data = dict(zip(names, copy.deepcopy(originals), strict=True))
        random.seed(0)
        np.random.seed(0)
        answer = self.function(*((values | data)[name] for name in self.parameters))
        for name, original in zip(names, originals, strict=True):
            if not np.array_equal(data[name], original):
                self.note(f"it changes the caller's {name}, which a second call would then start from")
        if answer is None:
            raise Wrong("it returns nothing", "not implemented, or no return statement")
        return answer

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


def _as_python(value: Any) -> str:
    return f"numpy.array({value.tolist()})" if isinstance(value, np.ndarray) else repr(value)


def as_numbers(answer: Any, shape: tuple[int, ...], what: str) -> Any:
    """The answer as an array of this shape. A single number may come in any shape."""
    try:
        numbers = np.array(np.asarray(answer), dtype=float)
    except (TypeError, ValueError):
        raise Wrong(f"{what} is a {type(answer).__name__} that does not hold just numbers") from None
    if not shape and numbers.size == 1:
        return numbers.reshape(())
    if numbers.shape != shape:
        wanted = f"the shape {shape}" if shape else "a single number"
        raise Wrong(f"{what} has the shape {numbers.shape}, not {wanted}")
    return numbers


def close(found: Any, expected: Any) -> Any:
    """Element by element."""
    return np.abs(found - expected) <= TOLERANCE * (1 + np.abs(expected))


def largest_difference(name: str, found: Any, expected: Any) -> str:
    """Such as 'W[2, 3] = 0.41, not 0.39'."""
    gaps = np.nan_to_num(np.abs(found - expected), nan=np.inf)
    at = np.unravel_index(gaps.argmax(), gaps.shape)
    index = f"[{', '.join(map(str, at))}]" if at else ""
    return f"{name}{index} = {found[at]:.6g}, not {expected[at]:.6g}"
