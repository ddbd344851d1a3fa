"""Running an element-wise function once on symbols, to learn exactly what it computes.

The result is straight-line source for the kernels, and the numbers that the function used. Whatever has no exact
counterpart there, such as a norm or a branch on an array, raises; NumPy then runs the function itself.
"""

from collections.abc import Callable, Sequence
from numbers import Real
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from sgdrun.data.rows import Array
from sgdrun.methods.fingerprint import fingerprint
from sgdrun.methods.parts import keys_for_step
from sgdrun.methods.problem import Problem
from sgdrun.methods.step_rules import StepRule
from sgdrun.objectives.loss import Loss

COMPARISONS = {
    np.less: "{0} < {1}",
    np.greater: "{0} > {1}",
    np.less_equal: "({0} < {1}) + ({0} == {1})",
    np.greater_equal: "({0} > {1}) + ({0} == {1})",
    np.equal: "{0} == {1}",
    np.not_equal: "{0} != {1}",
}
OPERATIONS: dict[Any, str] = {
    np.add: "{0} + {1}",
    np.subtract: "{0} - {1}",
    np.multiply: "{0} * {1}",
    np.divide: "{0} / {1}",
    np.negative: "-{0}",
    np.positive: "{0}",
    np.square: "{0} * {0}",
    np.reciprocal: "1 / {0}",
    np.maximum: "np.where({1} != {1}, {1}, np.maximum({0}, {1}))",  # a tile's own drops the second's NaN
    np.minimum: "np.where({1} != {1}, {1}, np.minimum({0}, {1}))",
    np.sign: "np.where({0} != {0}, {0}, ({0} > 0) - ({0} < 0))",
    **{
        function: f"np.{function.__name__}({{0}})"
        for function in (np.sqrt, np.absolute, np.exp, np.log, np.log1p)
    },
    **COMPARISONS,
}
POWERS = {
    1: "{0}",
    2: "{0} * {0}",
    3: "{0} * {0} * {0}",
    0.5: "np.sqrt({0})",
    -0.5: "1 / np.sqrt({0})",
    -1: "1 / {0}",
}
LONGEST = 300  # lines; a longer function would take long to compile


class Untraceable(Exception):
    pass


class Trace(NamedTuple):
    source: str  # of `traced(x0, x1, ..., c)`, where c is a tuple of the numbers
    numbers: list[Any]  # floats, or arrays with one for each update
    changes: tuple[bool, ...]  # for each result, whether it is other than the argument in its place


class _NoValue(NDArrayOperatorsMixin):
    def _refuse(self, *arguments: Any, **options: Any) -> Any:
        raise Untraceable("it branches on an array, or converts one")

    __bool__ = __float__ = __int__ = __array__ = _refuse


class PerUpdate(_NoValue):
    """A number, such as alpha, with its value at each update. NumPy computes with it at once."""

    def __init__(self, values: Array) -> None:
        self.values = values

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, out: Any = None, **options: Any) -> Any:
        if any(isinstance(each, Symbol) for each in inputs):
            return NotImplemented
        if method != "__call__" or options:
            self._refuse()
        return PerUpdate(ufunc(*map(_plain, inputs)).astype(np.float64))  # a number never changes in place


def _plain(value: Any) -> Any:
    if isinstance(value, PerUpdate):
        return value.values
    if not isinstance(value, Real):
        raise Untraceable(f"it uses a {type(value).__name__} of its own")
    return float(value)


class _Tape:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.numbers: list[Any] = []

    def write(self, template: str, operands: Sequence[Any], is_mask: bool = False) -> "Symbol":
        if len(self.lines) >= LONGEST:
            raise Untraceable("it is too long")
        names = []
        for operand in operands:
            if not isinstance(operand, Symbol):
                self.numbers.append(_plain(operand))
            names.append(operand.name if isinstance(operand, Symbol) else f"c[{len(self.numbers) - 1}]")
        name = f"v{len(self.lines)}"
        self.lines.append(f"{name} = {template.format(*names)}")
        return Symbol(self, name, is_mask)


class Symbol(_NoValue):
    """An array. As with NumPy's, `m *= beta` changes it for all who hold it."""

    def __init__(self, tape: _Tape, name: str, is_mask: bool = False) -> None:
        self.tape, self.name, self.is_mask = tape, name, is_mask

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, out: Any = None, **options: Any) -> Any:
        template = OPERATIONS.get(ufunc)
        if ufunc is np.power and isinstance(inputs[1], int | float):
            template, inputs = POWERS.get(inputs[1]), inputs[:1]
        only_masks = all(isinstance(each, Symbol) and each.is_mask for each in inputs)  # logic, to NumPy
        if template is None or method != "__call__" or options or (only_masks and ufunc is not np.multiply):
            raise Untraceable(f"it uses np.{ufunc.__name__} in a way that the kernels lack")
        result = self.tape.write(template, inputs, is_mask=only_masks or ufunc in COMPARISONS)
        if out is None or not isinstance(out[0], Symbol):
            return result
        if out[0].is_mask:
            raise Untraceable("it writes into the result of a comparison")
        out[0].name = result.name
        return out[0]

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function is np.where and len(arguments) == 3 and not options:
            if not any(isinstance(each, Symbol) and each.is_mask for each in arguments[1:]):
                return self.tape.write("np.where({0}, {1}, {2})", arguments)
        elif function is np.clip and len(arguments) == 3 and not options:
            return np.minimum(np.maximum(arguments[0], arguments[1]), arguments[2])
        raise Untraceable(f"it uses np.{function.__name__}, which the kernels lack")

    def copy(self) -> "Symbol":
        return Symbol(self.tape, self.name, self.is_mask)


def trace(function: Callable[..., Any], arrays: int, own: Any = None) -> Trace:
    """Of a function from so many arrays to a tuple of arrays. `own` is the user's function behind it."""
    tape, names = _Tape(), [f"x{number}" for number in range(arrays)]
    before = own and fingerprint(own)
    try:
        with np.errstate(all="ignore"):
            results = function(*(Symbol(tape, name) for name in names))
            returned = [each.name for each in results if not each.is_mask]
    except Untraceable:
        raise
    except Exception as error:  # a real fault shows on the NumPy engine
        raise Untraceable(f"it does more than element-wise arithmetic ({error})") from None
    if len(returned) < len(results):
        raise Untraceable("it returns a comparison")
    if own and fingerprint(own) != before:
        raise Untraceable("it keeps a state of its own between calls")
    body = [*tape.lines, f"return {', '.join(returned)}"]
    source = f"def traced({', '.join(names)}, c):" + "".join(f"\n    {line}" for line in body)
    return Trace(source, [*tape.numbers, 0.0], tuple(map(str.__ne__, returned, names)))


def trace_rule(problem: Problem, rule: StepRule, alphas: Array, done: int) -> Trace:
    """For the updates after `done`."""
    counts = PerUpdate(np.arange(done + 1.0, done + 1 + len(alphas)))
    given = {"alpha": PerUpdate(alphas), "t": counts, **keys_for_step(problem.config)}
    step = SimpleNamespace(**given)
    found = trace(lambda w, g, m, v: _rule_results(rule, w, g, m, v, step), 4, rule.function)
    if vars(step).keys() != given.keys() or any(getattr(step, key) is not given[key] for key in given):
        raise Untraceable("it changes its step")
    return found._replace(changes=found.changes[2:])


def _rule_results(rule: StepRule, w: Any, g: Any, m: Any, v: Any, step: Any) -> tuple[Any, ...]:
    new_w, new_m, new_v = rule.rule(w, g, m, v, step)
    return new_w, new_w, new_m, new_v


def trace_slope(loss: Loss) -> Trace:
    return trace(lambda z, t: (loss.slope(z, t),), 2, type(loss).function)


def trace_measures(loss: Loss) -> Trace:
    """(value, predicted amount)"""
    return trace(lambda z, t: (loss.formula(z, t), loss.amount(z)), 2, type(loss).function)
