"""Python's shuffle, from the compiled kernel."""

import numpy as np

from sgdrun.data.room import allocate
from sgdrun.data.rows import Array
from sgdrun.engines.compiled.machine_code import Kernel
from sgdrun.methods.samplers import Shuffle


def compile_shuffle() -> Shuffle:
    words = np.zeros(0, np.uint32)
    kernel = Kernel("shuffle.build_shuffle", (), (), (words, np.zeros(0, np.int64), words, words))

    def shuffle(twister: Array, n: int) -> Array:
        order = allocate(n, np.int64)
        kernel(twister, order, allocate(n, np.uint32), np.empty_like(twister))
        return order

    return shuffle
