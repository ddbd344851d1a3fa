"""The decorators that register a user's own methods, step rules, schedules, samplers and losses."""

import functools
import inspect
import re
from collections.abc import Callable
from typing import Any, Literal, TypeVar

import numpy as np

from sgdrun.config import Config
from sgdrun.config.comparison import COMPARISON_KEYS
from sgdrun.config.grid import SWEEP_KEYS
from sgdrun.config.settings import KEY_ALIASES, declare_key
from sgdrun.config.tuning import TUNING_KEYS
from sgdrun.config.values import spelled_plainly
from sgdrun.data.rows import Array
from sgdrun.data.targets import CLASSES, Task
from sgdrun.errors import InputError, quoted
from sgdrun.methods.optimizer import Optimizer, State
from sgdrun.methods.parts import BUILT_IN_KEYS, REGISTERS
from sgdrun.methods.plugins import OwnCodeError, note_registered
from sgdrun.methods.samplers import Order, Sampler
from sgdrun.methods.schedules import Schedule
from sgdrun.methods.step_rules import StepRule
from sgdrun.objectives.loss import Loss
from sgdrun.objectives.metrics import METRICS

Function = TypeVar("Function", bound=Callable[..., Any])

STEP_NAMES = [
    "t",
    "rows",
    "starts_epoch",
    "loss",
    "gradient",
    "full_gradient",
    "share",
    "problem",
    "objective",
    "residuals",
    "sum_of_gradients",
    "gradients_so_far",
    "batch",
    "counted",
]
CALL_ARGUMENTS = ("config", "y", "y_test", "runs_dir", "force", "jobs", "scheduler", "status")
TAKEN_KEYS = {
    *TUNING_KEYS,
    *METRICS,
    *SWEEP_KEYS,
    *COMPARISON_KEYS,
    *KEY_ALIASES,
    *STEP_NAMES,
    *Config.__struct_fields__,
    *CALL_ARGUMENTS,
} - BUILT_IN_KEYS
BUILT_IN = {kind: dict(register) for kind, register in REGISTERS.items()}


def restore_built_ins(config: Config) -> None:
    """Where a function of the user's has taken the name of a part that this config chooses."""
    for kind, parts in BUILT_IN.items():
        if (name := config.get(kind)) in parts:
            REGISTERS[kind][name] = parts[name]


def _is_reserved(kind: str, name: str) -> bool:
    """A stored run names its model, and is read without its plugin. The default fit names its solver."""
    part = BUILT_IN[kind].get(name)
    return name == "auto" or (
        part is not None and (kind == "model" or not getattr(part, "takes_alpha", True))
    )


def _fault(function: Any, message: str) -> InputError:
    code = function.__code__
    return OwnCodeError(f"{code.co_filename}, line {code.co_firstlineno}: {function.__name__} {message}")


def _registering(
    kind: str, name: str, keys: dict[str, Any], arguments: str, make: Callable[[str, Any], Any]
) -> Callable[[Function], Function]:
    if not isinstance(name, str) or not name.strip():
        raise InputError('the decorator needs a name, as in @sgdrun.method("mine").')
    if _is_reserved(kind, spelled_plainly(name)):
        raise InputError(f"the {kind} {quoted(name)} is built in. Choose another name, such as my-{name}.")
    for key, default in keys.items():
        if key in TAKEN_KEYS or not re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", key):
            raise InputError(f"{quoted(key)} cannot be a key of {name}. Choose another name, in lower case.")
        if not (isinstance(default, int | float | str) or callable(default)):
            raise InputError(f"the default of {key} must be a number, true or false, or text.")

    def register(function: Any) -> Any:
        if not inspect.isfunction(function):
            raise InputError(f"{name} must be a plain function of ({arguments}).")
        try:
            inspect.signature(function).bind(*arguments.split(), **({} if kind == "optimizer" else keys))
        except TypeError:
            wanted = arguments if kind == "optimizer" else ", ".join([arguments, *keys])
            raise _fault(function, f"must take ({wanted}).") from None
        for key in keys.keys() - BUILT_IN_KEYS:
            declare_key(key, keys[key])
        note_registered(function)
        plain = spelled_plainly(name)
        REGISTERS[kind][plain] = make(plain, function)
        return function

    return register


class OwnMethod(Optimizer):
    def __init__(self, name: str, function: Any, defaults: dict[str, Any]) -> None:
        self.name, self.function, self.defaults = name, function, defaults

    def update(self, w: Array, state: State, step: Any) -> Array:
        new = self.function(w, state, step)
        for what, value in (("return", new), ("keep under 'point'", state.get("point", w))):
            if not isinstance(value, np.ndarray) or value.shape != w.shape:
                found = value.shape if isinstance(value, np.ndarray) else type(value).__name__
                raise _fault(self.function, f"must {what} an array of shape {w.shape}, not {found}.")
        for key, value in state.items():
            if not isinstance(key, str) or not isinstance(value, np.ndarray | np.generic | int | float):
                message = f"keeps a {type(value).__name__} under {key!r}. To be saved, a state holds only"
                raise _fault(self.function, f"{message} arrays and numbers, under names.")
        return new


class OwnRule(StepRule):
    def __init__(self, name: str, function: Any, defaults: dict[str, Any]) -> None:
        super().__init__(name, function, defaults)
        self.function = function

    def update(self, w: Array, state: State, step: Any) -> Array:
        if not state:
            state.update(m=np.zeros_like(w), v=np.zeros_like(w))
        new = self.rule(w, step.gradient(w), state["m"], state["v"], step)
        if not isinstance(new, tuple) or len(new) != 3 or np.shape(new[0]) != w.shape:
            raise _fault(self.function, "must return (w, m, v), with w in its old shape.")
        # Copies, since the rule may return one array twice and then change it in place.
        w, state["m"], state["v"] = (np.array(each, w.dtype) for each in new)
        return w


class OwnSampler(Sampler):
    """Its generator depends only on the seed and the epoch, so these two are all its state."""

    is_stored_order = visits_each_once = False

    def start(self, seed: int) -> None:
        self.twister = np.array([seed, 0])

    def next_epoch(self) -> Order:
        function, (seed, epoch) = type(self).function, self.twister.tolist()
        order = np.asarray(function(self.n, epoch, np.random.default_rng([seed, epoch]), **self.keys))
        if (
            order.shape != (self.n,)
            or order.dtype.kind not in "iu"
            or order.min() < 0
            or order.max() >= self.n
        ):
            raise _fault(function, f"must return {self.n:,} whole numbers from 0 to {self.n - 1:,}.")
        self.twister = np.array([seed, epoch + 1])
        return order.astype(np.int64)


class OwnLoss(Loss):
    def formula(self, z: Any, t: Any) -> Any:
        return self._both(z, t)[0]

    def slope(self, z: Any, t: Any) -> Any:
        return self._both(z, t)[1]

    def _both(self, z: Any, t: Any) -> Any:
        """On copies, which the function may change in place."""
        return type(self).function(z.copy(), t.copy(), **self.keys)

    def check(self, y: Array) -> None:
        """A slope that is not the value's derivative would train one objective and plot another."""
        function, z = type(self).function, np.linspace(-2.9, 3.1, 41)[:, None] * np.pi / 3
        t = self.targets(z, np.resize(np.arange(2) if self.classifies else y, z.shape).astype(np.float64))
        with np.errstate(all="ignore"):
            result = self._both(z, t)
            if not isinstance(result, tuple) or [np.shape(each) for each in result] != [z.shape] * 2:
                raise _fault(function, "must return (value, slope), both shaped like z.")
            value, slope = result
            measured = (self.formula(z + 1e-5, t) - self.formula(z - 1e-5, t)) / 2e-5
            is_off = np.abs(measured - slope) > 1e-4 * np.abs(measured) + 1e-9 * np.abs(value) + 1e-7
        if is_off.sum() > 2:  # a kink may lie at a point or two
            at = int(np.argmax(is_off))
            raise _fault(
                function,
                f"returns the slope {slope.flat[at]:.4g} at z = {z.flat[at]:.4g}, y = {t.flat[at]:.4g}, but its"
                f" value changes at the rate {measured.flat[at]:.4g} there. Correct one of them.",
            )


def _own_factors(function: Any, t: Array, total: int, /, **keys: Any) -> Array:
    factors = np.asarray(function(t.copy(), total, **keys))
    if factors.shape not in ((), t.shape) or factors.dtype.kind not in "biuf":
        raise _fault(function, "must return a number, or an array of numbers shaped like t.")
    return factors


def method(name: str, /, **keys: Any) -> Callable[[Function], Function]:
    """Register `function(w, state, step) -> w` as `optimizer: name`. Keywords are its keys and their defaults."""
    return _registering("optimizer", name, keys, "w, state, step", lambda name, f: OwnMethod(name, f, keys))


def step_rule(name: str, /, **keys: Any) -> Callable[[Function], Function]:
    """Register `function(w, g, m, v, step) -> (w, m, v)` as `optimizer: name`."""
    return _registering("optimizer", name, keys, "w, g, m, v, step", lambda name, f: OwnRule(name, f, keys))


def schedule(name: str, /, **keys: Any) -> Callable[[Function], Function]:
    """Register `function(t, total, **keys)`, a factor on alpha for an array t, as `schedule: name`."""

    def make(name: str, function: Any) -> Schedule:
        return Schedule(functools.partial(_own_factors, function), keys, function)

    return _registering("schedule", name, keys, "t, total", make)


def sampler(name: str, /, **keys: Any) -> Callable[[Function], Function]:
    """Register `function(n, epoch, generator, **keys)`, an epoch's n row numbers, as `algorithm: name`."""

    def make(name: str, function: Any) -> type[Sampler]:
        return type(name, (OwnSampler,), {"function": function, "defaults": keys})

    return _registering("algorithm", name, keys, "n, epoch, generator", make)


def loss(
    name: str, /, task: Literal["classes", "amounts"], curvature: float | None = None, **keys: Any
) -> Callable[[Function], Function]:
    """Register `function(z, y, **keys) -> (value, slope)` as `model: name`. For classes, y is +1 or −1.

    `curvature` bounds the second derivative by z. With it, `alpha: auto` and `miso` work.
    """
    tasks = {"classes": CLASSES, "amounts": Task(classifies=False)}
    if task not in tasks:
        raise InputError(f'the task of {name} must be "classes" or "amounts", not {quoted(task)}.')

    def make(name: str, function: Any) -> type[Loss]:
        properties = {"name": name, "title": f"the loss {name}", "task": tasks[task], "defaults": keys}
        return type(name, (OwnLoss,), properties | {"function": function, "largest_curvature": curvature})

    return _registering("model", name, keys, "z, y", make)
