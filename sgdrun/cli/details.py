"""The tables that `show` prints below a run's summary."""

import shlex
from pathlib import Path
from typing import Any

import numpy as np

from sgdrun.config import Config
from sgdrun.config.schema import BUILT_IN_DATA, IN_MEMORY, KEYS, PATH_KEYS, TRAINING_KEYS
from sgdrun.data.prepare import TEST_FRACTION
from sgdrun.methods.parts import BUILT_IN_KEYS
from sgdrun.runner.confusion import Confusion
from sgdrun.store.quality import rows_title
from sgdrun.store.run import Run
from sgdrun.text import counted, metric_text, number, table_text

MOST_CLASSES = 20
MOST_MISTAKES = 10
SCORES = {
    "logistic": "the log-odds",
    "softmax": "the logarithms of the probabilities, but for a constant",
    "poisson": "the logarithm of the expected count",
}
HOW_TO_TRAIN = {
    *TRAINING_KEYS,
    *BUILT_IN_KEYS,
    *("name", "last_batch", "seed", "checkpoint_every", "track", "dtype", "engine", "warmup", "average_from"),
}


def class_lines(found: Confusion, show_all: bool) -> list[str]:
    total = int(found.rows.sum()) + found.unknown_rows
    rows = counted(total, f"{rows_title(found.split)} row")
    lines = [f"Classes, on the {rows}" + (" (there are no test rows)" if found.split == "train" else "")]
    labels, recall, precision = [str(label) for label in found.classes], found.recall, found.precision
    is_whole = show_all or len(labels) <= MOST_CLASSES
    shown = list(range(len(labels)))
    if not is_whole:
        shown = sorted(np.flatnonzero(found.rows).tolist(), key=lambda at: recall[at] or 0)[:MOST_CLASSES]
        lines.append(f"Of {len(labels):,}, those with the lowest recall; --all prints all")
    table = [
        [labels[at], f"{found.rows[at]:,}", metric_text(recall[at], True), metric_text(precision[at], True)]
        for at in shown
    ]
    lines.append(table_text(["class", "rows", "recall", "precision"], table))
    if found.unknown_rows:
        lines.append(f"Left out: {counted(found.unknown_rows, 'row')} of a class that training never saw")
    if found.auc is not None:
        lines.append(f"AUC {found.auc:.4f}")
    if found.matrix is not None and is_whole:
        table = [[label, *map("{:,}".format, row)] for label, row in zip(labels, found.matrix, strict=True)]
        lines += ["", "Confusion matrix", table_text(["true \\ predicted", *labels], table)]
    elif found.matrix is not None and (table := _commonest_mistakes(found.matrix, labels)):
        lines += ["", "Commonest mistakes", table_text(["true", "predicted", "rows"], table)]
    return lines


def _commonest_mistakes(matrix: Any, labels: list[str]) -> list[list[str]]:
    mistakes = matrix - np.diag(matrix.diagonal())
    places = np.argsort(-mistakes, axis=None, kind="stable")[:MOST_MISTAKES]
    pairs = (divmod(int(place), len(labels)) for place in places if mistakes.flat[place])
    return [[labels[true], labels[answer], f"{mistakes[true, answer]:,}"] for true, answer in pairs]


def coefficient_lines(run: Run, coefficients: dict[str, list[float]], show_all: bool) -> list[str]:
    titles = [str(label) for label in run.recipe.classes[-run.record.outputs :]] or [run.recipe.target or "y"]
    parts = []
    if (features := len(coefficients) - bool(run.config.get("bias"))) < run.record.features:
        parts.append(f"the {features} with most effect")
    if len(titles) > MOST_CLASSES and not show_all:
        titles = titles[:MOST_CLASSES]
        parts.append(f"for the first {MOST_CLASSES} classes")
    part = f" ({', '.join(parts)}; --all prints all)" if parts else ""
    rows = [
        [name, *(number(value + 0.0, 6) for value in values[: len(titles)])]
        for name, values in coefficients.items()
    ]
    lines = [f"Coefficients, in the data's own units{part}", table_text(["feature", *titles], rows)]
    if score := SCORES.get(run.config["model"]):
        lines.append(f"They add up to {score}.")
    return [*lines, "", caveat] if (caveat := coefficients_caveat(run)) else lines


def coefficients_caveat(run: Run) -> str | None:
    """Why they may not be the fit, and how to get that."""
    if not run.has_model:
        return None
    if convergence := run.record.convergence:
        return (
            None
            if convergence.converged
            else f"These are the coefficients of an unconverged run: {convergence}"
        )
    caveat = (
        f"These are the coefficients after a fixed {counted(run.config['epochs'], 'epoch')}. The run was not"
        " tested for convergence, so they may be far from the fit, even in sign."
    )
    if not run.has_built_in_loss:
        return f"{caveat} Raise epochs until they settle."
    if run.config["data"] == IN_MEMORY:
        return f"{caveat} For the fit, train without any of {', '.join(TRAINING_KEYS)}."
    return f"{caveat} For the fit:\n  {_fit_command(run)}"


def _fit_command(run: Run) -> str:
    """The run's data and objective, with nothing of how to train."""
    like_table = run.recipe.kind in ("table", "array")
    usual = Config(gamma=0, test_fraction=TEST_FRACTION, bias=like_table, standardize=like_table).settings()
    del usual["data"]
    keys = [key for key in KEYS if key not in HOW_TO_TRAIN or key in run.loss.defaults]
    settings = {key: run.config[key] for key in keys if run.config.get(key, usual.get(key)) != usual.get(key)}
    if run.config.get("l1") and run.classifies:  # it has a minimum as it is, so gamma must not become 1/n
        settings.setdefault("gamma", 0)
    words = [f"{key}={_as_typed(key, value)}" for key, value in settings.items()]
    return shlex.join(["sgdrun", "train", *words])


def _as_typed(key: str, value: Any) -> str:
    if key in PATH_KEYS and Path(value).is_relative_to(Path.cwd()):
        path = str(Path(value).relative_to(Path.cwd()))
        return f"./{path}" if path in BUILT_IN_DATA else path
    if isinstance(value, list):
        return ",".join(value)
    return str(value).lower() if isinstance(value, bool) else str(value)
