"""Rows from blocks of features, in the layout that `as_rows` would give to all of them at once."""

import functools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager

import numpy as np

from sgdrun.data.room import Shelf, allocate, picked, spans
from sgdrun.data.rows import (
    Array,
    Items,
    Rows,
    SparseRows,
    Split,
    bundled,
    is_better_dense,
    is_better_sparse,
    value_count,
)
from sgdrun.progress import Show, progress_bar
from sgdrun.threads import helper_threads

BLOCK_VALUES = 1 << 20
LONG_ABOVE = 50_000_000  # bytes to read, or values to write


def bar_if_long(title: str, work: int) -> AbstractContextManager[Show]:
    return progress_bar(title, work if work > LONG_ABOVE else 0)


def from_dense(blocks: Iterable[Array], count: int, sample: Array, dtype: str) -> Rows:
    """`sample` has the features of every `sample_step`-th row."""
    width = sample.shape[1]
    blocks = _shown(blocks, count, width)
    if is_better_sparse(sample):
        return bundled(_kept(map(Items.of, blocks)), width, dtype, empty=allocate)
    return _stacked(blocks, count, width, dtype)


def from_items(blocks: Iterable[Items], count: int, width: int, dtype: str) -> Rows:
    """From sparse blocks that are costly to make."""
    pieces = _kept(blocks)
    return from_pieces(pieces, sum(len(piece().values) for piece in pieces), count, width, dtype)


def from_pieces(
    pieces: Sequence[Callable[[], Items]], items: int, count: int, width: int, dtype: str
) -> Rows:
    """From sparse blocks that are cheaper to make again than to keep."""
    if is_better_dense(items, count, width):
        return _stacked(_shown((piece().dense(width) for piece in pieces), count, width), count, width, dtype)
    with bar_if_long("Packing", items) as show:

        def shown(piece: Callable[[], Items]) -> Items:
            made = piece()
            show(object(), len(made.values) / 2)  # `bundled` asks twice
            return made

        return bundled([functools.partial(shown, piece) for piece in pieces], width, dtype, empty=allocate)


def _kept(blocks: Iterable[Items]) -> list[Callable[[], Items]]:
    shelf = Shelf()
    return [functools.partial(Items, *map(shelf.keep, items)) for items in blocks]


def _shown(blocks: Iterable[Array], count: int, width: int) -> Iterator[Array]:
    with bar_if_long("Encoding", count * width) as show:
        done = 0
        for block in blocks:
            yield block
            done += block.size
            show(0, done)


def _stacked(blocks: Iterable[Array], count: int, width: int, dtype: str) -> Array:
    """Another thread copies each block, and so waits for the fresh memory, while the next is made."""
    dense, done, copying = allocate((count, width), dtype), 0, deque[Future[None]]()

    def copy(block: Array, start: int) -> None:
        with np.errstate(over="ignore"):
            dense[start : start + len(block)] = block

    for block in blocks:
        if done:
            copying.append(helper_threads().submit(copy, block, done))
        else:  # a small table needs no thread
            copy(block, done)
        done += len(block)
        if len(copying) > 2:
            copying.popleft().result()
    for future in copying:
        future.result()
    return dense


def shuffled(split: Split, seed: int) -> Split:
    """In the order `RandomState(seed).permutation(n)`."""
    X, order = split.X, allocate(len(split), np.intp)
    for span in spans(len(order)):
        order[span] = np.arange(span.start, span.stop)
    np.random.RandomState(seed).shuffle(order)
    blocks = spans(len(order), BLOCK_VALUES * len(order) // (value_count(X) + 1))
    moved: Rows
    if isinstance(X, SparseRows):
        starts, bundles = allocate(len(X.starts), X.starts.dtype), allocate(len(X.bundles), X.bundles.dtype)
        for span in blocks:
            block, first = X.take(order[span]), starts[span.start]
            starts[span.start : span.stop + 1] = first + block.starts
            bundles[first : starts[span.stop]] = block.bundles
        moved = SparseRows(starts, bundles, X.levels, X.width)
    else:
        moved = _stacked((X[order[span]] for span in blocks), len(X), X.shape[1], X.dtype.name)
    return Split(
        moved, picked(split.y, order), None if split.weights is None else picked(split.weights, order)
    )
