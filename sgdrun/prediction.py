"""Applying a stored run to new examples."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from sgdrun.config import Settings, build_config
from sgdrun.data import targets
from sgdrun.data.formats import from_memory, read_file
from sgdrun.data.matrix import Matrix
from sgdrun.data.prepare import encode_targets
from sgdrun.data.rows import Array, as_matrix
from sgdrun.data.source import Source
from sgdrun.errors import InputError
from sgdrun.store.run import Run
from sgdrun.text import csv_text

READING_KEYS = ("decimal", "encoding")
BLOCK_ROWS = 10_000


@dataclass(frozen=True)
class Predictions:
    run: Run
    scores: Array
    notes: list[str]
    error: float | None  # over the rows that have a target
    rows_with_target: int

    @property
    def values(self) -> Array:
        """In the user's own labels or units."""
        predicted = self.run.loss.predict(self.scores)[:, 0]
        return np.array(self.run.recipe.classes)[predicted] if self.run.classifies else predicted

    @property
    def probabilities(self) -> Array:
        if not self.run.loss.has_probabilities:
            raise InputError(
                f"{self.run.dir}: a {self.run.loss.name} model has no class probabilities."
                " Ask for predictions alone."
            )
        return self.run.loss.probabilities(self.scores)

    def csv_blocks(self, with_probabilities: bool) -> Iterator[bytes]:
        header, columns = ["prediction"], [self.values]
        if with_probabilities:
            header += [f"probability_{label}" for label in self.run.recipe.classes]
            columns += list(self.probabilities.T)
        yield csv_text([header]).encode()
        cells = {label: csv_text([[label]])[:-1] for label in self.run.recipe.classes}
        for start in range(0, len(self.scores), BLOCK_ROWS):
            first, *others = (column[start : start + BLOCK_ROWS] for column in columns)
            predictions = [cells[label] for label in first.tolist()] if cells else _as_text(first)
            rows = zip(predictions, *map(_as_text, others), strict=True)
            yield ("\n".join(map(",".join, rows)) + "\n").encode()


def _as_text(numbers: Array) -> list[str]:
    """The fewest digits that read back exactly. msgspec is far faster than `repr`, but JSON has no infinity."""
    if not np.isfinite(numbers).all():
        return list(map(repr, numbers.tolist()))
    return msgspec.json.encode(numbers.tolist())[1:-1].decode().split(",")


def _read(run: Run, data: Any, options: Settings) -> Source:
    recipe = run.recipe
    categorical = tuple(run.config.get("categorical", ())) + tuple(
        c.name for c in recipe.columns if c.categories
    )
    if any(isinstance(label, str) for label in recipe.classes):
        categorical += (recipe.target or "",)
    config = build_config(options).replace(
        target=recipe.target, categorical=categorical, drop=tuple(run.config.get("drop", ()))
    )
    if isinstance(data, str | Path):
        return read_file(Path(data), config, recipe)[-1]
    if recipe.kind != "table":
        return Matrix(data, None, "X")
    if not hasattr(data, "columns") and (isinstance(data, dict) or np.ndim(data) != 2):
        raise InputError(
            "X: this run was trained on a table. Give a data frame; for one row, frame.iloc[[0]]."
        )
    return from_memory(data, None, "X", config)


def predict(run: Run, data: Any, options: Settings) -> Predictions:
    """`data` is a file, an array or a frame. The options may set the `READING_KEYS`."""
    if run.status != "finished":
        raise InputError(f"{run.dir}: this run diverged, so it has no model. Train with a smaller alpha.")
    source = _read(run, data, options)
    notes = list(source.notes)
    X = as_matrix(source.encode(run.recipe, np.arange(len(source)), "float64", notes))
    scores = X @ run.weights.T.astype(np.float64) + run.bias
    try:
        labels = source.labels(run.classifies)
        known = np.zeros(0, int) if labels is None else np.flatnonzero(targets.present(labels))
        if labels is not None and len(known):
            y = encode_targets(labels[known], run.recipe, "float64", source.place)
            error = float(run.loss.error(scores[known] - run.recipe.target_mean, y[:, None]).mean())
            return Predictions(run, scores, notes, error, len(known))
    except InputError as fault:  # the predictions do not depend on the targets
        notes.append(f"the error is not measured: {fault}")
    return Predictions(run, scores, notes, None, 0)
