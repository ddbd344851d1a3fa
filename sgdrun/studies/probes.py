"""Small experiments in plain NumPy, each of which isolates one reason why an update takes the time it does."""

import functools
import time
from collections.abc import Callable
from functools import cached_property

import numpy as np

from sgdrun.data.rows import LINE_BYTES, Array, SparseRows
from sgdrun.runner.job import Job
from sgdrun.studies.stopwatch import Timing, Trial
from sgdrun.threads import serial_blas

MOST_VALUES = 50_000_000  # of the data, which is held twice: as rows and as columns
MOST_UPDATES = 2000
FEWEST_READS = 1_000_000  # small data is read several times over
HOT_EXAMPLES, PRODUCT_ROUNDS = 120, 200  # few enough to stay in the cache
LAYOUTS, ORDERS = ("rows", "columns"), ("stored order", "random order")
OVERHEAD, PRODUCT = "update on one feature", "product"
READS = ("consecutive values", "one value per line, in order", "one value per line, at random")


def layout_name(layout: str, order: str) -> str:
    return f"examples as {layout}, {order}"


class Probes:
    """On a job's training examples, which are copied only once a probe is run."""

    def __init__(self, job: Job) -> None:
        self.job, self.problem = job, job.problem
        self.n = max(1, min(len(self.problem.examples), MOST_VALUES // self.problem.features))
        self.dtype = np.dtype(job.config.dtype)
        self.per_line = LINE_BYTES // self.dtype.itemsize
        self.lines = -(-self.n * self.problem.features // self.per_line)

    @cached_property
    def rows(self) -> Array:
        X = self.problem.examples.X
        if isinstance(X, SparseRows):
            return X.take(np.arange(self.n)).to_scipy().toarray()
        return np.asarray(X[: self.n])

    @cached_property
    def columns(self) -> Array:
        return np.ascontiguousarray(self.rows.T)

    def trials(self) -> list[Trial]:
        trials, sizes = [], sorted({1, min(self.problem.batch_size, self.n)})

        def add(name: str, B: int, count: int, work: Callable[..., float], *arguments: object) -> None:
            blank = Timing(name, "numpy", "", B, count, [])
            trials.append(Trial(blank, self.job.id, functools.partial(work, *arguments), estimate=0.05))

        for B in sizes:
            updates, stacked = min(MOST_UPDATES, self.n // B), max(1, min(HOT_EXAMPLES, self.n) // B)
            add(OVERHEAD, B, updates * B, self._time_updates, "one feature", ORDERS[0], B, updates)
            add(PRODUCT, B, PRODUCT_ROUNDS * stacked * B, self._time_products, B, stacked)
            for layout in LAYOUTS:
                for order in ORDERS:
                    add(
                        layout_name(layout, order),
                        B,
                        updates * B,
                        self._time_updates,
                        layout,
                        order,
                        B,
                        updates,
                    )
        for name in READS:
            add(name, 1, max(self.lines, FEWEST_READS), self._time_reads, name)
        return trials

    def _time_updates(self, layout: str, order: str, B: int, updates: int) -> float:
        """A student's loop. `Xs` always has examples as columns; only its order in memory differs."""
        Xs = self.rows.T if layout == "rows" else self.columns if layout == "columns" else self.columns[:1]
        drawn = (
            np.arange(updates * B)
            if order == ORDERS[0]
            else np.random.RandomState(0).randint(0, self.n, updates * B)
        )
        W = np.zeros((self.problem.outputs, len(Xs)), self.dtype)
        y, residual, gamma = (
            self.problem.examples.y[:, None],
            self.problem.loss.residual,
            self.problem.penalty.gamma,
        )
        alpha = 1e-6  # its size costs no time, and a small one cannot diverge
        with serial_blas, np.errstate(all="ignore"):
            began = time.perf_counter()
            for ii in drawn.reshape(updates, B):
                X = Xs[:, ii].T
                W = W - alpha * (residual(X @ W.T, y[ii]).T @ X / B + gamma * W)
            return time.perf_counter() - began

    def _time_products(self, B: int, stacked: int) -> float:
        """W times B examples. One call makes a whole stack of products, so the interpreter has no part."""
        batches = self.rows[: stacked * B].reshape(stacked, B, -1)
        W = np.ones((self.problem.outputs, self.problem.features), self.dtype)
        with serial_blas, np.errstate(all="ignore"):
            began = time.perf_counter()
            for _ in range(PRODUCT_ROUNDS):
                batches @ W.T
            return time.perf_counter() - began

    def _time_reads(self, name: str) -> float:
        """As many values each time; only where they lie differs."""
        places = np.arange(self.lines) * (1 if name == READS[0] else self.per_line)
        if name == READS[2]:
            np.random.default_rng(0).shuffle(places)
        places = np.resize(places, max(self.lines, FEWEST_READS))
        values, found = self.rows.ravel(), np.ones(len(places), self.dtype)
        began = time.perf_counter()
        values.take(places, out=found, mode="wrap")
        return time.perf_counter() - began
