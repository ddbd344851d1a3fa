"""A progress bar, in a notebook or on standard error where that is a terminal."""

import html
import sys
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

REDRAW_SECONDS = 0.2

Show = Callable[[Hashable, float], None]
Advance = Callable[[float], None]

_outer: ContextVar[Show | None] = ContextVar("outer", default=None)


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


@contextmanager
def _notebook_bar(title: str, total: float) -> Iterator[Advance]:
    """Plain HTML, which needs no widgets. It appears once the work has taken a moment, and goes at the end."""
    display = sys.modules["IPython.display"]
    handle: Any = display.DisplayHandle()
    drawn_at, is_shown = time.monotonic(), False

    def advance(done: float) -> None:
        nonlocal drawn_at, is_shown
        if time.monotonic() - drawn_at >= REDRAW_SECONDS:
            bar = f'{html.escape(title)} <progress value="{done / total:.3f}"></progress> {done / total:.0%}'
            forms = {"text/html": bar, "text/plain": f"{title} {done / total:.0%}"}
            (handle.update if is_shown else handle.display)(forms, raw=True)
            drawn_at, is_shown = time.monotonic(), True

    try:
        yield advance
    finally:
        if is_shown:
            handle.update({"text/html": "", "text/plain": ""}, raw=True)


@contextmanager
def _terminal_bar(title: str, total: float) -> Iterator[Advance]:
    from tqdm import tqdm

    tqdm.set_lock(threading.RLock())  # the default is a semaphore of the system's, which a kill would leak
    layout = "{desc} {percentage:3.0f}% |{bar}| {elapsed}, {remaining} left"
    with tqdm(desc=title, total=total, leave=False, bar_format=layout, dynamic_ncols=True, miniters=0) as bar:

        def advance(done: float) -> None:
            bar.update(done - bar.n)

        yield advance


@contextmanager
def progress_bar(title: str, total: float) -> Iterator[Show]:
    """Yield a function that takes a piece of work and how much of it is done. Any thread may call it.

    Within another bar, the pieces count towards that one.
    """
    outer = _outer.get()
    if outer or not total or not (_in_notebook() or sys.stderr.isatty()):
        yield outer or (lambda piece, done: None)
        return
    lock, all_done = threading.Lock(), 0.0
    shown: dict[Hashable, float] = {}
    with (_notebook_bar if _in_notebook() else _terminal_bar)(title, total) as advance:

        def show(piece: Hashable, done: float) -> None:
            nonlocal all_done
            with lock:
                all_done += done - shown.get(piece, 0)
                shown[piece] = done
                advance(min(all_done, total))

        token = _outer.set(show)
        try:
            yield show
        finally:
            _outer.reset(token)
