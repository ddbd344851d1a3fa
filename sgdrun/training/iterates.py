"""Which iterate a run reports: the last, the running mean, or one drawn at random."""

import math
import random

import numpy as np

from sgdrun.data.rows import Array
from sgdrun.engines.engine import Engine
from sgdrun.methods.problem import Problem


class LastIterate:
    def __init__(self, problem: Problem, engine: Engine) -> None:
        self.engine = engine
        self.kept = np.zeros(0)  # all that must be saved to resume
        self.stops: list[int] = []  # the updates after which training must pause for `observe`

    def observe(self, done: int, stretch_total: Array | None) -> None:
        pass

    def current(self, done: int) -> Array:
        return self.engine.parameters()


class AverageIterate(LastIterate):
    """The mean of the iterates after updates average_from + 1 to now; until then, the last iterate."""

    def __init__(self, problem: Problem, engine: Engine) -> None:
        super().__init__(problem, engine)
        self.dtype = problem.config.dtype
        self.start = problem.config.average_from or 0
        self.kept = np.zeros(problem.parameter_shape)
        self.stops = [self.start]

    def observe(self, done: int, stretch_total: Array | None) -> None:
        if done > self.start and stretch_total is not None:
            self.kept += stretch_total

    def current(self, done: int) -> Array:
        if done <= self.start:
            return super().current(done)
        return (self.kept / (done - self.start)).astype(self.dtype)


class RandomIterate(LastIterate):
    """Uniform over the iterates after updates 1 to now, by reservoir sampling on a stream of its own."""

    def __init__(self, problem: Problem, engine: Engine) -> None:
        super().__init__(problem, engine)
        self.kept = engine.parameters()
        generator = random.Random(f"iterate {problem.config.seed}")
        update = 1
        while update <= problem.total_updates:
            self.stops.append(update)
            # The iterate kept at update s survives to update t with probability s/t.
            update = math.floor(update / (1 - generator.random())) + 1

    def observe(self, done: int, stretch_total: Array | None) -> None:
        if done in self.stops:
            self.kept = self.engine.parameters()

    def current(self, done: int) -> Array:
        return self.kept.copy()


ITERATES = {"last": LastIterate, "average": AverageIterate, "random": RandomIterate}
