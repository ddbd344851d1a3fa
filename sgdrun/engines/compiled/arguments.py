"""What the kernels are given. Every array is flat, and one that a run does not need is empty."""

from typing import NamedTuple

from sgdrun.data.rows import Array

SIGNAL_GAP = 16  # keeps the two threads' signals on cache lines of their own
PACE_UNIT = 256  # a pace of one feature


class Plan(NamedTuple):
    """A kernel's shape, fixed when it is compiled."""

    layout: str  # see kernels/layouts.py
    lanes: int
    rows: int  # of the tile of registers
    columns: int
    width: int  # the numbers kept for one example's scores: the outputs, and padding


class Residuals(NamedTuple):
    """How a training kernel turns scores into residuals; also fixed when it is compiled."""

    slope: str  # the traced source of an element-wise loss; empty for softmax
    against_rest: bool  # whether targets are class numbers that must become ±1 for each output
    weighted: bool
    together: int  # how many examples' residuals are found at once
    native_lanes: int


class Measures(NamedTuple):
    """How the scoring kernel turns scores into errors and losses."""

    formula: str  # traced; empty for softmax
    classifies: bool
    against_rest: bool
    stack_size: int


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
    weights: Array
    rows: Array  # for methods that store residuals
    rates: Array  # MISO's


class Settings(NamedTuple):
    batch_size: int
    gamma: float
    bias: bool
    bias_at: int  # an array of weights holds the bias from here on
    loss_numbers: tuple[float, ...]  # that its traced source refers to


class ScaledState(NamedTuple):
    """See kernels/scaled.py."""

    weights: Array
    lag: Array
    stored: Array  # residuals, in rows of the plan's width
    scalars: (
        Array  # scale, count, threshold, boost of the bias; in float32, 1 − alpha·gamma would be too coarse
    )


class PairedState(NamedTuple):
    """See kernels/paired.py."""

    weights: Array
    memory: Array
    stored: Array
    mixture: Array  # 2 × 2, in float64


class RuleState(NamedTuple):
    """See kernels/rule.py."""

    weights: Array
    gradients: Array  # one for each half of a batch
    m: Array
    v: Array
    lag: Array
    is_real: Array  # 0 in padding, for a rule that would not leave it at 0


class RuleForm(NamedTuple):
    source: str  # traced
    numbers: int  # how many it refers to
    changes_m: bool
    changes_v: bool
    guards_padding: bool
    shrinks: bool
    averages: bool
    halves: int
