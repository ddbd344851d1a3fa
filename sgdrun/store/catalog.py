"""Finding stored runs."""

import logging
import os
import re
from pathlib import Path

from sgdrun.errors import InputError, quoted, suggest
from sgdrun.store.record import ID_LENGTH, RECORD, folder_name
from sgdrun.store.run import Run

FOLDER = re.compile(rf"(?s)([^.].*)-([0-9a-f]{{{ID_LENGTH}}})")

log = logging.getLogger(__name__)


def _names(runs_dir: Path) -> list[str]:
    return sorted(os.listdir(runs_dir)) if runs_dir.exists() else []  # noqa: PTH208 (paths for thousands are slow)


def folders_by_id(runs_dir: Path, ending: str = "") -> dict[str, Path]:
    matches = (FOLDER.fullmatch(name) for name in _names(runs_dir) if name.endswith(ending))
    return {match[2]: runs_dir / match[0] for match in matches if match}


def sound_runs(folders: list[Path], thoroughly: bool = True) -> list[Run]:
    """The runs that can be read, oldest first. Each of the others is named in a warning."""
    runs = []
    for folder in folders:
        try:
            runs.append(Run(folder).verify(thoroughly))
        except InputError as error:
            log.warning("Skipping %s", error)
    return sorted(runs, key=lambda run: run.record.finished_at)


def all_runs(runs_dir: Path) -> list[Run]:
    folders = [runs_dir / name for name in _names(runs_dir)]
    return sound_runs(
        [f for f in folders if FOLDER.fullmatch(f.name) or (f / RECORD).is_file()], thoroughly=False
    )


def _is_called(run: Run, name: str) -> bool:
    return name in (run.record.name, *run.record.aliases) or run.dir.name == folder_name(name, run.record.id)


def find_runs(runs_dir: Path, reference: str) -> list[Run]:
    """The runs that a folder, a name, or the start of an id or of a folder's name stands for."""
    for folder in (Path(reference), runs_dir / reference):
        if (folder / RECORD).is_file() or (folder.is_dir() and FOLDER.fullmatch(folder.name)):
            return [Run(folder)]
    runs = all_runs(runs_dir)
    found = (
        [run for run in runs if _is_called(run, reference)]
        or [run for run in runs if run.record.id.startswith(reference)]
        or [
            run
            for run in runs
            if run.dir.name.startswith(reference) and reference.startswith(f"{run.record.name}-")
        ]
    )
    if not found or not reference:
        hint = (
            suggest(reference, {run.record.name for run in runs}) or "Train one first, or check --runs-dir."
        )
        raise InputError(f"{runs_dir}: no run matches {quoted(reference)}. {hint}")
    return found


def find_run(runs_dir: Path, reference: str) -> Run:
    runs = find_runs(runs_dir, reference)
    if len({run.record.id for run in runs}) > 1:  # copies of one run are not in doubt
        raise InputError(
            f"{runs_dir}: {quoted(reference)} matches {len(runs):,} runs; the newest are "
            f"{', '.join(run.dir.name for run in runs[:-4:-1])}. Give a folder or an id from 'sgdrun list'."
        )
    return runs[0]
