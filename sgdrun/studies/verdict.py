"""What paired outcomes on a few seeds allow one to say. Lower is better, and infinity is a failure."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

CONFIDENCE = 0.95


class Interval(NamedTuple):
    mean: float
    margin: float

    @classmethod
    def of(cls, values: Sequence[float]) -> "Interval":
        """Student's t interval for the mean."""
        from scipy.special import stdtrit

        if len(values) < 2:
            return cls(values[0] if values else math.nan, math.nan)
        quantile = float(stdtrit(len(values) - 1, (1 + CONFIDENCE) / 2))
        return cls(statistics.mean(values), quantile * statistics.stdev(values) / math.sqrt(len(values)))


def paired_difference(own: Sequence[float], other: Sequence[float]) -> Interval:
    """Unknown if any run failed: the seeds that are left would flatter the side that failed."""
    differences = [a - b for a, b in zip(own, other, strict=True)]
    return Interval.of(differences if all(map(math.isfinite, differences)) else [])


def _fails_more(own: int, other: int, seeds: int) -> bool:
    """Whether failing `own` times is clearly more than `other`: always against never, or by Fisher's exact test."""
    if (own, other) == (seeds, 0):
        return True
    total = own + other
    ways = sum(math.comb(seeds, count) * math.comb(seeds, total - count) for count in range(own, total + 1))
    return ways / math.comb(2 * seeds, total) < (1 - CONFIDENCE) / 2


def is_clearly_worse(own: Sequence[float], other: Sequence[float], resolution: float = 0.0) -> bool:
    """`resolution` is the difference that measuring alone can make."""
    if _fails_more(own.count(math.inf), other.count(math.inf), len(own)):
        return True
    # A failure is at least as bad as the worst success of its own side.
    worst = max((value for value in own if value < math.inf), default=math.inf)
    mean, margin = paired_difference([min(value, worst) for value in own], other)
    return mean > margin and mean > resolution
