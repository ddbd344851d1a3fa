"""The two products that take the time, for each way of laying out examples and weights.

`*_scores` computes Z = X·Wᵀ and `*_add` does W += factor·Rᵀ·X, where X is the examples `order[first:last]`.
Z and R are `sheet`, with a row of `width` numbers for each of these examples.

| layout | examples | weights            | a register runs along | a tile's rows are   |
| ------ | -------- | ------------------ | --------------------- | ------------------- |
| sparse | CSR      | features × outputs | outputs               | one example's items |
| wide   | dense    | features × outputs | outputs               | examples            |
| long   | dense    | outputs × features | features              | examples            |

A tile that reaches past the last example or item repeats that one. In R, such rows must be 0.
"""

from typing import Any, NamedTuple

import numpy as np

from sgdrun.data.rows import LINE_BYTES, Array
from sgdrun.training.compiled.arguments import Examples
from sgdrun.training.compiled.kernels.compiler import inline
from sgdrun.training.compiled.kernels.tiles import (
    add_rows,
    column_numbers,
    load,
    load_first,
    pick,
    prefetch,
    row_numbers,
    shape,
    store,
    sum_lanes,
)

AHEAD = 4  # how many sparse examples are on their way from memory
AHEAD_BYTES = 6000  # and how much of dense ones
CHUNK_BYTES = 24_000  # of weights that stay in the first-level cache while all of a batch passes


class Batch(NamedTuple):
    order: Array
    first: int
    last: int
    sheet: Array
    width: int
    tile: Any  # zeros


@inline
def example_at(order: Array, position: Any) -> Any:
    return pick(order, np.minimum(position, len(order) - 1))


@inline
def _keep(batch: Batch, at: Any, scores: Any, adds: bool) -> None:
    """Put scores on the sheet, or add them to what it holds."""
    store(batch.sheet, at, scores + load(batch.sheet, at, scores) if adds else scores)


@inline
def _items(examples: Examples, batch: Batch, position: int) -> tuple[int, int, int]:
    """Where a sparse example's items start, where their last tile starts, and where they stop."""
    at = np.uint64(batch.order[np.uint64(position)] * examples.step)
    start, stop = examples.starts[at], examples.starts[at + np.uint64(1)]
    return start, stop - 1 - (stop - 1 - start) % shape(batch.tile)[0], stop


@inline
def _ask_for_coming(examples: Examples, batch: Batch, position: int) -> None:
    """The first lines of several examples at once. Each stalls for its page's address; together they overlap."""
    positions = position + row_numbers(batch.tile)
    prefetch(examples.starts, example_at(batch.order, positions + 6 * AHEAD) * examples.step)
    firsts = pick(examples.starts, example_at(batch.order, positions + 2 * AHEAD) * examples.step)
    prefetch(examples.values, firsts)
    prefetch(examples.columns, firsts)


@inline
def sparse_scores(examples: Examples, batch: Batch, weights: Array, adds: bool) -> None:
    order, first, last, _, width, tile = batch
    columns, values = examples.columns, examples.values
    rows, registers, lanes = shape(tile)
    down, across = row_numbers(tile), column_numbers(tile) * lanes
    for position in range(first, last):
        if position % rows == 0:
            _ask_for_coming(examples, batch, position)
        coming = pick(examples.starts, example_at(order, position + AHEAD) * examples.step)
        start, tail, stop = _items(examples, batch, position)
        for panel in range(0, width, registers * lanes):
            sums = tile  # several, so that no addition waits for the one before
            for item in range(start, tail, rows):
                ahead = coming + 3 * (item - start) // 2  # a little further: that example may be longer
                prefetch(values, ahead)
                prefetch(columns, ahead)
                at = pick(columns, item + down) * width + panel + across
                sums += pick(values, item + down) * load(weights, at, tile)
            if start < stop:
                items = np.minimum(tail + down, stop - 1)
                x = np.where(tail + down < stop, pick(values, items), 0)
                sums += x * load(weights, pick(columns, items) * width + panel + across, tile)
            _keep(batch, (position - first) * width + panel + across, add_rows(-0.0, sums), adds)


@inline
def sparse_add(examples: Examples, batch: Batch, weights: Array, factor: float) -> None:
    """A tile loads all its weights before it stores any, so a repeated item still counts once."""
    _, first, last, sheet, width, tile = batch
    columns, values = examples.columns, examples.values
    rows, registers, lanes = shape(tile)
    down, across = row_numbers(tile), column_numbers(tile) * lanes
    for position in range(first, last):
        start, tail, stop = _items(examples, batch, position)
        for panel in range(0, width, registers * lanes):
            residual = factor * load(sheet, (position - first) * width + panel + across, tile)
            for item in range(start, tail, rows):
                at = pick(columns, item + down) * width + panel + across
                store(weights, at, load(weights, at, tile) + pick(values, item + down) * residual)
            if start < stop:
                items = np.minimum(tail + down, stop - 1)
                at = pick(columns, items) * width + panel + across
                store(weights, at, load(weights, at, tile) + pick(values, items) * residual)


@inline
def _row_starts(examples: Examples, batch: Batch, position: int, limit: int) -> Any:
    return pick(batch.order, np.minimum(position + row_numbers(batch.tile), limit - 1)) * examples.features


@inline
def _coming_starts(examples: Examples, batch: Batch, position: int) -> Any:
    """The shorter the examples, the faster they pass, and the more of them must be on their way."""
    ahead = min(
        max(AHEAD_BYTES // (examples.features * examples.values.itemsize), shape(batch.tile)[0], 2), 64
    )
    return _row_starts(examples, batch, position + ahead, len(batch.order))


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
    _, first, last, _, width, tile = batch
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
                    w = load(weights, feature * width + panel + across, tile)
                    sums += pick(examples.values, starts + feature) * w
                _keep(batch, (position - first + down) * width + panel + across, sums, adds or low > 0)


@inline
def wide_add(examples: Examples, batch: Batch, weights: Array, factor: float) -> None:
    _, first, last, sheet, width, tile = batch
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
    _, first, last, _, width, tile = batch
    rows, registers, lanes = shape(tile)
    down, across, values = row_numbers(tile), column_numbers(tile), examples.values
    tail = (examples.features - 1) // lanes * lanes  # where the last register starts, which may be part empty
    fetches = (
        rows == 1 or examples.features * values.itemsize > 2 * LINE_BYTES
    )  # else plain loads overlap better
    for position in range(first, last, rows):
        starts, coming = (
            _row_starts(examples, batch, position, last),
            _coming_starts(examples, batch, position),
        )
        for output in range(0, examples.outputs, registers):
            at = (output + across) * (tail + lanes)
            sums = load_first(values, starts + tail, tile, examples.features - tail) * load(
                weights, at + tail, tile
            )
            if fetches:
                prefetch(values, coming + tail)
                prefetch(values, coming + (examples.features - 1))
            for feature in range(0, tail, lanes):
                if fetches:
                    prefetch(values, coming + feature)
                sums += load(values, starts + feature, tile) * load(weights, at + feature, tile)
            _keep(batch, (position - first + down) * width + output + across, sum_lanes(sums), adds)


@inline
def long_add(examples: Examples, batch: Batch, weights: Array, factor: float) -> None:
    _, first, last, sheet, width, tile = batch
    rows, registers, lanes = shape(tile)
    down, across, values = row_numbers(tile), column_numbers(tile), examples.values
    tail = (examples.features - 1) // lanes * lanes
    for position in range(first, last, rows):
        starts = _row_starts(examples, batch, position, last)
        for output in range(0, examples.outputs, registers):
            at = (output + across) * (tail + lanes)
            residuals = factor * pick(sheet, (position - first + down) * width + output + across)
            x = load_first(values, starts + tail, tile, examples.features - tail)
            _add_to(weights, at + tail, x * residuals)
            for feature in range(0, tail, lanes):
                _add_to(weights, at + feature, load(values, starts + feature, tile) * residuals)


LAYOUTS = {
    "sparse": (sparse_scores, sparse_add),
    "wide": (wide_scores, wide_add),
    "long": (long_scores, long_add),
}
