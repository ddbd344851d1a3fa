"""What the kernels are given. Every array is flat."""

from typing import NamedTuple

from sgdrun.data.rows import Array
from sgdrun.methods.step_rules import Step

SIGNAL_GAP = 16  # keeps the two threads' signals on cache lines of their own
PACE_UNIT = 256  # a pace of one feature


class Plan(NamedTuple):
    """A kernel's shape, fixed when it is compiled."""

    layout: str  # see kernels/layouts.py
    lanes: int
    rows: int  # of the tile of registers
    columns: int
    width: int  # the numbers kept for one example's scores: the outputs, and padding


class Method(NamedTuple):
    """How the training kernel goes about a batch; also fixed when it is compiled. See kernels/advance.py."""

    native_lanes: int
    together: int  # how many examples' residuals are found at once
    halves: int
    memory: int  # how many of m and v the step rule changes
    lazy: bool
    averages: bool


class Examples(NamedTuple):
    bundles: Array  # empty for dense examples
    values: Array  # of dense examples; for sparse ones, what each byte stands for
    features: int
    outputs: int
    ahead: int  # how many dense examples are on their way from memory
    pace: int  # how far along them the long layout fetches for each register that it reads


class Visits(NamedTuple):
    """The examples in the order of their use. Looked up in one go, these cost far less than one by one."""

    starts: Array  # a sparse example's first bundle, or a dense one's row
    stops: Array  # past a sparse example's last bundle
    targets: Array


class State(NamedTuple):
    """The first five hold the weights and, from `Settings.bias_at` on, the bias."""

    weights: Array
    gradients: Array  # one for each half of a batch
    m: Array
    v: Array
    lag: Array
    sheets: Array  # room for scores and residuals, for two threads
    scale_and_count: Array  # float64: in float32, 1 − alpha·gamma rounds too coarsely


class Settings(NamedTuple):
    batch_size: int
    block: int  # how many of a batch's examples are scored at a time
    gamma: float
    bias: bool
    bias_at: int
    step: Step
