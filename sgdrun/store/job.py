"""A run that is ready to be made: its resolved problem, its data and its id."""

import re
from dataclasses import dataclass
from pathlib import Path

from sgdrun.config import Config
from sgdrun.config.schema import IN_MEMORY, PATH_KEYS
from sgdrun.data.dataset import Dataset
from sgdrun.data.load import TABLE_KEYS, Arrays, data_key, load_dataset
from sgdrun.files import digest, source_digest
from sgdrun.training.problem import Problem
from sgdrun.training.resolve import check_methods, outside_functions, resolve

ID_LENGTH = 12
NAME_BYTES = 120
NOT_IN_ID = ("name", *PATH_KEYS, *TABLE_KEYS)  # the data's fingerprint stands for all but the name


def folder_name(name: str, id: str) -> str:
    """One harmless path component, on any file system."""
    safe = re.sub(r'[\x00-\x1f\x7f/\\:*?"<>|]', "_", name).lstrip(". -")
    return f"{safe.encode()[:NAME_BYTES].decode(errors='ignore') or 'run'}-{id}"


@dataclass(frozen=True)
class Job:
    config: Config
    dataset: Dataset
    id: str
    keep_checkpoints: bool

    @property
    def problem(self) -> Problem:
        return Problem(self.config, self.dataset.splits["train"], self.dataset.outputs)

    @property
    def name(self) -> str:
        return str(self.config.name)

    @property
    def reusable(self) -> bool:
        """A function from the user's program can change without the id noticing."""
        return not outside_functions(self.config)


class JobMaker:
    """Turns configs into jobs, loading each dataset once."""

    def __init__(self, arrays: Arrays | None = None, keep_checkpoints: bool = True) -> None:
        self.arrays, self.keep_checkpoints = arrays, keep_checkpoints
        self.datasets: dict[tuple[object, ...], Dataset] = {}

    def __call__(self, config: Config) -> Job:
        check_methods(config)
        key = data_key(config)
        if key not in self.datasets:
            self.datasets[key] = load_dataset(config, self.arrays)
        dataset = self.datasets[key]
        name = config.name or ("run" if config.data == IN_MEMORY else Path(config.data).stem)
        config = config.replace(name=name, **dataset.description.settled)
        config = resolve(config, dataset.splits["train"], dataset.outputs).config
        settings = {key: value for key, value in config.settings().items() if key not in NOT_IN_ID}
        outside = [
            (function.__code__.co_code, repr(function.__code__.co_consts))
            for function in outside_functions(config)
        ]
        id = digest(source_digest("training"), dataset.fingerprint, settings, outside)[:ID_LENGTH]
        return Job(config, dataset, id, self.keep_checkpoints)
