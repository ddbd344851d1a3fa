"""`run.json`, and the names of the other files in a run's folder."""

import functools
import importlib.metadata
import platform
import re
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from sgdrun import __version__
from sgdrun.config.schema import PATH_KEYS
from sgdrun.data.targets import Label, Task
from sgdrun.errors import InputError
from sgdrun.threads import available_cores
from sgdrun.training.stopping import Convergence

FORMAT = 2
MAIN_RESULTS = ("train_error", "test_error", "train_loss", "validation_error")
ID_LENGTH = 12
NAME_BYTES = 120
RECORD, CONFIG, CURVE, TIMES = "run.json", "config.yaml", "errors.csv", "times.csv"
MODEL, RECIPE, CHECKPOINTS = "model.npz", "features.json", "checkpoints.npy"
PLUGINS = ("plugin.py", "plugin2.py", "plugin3.py", "plugin4.py")  # copies, which are never run
FILES = {RECORD, CONFIG, CURVE, TIMES, MODEL, RECIPE, CHECKPOINTS, *PLUGINS}


def folder_name(name: str, id: str) -> str:
    """One harmless path component, on any file system."""
    safe = re.sub(r'[\x00-\x1f\x7f/\\:*?"<>|]', "_", name).lstrip(". -")
    return f"{safe.encode()[:NAME_BYTES].decode(errors='ignore') or 'run'}-{id}"


class DamagedRun(InputError):
    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(f"{path}: this run is damaged ({cause}). Train it again, or delete its folder.")


class Stored(msgspec.Struct, frozen=True, omit_defaults=True):
    size: int
    digest: str
    successor: "Stored | None" = None  # while a repeat replaces the run: the file that may be there already


class TrivialRule(msgspec.Struct, frozen=True):
    """Always answering with the training rows' commonest class, or with their mean."""

    answer: Label
    errors: dict[str, float]  # by split
    variances: dict[str, float] = {}  # of each split's amounts


class Record(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    id: str
    name: str
    aliases: list[str] = []
    status: Literal["finished", "unconverged", "diverged"]
    config: dict[str, Any]  # since format 2 its paths start at the run's folder; `Run.config` has them whole
    left_to_data: tuple[str, ...] = ()  # the keys that the data decided
    other_places: list[dict[str, str]] = []  # where else the data was found, as `data` and `test_data`
    train_error: float | None  # these four are null for a diverged run
    test_error: float | None
    train_loss: float | None
    validation_error: float | None
    other_results: dict[str, float] = {}  # the final values of the other metrics
    convergence: Convergence | None = None  # of `epochs: auto`
    dependent: list[str] = []  # columns that are combinations of others
    first_loss: float | None = None  # this and the trivial rule are null in format 1
    trivial_rule: TrivialRule | None = None
    repeatable: bool = True  # false if a plugin kept a state in its globals
    task: Task | None = None
    updates: int
    epochs: float  # where the run ended or diverged
    train_seconds: float
    evaluate_seconds: float
    finished_at: str
    engine: str
    data_fingerprint: str
    rows: dict[str, int]
    features: int
    outputs: int
    notes: list[str]
    versions: dict[str, str]
    hardware: dict[str, Any]
    files: dict[str, Stored]


class _Version(msgspec.Struct):
    format: int


def read_record(folder: Path) -> Record:
    path = folder / RECORD
    try:
        content = path.read_bytes()
        version = msgspec.json.decode(content, type=_Version).format
        if version <= FORMAT:
            record = msgspec.json.decode(content, type=Record)
    except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
        raise DamagedRun(path, getattr(error, "strerror", error)) from None
    if version > FORMAT:
        raise InputError(
            f"{path}: a newer sgdrun wrote this run (format {version}; this one reads {FORMAT}). Upgrade sgdrun."
        )
    needed = {"data", "epochs", "model", "seed"}
    has_paths = all(isinstance(record.config.get(key, ""), str) for key in PATH_KEYS)
    if not needed <= record.config.keys() or not has_paths or not record.files.keys() <= FILES:
        raise DamagedRun(path, "its config or its list of files was changed")
    return record


@functools.cache
def versions(engine: str) -> dict[str, str]:
    loaded = {"sgdrun": __version__, "python": platform.python_version(), "numpy": np.__version__}
    return loaded | ({"numba": importlib.metadata.version("numba")} if engine == "compiled" else {})


@functools.cache
def hardware() -> dict[str, Any]:
    details = Path("/proc/cpuinfo")
    lines = details.read_text().splitlines() if details.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    processor = names[0] if names else platform.processor()
    return {
        "cpu": processor,
        "cores": available_cores(),
        "system": f"{platform.system()} {platform.machine()}",
    }
