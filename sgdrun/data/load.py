"""The dataset that a config asks for."""

import logging
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from sgdrun.config import Config
from sgdrun.config.schema import IN_MEMORY
from sgdrun.data import cache, idx, meter
from sgdrun.data.dataset import Column, Dataset, Recipe
from sgdrun.data.formats import files_of, format_of, from_memory, read_file
from sgdrun.data.matrix import Matrix, weight_array
from sgdrun.data.prepare import TestReader, prepare
from sgdrun.data.source import Request, Source, announce
from sgdrun.data.targets import Task
from sgdrun.errors import InputError
from sgdrun.files import digest, file_digest, source_digest

log = logging.getLogger(__name__)

TABLE_KEYS = (
    "target",
    "weight",
    "drop",
    "categorical",
    "decimal",
    "date_order",
    "encoding",
    "header",
    "sheet",
)
SPLIT_KEYS = ("test_fraction", "validation_fraction", "split", "shuffle_seed")
OPTION_KEYS = (*TABLE_KEYS, *SPLIT_KEYS, "dtype", "model", "bias", "standardize", "class_weight")
ANNOUNCE_ABOVE_BYTES = 5_000_000


class Arrays(NamedTuple):
    """Data from Python: arrays, sparse matrices or data frames. A frame may hold its own target."""

    X: Any
    y: Any = None
    X_test: Any = None
    y_test: Any = None
    weights: Any = None  # of the rows of X


def data_key(config: Config) -> tuple[Any, ...]:
    """Configs with equal keys share one dataset."""
    return config.data, config.test_data, *(config.get(key) for key in OPTION_KEYS)


def load_dataset(
    config: Config, arrays: Arrays | None = None, task: Task | None = None, learned: Recipe | None = None
) -> Dataset:
    """`task` is what the config's model asks of the targets. Without one, the targets decide.

    With a stored run's recipe as `learned`, the columns become what they did for that run.
    """
    if config.data == "meter-readings":
        dataset = _meter_dataset(config, task)
    elif config.data == IN_MEMORY:
        dataset = _from_arrays(Request(config, learned), task, arrays)
    else:
        dataset = _from_files(Request(config, learned), task)
    announce("X" if config.data == IN_MEMORY else Path(config.data).name, dataset.description.notes)
    return dataset


def _from_arrays(request: Request, task: Task | None, arrays: Arrays | None) -> Dataset:
    config = request.config
    if arrays is None:
        raise config.error("data", "this run's data came from Python. Pass it to sgdrun.train, or set data.")
    source = from_memory(arrays.X, arrays.y, "X", request)
    if arrays.weights is not None:
        source.given_weights = weight_array(arrays.weights, len(source))

    def read_test(recipe: Recipe) -> Source:
        return from_memory(arrays.X_test, arrays.y_test, "X_test", Request(config, recipe))

    return _prepare(request, task, source, None if arrays.X_test is None else read_test)


def _from_files(request: Request, task: Task | None) -> Dataset:
    config = request.config
    paths = [idx.MNIST_FOLDER if config.data == "mnist" else Path(config.data)]
    paths += [Path(config.test_data)] if config.test_data else []
    try:
        key = _content_key(request, task, paths)
    except InputError as error:
        raise config.error("test_data" if paths[0].exists() and paths[1:] else "data", str(error)) from None
    if dataset := cache.fetch(key):
        return dataset
    if sum(file.stat().st_size for file in files_of(paths[0])) > ANNOUNCE_ABOVE_BYTES:
        log.info("Preparing %s; later runs take it from the cache.", Path(config.data).name)
    dataset = _read_and_prepare(request, task, paths)
    was_edited = key != _content_key(request, task, paths)
    return dataset if was_edited else cache.keep(key, dataset)


def _read_and_prepare(request: Request, task: Task | None, paths: list[Path]) -> Dataset:
    if len(paths) == 2 and {format_of(path) for path in paths} == {"libsvm"}:
        from sgdrun.data.libsvm import read_libsvm

        training, test = read_libsvm(paths)
        return prepare(_without_table_keys(request.config), task, training, lambda _: test, request.trained)
    source, *own_test = read_file(paths[0], request)
    return _prepare(request, task, source, (lambda _: own_test[0]) if own_test else None)


def _content_key(request: Request, task: Task | None, paths: list[Path]) -> str:
    try:
        contents = [
            [(file.name if path.is_dir() else file.suffixes, file_digest(file)) for file in files_of(path)]
            for path in paths
        ]
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}. Check the path and its permissions.") from None
    return digest(
        source_digest("data/**/*.py"), contents, task, data_key(request.config)[2:], request.trained
    )


def _prepare(
    request: Request, task: Task | None, source: Source, own_test: TestReader | None = None
) -> Dataset:
    config = request.config

    def read_test_data(recipe: Recipe) -> Source:
        return read_file(Path(str(config.test_data)), Request(config, recipe))[-1]

    checked = config if source.kind == "table" else _without_table_keys(config)
    return prepare(checked, task, source, read_test_data if config.test_data else own_test, request.trained)


def _without_table_keys(config: Config) -> Config:
    for key in TABLE_KEYS:
        if config.get(key) not in (None, ()):
            raise config.error(key, f"{key} applies only to tables, and {config.data} is not one. Remove it.")
    return config


def _meter_dataset(config: Config, task: Task | None) -> Dataset:
    """The readings as a table, without the cost of importing the table reader."""
    if config.test_data:
        raise config.error("test_data", "test_data does not apply to meter-readings. Remove it.")
    X, y = meter.meter_readings(meter.DAYS)
    matrix = Matrix(X, y, "meter-readings")
    config = config.replace(target=None) if config.target == "energy" else config
    dataset = _prepare(Request(config), task, matrix)
    learned = dataset.description.recipe
    numbers = zip(
        np.mean(X, axis=0).tolist(), learned.centre or (0.0, 0.0), learned.scale or (1.0, 1.0), strict=True
    )
    names = ("temperature", "occupancy")
    columns = tuple(Column(name, *each) for name, each in zip(names, numbers, strict=True))
    recipe = Recipe(
        "table", 2, columns, target="energy", target_mean=learned.target_mean, classes=learned.classes
    )
    return Dataset.of(dataset.splits, msgspec.structs.replace(dataset.description, recipe=recipe))
