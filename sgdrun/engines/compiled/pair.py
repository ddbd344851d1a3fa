"""Running the two halves of each batch on two threads, for as long as that pays.

One thread that does both halves computes the very same numbers, so the choice may follow the machine's load.
"""

import time
from collections.abc import Callable
from concurrent.futures import Future

import numpy as np

from sgdrun.data.rows import Array
from sgdrun.engines.compiled.arguments import SIGNAL_GAP
from sgdrun.threads import helper_threads

LONGEST_REST = 64
GONE = 2**62  # past every turn: whatever happens to one thread, the other must not wait for ever

Work = Callable[[int, int, Array], None]  # takes (thread, threads, signals)


class Pair:
    def __init__(self) -> None:
        self.rest = self.resting = 0  # in calls on one thread
        self.last: tuple[float, float, Future[float]] | None = None

    def run(self, work: Work) -> None:
        self._judge_last_call()
        signals = np.zeros(2 * SIGNAL_GAP, np.int64)
        if self.resting:
            self.resting -= 1
            return work(0, 1, signals)

        def timed(thread: int) -> float:
            began = time.thread_time()
            try:
                work(thread, 2, signals)
            finally:
                signals[thread * SIGNAL_GAP] = GONE
            return time.thread_time() - began

        began = time.perf_counter()
        try:
            helper = helper_threads().submit(timed, 1)
            own = timed(0)
        finally:
            signals[0] = GONE
        self.last = time.perf_counter() - began, own, helper
        if signals[SIGNAL_GAP] == GONE:
            helper.result()  # raises if it failed
        return None

    def _judge_last_call(self) -> None:
        """A thread that was off its core for long kept the other spinning: then go on alone for a while."""
        if self.last:
            (wall, own, helper), self.last = self.last, None
            starved = min(own, helper.result() if helper.done() else own) < 0.6 * wall
            self.rest = min(2 * self.rest + 1, LONGEST_REST) if starved else self.rest // 2
            self.resting = self.rest if starved else 0
