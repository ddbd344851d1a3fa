"""Applying a stored run to new examples, a block of rows at a time."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from sgdrun.config import Settings, build_config
from sgdrun.data import room
from sgdrun.data.assemble import bar_if_long
from sgdrun.data.formats import from_memory, read_file
from sgdrun.data.matrix import Matrix
from sgdrun.data.prepare import Part, encode_targets
from sgdrun.data.rows import Array, as_matrix
from sgdrun.data.source import Request, Source, announce, remark_lines
from sgdrun.errors import InputError
from sgdrun.store.run import Run
from sgdrun.text import csv_text

READING_KEYS = ("decimal", "date_order", "encoding", "header", "sheet")
BLOCK_ROWS = 1 << 15
BLOCK_SCORES = 1 << 19
BLOCK_FEATURES = 1 << 22


class Predictions:
    """Each way of asking for them works through the examples. `notes` and `error` are complete after that."""

    def __init__(self, run: Run, source: Source, keep: tuple[str, ...] = ()) -> None:
        self.run, self.source, self.keep = run, source, keep
        self.notes: list[str] = []
        self.error: float | None = None  # over the rows that have a target
        self.rows_with_target = 0

    @property
    def values(self) -> Array:
        """In the user's own labels or units."""
        predicted = self._gathered(lambda scores: self.run.loss.predict(scores)[:, 0])
        return np.array(self.run.recipe.classes)[predicted] if self.run.classifies else predicted

    @property
    def probabilities(self) -> Array:
        self._check_probabilities()
        return self._gathered(self.run.loss.probabilities)

    def _check_probabilities(self) -> None:
        if not self.run.loss.has_probabilities:
            raise InputError(
                f"{self.run.dir}: a {self.run.loss.name} model has no class probabilities."
                " Ask for predictions alone."
            )

    def _gathered(self, function: Callable[[Array], Array]) -> Array:
        gathered = np.zeros(0)
        for rows, scores in self._scores():
            block = function(scores)
            if not rows[0]:
                gathered = np.empty((len(self.source), *block.shape[1:]), block.dtype)
            gathered[rows] = block
        announce(self.source.place, self.notes)
        return gathered

    def _scores(self) -> Iterator[tuple[Array, Array]]:
        recipe, source, remarks = self.run.recipe, self.source, Counter[str]()
        weights = np.ascontiguousarray(self.run.weights.T, np.float64)
        # Rows with a tenth of their features are multiplied as dense ones.
        per_row = min(recipe.width, 1 + int(10 * source.values_per_row(recipe)))
        step = min(BLOCK_ROWS, BLOCK_SCORES // weights.shape[1], BLOCK_FEATURES // per_row)
        with bar_if_long("Predicting", len(source) * per_row) as show:
            for span in room.spans(len(source), step):
                rows = np.arange(span.start, span.stop)
                yield (
                    rows,
                    as_matrix(source.encode(recipe, rows, "float64", remarks)) @ weights + self.run.bias,
                )
                show(0, span.stop * per_row)
        self.notes = source.notes + remark_lines(remarks)
        if self.run.status == "unconverged":
            self.notes.append(f"the fit in {self.run.dir.name} stopped before it had converged")

    def _targets(self, notes: list[str]) -> tuple[Array, Array]:
        """The rows that have a target, and their targets as training sees them."""
        try:
            labels = self.source.labels(self.run.classifies)
            if labels is not None and len(known := labels.present()):
                return known, encode_targets(
                    Part(self.source, labels, known), self.run.recipe, "float64", notes
                )
        except InputError as fault:  # the predictions do not depend on the targets
            notes.append(f"the error is not measured: {fault}")
        return np.zeros(0, int), np.zeros(0)

    def csv_blocks(self, with_probabilities: bool) -> Iterator[bytes]:
        """Any fault in the input is found before the header is given."""
        loss, recipe = self.run.loss, self.run.recipe
        labels = recipe.reading.labels or recipe.classes
        header = [*self.keep, "prediction"]
        if with_probabilities:
            self._check_probabilities()
            header += [f"probability_{label}" for label in labels]
        cells, notes, total = _as_cells(labels), list[str](), 0.0
        known, y = self._targets(notes)
        for rows, scores in self._scores():
            predicted = loss.predict(scores)
            columns = [_as_cells(self.source.copied(name, rows)) for name in self.keep]
            columns.append(
                [cells[n] for n in predicted[:, 0].tolist()] if labels else number_lines(predicted)
            )
            if with_probabilities:
                columns.append(number_lines(loss.probabilities(scores)))
            if not rows[0]:
                yield csv_text([header]).encode()
            yield ("\n".join(map(",".join, zip(*columns, strict=True))) + "\n").encode()
            some = slice(*np.searchsorted(known, [rows[0], rows[-1] + 1]))
            if len(y[some]):
                total += float(
                    loss.error(scores[known[some] - rows[0]] - recipe.target_mean, y[some, None]).sum()
                )
        self.notes += notes
        self.error, self.rows_with_target = total / len(known) if len(known) else None, len(known)


def _as_cells(values: Any) -> list[str]:
    return [
        value if isinstance(value, str) and value.isalnum() else csv_text([[value]])[:-1] for value in values
    ]


def number_lines(numbers: Array) -> list[str]:
    """The fewest digits that read back exactly. msgspec is far faster than `repr`, but JSON has no infinity."""
    if not np.isfinite(numbers).all():
        return [",".join(map(repr, row)) for row in numbers.tolist()]
    if numbers.shape[1] == 1:
        return msgspec.json.encode(numbers[:, 0].tolist())[1:-1].decode().split(",")
    return msgspec.json.encode(numbers.tolist())[2:-2].decode().split("],[")


def _read(run: Run, data: Any, options: Settings, keep: tuple[str, ...]) -> Source:
    recipe = run.recipe
    as_typed = tuple(run.config.get("categorical", ()))
    config = build_config(options).replace(target=recipe.target, categorical=as_typed)
    request = Request(config, recipe, predicting=True, keep=keep)
    if isinstance(data, str | Path):
        return read_file(Path(data), request)[-1]
    if recipe.kind != "table":
        return Matrix(data, None, "X")
    if not hasattr(data, "columns") and (isinstance(data, dict) or np.ndim(data) != 2):
        raise InputError(
            "X: this run was trained on a table. Give a data frame; for one row, frame.iloc[[0]]."
        )
    return from_memory(data, None, "X", request)


def predict(run: Run, data: Any, options: Settings, keep: tuple[str, ...] = ()) -> Predictions:
    """`data` is a file, an array or a frame. The options may set the `READING_KEYS`."""
    if not run.has_model:
        raise InputError(f"{run.dir}: this run diverged, so it has no model. Train with a smaller alpha.")
    return Predictions(run, _read(run, data, options, keep), keep)
