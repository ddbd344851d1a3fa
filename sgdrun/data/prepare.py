"""Splitting examples into training, test and validation rows, and encoding each in the same way."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from sgdrun.config import Config
from sgdrun.data import holdout, room, targets, weights
from sgdrun.data.assemble import shuffled
from sgdrun.data.dataset import Dataset, Description, Recipe
from sgdrun.data.rows import Array, Split
from sgdrun.data.source import Source, remark_lines
from sgdrun.data.targets import Labels, Task
from sgdrun.errors import InputError, quoted
from sgdrun.text import counted

TEST_FRACTION = 0.2

TestReader = Callable[[Recipe], Source]  # a test set is read as the training data was


class Part(NamedTuple):
    """Some rows of a source, which all have a target."""

    source: Source
    labels: Labels
    rows: Array


def prepare(
    config: Config,
    task: Task | None,
    source: Source,
    read_test: TestReader | None = None,
    learned: Recipe | None = None,
) -> Dataset:
    notes = list(source.notes)
    task, everything = _task_and_rows(task, source, notes)
    _check_task(config, task, everything)
    like_table = source.kind in ("table", "array")
    bias = like_table if config.bias is None else config.bias
    standardize = like_table if config.standardize is None else config.standardize
    fraction = _test_fraction(config, read_test is not None)
    parts = _divide(config, task, everything, fraction, notes)

    recipe = learned or _learn(task, parts["train"], standardize, bias, notes)
    _check_memory(recipe, config)
    if read_test:
        test = read_test(recipe)
        notes += [f"test data: {note}" for note in test.notes]
        parts["test"] = _labelled(test, task.classifies, notes)
        _check_task(config, task, parts["test"])
    splits = {
        name: _encode(name, part, recipe, config, notes) for name, part in parts.items() if len(part.rows)
    }
    if config.class_weight:
        factors = weights.balancing_factors(splits["train"].y, splits["train"].weights, len(recipe.classes))
        splits = {
            name: Split(split.X, split.y, weights.balanced(split.y, split.weights, factors))
            for name, split in splits.items()
        }
    if config.shuffle_seed is not None:
        splits["train"] = shuffled(splits["train"], config.shuffle_seed)
    settled: dict[str, Any] = {
        "bias": bias,
        "standardize": standardize,
        "test_fraction": fraction,
        "target": source.target,
    }
    return Dataset.of(splits, Description(recipe, task, settled, notes))


def _labelled(source: Source, as_classes: bool | None, notes: list[str]) -> Part:
    known = len(source.notes)
    labels = source.labels(as_classes)
    if labels is None:
        raise source.no_target()
    rows = labels.present()
    if not len(rows):
        raise InputError(f"{source.place}: no row has a target. Check the target.")
    notes += source.notes[known:]
    if dropped := len(source) - len(rows):
        notes.append(f"dropped {counted(dropped, 'row')} without a target")
    return Part(source, labels, rows)


def _task_and_rows(task: Task | None, source: Source, notes: list[str]) -> tuple[Task, Part]:
    if task is None and source.kind == "images":
        task = targets.CLASSES
    part = _labelled(source, task.classifies if task else None, notes)
    return task or targets.choose_task(part.labels, part.rows, source.place), part


def _check_task(config: Config, task: Task, part: Part) -> None:
    if config.class_weight and not task.classifies:
        raise config.error(
            "class_weight", "class_weight applies to classes, but this model predicts amounts. Remove it."
        )
    if task.non_negative and not part.labels.texts and (negative := part.labels.values < 0).any():
        row = int(np.argmax(negative))
        raise InputError(
            f"{part.source.where(row)}: the target is {part.labels.values[row]:g}, but this model needs"
            " targets from 0 up. Correct it, or use model=least-squares."
        )


def _test_fraction(config: Config, has_test_set: bool) -> float | None:
    fraction = TEST_FRACTION if config.test_fraction is None else config.test_fraction
    if has_test_set and fraction not in (0, TEST_FRACTION):
        raise config.error(
            "test_fraction", "test_fraction does not apply to data with its own test set. Remove it."
        )
    return None if has_test_set else fraction


def _divide(
    config: Config, task: Task, everything: Part, fraction: float | None, notes: list[str]
) -> dict[str, Part]:
    hold_out: Callable[[Array, float, Array | None], tuple[Array, Array]]
    if config.split == "last":
        hold_out, key = holdout.latest, None
        if (fraction or config.validation_fraction) and (dates := everything.source.times()):
            notes.append(f"held out the latest rows by {dates[0]}, since the rows are not in time order")
            key = dates[1]
    else:
        hold_out, key = holdout.at_random, everything.labels.values if task.classifies else None
    rows, test_rows = hold_out(everything.rows, fraction or 0, key)
    if fraction and not len(test_rows):
        notes.append("no rows are held out for testing: there are too few")
    rows, validation_rows = hold_out(rows, config.validation_fraction, key)
    if config.validation_fraction and not len(validation_rows):
        raise config.error("validation_fraction", "there are too few rows to validate on. Set it to 0.")
    chosen = {"train": rows, "test": test_rows, "validation": validation_rows}
    return {name: everything._replace(rows=rows) for name, rows in chosen.items()}


def _learn(task: Task, training: Part, standardize: bool, bias: bool, notes: list[str]) -> Recipe:
    source, labels, rows = training
    classes = targets.find_classes(labels, rows, task, source.place) if task.classifies else ()
    recipe, mean = source.learn(rows, standardize, bias, notes), 0.0
    # From a bias of 0, the first residuals would be as large as the mean, and rare features would never recover.
    if standardize and bias and task.centres:
        amounts = targets.amounts(labels, rows, "float64", source.place)
        mean = weights.weighted_mean(amounts, weights.own_weights(source, rows, "training"))
    typed = tuple(labels.typed[float(label)] for label in classes) if labels.typed else ()
    reading = replace(recipe.reading, labels=() if typed == tuple(map(str, classes)) else typed)
    return replace(recipe, target=source.target, target_mean=mean, classes=classes, reading=reading)


def _check_memory(recipe: Recipe, config: Config) -> None:
    outputs = len(recipe.classes) if len(recipe.classes) > 2 else 1
    needed = outputs * recipe.width * np.dtype(config.dtype).itemsize
    if needed > room.memory_limit():
        raise InputError(
            f"{config.data}: the weights for {counted(outputs, 'output')} × {recipe.width:,} features take"
            f" {needed / 1e6:,.0f} MB, past the limit of {room.memory_limit() / 1e6:,.0f} MB of memory. Use"
            " fewer of either, or dtype=float32."
        )


def encode_targets(part: Part, recipe: Recipe, dtype: str, notes: list[str]) -> Array:
    source, labels, rows = part
    if not recipe.classes:
        return targets.amounts(labels, rows, dtype, source.place, recipe.target_mean)
    finder = targets.ClassFinder(recipe.classes)
    y = finder.numbers(labels, rows)
    notes += [f"took the label {quoted(own)} for {quoted(known)}" for own, known in finder.respelled.items()]
    if unknown := int(np.count_nonzero(y < 0)):
        notes.append(
            f"{counted(unknown, 'row')} of a class that the training rows lack, such as "
            f"{quoted(labels.label(labels.values[rows[np.argmin(y)]]))}, counted as errors"
        )
    return y


def _encode(name: str, part: Part, recipe: Recipe, config: Config, notes: list[str]) -> Split:
    remarks, lines = Counter[str](), list[str]()
    y = encode_targets(part, recipe, config.dtype, lines)
    X = part.source.encode(recipe, part.rows, config.dtype, remarks)
    own = weights.own_weights(part.source, part.rows, name.replace("train", "training"))
    if config.weight and own is None:
        lines.append(f"all count alike, since they have no column {quoted(config.weight)}")
    notes += [f"{name} rows: {line}" for line in remark_lines(remarks) + lines]
    return Split(X, y, own)
