"""Sweeps: many runs, ranked by setting."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from sgdrun.config.grid import SweepSpec
from sgdrun.config.schema import PATH_KEYS
from sgdrun.data.load import Arrays
from sgdrun.digits import with_margins
from sgdrun.errors import InputError
from sgdrun.files import digest, write_file, write_json
from sgdrun.objectives.metrics import METRICS
from sgdrun.runner.job import Job, JobMaker
from sgdrun.runner.pool import Pool
from sgdrun.store.comparable import causes, rankings, subjects_of
from sgdrun.store.places import portable
from sgdrun.store.record import folder_name
from sgdrun.store.replicates import Replicates, differing_keys, group_by_setting, value_text
from sgdrun.store.run import Run
from sgdrun.studies.folder import (
    find_folder,
    known,
    read_index,
    runs_beside,
    write_asked,
    write_curves,
    write_table,
)
from sgdrun.studies.table import Table
from sgdrun.text import records_csv

SWEEPS, INDEX = "sweeps", "sweep.json"


class _Index(msgspec.Struct):
    name: str
    rank_by: str
    runs: list[str]


@dataclass(frozen=True)
class Sweep:
    name: str
    dir: Path
    rank_by: str
    rankings: list[list[Replicates]]  # one, unless `rank_by` means different things; in each, the best first

    @classmethod
    def of(cls, name: str, folder: Path, rank_by: str, runs: list[Run]) -> "Sweep":
        return cls(name, folder, rank_by, rankings(group_by_setting(runs), rank_by))

    @cached_property
    def settings(self) -> list[Replicates]:
        return [setting for ranking in self.rankings for setting in ranking]

    @cached_property
    def keys(self) -> list[str]:
        configs = [setting.config for setting in self.settings]
        return differing_keys(configs) or ["alpha" if "alpha" in configs[0] else "optimizer"]

    @property
    def metrics(self) -> list[str]:
        names = dict.fromkeys((self.rank_by, "train_error", "test_error", "train_loss"))
        return [name for name in names if name == self.rank_by or any(s.values(name) for s in self.settings)]

    @property
    def ranks(self) -> list[int | None]:
        """Of each setting. One that can be compared with no other has none."""
        ranks: list[int | None] = []
        for ranking in self.rankings:
            is_alone = len(ranking) == 1 and len(self.rankings) > 1
            ranks += [None] if is_alone else range(1, len(ranking) + 1)
        return ranks

    def why_apart(self) -> str:
        keys = ", ".join(causes(subjects_of(self.settings), self.rank_by))
        return (
            f"Settings that differ in {keys} are not ranked against each other: their"
            f" {METRICS[self.rank_by].title} is of another objective or of other rows."
        )

    def cells(self, setting: Replicates) -> dict[str, Any]:
        """The values that tell a setting from the others, as a CSV file holds them."""
        cells = {key: setting.config.get(key) for key in self.keys}
        if cells.keys() & PATH_KEYS:
            cells = portable(cells, self.dir)
        return {key: value_text(key, cell) if isinstance(cell, list) else cell for key, cell in cells.items()}

    def summary(self) -> list[dict[str, Any]]:
        """The rows of `summary.csv`."""
        rows, metrics = [], [*self.metrics, "train_seconds"]
        for rank, setting in zip(self.ranks, self.settings, strict=True):
            row = {"rank": rank} | self.cells(setting)
            for metric in metrics:
                row[f"{metric}_mean"] = known(setting.mean(metric))
                row[f"{metric}_std"] = known(setting.spread(metric))
            row |= {"count": len(setting.runs), "diverged": setting.diverged}
            row["unconverged"] = setting.unconverged
            rows.append(row | {"runs": " ".join(run.record.id for run in setting.runs)})
        return rows

    def _results(self, metric: str) -> list[str]:
        """Settings for classes and for amounts may share a column."""
        means = [setting.mean(metric) for setting in self.settings]
        spreads = [setting.spread(metric) for setting in self.settings]
        shares = [setting.is_share(metric) for setting in self.settings]
        texts = {is_share: with_margins(means, spreads, is_share) for is_share in set(shares)}
        return [texts[is_share][row] for row, is_share in enumerate(shares)]

    def table(self) -> Table:
        settings = self.settings
        columns = {"rank": [value_text("rank", rank) for rank in self.ranks]}
        columns |= {key: [value_text(key, s.config.get(key)) for s in settings] for key in self.keys}
        columns |= {metric: self._results(metric) for metric in self.metrics}
        columns["seeds"] = [str(len(setting.runs)) for setting in settings]
        if any(setting.remark for setting in settings):
            columns[""] = [setting.remark for setting in settings]

        notes = []
        if not any(setting.finished for setting in settings):
            notes.append("Every run diverged. Try smaller step sizes, or alpha=auto.")
        if any(self.ranks):
            notes.append(f"Ranked by mean {METRICS[self.rank_by].title}.")
        if len(self.rankings) > 1:
            notes.append(self.why_apart())
        if any(len(setting.finished) > 1 for setting in settings):
            notes.append("± is the standard deviation over seeds.")
        return Table.of(columns, notes)


def choose_criterion(asked: str | None, jobs: list[Job], otherwise: str = "train_error") -> str:
    """By default validation error, where every run has it. Never test error."""
    validated = all("validation" in job.dataset.splits for job in jobs)
    if asked == "validation_error" and not validated:
        raise InputError("validation_error needs validation rows. Add validation_fraction=0.2.")
    return asked or ("validation_error" if validated else otherwise)


def plan_sweep(spec: SweepSpec, arrays: Arrays | None = None) -> list[Job]:
    return list(map(JobMaker(arrays, spec.keep_checkpoints), spec.configs))


def run_sweep(spec: SweepSpec, pool: Pool, arrays: Arrays | None = None) -> Sweep:
    jobs = plan_sweep(spec, arrays)
    rank_by = choose_criterion(spec.rank_by, jobs)
    runs = [outcome.run for outcome in pool.run(jobs) if outcome.run]
    id = digest(sorted(job.id for job in jobs), rank_by)[:8]
    folder = pool.runs_dir / SWEEPS / folder_name(spec.name, id)
    sweep = Sweep.of(spec.name, folder, rank_by, runs)
    if runs:
        write_asked(folder, "sweep", spec.asked)
        write_file(folder / "summary.csv", records_csv(sweep.summary()))
        write_table(folder, sweep.table())
        write_curves(
            folder, [(sweep.cells(setting), run) for setting in sweep.settings for run in setting.runs]
        )
        write_json(folder / INDEX, _Index(spec.name, rank_by, [run.dir.name for run in runs]))
    return sweep


def find_sweep(runs_dir: Path, reference: str) -> Sweep | None:
    """The sweep in this folder, or the latest with this name or start of an id."""
    folder = find_folder(runs_dir / SWEEPS, INDEX, reference)
    if folder is None:
        return None
    index = read_index(folder / INDEX, _Index)
    return Sweep.of(index.name, folder, index.rank_by, runs_beside(folder, index.runs))
