"""Tuning: the best setting of one config, within a budget of trials.

The search draws nothing at random and its trials are stored runs. So it passes at once over what is done, and
goes on as if never interrupted.
"""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from sgdrun.config import Config
from sgdrun.config.tuning import TuningSpec
from sgdrun.data.load import Arrays
from sgdrun.digits import with_margins
from sgdrun.errors import InputError, StudyFailed
from sgdrun.files import digest, write_file
from sgdrun.objectives.metrics import METRICS
from sgdrun.progress import progress_bar
from sgdrun.runner.pool import Pool
from sgdrun.store.places import portable_yaml
from sgdrun.store.record import folder_name
from sgdrun.store.replicates import Replicates, describe, value_text
from sgdrun.store.run import Run
from sgdrun.studies.folder import write_asked, write_curves, write_table
from sgdrun.studies.lattice import Values
from sgdrun.studies.search import Runner, Search, carry_out_and_confirm, centred, final_merit
from sgdrun.studies.table import Table
from sgdrun.text import counted, records_csv

VALIDATION_FRACTION = 0.2
FACTOR = 2**0.125
SHOWN = 10

log = logging.getLogger(__name__)


class Trial(NamedTuple):
    number: int
    settings: dict[str, float]
    run: Run


@dataclass(frozen=True)
class Tuning:
    dir: Path
    rank_by: str
    trials: list[Trial]  # the best first. Only its run has a whole curve
    winner: Config

    @property
    def settings(self) -> list[Replicates]:
        return [Replicates([trial.run]) for trial in self.trials]

    def value(self, trial: Trial) -> float | None:
        return trial.run.result(self.rank_by)

    def summary(self) -> list[dict[str, Any]]:
        """The rows of `trials.csv`, in the order of the trials."""
        return [
            {"trial": trial.number, **trial.settings, "status": trial.run.status}
            | {self.rank_by: self.value(trial), "run": trial.run.dir.name}
            for trial in sorted(self.trials, key=lambda trial: trial.number)
        ]

    def table(self) -> Table:
        best, metric = self.trials[0], METRICS[self.rank_by]
        finished = [trial for trial in self.trials if trial.run.has_model]
        shown = [best, *sorted(finished[1:], key=lambda trial: self.value(trial) or 0.0)][:SHOWN]
        columns = {"trial": [str(trial.number) for trial in shown]}
        columns |= {key: [value_text(key, trial.settings[key]) for trial in shown] for key in best.settings}
        values = [self.value(trial) or 0.0 for trial in shown]
        is_share = metric.is_share(best.run.classifies)
        columns[metric.name] = with_margins(values, [math.nan] * len(shown), is_share)
        if any(trial.run.status != "finished" for trial in shown):
            columns["status"] = [trial.run.status for trial in shown]
        count = len(self.trials)
        notes = [
            f"{counted(count, 'trial')}: {len(finished)} finished, {count - len(finished)} diverged.",
            f"Best by {metric.title}: {describe(best.settings, list(best.settings))}.",
        ]
        if values[0] > min(values):
            notes.append("Where the objective is searched, results that agree in five digits are a tie.")
        return Table.of(columns, notes)


class _Tuner(Search):
    """Tries the config itself first, spends what the descent leaves of the budget, and takes the best of all."""

    patience = 1  # a small budget goes to the best valley first, and a large one looks further afterwards
    own: Values = ()

    def rounds(self) -> Iterator[list[Values]]:
        if self.own and self.own != tuple(axis.start for axis in self.axes):
            yield [self.own]
        yield from self.lattice.fill((yield from self.lattice.descend()))

    @property
    def best(self) -> Values:
        return min(self.tried, key=self.lattice.standing)


def run_tuning(spec: TuningSpec, pool: Pool, arrays: Arrays | None = None) -> Tuning:
    config, criterion, runner = spec.config, spec.criterion, Runner(pool, arrays)
    if any(each.key == "batch_size" for each in spec.searched):
        config = config.replace(checkpoint_every=None)  # a number of updates that suits one batch size only
    lacks_rows = criterion == "validation_error" and not config.validation_fraction
    base = config.replace(validation_fraction=VALIDATION_FRACTION) if lacks_rows else config
    base = runner.startable(base, spec.searched)
    first = runner.make(base)
    axes = [centred(axis) for axis in runner.axes(spec.searched, first, criterion, FACTOR)]
    if not axes:
        raise InputError(
            f"optimizer '{first.config.optimizer}' has no use for alpha. Name a key to search, such as"
            " --search gamma."
        )
    search = _Tuner(base.replace(name=f"{first.name}-trial"), axes, FACTOR, final_merit(criterion))
    if not any(each.bounds for each in spec.searched):
        search.own = tuple(first.config.get(axis.key) or 0 for axis in axes)
    with progress_bar("tuning", spec.trials + 1):
        whole = carry_out_and_confirm([search], runner, [config.seed], spec.trials)[search]
    if whole.diverged:
        raise StudyFailed("every trial diverged. Start from a far smaller alpha, or allow more --trials.")
    for key in search.at_edge() if spec.trials > 1 else ():
        log.warning(
            "The best %s lies at the edge of those tried. Widen its bounds, or allow more trials.", key
        )

    search.tried[search.best] = whole
    numbers = {values: number for number, values in enumerate(search.tried)}
    trials = [
        Trial(numbers[values], search.settings(values), search.tried[values].runs[0])
        for values in sorted(search.tried, key=search.lattice.standing)
    ]
    id = digest(first.id, [each.word for each in spec.searched], criterion)[:8]
    folder = pool.runs_dir / "tuning" / folder_name(first.name, id)
    winner = config.replace(name=f"{first.name}-tuned", **{"alpha": base.alpha} | trials[0].settings)
    tuning = Tuning(folder, criterion, trials, winner)
    write_asked(folder, "tune", {"name": first.name} | spec.asked)
    write_file(folder / "trials.csv", records_csv(tuning.summary()))
    write_table(folder, tuning.table())
    write_curves(folder, [({"trial": trial.number, **trial.settings}, trial.run) for trial in trials])
    write_file(folder / "best.yaml", portable_yaml(tuning.winner, folder))
    return tuning
