"""`np.exp`, `np.log` and `np.log1p` on tiles, right to a few units in the last place."""

import math
from typing import Any

import numpy as np
from numba.extending import overload

from sgdrun.engines.compiled.kernels.compiler import INLINE
from sgdrun.engines.compiled.kernels.tiles import Tile, on_bits

LN2_HIGH = 0.693359375  # few bits, so that its product with an exponent is exact
LN2_LOW = -2.1219444005469058277e-4


@on_bits
def _power_of_two(builder: Any, whole: Any, integers: Any, info: Any) -> Any:
    # Adding 2^nmant leaves the biased exponent in the lowest bits.
    biased = builder.fadd(whole, whole.type([2.0**info.nmant + info.maxexp - 1] * integers.count))
    bits = builder.shl(builder.bitcast(biased, integers), integers([int(info.nmant)] * integers.count))
    return builder.bitcast(bits, whole.type)


@on_bits
def _binary_exponent(builder: Any, positive: Any, integers: Any, info: Any) -> Any:
    biased = builder.lshr(builder.bitcast(positive, integers), integers([int(info.nmant)] * integers.count))
    return builder.sitofp(
        builder.sub(biased, integers([int(info.maxexp) - 1] * integers.count)), positive.type
    )


def _reduced_exp(x: Any) -> tuple[Any, Any]:
    """(exp(r), n), such that x = r + n·ln(2). Defined for kernels only, below."""
    raise NotImplementedError


@overload(_reduced_exp, jit_options=INLINE, strict=False)
def _exp_series(x: Any) -> Any:
    """Taylor's series, for |r| ≤ ln(2)/2."""
    double = x.dtype.bitwidth == 64
    c = tuple(1 / math.factorial(k) for k in range(14))

    def reduced(x: Any) -> Any:
        n = np.rint(x * (1 / math.log(2)))
        r = x - n * LN2_HIGH - n * LN2_LOW
        r2 = r * r
        high = (c[4] + c[5] * r) + r2 * (c[6] + c[7] * r)
        if double:
            high += r2 * r2 * ((c[8] + c[9] * r) + r2 * ((c[10] + c[11] * r) + r2 * (c[12] + c[13] * r)))
        return 1 + (r + r2 * (c[2] + c[3] * r) + r2 * r2 * high), n

    return reduced


def exp_of_negative(x: Any) -> Any:
    """A shorter way for softmax: x ≤ 0, and what is far too small to count beside 1 becomes 0."""


@overload(exp_of_negative, jit_options=INLINE, strict=False)
def _exp_of_negative(x: Any) -> Any:
    lowest = -700.0 if x.dtype.bitwidth == 64 else -80.0

    def exp(x: Any) -> Any:
        series, n = _reduced_exp(x)
        return np.where(x < lowest, 0, series * _power_of_two(n))

    return exp


@overload(np.exp, jit_options=INLINE)
def _exp(x: Any) -> Any:
    if not isinstance(x, Tile):
        return None
    limit = 750.0 if x.dtype.bitwidth == 64 else 110.0  # exp is 0 or infinite well before

    def exp(x: Any) -> Any:
        series, n = _reduced_exp(np.maximum(np.minimum(x, limit), -limit))
        half = np.rint(0.5 * n)  # in two factors, 2ⁿ overflows and underflows as it should
        return series * _power_of_two(half) * _power_of_two(n - half)

    return exp


def log_from_one(x: Any, shift: Any = 0) -> Any:
    """log(x·2^shift), for x that is neither tiny nor huge."""


@overload(log_from_one, jit_options=INLINE, strict=False)
def _log_series(x: Any, shift: Any = 0) -> Any:
    """log(x) = n·ln(2) + 2·artanh((m − 1)/(m + 1)), where x = 2ⁿ·m and m is near 1."""
    terms = 11 if x.dtype.bitwidth == 64 else 5

    def log(x: Any, shift: Any = 0) -> Any:
        n = _binary_exponent(x * math.sqrt(2))
        m = x * _power_of_two(-n)
        s = (m - 1) / (m + 1)
        series = 0 * s
        for k in range(terms - 1, -1, -1):
            series = series * (s * s) + 2 / (2 * k + 1)
        return (n + shift) * math.log(2) + s * series

    return log


@overload(np.log, jit_options=INLINE)
def _log(x: Any) -> Any:
    if not isinstance(x, Tile):
        return None

    def log(x: Any) -> Any:
        shift = np.where(x < 1, -60, 60)  # away from both ends of the range
        usual = log_from_one(x * _power_of_two(-shift), shift)
        return np.where(x > 0, np.where(x < np.inf, usual, x), np.where(x == 0, -np.inf, np.nan))

    return log


@overload(np.log1p, jit_options=INLINE)
def _log1p(x: Any) -> Any:
    if not isinstance(x, Tile):
        return None

    def log1p(x: Any) -> Any:
        rounded = 1 + x
        lost = (x - (rounded - 1)) / rounded
        return np.log(rounded) + np.where(lost == lost, lost, 0)

    return log1p
