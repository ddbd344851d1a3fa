"""The two products that take the time, for each way of laying out examples and weights.

`*_scores` computes Z = X·Wᵀ and `*_add` does W += factor·Rᵀ·X, where X is the visits from first to last.
Z and R are `sheet`, with a row of `width` numbers for each of these examples.

| layout | examples | weights            | a register runs along | a tile's rows are   |
| ------ | -------- | ------------------ | --------------------- | ------------------- |
| sparse | bundles  | features × outputs | outputs               | one example's items |
| wide   | dense    | features × outputs | outputs               | examples            |
| long   | dense    | outputs × features | features              | examples            |

A tile that reaches past the last example repeats that one. In R, such rows must be 0.

The sparse products load, multiply and store one register for each non-zero, and that is their limit. On MNIST,
adjacent pixels in one register, dense bytes, other packings of an item and prefetching further ahead are no faster.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload

from sgdrun.data.rows import LINE_BYTES, Array
from sgdrun.engines.compiled.arguments import PACE_UNIT, Examples, Visits
from sgdrun.engines.compiled.kernels.bundles import bundle_bytes, bundle_size, items
from sgdrun.engines.compiled.kernels.compiler import INLINE, inline
from sgdrun.engines.compiled.kernels.tiles import (
    add_rows,
    column_numbers,
    load,
    load_first,
    pick,
    prefetch,
    prefetch_byte,
    row_numbers,
    shape,
    store,
    sum_lanes,
)

AHEAD = 16  # how many sparse examples are on their way from memory
UNCACHED_BYTES = 2_000_000  # of weights: past the second-level cache, they must be asked for too
CHUNK_BYTES = 24_000  # of weights that stay in the first-level cache while all of a batch passes


class Batch(NamedTuple):
    visits: Visits
    first: int
    last: int
    sheet: Array
    width: int
    tile: Any  # zeros
    threshold: Any  # by which the scores' weights are shrunk as they are read, or None


def shrunk(weights: Any, threshold: Any) -> Any:
    """Soft thresholding. Defined for kernels only, below."""


@overload(shrunk, jit_options=INLINE, strict=False)
def _shrunk(weights: Any, threshold: Any) -> Any:
    if isinstance(threshold, types.NoneType):
        return lambda weights, threshold: weights
    return lambda weights, threshold: weights - np.minimum(np.maximum(weights, -threshold), threshold)


@inline
def _keep(batch: Batch, at: Any, scores: Any, adds: bool) -> None:
    """Put scores on the sheet, or add them to what it holds."""
    store(batch.sheet, at, scores + load(batch.sheet, at, scores) if adds else scores)


@inline
def _span(visits: Visits, position: int) -> tuple[Any, Any]:
    """Where a sparse example's bundles start and stop. An unsigned index spares Numba's test for negative ones."""
    at = np.uint64(min(position, len(visits.starts) - 1))
    return np.int64(visits.starts[at]), np.int64(visits.stops[at])


@inline
def _ask_for_weights(examples: Examples, batch: Batch, position: int, weights: Array) -> None:
    start, stop = _span(batch.visits, position)
    for bundle in range(start, stop):
        for item in range(0, bundle_size(examples.bundles), shape(batch.tile)[0]):
            columns, _ = items(examples.bundles, examples.values, bundle, item, batch.tile)
            for k in range(0, batch.width, LINE_BYTES // weights.itemsize):
                prefetch(weights, columns * batch.width + k)


@inline
def sparse_scores(examples: Examples, batch: Batch, weights: Array, adds: bool) -> None:
    visits, first, last, _, width, tile, threshold = batch
    bundles, levels = examples.bundles, examples.values
    rows, registers, lanes = shape(tile)
    across, size = column_numbers(tile) * lanes, bundle_bytes(bundles)
    for position in range(first, last):
        if weights.nbytes > UNCACHED_BYTES:
            _ask_for_weights(examples, batch, position + 1, weights)
        coming, end = _span(visits, position + AHEAD)
        coming, end = coming * size, end * size - 1
        prefetch_byte(bundles, end)
        start, stop = _span(visits, position)
        for panel in range(0, width, registers * lanes):
            sums = tile  # several, so that no addition waits for the one before
            for bundle in range(start, stop):
                for _ in range(0, 3 * size // 2, LINE_BYTES):  # more than is read: that example may be longer
                    prefetch_byte(bundles, min(coming, end))
                    coming += LINE_BYTES
                for item in range(0, bundle_size(bundles), rows):
                    columns, x = items(bundles, levels, bundle, item, tile)
                    sums += x * shrunk(load(weights, columns * width + panel + across, tile), threshold)
            _keep(batch, (position - first) * width + panel + across, add_rows(-0.0, sums), adds)


@inline
def sparse_add(examples: Examples, batch: Batch, weights: Array, factor: float) -> None:
    """A tile's rows are stored in order, so an item in column 0 overwrites what the padding before it stored."""
    visits, first, last, sheet, width, tile, _ = batch
    bundles, levels = examples.bundles, examples.values
    rows, registers, lanes = shape(tile)
    across = column_numbers(tile) * lanes
    for position in range(first, last):
        start, stop = _span(visits, position)
        for panel in range(0, width, registers * lanes):
            residual = factor * load(sheet, (position - first) * width + panel + across, tile)
            for bundle in range(start, stop):
                for item in range(0, bundle_size(bundles), rows):
                    columns, x = items(bundles, levels, bundle, item, tile)
                    at = columns * width + panel + across
                    store(weights, at, load(weights, at, tile) + x * residual)


@inline
def _row_starts(examples: Examples, batch: Batch, position: int, limit: int) -> Any:
    return (
        pick(batch.visits.starts, np.minimum(position + row_numbers(batch.tile), limit - 1))
        * examples.features
    )


@inline
def _coming_starts(examples: Examples, batch: Batch, position: int) -> Any:
    return _row_starts(examples, batch, position + examples.ahead, len(batch.visits.starts))


@inline
def _add_to(weights: Array, at: Any, products: Any) -> None:
    store(weights, at, add_rows(load(weights, at, products), products))


@inline
def _chunk(examples: Examples, batch: Batch) -> int:
    """How many features to take at a time."""
    if batch.last - batch.first <= shape(batch.tile)[0]:
        return examples.features
    return max(CHUNK_BYTES // (batch.width * examples.values.itemsize), 16)


@inline
def wide_scores(examples: Examples, batch: Batch, weights: Array, adds: bool) -> None:
    _, first, last, _, width, tile, threshold = batch
    rows, registers, lanes = shape(tile)
    down, across, chunk = row_numbers(tile), column_numbers(tile) * lanes, _chunk(examples, batch)
    for low in range(0, examples.features, chunk):
        high = min(low + chunk, examples.features)
        for position in range(first, last, rows):
            starts = _row_starts(examples, batch, position, last)
            if high < examples.features:
                coming = starts + high
            else:
                coming = _coming_starts(examples, batch, position if low == 0 else position + last - first)
            for feature in range(
                0,
                min(chunk, examples.features) + LINE_BYTES // weights.itemsize - 1,
                LINE_BYTES // weights.itemsize,
            ):
                prefetch(examples.values, coming + feature)
            for panel in range(0, width, registers * lanes):
                sums = tile
                for feature in range(low, high):
                    w = shrunk(load(weights, feature * width + panel + across, tile), threshold)
                    sums += pick(examples.values, starts + feature) * w
                _keep(batch, (position - first + down) * width + panel + across, sums, adds or low > 0)


@inline
def wide_add(examples: Examples, batch: Batch, weights: Array, factor: float) -> None:
    _, first, last, sheet, width, tile, _ = batch
    rows, registers, lanes = shape(tile)
    down, across, chunk = row_numbers(tile), column_numbers(tile) * lanes, _chunk(examples, batch)
    for low in range(0, examples.features, chunk):
        for position in range(first, last, rows):
            starts = _row_starts(examples, batch, position, last)
            for panel in range(0, width, registers * lanes):
                residuals = factor * load(sheet, (position - first + down) * width + panel + across, tile)
                for feature in range(low, min(low + chunk, examples.features)):
                    x = pick(examples.values, starts + feature)
                    _add_to(weights, feature * width + panel + across, x * residuals)


@inline
def long_scores(examples: Examples, batch: Batch, weights: Array, adds: bool) -> None:
    """It fetches the second half of each coming example, and `long_add` the first, so memory is never idle."""
    _, first, last, _, width, tile, threshold = batch
    rows, registers, lanes = shape(tile)
    down, across, values = row_numbers(tile), column_numbers(tile), examples.values
    tail = (examples.features - 1) // lanes * lanes  # where the last register starts, which may be part empty
    for position in range(first, last, rows):
        starts = _row_starts(examples, batch, position, last)
        coming, fetched = _coming_starts(examples, batch, position), tail // 2 * PACE_UNIT
        prefetch(values, coming + tail)
        prefetch(values, coming + (examples.features - 1))
        for output in range(0, examples.outputs, registers):
            at = (output + across) * (tail + lanes)
            x = load_first(values, starts + tail, tile, examples.features - tail)
            sums = x * shrunk(load(weights, at + tail, tile), threshold)
            for feature in range(0, tail, lanes):
                prefetch(values, coming + fetched // PACE_UNIT)
                fetched += examples.pace
                w = shrunk(load(weights, at + feature, tile), threshold)
                sums += load(values, starts + feature, tile) * w
            _keep(batch, (position - first + down) * width + output + across, sum_lanes(sums), adds)


@inline
def long_add(examples: Examples, batch: Batch, weights: Array, factor: float) -> None:
    _, first, last, sheet, width, tile, _ = batch
    rows, registers, lanes = shape(tile)
    down, across, values = row_numbers(tile), column_numbers(tile), examples.values
    tail = (examples.features - 1) // lanes * lanes
    for position in range(first, last, rows):
        starts = _row_starts(examples, batch, position, last)
        coming, fetched = _coming_starts(examples, batch, position + last - first), 0
        for output in range(0, examples.outputs, registers):
            at = (output + across) * (tail + lanes)
            residuals = factor * pick(sheet, (position - first + down) * width + output + across)
            x = load_first(values, starts + tail, tile, examples.features - tail)
            _add_to(weights, at + tail, x * residuals)
            for feature in range(0, tail, lanes):
                prefetch(values, coming + fetched // PACE_UNIT)
                fetched += examples.pace
                _add_to(weights, at + feature, load(values, starts + feature, tile) * residuals)


LAYOUTS = {
    "sparse": (sparse_scores, sparse_add),
    "wide": (wide_scores, wide_add),
    "long": (long_scores, long_add),
}
