"""A progress bar on standard error, where that is a terminal."""

import sys
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager

Show = Callable[[Hashable, float], None]


@contextmanager
def progress_bar(title: str, total: float) -> Iterator[Show]:
    """Yield a function that takes a piece of work and how much of it is done. Any thread may call it."""
    if not sys.stderr.isatty() or not total:
        yield lambda piece, done: None
        return
    from tqdm import tqdm

    lock = threading.RLock()
    tqdm.set_lock(lock)  # the default is a semaphore of the system's, which a kill would leak
    layout = "{desc} {percentage:3.0f}% |{bar}| {elapsed}, {remaining} left"
    with tqdm(desc=title, total=total, leave=False, bar_format=layout, dynamic_ncols=True, miniters=0) as bar:
        shown: dict[Hashable, float] = {}

        def show(piece: Hashable, done: float) -> None:
            with lock:
                bar.update(min(done - shown.get(piece, 0), total - bar.n))
                shown[piece] = done

        yield show
