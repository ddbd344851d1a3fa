"""Timing pieces of work, and telling when something else on the machine disturbed them."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from sgdrun.progress import Show

REPEATS = 5
MOST_TURNS = 10
AGREEMENT = 1.25  # the slowest of a sound timing's samples, over the fastest
JITTER_SECONDS = 0.001
LEAST_CPU_SHARE = 0.9  # of the wall clock; with less, the process had to wait for a core
CPU_TICK_SECONDS = 0.02  # some systems count CPU time no finer


def _agree(seconds: Sequence[float]) -> bool:
    return max(seconds) <= AGREEMENT * min(seconds) + JITTER_SECONDS


class Timing(msgspec.Struct, frozen=True):
    name: str  # a config's name, or what was varied
    engine: str
    algorithm: str
    batch_size: int
    examples: int
    seconds: list[float]
    waited: bool = False  # whether a sample had to wait for a core
    epochs_timed: int | None = None  # where only these were timed, and `seconds` is scaled up to all

    @property
    def mean(self) -> float:
        return statistics.mean(self.seconds)

    @property
    def spread(self) -> float:
        return statistics.stdev(self.seconds)

    @property
    def per_example(self) -> float:
        """In microseconds, by the median."""
        return 1e6 * statistics.median(self.seconds) / max(self.examples, 1)

    @property
    def reliable(self) -> bool:
        return not self.waited and _agree(self.seconds)

    def marked(self, text: str) -> str:
        return text if self.reliable else f"{text} †"


@dataclass(frozen=True)
class Trial:
    """A timing that is still to be taken."""

    blank: Timing  # without its seconds
    source: str  # names the work's data and settings
    work: Callable[[], float]  # returns the seconds that count
    estimate: float  # of those seconds, for the progress bar


class Sample(NamedTuple):
    waited: bool
    seconds: float


def take_sample(trial: Trial) -> Sample:
    wall, cpu = time.perf_counter(), time.process_time()
    seconds = trial.work()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    return Sample(cpu + CPU_TICK_SECONDS < LEAST_CPU_SHARE * wall, seconds)


def _timing_of(trial: Trial, samples: list[Sample]) -> Timing:
    """From the fastest samples that did not wait, since a disturbance only ever slows one down."""
    waits, seconds = zip(*sorted(samples)[:REPEATS], strict=True)
    return msgspec.structs.replace(trial.blank, seconds=list(seconds), waited=any(waits))


def measure(trials: Sequence[Trial], show: Show) -> list[Timing]:
    """The trials take turns, so that a slow spell hits all alike. While any is disturbed, all go on."""
    for trial in trials:
        trial.work()  # the warm-up
    samples: list[list[Sample]] = [[] for _ in trials]
    for turn in range(1, MOST_TURNS + 1):
        for trial, taken in zip(trials, samples, strict=True):
            taken.append(take_sample(trial))
            show(id(trial), min(turn, REPEATS) * trial.estimate)
        timings = list(map(_timing_of, trials, samples))
        if turn >= REPEATS and all(timing.reliable for timing in timings):
            break
    return timings
