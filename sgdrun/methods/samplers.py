"""Samplers: the order in which an epoch visits the n examples."""

import random
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from sgdrun.data.rows import Array

Order = Array | range
Shuffle = Callable[[Array, int], Array]


def python_shuffle(twister: Array, n: int) -> Array:
    """Shuffle range(n) with a `random.Random` in the state `twister`, which moves on."""
    generator = random.Random(0)
    generator.setstate((random.Random.VERSION, tuple(twister.tolist()), None))
    order = list(range(n))
    generator.shuffle(order)
    twister[:] = generator.getstate()[1]
    return np.array(order)


class Sampler:
    """Stored order. The others keep a Mersenne Twister, whose `state` lets a run be resumed."""

    defaults: ClassVar[dict[str, Any]] = {}  # the config keys that it takes
    function: ClassVar[Any] = None  # the user's own, if it is not built in
    is_stored_order = repeats_its_order = visits_each_once = True
    shuffles = False

    def __init__(self, n: int, seed: int, shuffle: Shuffle, **keys: Any) -> None:
        self.n, self.shuffle, self.keys = n, shuffle, keys
        self.start(seed)

    def start(self, seed: int) -> None:
        self.twister = np.zeros(0, np.uint32)

    def next_epoch(self) -> Order:
        return range(self.n)

    def state(self) -> Array:
        return self.twister

    def restore(self, state: Array) -> None:
        self.twister = state


class WithReplacement(Sampler):
    """The stream of `numpy.random.RandomState(seed).randint(0, n)`."""

    is_stored_order = repeats_its_order = visits_each_once = False

    def start(self, seed: int) -> None:
        self.generator = np.random.RandomState(seed)

    def next_epoch(self) -> Order:
        return self.generator.randint(0, self.n, self.n, dtype=np.int64)

    def state(self) -> Array:
        state = self.generator.get_state(legacy=False)["state"]
        return np.append(state["key"], state["pos"])

    def restore(self, state: Array) -> None:
        self.generator.set_state(("MT19937", state[:-1].astype(np.uint32), int(state[-1]), 0, 0.0))


class Reshuffle(Sampler):
    """Each epoch, a fresh `list(range(n))` shuffled by the one `random.Random(seed)`."""

    is_stored_order = repeats_its_order = False
    shuffles = True

    def start(self, seed: int) -> None:
        self.twister = np.array(random.Random(seed).getstate()[1], np.uint32)

    def next_epoch(self) -> Order:
        return self.shuffle(self.twister, self.n)


class ShuffleOnce(Reshuffle):
    """The first order of `Reshuffle`, every epoch."""

    repeats_its_order = True
    order: Array | None = None

    def next_epoch(self) -> Order:
        if self.order is None:
            self.order = self.shuffle(self.twister.copy(), self.n)
        return self.order


SAMPLERS: dict[str, type[Sampler]] = {
    "sgd": WithReplacement,
    "sgd-sequential": Sampler,
    "minibatch": WithReplacement,
    "minibatch-sequential": Sampler,
    "reshuffle": Reshuffle,
    "shuffle-once": ShuffleOnce,
}
