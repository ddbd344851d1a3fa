"""Threads that never change a result.

Work is cut into pieces whose bounds do not depend on the number of threads, and results are combined in
order. BLAS cuts its sums by its thread count, so it is held to one thread.
"""

import functools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Piece = TypeVar("Piece")
Result = TypeVar("Result")


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def helper_threads() -> ThreadPoolExecutor:
    return _pool_of(os.getpid())


@functools.cache
def _pool_of(process_id: int) -> ThreadPoolExecutor:
    """One pool per process: a forked child inherits the object but not its threads."""
    return ThreadPoolExecutor(available_cores(), thread_name_prefix="sgdrun")


def map_in_order(function: Callable[[Piece], Result], pieces: Sequence[Piece], threads: int) -> list[Result]:
    """Map on this thread and up to `threads` − 1 others. After an exception no new piece is begun."""
    if threads == 1 or len(pieces) == 1:
        return [function(piece) for piece in pieces]
    results: list[Any] = [None] * len(pieces)
    waiting = iter(range(len(pieces)))

    def work() -> None:
        with serial_blas:
            for number in waiting:
                results[number] = function(pieces[number])

    helping = [helper_threads().submit(work) for _ in range(min(threads, len(pieces)) - 1)]
    try:
        work()
    finally:
        list(waiting)
        for helper in helping:
            if not helper.cancel():
                helper.result()
    return results


class _SerialBlas:
    """Holds BLAS to one thread while any thread is inside. Entering again costs next to nothing.

    Some builds of BLAS have a limit for each thread, so every thread sets its own. Others have one for the
    process, which only the last thread to leave may lift. There threadpoolctl ignores all threads but the
    first, until that one leaves a `with` block: so each limit must end in `__exit__`.
    """

    def __init__(self) -> None:
        self.lock, self.own = threading.Lock(), threading.local()
        self.threads_inside = 0

    @functools.cached_property
    def libraries(self) -> Any:
        return ThreadpoolController().select(user_api="blas")

    def __enter__(self) -> None:
        depth = getattr(self.own, "depth", 0)
        if not depth:
            with self.lock:
                if not self.threads_inside:
                    self.shared_limit = self.libraries.limit(limits=1)
                self.own.limit = self.libraries.limit(limits=1).__enter__()
                self.threads_inside += 1
        self.own.depth = depth + 1

    def __exit__(self, *exception: object) -> None:
        self.own.depth -= 1
        if not self.own.depth:
            with self.lock:
                self.own.limit.__exit__(None, None, None)
                self.threads_inside -= 1
                if not self.threads_inside:
                    self.shared_limit.__enter__().__exit__(None, None, None)


serial_blas = _SerialBlas()
