"""Which classes a model takes for which. The rows are scored a block at a time, so they may lie on disk."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from sgdrun.data.dataset import Dataset
from sgdrun.data.rows import Array, Split, as_matrix
from sgdrun.data.targets import Label
from sgdrun.objectives.objective import row_blocks, rows_between
from sgdrun.store.quality import judged_split
from sgdrun.store.run import Run

MATRIX_UP_TO = 1000  # classes
BLOCK_VALUES = 1_000_000  # of features, and of scores
RANKED_AT_ONCE = 10_000_000  # rows


@dataclass(frozen=True)
class Confusion:
    split: str
    classes: tuple[Label, ...]
    rows: Array  # these three count by class
    predicted: Array
    right: Array
    matrix: Array | None  # true classes down, predicted ones across
    unknown_rows: int  # of a class that training never saw: they are in `predicted`, but not in the matrix
    auc: float | None

    @property
    def recall(self) -> list[float | None]:
        return _shares(self.right, self.rows)

    @property
    def precision(self) -> list[float | None]:
        return _shares(self.right, self.predicted)

    def as_json(self) -> dict[str, Any]:
        return {
            "split": self.split,
            "classes": self.classes,
            "rows": self.rows.tolist(),
            "recall": self.recall,
            "precision": self.precision,
            "confusion_matrix": None if self.matrix is None else self.matrix.tolist(),
            "unknown_rows": self.unknown_rows,
            "auc": self.auc,
        }


def _shares(parts: Array, wholes: Array) -> list[float | None]:
    pairs = zip(parts.tolist(), wholes.tolist(), strict=True)
    return [part / whole if whole else None for part, whole in pairs]


def _scored(run: Run, split: Split) -> Iterator[tuple[Array, Array]]:
    """Blocks of (scores, targets)."""
    by_feature = np.ascontiguousarray(run.weights.T)
    most = max(1, BLOCK_VALUES // len(run.weights))
    for block in row_blocks(split.X, BLOCK_VALUES):
        for start in range(block.start, block.stop, most):
            rows = slice(start, min(start + most, block.stop))
            yield as_matrix(rows_between(split.X, rows)) @ by_feature + run.bias, split.y[rows]


def _margins(run: Run, split: Split, of_class: int) -> Iterator[Array]:
    """How strongly each row of this class is taken for the second of two."""
    for z, y in _scored(run, split):
        yield (z[:, 1] - z[:, 0] if z.shape[1] == 2 else z[:, 0])[y == of_class]


def _sorted_groups(blocks: Iterator[Array]) -> Iterator[Array]:
    group, size = [], 0
    for block in blocks:
        group.append(block)
        size += len(block)
        if size >= RANKED_AT_ONCE:
            yield np.sort(np.concatenate(group))
            group, size = [], 0
    if size:
        yield np.sort(np.concatenate(group))


def _auc(run: Run, split: Split, rows: Array) -> float:
    """The share of pairs of a row from each class that the scores put in the right order. A tie counts half."""
    halves = 0
    for lower in _sorted_groups(_margins(run, split, 0)):
        for higher in _margins(run, split, 1):
            halves += int(
                lower.searchsorted(higher, "left").sum() + lower.searchsorted(higher, "right").sum()
            )
    return halves / (2 * int(rows[0]) * int(rows[1]))


def confusion_of(run: Run, dataset: Dataset) -> Confusion:
    """On the test rows, or without any on the training rows. Every row counts alike."""
    name, classes = judged_split(run), run.recipe.classes
    split, count = dataset.splits[name], len(classes)
    rows, predicted, right = np.zeros((3, count), np.int64)
    matrix = np.zeros((count, count), np.int64) if count <= MATRIX_UP_TO else None
    for z, y in _scored(run, split):
        answers, is_known = run.loss.predict(z)[:, 0], y >= 0
        rows += np.bincount(y[is_known], minlength=count)
        predicted += np.bincount(answers, minlength=count)
        right += np.bincount(answers[answers == y], minlength=count)
        if matrix is not None:
            np.add.at(matrix, (y[is_known], answers[is_known]), 1)
    auc = _auc(run, split, rows) if count == 2 and rows.all() else None
    return Confusion(name, classes, rows, predicted, right, matrix, len(split) - int(rows.sum()), auc)
