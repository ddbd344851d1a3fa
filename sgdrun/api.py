"""sgdrun from Python: the commands' work, with results as objects."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sgdrun import prediction
from sgdrun.config import Settings, from_keywords, load_config
from sgdrun.config.grid import SWEEP_KEYS, load_sweep
from sgdrun.config.schema import IN_MEMORY, KEYS
from sgdrun.data.load import Arrays
from sgdrun.data.rows import Array
from sgdrun.errors import InputError, StudyFailed
from sgdrun.progress import progress_bar
from sgdrun.runner import produce
from sgdrun.runner.job import JobMaker
from sgdrun.runner.pool import Pool
from sgdrun.store.catalog import find_run
from sgdrun.store.replicates import Replicates, value_text
from sgdrun.store.run import Run
from sgdrun.studies.sweep import Sweep, run_sweep
from sgdrun.text import table_text
from sgdrun.threads import available_cores

if TYPE_CHECKING:
    from sgdrun.figures.style import Plot
    from sgdrun.training.optimum import Optimum

PathLike = str | os.PathLike[str]


class Result(Run):
    """A stored run: `curve`, `weights`, `bias`, `checkpoints`, the final errors, `predict` and `plot`."""

    @classmethod
    def of(cls, run: Run, arrays: Arrays | None = None) -> "Result":
        result = cls(run.dir)
        result.cached, result._arrays = run.cached, arrays
        return result

    _arrays: Arrays | None = None

    @property
    def classes(self) -> list[Any]:
        return list(self.recipe.classes)

    def predict(self, X: Any, **reading_options: Any) -> Array:
        """Labels or values for a file, an array, a sparse matrix or a data frame."""
        return prediction.predict(self, X, from_keywords(reading_options, prediction.READING_KEYS)).values

    def predict_proba(self, X: Any, **reading_options: Any) -> Array:
        """A column of probabilities for each of `classes`."""
        return prediction.predict(
            self, X, from_keywords(reading_options, prediction.READING_KEYS)
        ).probabilities

    def optimum(self) -> "Optimum":
        """The minimum f* of this run's objective. It is computed once, and then stored."""
        from sgdrun.studies.optimum import optimum_of

        return optimum_of(self, self._arrays)

    def plot(
        self,
        metric: str = "train_error",
        kind: str = "curves",
        x: str = "epochs",
        path: PathLike | None = None,
    ) -> "Plot":
        """A Matplotlib figure; `kind` is curves, weights or gap. With `path` it is also saved."""
        if kind == "gap":
            self.optimum()
        return _figure([Replicates([self])], metric, kind, x, path)


class SweepResult:
    """A sweep: its `summary` rows, the best first, its `runs`, the `best` of them, and `plot`."""

    def __init__(self, sweep: Sweep, arrays: Arrays | None) -> None:
        self._sweep, self.dir, self.summary = sweep, sweep.dir, sweep.summary()
        self.runs = [Result.of(run, arrays) for setting in sweep.settings for run in setting.runs]

    @property
    def best(self) -> Result:
        """The first seed's run of the best setting."""
        return self.runs[0]

    def plot(
        self, metric: str | None = None, kind: str = "curves", x: str = "epochs", path: PathLike | None = None
    ) -> "Plot":
        """A Matplotlib figure; `kind` is curves, alpha, heatmap or gap. With `path` it is also saved."""
        if kind == "gap":
            for run in self.runs:
                run.optimum()
        return _figure(
            self._sweep.settings, metric or self._sweep.rank_by, kind, x, path, self._sweep.rank_by
        )

    def __repr__(self) -> str:
        keys, metrics = self._sweep.keys, self._sweep.metrics
        rows = [
            [*(value_text(key, setting.config.get(key)) for key in keys), *map(setting.summary, metrics)]
            for setting in self._sweep.settings
        ]
        return table_text([*keys, *metrics], rows)


def _figure(
    settings: list[Replicates],
    metric: str,
    kind: str,
    x: str,
    path: PathLike | None,
    rank_by: str = "train_error",
) -> "Plot":
    from sgdrun.figures.selection import Request, figures_of

    _, figure = next(figures_of(settings, Request([kind], [metric], x), rank_by))
    if path:
        figure.save(Path(path))
    return figure


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _read_call(
    first: Any, y: Any, keywords: dict[str, Any], known: tuple[str, ...]
) -> tuple[Path | None, Settings, Arrays | None]:
    """Sort a call's arguments into a config file, settings and data in memory."""
    if isinstance(first, Mapping):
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
    if X is None:
        if y is not None or X_test is not None:
            raise InputError("y or test data is in memory, but X is not. Give X too, or files for both.")
        return path, from_keywords(keywords, known), None
    if "data" in keywords:
        raise InputError("both X and data are given. Keep one.")
    return path, from_keywords(keywords | {"data": IN_MEMORY}, known), Arrays(X, y, X_test, y_test)


def train(
    config: Any = None, y: Any = None, *, runs_dir: PathLike = "runs", force: bool = False, **keywords: Any
) -> Result:
    """Train one run, or return it if it is stored. Keywords are config keys.

    >>> train("configs/alg4.yaml", alpha=0.3)
    >>> train(data="houses.csv", target="price", model="least-squares")
    >>> train(X, y, epochs=50)  # arrays or a sparse matrix; X_test and y_test may follow
    >>> train(frame, target="price")
    """
    path, settings, arrays = _read_call(config, y, keywords, KEYS)
    job = JobMaker(arrays)(load_config(path, settings))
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


def load_run(reference: PathLike, runs_dir: PathLike = "runs") -> Result:
    """A stored run, by its folder, its name or the start of its id."""
    return Result.of(find_run(Path(runs_dir), os.fspath(reference)))
