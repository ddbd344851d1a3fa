"""Choosing the rows to hold out. Both functions give (kept, held out), each in stored order."""

import numpy as np

from sgdrun.data import room
from sgdrun.data.rows import Array

SPLIT_SEED = 20_240_229  # not the run's seed: replicates must share their hold-out


def at_random(rows: Array, fraction: float, classes: Array | None) -> tuple[Array, Array]:
    """With the classes of all rows, each gives up its share, but never its last row."""
    if not fraction:
        return rows, rows[:0]
    shuffled = room.joined([rows])
    np.random.RandomState(SPLIT_SEED).shuffle(shuffled)
    if classes is None:
        return _divided(rows, shuffled[: _count(rows, fraction, 1)])
    turns, class_count = _turns(room.picked(classes, shuffled))
    return _divided(rows, _lowest(shuffled, turns, _count(rows, fraction, class_count)))


def latest(rows: Array, fraction: float, times: Array | None) -> tuple[Array, Array]:
    """The last rows or, with the times of all rows, the latest. A row without a time counts as the earliest."""
    count = _count(rows, fraction, 1) if fraction else 0
    if times is None:
        return rows[: len(rows) - count], rows[len(rows) - count :]
    ages = room.mapped(lambda some: np.nan_to_num(-times[some], nan=np.inf), rows[::-1])
    return _divided(rows, _lowest(rows[::-1], ages, count))


def _count(rows: Array, fraction: float, to_keep: int) -> int:
    return min(max(1, round(fraction * len(rows))), len(rows) - to_keep)


def _turns(classes: Array) -> tuple[Array, int]:
    """For each row, the share of its class that comes before it; and the number of classes."""
    distinct = room.distinct(classes)
    groups = room.mapped(lambda some: np.searchsorted(distinct, some), classes)
    sizes, seen = np.bincount(groups), np.zeros(len(distinct), int)
    turns = room.allocate(len(groups), np.float64)
    for span in room.spans(len(groups)):
        group = groups[span]
        here, rank = np.bincount(group, minlength=len(sizes)), np.empty(len(group))
        order = np.argsort(group.astype(np.min_scalar_type(len(sizes))), kind="stable")
        rank[order] = np.arange(len(group)) + np.repeat(seen - (np.cumsum(here) - here), here)
        turns[span] = np.where(rank + 1 < sizes[group], (rank + 0.5) / sizes[group], np.inf)
        seen += here
    return turns, len(sizes)


def _lowest(rows: Array, keys: Array, count: int) -> Array:
    """The rows with the lowest keys. A tie goes to the first."""
    if not count:
        return rows[:0]
    ordered = room.joined([keys])
    ordered.partition(count - 1)
    below = room.selected(keys < ordered[count - 1], rows)
    return room.joined([below, room.selected(keys == ordered[count - 1], rows)[: count - len(below)]])


def _divided(rows: Array, held: Array) -> tuple[Array, Array]:
    is_held = room.allocate(int(rows[-1]) + 1, bool)
    is_held[held] = True
    return room.selected(room.mapped(lambda some: ~is_held[some], rows), rows), room.selected(is_held)
