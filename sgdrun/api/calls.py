"""`train`, `sweep`, `tune` and `compare` as functions."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sgdrun.api.results import ComparisonResult, PathLike, Result, SweepResult, TuningResult
from sgdrun.config import Settings, from_keywords, load_config
from sgdrun.config.comparison import COMPARISON_KEYS, load_comparison, read_comparison
from sgdrun.config.grid import SWEEP_KEYS, load_sweep
from sgdrun.config.schema import IN_MEMORY, KEYS
from sgdrun.config.tuning import TUNING_KEYS, load_tuning
from sgdrun.data.load import Arrays
from sgdrun.errors import InputError, StudyFailed
from sgdrun.progress import progress_bar
from sgdrun.runner import produce
from sgdrun.runner.job import JobMaker
from sgdrun.runner.pool import Pool
from sgdrun.store.catalog import find_run
from sgdrun.studies.compare import run_comparison
from sgdrun.studies.sweep import run_sweep
from sgdrun.studies.tune import run_tuning
from sgdrun.threads import available_cores


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _read_call(
    first: Any, y: Any, keywords: dict[str, Any], known: tuple[str, ...]
) -> tuple[Path | None, Settings, Arrays | None]:
    """Sort a call's arguments into a config file, settings and data in memory."""
    if isinstance(first, Mapping) and not hasattr(first, "tocsr"):  # a DOK matrix is a mapping too
        first, keywords = None, {**first, **keywords}
    path = Path(first) if _is_path(first) else None
    X = keywords.pop("X", None if path else first)
    X_test, y_test = keywords.pop("X_test", None), keywords.pop("y_test", None)

    def in_memory(key: str) -> bool:
        value = keywords.get(key)
        return not (
            value is None or _is_path(value) or (isinstance(value, list) and all(map(_is_path, value)))
        )

    if in_memory("data"):
        X, y = data if isinstance(data := keywords.pop("data"), tuple) else (data, y)
    if in_memory("test_data"):
        X_test, y_test = test if isinstance(test := keywords.pop("test_data"), tuple) else (test, y_test)
    weights = keywords.pop("weight") if in_memory("weight") else None
    if X is None:
        if not (y is None and X_test is None and weights is None):
            raise InputError(
                "y, weights or test data are in memory, but X is not. Give X too, or files for all."
            )
        return path, from_keywords(keywords, known), None
    if "data" in keywords:
        raise InputError("both X and data are given. Keep one.")
    return path, from_keywords(keywords | {"data": IN_MEMORY}, known), Arrays(X, y, X_test, y_test, weights)


def train(
    config: Any = None,
    y: Any = None,
    *,
    runs_dir: PathLike = "runs",
    force: bool = False,
    keep_checkpoints: bool | None = None,
    **keywords: Any,
) -> Result:
    """Train one run, or return it if it is stored. Keywords are config keys.

    >>> train("configs/alg4.yaml", alpha=0.3)
    >>> train(data="houses.csv", target="price", model="least-squares")
    >>> train(X, y, epochs=50)  # arrays or a sparse matrix; X_test and y_test may follow
    >>> train(frame, target="price")

    Dense features are standardised unless `standardize=False`. Checkpoints are kept while they are small,
    unless `keep_checkpoints` says otherwise.
    """
    path, settings, arrays = _read_call(config, y, keywords, KEYS)
    job = JobMaker(arrays, keep_checkpoints)(load_config(path, settings))
    with progress_bar(job.name, 1) as show:
        run = produce.obtain(
            job, Path(runs_dir), force, available_cores(), lambda progress: show(job.id, progress.fraction)
        )
    return Result.of(run, arrays)


def sweep(
    config: Any = None,
    y: Any = None,
    *,
    runs_dir: PathLike = "runs",
    force: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    **keywords: Any,
) -> SweepResult:
    """Train a run for each combination of the listed values. Data is given as for `train`.

    >>> sweep("configs/alg4.yaml", alpha=[0.1, 0.3], seed=[0, 1, 2])
    """
    path, settings, arrays = _read_call(config, y, keywords, SWEEP_KEYS)
    pool = Pool(Path(runs_dir), force, jobs, scheduler)
    result = run_sweep(load_sweep(path, settings), pool, arrays)
    if pool.failures:
        raise StudyFailed(
            f"{pool.failures} of the sweep's runs failed, as logged. The others are stored; call it again."
        )
    return SweepResult(result, arrays)


def tune(
    config: Any = None,
    y: Any = None,
    *,
    runs_dir: PathLike = "runs",
    force: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    **keywords: Any,
) -> TuningResult:
    """Search alpha and the keys in `search`, in at most `trials` runs. Data is given as for `train`.

    >>> tune("configs/alg4.yaml", search=["batch_size", "alpha=0.01:1"], trials=20, select_by="train_loss")
    """
    path, settings, arrays = _read_call(config, y, keywords, TUNING_KEYS)
    pool = Pool(Path(runs_dir), force, jobs, scheduler)
    return TuningResult(run_tuning(load_tuning(path, settings), pool, arrays), arrays)


def compare(
    config: Any = None,
    y: Any = None,
    *,
    runs_dir: PathLike = "runs",
    force: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    **keywords: Any,
) -> ComparisonResult:
    """Compare methods, each at its own best step size. Keywords are a comparison file's keys.

    >>> compare("configs/optimizers.yaml", epochs=3)
    >>> compare(X, y, methods=[{"name": "SGD"}, {"optimizer": "adam"}], metric="gap")
    """
    places = {f"argument {key}" for key in keywords}
    path, settings, arrays = _read_call(config, y, keywords, COMPARISON_KEYS)
    if path:
        spec = load_comparison(path, settings)
    else:  # keywords override a dict as they do a file
        overrides = {key: entry for key, entry in settings.items() if entry.place in places}
        spec = read_comparison(settings, overrides, "compare")
    pool = Pool(Path(runs_dir), force, jobs, scheduler)
    return ComparisonResult(run_comparison(spec, pool, arrays), arrays)


def load_run(reference: PathLike, runs_dir: PathLike = "runs") -> Result:
    """A stored run, by its folder, its name or the start of its id."""
    return Result.of(find_run(Path(runs_dir), os.fspath(reference)))
