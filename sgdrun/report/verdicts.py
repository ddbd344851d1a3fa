"""Whether one measurement is below another, and the words for it."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from sgdrun.store.replicates import Replicates
from sgdrun.studies.bench import Timing
from sgdrun.text import number


@dataclass(frozen=True)
class Difference:
    """Of two means. It is clear if it exceeds the two standard deviations, added in quadrature."""

    first: Sequence[float]
    second: Sequence[float]

    @property
    def size(self) -> float:
        return statistics.mean(self.first) - statistics.mean(self.second)

    @property
    def spread(self) -> float:
        return math.hypot(
            *(statistics.stdev(values) for values in (self.first, self.second) if len(values) > 1)
        )

    @property
    def verdict(self) -> str:
        if not self.size:
            return "same"
        return "unclear" if abs(self.size) <= self.spread else "lower" if self.size < 0 else "higher"


def difference(
    setting: Replicates, baseline: Replicates, metric: str, epoch: float | None = None
) -> Difference:
    """The setting at `epoch`, or at its end, against the baseline at its end."""
    return Difference(setting.values(metric, epoch), baseline.values(metric))


def amount(value: float, is_share: bool) -> str:
    if not is_share:
        return number(abs(value), 3)
    points = 100 * abs(value)
    return f"{points:.2f} points" if points >= 0.005 else f"{points:.1g} points"


def relation(found: Difference, is_share: bool) -> str:
    """Such as '0.52 points lower'."""
    size, spread = amount(found.size, is_share), amount(found.spread, is_share)
    if found.verdict == "same":
        return "no difference"
    if found.verdict == "unclear":
        return f"a difference of {size}, which is within the spread over seeds ({spread})"
    return f"{size} {found.verdict}" + (
        f", more than the spread over seeds ({spread})" if found.spread else ""
    )


def time_verdict(first: Timing, second: Timing) -> str:
    """Timings are taken in turns, so they are compared round by round: a slow spell cancels out."""
    ratios = [math.log(a / b) for a, b in zip(first.seconds, second.seconds, strict=True)]
    verdict = Difference(ratios, [0.0]).verdict
    return verdict if verdict == Difference([first.mean], [second.mean]).verdict != "same" else "unclear"


def speed(first: Timing, second: Timing) -> str:
    """Such as '3.1 times as fast as'."""
    ratio = second.mean / first.mean
    words = {
        "lower": f"{number(ratio, 3)} times as fast as",
        "higher": f"{number(1 / ratio, 3)} times as slow as",
    }
    return words.get(time_verdict(first, second), "within the timings' spread of")
