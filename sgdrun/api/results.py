"""What the calls return, and `plot`, which draws any of it."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sgdrun import prediction
from sgdrun.config import from_keywords
from sgdrun.config.look import LOOK_KEYS, read_look
from sgdrun.data.load import Arrays
from sgdrun.data.rows import Array
from sgdrun.errors import InputError
from sgdrun.store.replicates import Replicates
from sgdrun.store.run import Run
from sgdrun.studies.comparison import Comparison
from sgdrun.studies.sweep import Sweep
from sgdrun.studies.table import Table
from sgdrun.studies.tune import Tuning

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from sgdrun.training.optimum import Optimum

PathLike = str | os.PathLike[str]


class _Drawable:
    def plot(
        self,
        metric: str | None = None,
        kind: str | None = None,
        x: str | None = None,
        path: PathLike | None = None,
        **options: Any,
    ) -> "Figure":
        """A Matplotlib figure, as from `sgdrun.plot`."""
        return plot(self, metric, kind, x, path, **options)


class Result(Run, _Drawable):
    """A stored run: `curve`, `weights`, `bias`, `checkpoints`, the final errors, `predict` and `plot`."""

    @classmethod
    def of(cls, run: Run, arrays: Arrays | None = None) -> "Result":
        result = cls(run.dir)
        result.cached, result._arrays = run.cached, arrays
        return result

    _arrays: Arrays | None = None

    def __repr__(self) -> str:
        plain = super().__repr__()
        return f"{plain.removesuffix('>')}, features standardized>" if self.standardized else plain

    @property
    def standardized(self) -> bool:
        """Whether training saw scaled features. `weights` are then for those, and `coefficients()` for X's."""
        return bool(self.config.get("standardize"))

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


class _StudyResult(_Drawable):
    def __init__(
        self, study: Sweep | Tuning | Comparison, runs: Iterable[Run], arrays: Arrays | None
    ) -> None:
        self.dir: Path = study.dir.absolute()
        self.summary: list[dict[str, Any]] = study.summary()
        self.table: Table = study.table()
        self.runs = [Result.of(run, arrays) for run in runs]
        self._study = study

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str:
        return self.table._repr_html_()


class SweepResult(_StudyResult):
    """A sweep: its `summary` rows and `runs`, the best first, the `best` run, its `table` and `plot`."""

    _study: Sweep

    def __init__(self, sweep: Sweep, arrays: Arrays | None) -> None:
        super().__init__(sweep, (run for setting in sweep.settings for run in setting.runs), arrays)

    @property
    def best(self) -> Result:
        """The first seed's run of the best setting."""
        if len(self._study.rankings) > 1:
            raise InputError(f"no run is the best. {self._study.why_apart()} Choose from `runs`.")
        return self.runs[0]


class TuningResult(_StudyResult):
    """A tuning: the `best` settings, the winning `config` for `train`, and the trials' `summary` and `runs`."""

    def __init__(self, tuning: Tuning, arrays: Arrays | None) -> None:
        super().__init__(tuning, (trial.run for trial in tuning.trials), arrays)
        self.best: dict[str, float] = tuning.trials[0].settings
        self.config = tuning.winner.settings()
        if arrays is not None:
            del self.config["data"]  # so that it goes with the same X and y


class ComparisonResult(_StudyResult):
    """A comparison: a `summary` row for each method, the `winners`' runs by name, its `table` and `plot`."""

    def __init__(self, comparison: Comparison, arrays: Arrays | None) -> None:
        super().__init__(comparison, (run for setting in comparison.settings for run in setting.runs), arrays)
        self.winners = {
            method.label: [Result.of(run, arrays) for run in method.final.runs]
            for method in comparison.methods
        }


def _members(what: Any) -> Iterator[Any]:
    """Everything in a result, a name, or nested lists of them."""
    if isinstance(what, Run | _StudyResult | str | os.PathLike):
        yield what
    elif isinstance(what, Iterable):
        for member in what:
            yield from _members(member)
    else:
        raise InputError(f"plot takes results, or the names of stored ones, not {type(what).__name__}.")


def _found(what: Any, runs_dir: Path) -> list[Sweep | Comparison | Tuning | list[Run]]:
    from sgdrun.figures.selection import look_up

    found: list[Sweep | Comparison | Tuning | list[Run]] = []
    for member in _members(what):
        if isinstance(member, _StudyResult):
            found.append(member._study)
        else:
            found.append([member] if isinstance(member, Run) else look_up(runs_dir, os.fspath(member)))
    return found


def _labelled(groups: Mapping[Any, Any], runs_dir: Path) -> list[Replicates]:
    from sgdrun.figures.selection import settings_in

    settings = []
    for label, what in groups.items():
        own = settings_in(_found(what, runs_dir))
        if len(own) != 1:
            raise InputError(f"the runs called '{label}' must be one setting, on any number of seeds.")
        settings.append(Replicates(own[0].runs, str(label)))
    return settings


def _data_in_memory(what: Any) -> dict[str, Arrays | None]:
    """By their fingerprint, the arrays that results were trained on."""
    members = list(_members(what.values() if isinstance(what, Mapping) else what))
    results = [run for each in members for run in (each.runs if isinstance(each, _StudyResult) else [each])]
    return {run.record.data_fingerprint: run._arrays for run in results if isinstance(run, Result)}


def plot(
    runs: Any,
    metric: str | None = None,
    kind: str | None = None,
    x: str | None = None,
    path: PathLike | None = None,
    *,
    ax: "Axes | None" = None,
    labels: Sequence[str] = (),
    runs_dir: PathLike = "runs",
    **look: Any,
) -> "Figure":
    """Draw results, or stored runs and studies by name: one, a list, or a dict from a label to a setting's runs.

    The arguments are those of the command, with `size`, `title`, `xlabel` and `ylabel`. With `ax` it draws
    there; with `path` the figure is also saved.

    >>> plot({"plain": run, "momentum": other}, "train_loss", x="seconds", ax=ax)
    """
    from sgdrun.figures.kinds import Request
    from sgdrun.figures.single import single_figure
    from sgdrun.studies.optimum import optimum_of, optimum_value

    runs = runs if isinstance(runs, Mapping) else list(_members(runs))
    in_memory = _data_in_memory(runs)

    def optimum(run: Run) -> float:
        optimum_of(run, in_memory.get(run.record.data_fingerprint))
        return optimum_value(run)

    chosen, saved_to = read_look(from_keywords(look, LOOK_KEYS)), Path(path) if path else None
    labels = [labels] if isinstance(labels, str) else list(labels)
    request = Request([kind] if kind else [], [metric] if metric else [], x, labels, chosen, optimum)
    if isinstance(runs, Mapping):
        return single_figure([], _labelled(runs, Path(runs_dir)), request, ax, saved_to)
    return single_figure(_found(runs, Path(runs_dir)), [], request, ax, saved_to)
