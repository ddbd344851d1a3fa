"""Splitting examples into training, test and validation rows, and encoding each in the same way."""

from typing import Any

import msgspec
import numpy as np

from sgdrun.config import Config
from sgdrun.data import targets
from sgdrun.data.dataset import Dataset, Description, Recipe
from sgdrun.data.rows import Array, SparseRows, Split
from sgdrun.data.source import Source
from sgdrun.data.targets import Task
from sgdrun.errors import InputError, quoted
from sgdrun.text import counted

TEST_FRACTION = 0.2
SPLIT_SEED = 20_240_229  # not the run's seed: replicates must share their hold-out


def hold_out(rows: Array, fraction: float, labels: Array | None) -> tuple[Array, Array]:
    """Split rows at random into (kept, held out), both in stored order.

    With labels, each class gives up its share of rows, but never its last one.
    """
    if not fraction:
        return rows, rows[:0]
    shuffled = np.random.RandomState(SPLIT_SEED).permutation(rows)
    _, group, sizes = np.unique(
        np.zeros(len(rows), bool) if labels is None else labels[shuffled],
        return_inverse=True,
        return_counts=True,
    )
    rank = np.empty(len(rows))
    rank[np.argsort(group, kind="stable")] = np.arange(len(rows)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    turn = np.where(rank + 1 < sizes[group], (rank + 0.5) / sizes[group], np.inf)
    count = min(max(1, round(fraction * len(rows))), len(rows) - len(sizes))
    in_turn = shuffled[np.argsort(turn, kind="stable")]
    return np.sort(in_turn[count:]), np.sort(in_turn[:count])


def _labelled_rows(source: Source, as_classes: bool | None, notes: list[str]) -> tuple[Array, Array]:
    labels = source.labels(as_classes)
    if labels is None:
        raise source.no_target()
    rows = np.flatnonzero(targets.present(labels))
    if not len(rows):
        raise InputError(f"{source.place}: no row has a target. Check the target.")
    if dropped := len(labels) - len(rows):
        notes.append(f"dropped {counted(dropped, 'row')} without a target")
    return labels, rows


def encode_targets(labels: Array, recipe: Recipe, dtype: str, place: str) -> Array:
    if recipe.classes:
        return targets.class_numbers(labels, recipe.classes)
    return targets.amounts(labels, dtype, place, recipe.target_mean)


def prepare(config: Config, task: Task | None, source: Source, test_source: Source | None) -> Dataset:
    notes = source.notes + (test_source.notes if test_source else [])
    labels, rows = _labelled_rows(source, task.classifies if task else None, notes)
    if task is None:
        task = targets.CLASSES if source.kind == "images" else targets.choose_task(labels[rows], source.place)
    classifies = task.classifies
    like_table = source.kind in ("table", "array")
    bias = like_table if config.bias is None else config.bias
    standardize = like_table if config.standardize is None else config.standardize

    strata = labels if classifies else None
    fraction: float | None = TEST_FRACTION if config.test_fraction is None else config.test_fraction
    if test_source is None:
        rows, test_rows = hold_out(rows, fraction or 0, strata)
        test = (source, labels, test_rows)
        if fraction and not len(test_rows):
            notes.append("no rows are held out for testing: there are too few")
    elif fraction in (0, TEST_FRACTION):
        fraction, test = None, (test_source, *_labelled_rows(test_source, classifies, notes))
    else:
        raise config.error(
            "test_fraction", "test_fraction does not apply to data with its own test set. Remove it."
        )
    rows, validation_rows = hold_out(rows, config.validation_fraction, strata)
    if config.validation_fraction and not len(validation_rows):
        raise config.error("validation_fraction", "there are too few rows to validate on. Set it to 0.")

    classes = targets.find_classes(labels[rows], task, source.place) if classifies else ()
    recipe = source.learn(rows, standardize, bias, notes)
    # From a bias of 0, the first residuals would be as large as the mean, and rare features would never recover.
    centres = standardize and bias and task.centres
    mean = float(targets.amounts(labels[rows], "float64", source.place).mean()) if centres else 0.0
    recipe = msgspec.structs.replace(recipe, target=source.target, target_mean=mean, classes=classes)
    parts = {"train": (source, labels, rows), "test": test, "validation": (source, labels, validation_rows)}
    splits = {}
    for name, (origin, all_labels, chosen) in parts.items():
        if len(chosen):
            remarks: list[str] = []
            y = encode_targets(all_labels[chosen], recipe, config.dtype, origin.place)
            splits[name] = Split(origin.encode(recipe, chosen, config.dtype, remarks), y)
            if name == "train" and config.shuffle_seed is not None:
                order = np.random.RandomState(config.shuffle_seed).permutation(len(y))
                X = splits[name].X
                splits[name] = Split(X.take(order) if isinstance(X, SparseRows) else X[order], y[order])
            if classifies and (unknown := all_labels[chosen][y < 0]).size:
                remarks.append(
                    f"{counted(len(unknown), 'row')} of a class that the training rows lack, such as "
                    f"{quoted(unknown[0])}, counted as errors"
                )
            notes += [f"{name} rows: {remark}" for remark in remarks]
    settled: dict[str, Any] = {
        "bias": bias,
        "standardize": standardize,
        "test_fraction": fraction,
    }
    return Dataset.of(splits, Description(recipe, task, {**settled, "target": source.target}, notes))
