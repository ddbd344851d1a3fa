"""Sweeps: many runs, ranked by setting."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from sgdrun.config.grid import SweepSpec
from sgdrun.data.load import Arrays
from sgdrun.errors import InputError
from sgdrun.files import digest, write_file, write_json
from sgdrun.runner.job import Job, JobMaker
from sgdrun.runner.pool import Pool
from sgdrun.store.catalog import sound_runs
from sgdrun.store.record import folder_name
from sgdrun.store.replicates import Replicates, differing_keys, group_by_setting, value_text
from sgdrun.store.run import Run
from sgdrun.text import records_csv

SWEEPS, INDEX = "sweeps", "sweep.json"


class _Index(msgspec.Struct):
    name: str
    rank_by: str
    runs: list[str]  # folder names, so that the runs folder can move


@dataclass(frozen=True)
class Sweep:
    name: str
    dir: Path
    rank_by: str
    settings: list[Replicates]  # the best first

    @classmethod
    def of(cls, name: str, folder: Path, rank_by: str, runs: list[Run]) -> "Sweep":
        return cls(
            name, folder, rank_by, sorted(group_by_setting(runs), key=lambda setting: setting.rank(rank_by))
        )

    @property
    def keys(self) -> list[str]:
        return differing_keys([setting.config for setting in self.settings]) or ["alpha"]

    @property
    def metrics(self) -> list[str]:
        names = dict.fromkeys((self.rank_by, "train_error", "test_error", "train_loss"))
        return [name for name in names if name == self.rank_by or any(s.values(name) for s in self.settings)]

    def summary(self) -> list[dict[str, Any]]:
        """The rows of `summary.csv`."""
        rows, keys, metrics = [], self.keys, [*self.metrics, "train_seconds"]
        for rank, setting in enumerate(self.settings, 1):
            row: dict[str, Any] = {"rank": rank}
            for key in keys:
                value = setting.config.get(key)
                row[key] = value_text(key, value) if isinstance(value, list) else value
            for metric in metrics:
                mean, spread = setting.mean(metric), setting.spread(metric)
                row |= {
                    f"{metric}_mean": mean if mean == mean else None,
                    f"{metric}_std": spread if spread == spread else None,
                }
            ids = " ".join(run.record.id for run in setting.runs)
            rows.append(row | {"count": len(setting.runs), "diverged": setting.diverged, "runs": ids})
        return rows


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
    folder = (
        pool.runs_dir / SWEEPS / folder_name(spec.name, digest(sorted(job.id for job in jobs), rank_by)[:8])
    )
    sweep = Sweep.of(spec.name, folder, rank_by, runs)
    if runs:
        write_file(folder / "summary.csv", records_csv(sweep.summary()))
        write_json(folder / INDEX, _Index(spec.name, rank_by, [run.dir.name for run in runs]))
    return sweep


def find_sweep(runs_dir: Path, reference: str) -> Sweep | None:
    """The sweep in this folder, or the latest with this name or start of an id."""
    paths = [Path(reference) / INDEX]
    if not paths[0].is_file():
        paths = sorted((runs_dir / SWEEPS).glob(f"*/{INDEX}"), key=lambda path: -path.stat().st_mtime)
        paths = [path for path in paths if _is_called(path.parent.name, reference)]
    if not paths:
        return None
    try:
        index = msgspec.json.decode(paths[0].read_bytes(), type=_Index)
    except (ValueError, msgspec.DecodeError) as error:
        raise InputError(f"{paths[0]}: the file is damaged ({error}). Run the sweep again.") from None
    folder = paths[0].parent
    runs = sound_runs([folder.resolve().parent.parent / Path(name).name for name in index.runs])
    return Sweep.of(index.name, folder, index.rank_by, runs)


def _is_called(folder: str, reference: str) -> bool:
    id = folder.rpartition("-")[2]
    return folder in (reference, folder_name(reference, id)) or (
        len(reference) >= 6 and id.startswith(reference)
    )
