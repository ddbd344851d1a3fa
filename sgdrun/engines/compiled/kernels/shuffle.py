"""`random.Random.shuffle`, draw for draw, on an array.

Python swaps each place i, from the last down, with a place drawn below i + 1. It draws by taking the top
bits of the Mersenne Twister's next word, as many as i + 1 has, until the number is small enough.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from sgdrun.data.rows import Array
from sgdrun.engines.compiled.kernels.compiler import inline

WORDS, MIDDLE = 624, 397


@inline
def _twist(twister: Array) -> None:
    for k in range(WORDS - MIDDLE):
        twister[k] = _mixed(twister[k], twister[k + 1], twister[k + MIDDLE])
    for k in range(WORDS - MIDDLE, WORDS - 1):
        twister[k] = _mixed(twister[k], twister[k + 1], twister[k + MIDDLE - WORDS])
    twister[WORDS - 1] = _mixed(twister[WORDS - 1], twister[0], twister[MIDDLE - 1])


@inline
def _mixed(word: Any, following: Any, distant: Any) -> Any:
    joined = np.uint32((word & 0x80000000) | (following & 0x7FFFFFFF))
    return distant ^ (joined >> 1) ^ (-(joined & 1) & 0x9908B0DF)


@inline
def _temper(twister: Array, words: Array) -> None:
    """All at once, which vectorises."""
    for k in range(WORDS):
        word = np.uint32(twister[k] ^ (twister[k] >> 11))
        word = np.uint32(word ^ ((word << 7) & 0x9D2C5680))
        word = np.uint32(word ^ ((word << 15) & 0xEFC60000))
        words[k] = word ^ (word >> 18)


def build_shuffle() -> Callable[[Array, Array, Array, Array], None]:
    def shuffle(twister: Array, order: Array, partners: Array, words: Array) -> None:
        used, place = np.int64(twister[WORDS]), np.int64(len(order) - 1)
        _temper(twister, words)
        for bits in range(32, 1, -1):
            while place + 1 >= 1 << (bits - 1):
                if used >= WORDS:
                    _twist(twister)
                    _temper(twister, words)
                    used = np.int64(0)
                partners[np.uint64(place)] = drawn = np.int64(words[np.uint64(used)]) >> (32 - bits)
                place -= drawn <= place  # no branch: a third of the draws fail, unpredictably
                used += 1
        twister[WORDS] = used
        for at in range(len(order)):
            order[at] = at
        for at in range(len(order) - 1, 0, -1):
            here, there = np.uint64(at), partners[np.uint64(at)]
            order[here], order[there] = order[there], order[here]

    return shuffle
