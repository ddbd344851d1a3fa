"""A search over a lattice of settings, coarse at first and then ever finer near the best. It trains nothing.

It walks the coarse rungs of alpha to the least training loss, which has one valley and no plateau but at its
ends. All later steps follow from that rung alone, so the result does not depend on where the walk began.
"""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

COARSE_FACTOR = 4  # between rungs, roughly
PLATEAU = 4  # rungs that a walk crosses, if they tie with the best
FILL_RUNGS = 5  # how far from the best a spare budget is spent

Point = tuple[int, ...]  # a place on each axis
Values = tuple[float, ...]
Rounds = Generator[list[Values], None, Point]  # yields the settings whose scores it needs next


class Score(NamedTuple):
    """Lower is better."""

    diverged: float  # the share of seeds
    merit: tuple[float, ...]
    loss: float


@dataclass(frozen=True)
class Axis:
    """Place k stands for origin·factor^k or, for a `memory` such as beta, for 1 less that."""

    key: str
    start: float
    low: float
    high: float
    factor: float
    origin: float = 1.0
    whole: bool = False
    memory: bool = False
    of_objective: bool = False

    def size(self, value: float) -> float:
        return 1 - value if self.memory else value

    def place(self, value: float) -> float:
        return math.log(self.size(value) / self.origin, self.factor)

    @cached_property
    def ends(self) -> tuple[int, int]:
        first, last = sorted(round(self.place(end), 6) for end in (self.low, self.high))
        return math.floor(first), math.ceil(last)

    def inside(self, place: int) -> int:
        return min(max(place, self.ends[0]), self.ends[1])

    def value(self, place: int) -> float:
        size = self.origin * self.factor**place
        if place:
            size = float(f"{size:.3g}")
        value = min(max(round(1 - size, 12) if self.memory else size, self.low), self.high)
        return round(value) if self.whole else value

    def rungs(self, stride: int) -> list[int]:
        first, last = self.ends
        return sorted(
            {self.inside(place) for place in range(first // stride * stride, last + stride, stride)}
        )


class Lattice:
    """A walk ends after `patience` worse rungs on each side of its best."""

    def __init__(
        self, axes: Sequence[Axis], factor: float, score: Callable[[Values], Score], patience: int = 2
    ) -> None:
        self.axes, self.score, self.patience = axes, score, patience
        halvings = max(0, round(math.log2(math.log(COARSE_FACTOR, factor))))
        self.strides = [2**power for power in range(halvings, -1, -1)]  # in places, the coarse one first

    def values(self, point: Point) -> Values:
        return tuple(axis.value(place) for axis, place in zip(self.axes, point, strict=True))

    def standing(self, values: Values) -> tuple[float, ...]:
        """A tie goes to the lower loss, unless objectives differ, and then to the values nearer to 1."""
        diverged, merit, loss = self.score(values)
        if any(axis.of_objective for axis in self.axes):
            loss = 0.0
        sizes = [axis.size(value) or 1 for axis, value in zip(self.axes, values, strict=True)]
        return diverged, *merit, loss, sum(abs(math.log(size)) for size in sizes), *values

    def descend(self) -> Rounds:
        """Find a setting that none of its neighbours beats."""
        coarse = self.strides[0]
        best = tuple(axis.inside(round(axis.place(axis.start))) for axis in self.axes)
        if self.axes and self.axes[0].key == "alpha":
            best = yield from self._walk(best, 0, self._rough_loss)
        for index in range(len(self.axes)):
            best = yield from self._walk(best, index, lambda score: (score.diverged, *score.merit))
        for stride in self.strides:
            if stride < coarse or len(self.axes) > 1:
                best = yield from self._climb(best, stride)
        yield [self.values(best)]
        return best

    def fill(self, best: Point) -> Iterator[list[Values]]:
        """Spend a spare budget ever further from the best, at every stride in turn."""
        reach = FILL_RUNGS * self.strides[0]
        for radius in range(2, reach + 1):
            for stride in self.strides[::-1]:
                if radius * stride <= reach:
                    around = self._neighbours(best, radius * stride)
                    yield [self.values(point) for point in around]
                    if (better := self._best_of([best, *around])) != best:
                        best = yield from self._climb(better, 1)

    @staticmethod
    def _rough_loss(score: Score) -> tuple[float, ...]:
        """Steps too small to move the loss tie, and so do not end the walk on a rounding error."""
        return score.diverged, float(f"{score.loss:.4g}")

    def _best_of(self, points: Sequence[Point]) -> Point:
        return min(points, key=lambda point: self.standing(self.values(point)))

    def _walk(self, through: Point, index: int, measure: Callable[[Score], tuple[float, ...]]) -> Rounds:
        """The best coarse rung of one axis. The stretch that is tried widens until that lies well inside it."""
        axis, places = self.axes[index], self.axes[index].rungs(self.strides[0])
        ladder = [(*through[:index], place, *through[index + 1 :]) for place in places]
        top = len(ladder) - 1
        low = start = min(range(len(places)), key=lambda rung: abs(places[rung] - through[index]))
        high = min(low + 1, top)
        while True:
            stretch = {rung: self.values(ladder[rung]) for rung in range(low, high + 1)}
            yield [stretch[rung] for rung in sorted(stretch, key=lambda rung: abs(rung - start))]
            scores = {rung: self.score(values) for rung, values in stretch.items()}
            if axis.key == "alpha" and all(score.diverged == 1 for score in scores.values()):
                if low == 0:
                    return ladder[0]
                low = max(0, low - self.patience)
                continue
            least = min(map(measure, scores.values()))
            tied = [rung for rung, score in scores.items() if measure(score) == least]
            best = min(tied, key=lambda rung: self.standing(stretch[rung]))
            wanted_low = max(0, max(tied[0], best - PLATEAU) - self.patience)
            wanted_high = min(top, min(tied[-1], best + PLATEAU) + self.patience)
            if low <= wanted_low and high >= wanted_high:
                return ladder[best]
            if best == high < top:
                high = wanted_high
            elif best == low > 0:
                low = wanted_low
            else:
                low, high = min(low, wanted_low), max(high, wanted_high)

    def _neighbours(self, point: Point, stride: int) -> list[Point]:
        """Along each axis, and along each together with the first: alpha's best value moves with most keys."""
        count = len(self.axes)
        moves = [{index: step} for index in range(count) for step in (stride, -stride)]
        for index in range(1, count):
            moves += [{0: first, index: step} for first in (stride, -stride) for step in (stride, -stride)]
        return [
            tuple(axis.inside(point[index] + move.get(index, 0)) for index, axis in enumerate(self.axes))
            for move in moves
        ]

    def _climb(self, best: Point, stride: int) -> Rounds:
        while True:
            around = [best, *self._neighbours(best, stride)]
            yield [self.values(point) for point in around]
            if (better := self._best_of(around)) == best:
                return best
            best = better
