"""What every study's folder holds, and finding it again."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml

from sgdrun.config.schema import PATH_KEYS
from sgdrun.errors import InputError
from sgdrun.files import replacing, write_file
from sgdrun.objectives.metrics import METRICS
from sgdrun.store.catalog import sound_runs
from sgdrun.store.places import portable
from sgdrun.store.record import folder_name
from sgdrun.store.replicates import Replicates
from sgdrun.store.run import Run
from sgdrun.studies.table import Table
from sgdrun.text import csv_text

ASKED, CURVES = "study.yaml", "curves.csv"
PROGRESS_COLUMNS = ("epoch", "updates", "passes", "seconds")

Index = TypeVar("Index")


def known(value: Any) -> Any:
    """None in place of NaN and infinity, which neither JSON nor a spreadsheet has."""
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _portable(value: Any, folder: Path, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _portable(member, folder, name) for name, member in value.items()}
    if isinstance(value, list | tuple):
        return [_portable(member, folder, key) for member in value]
    return portable({key: value}, folder)[key] if key in PATH_KEYS else value


def write_asked(folder: Path, command: str, asked: Mapping[str, Any]) -> None:
    """One file that needs no other but the data."""
    stated = {key: value for key, value in asked.items() if value is not None}
    text = yaml.safe_dump(_portable(stated, folder), sort_keys=False, allow_unicode=True)
    write_file(folder / ASKED, f"# To repeat this study: sgdrun {command} PATH/TO/{ASKED}\n{text}")


def write_table(folder: Path, table: Table) -> None:
    write_file(folder / "summary.md", table.markdown())
    write_file(folder / "summary.tex", table.latex())


def write_curves(
    folder: Path, runs: Sequence[tuple[Mapping[str, Any], Run]], optimum: float | None = None
) -> None:
    """A row for each checkpoint of each run, after the cells that say which run it is."""
    metrics = [name for name in METRICS if any(Replicates([run]).has(name) for _, run in runs)]
    gap = [] if optimum is None else ["gap"]
    with replacing(folder / CURVES) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        file.write(csv_text([[*runs[0][0], "seed", "run", *PROGRESS_COLUMNS, *metrics, *gap]]))
        for cells, run in runs:
            which = csv_text([[*cells.values(), run.config["seed"], run.record.id]]).removesuffix("\n")
            missing = [math.nan] * len(run.curve["epoch"])
            columns = [run.curve[name].tolist() for name in PROGRESS_COLUMNS]
            columns += [run.curve[name].tolist() if name in run.curve else missing for name in metrics]
            if optimum is not None:
                columns.append((run.curve["train_loss"] - optimum).tolist())
            for row in zip(*columns, strict=True):
                file.write(f"{which},{','.join(map(str, row)).replace('nan', '')}\n")


def _is_called(folder: str, reference: str) -> bool:
    id = folder.rpartition("-")[2]
    return folder in (reference, folder_name(reference, id)) or (
        len(reference) >= 6 and id.startswith(reference)
    )


def find_folder(parent: Path, marker: str, reference: str) -> Path | None:
    """The folder itself if it has the marker file, else the latest in `parent` with this name or start of an id."""
    if (Path(reference) / marker).is_file():
        return Path(reference)
    markers = [path for path in parent.glob(f"*/{marker}") if _is_called(path.parent.name, reference)]
    return max(markers, key=lambda path: path.stat().st_mtime).parent if markers else None


def read_index(path: Path, kind: type[Index]) -> Index:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (ValueError, msgspec.DecodeError) as error:
        raise InputError(f"{path}: the file is damaged ({error}). Run the study again.") from None


def runs_beside(folder: Path, names: Iterable[str]) -> list[Run]:
    """A study's runs, in the order named. They are listed by folder name, so that the runs folder can move."""
    folders = [folder.resolve().parent.parent / Path(name).name for name in names]
    sound = {run.dir: run for run in sound_runs(folders)}
    return [sound[each] for each in folders if each in sound]
