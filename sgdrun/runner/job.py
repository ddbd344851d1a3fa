"""A run that is ready to be made: its resolved problem, its data and its id."""

from dataclasses import dataclass
from pathlib import Path

from sgdrun.config import Config
from sgdrun.config.schema import IN_MEMORY, PATH_KEYS
from sgdrun.data.dataset import Dataset
from sgdrun.data.load import TABLE_KEYS, Arrays, data_key, load_dataset
from sgdrun.files import NUMERICAL_CODE, digest, source_digest
from sgdrun.methods.parts import check_methods, own_functions, plugins_of
from sgdrun.methods.plugins import Plugin, identity, plugin_of
from sgdrun.methods.problem import Problem
from sgdrun.objectives.losses import loss_of, task_of, usual_model
from sgdrun.store.record import ID_LENGTH
from sgdrun.training.resolve import resolve
from sgdrun.training.trainer import checkpoint_count

KEEP_CHECKPOINTS_BELOW_BYTES = 100_000_000
NOT_IN_ID = ("name", *PATH_KEYS, *TABLE_KEYS)  # the data's fingerprint stands for all but the name


def _outputs(config: Config, dataset: Dataset) -> int:
    return loss_of(config).outputs(len(dataset.description.recipe.classes))


def checkpoint_bytes(problem: Problem) -> int:
    return checkpoint_count(problem) * problem.parameter_bytes


@dataclass(frozen=True)
class Job:
    config: Config
    dataset: Dataset
    id: str
    keep_checkpoints: bool
    left_to_data: tuple[str, ...] = ()  # the keys that the data decided
    plugins: tuple[Plugin, ...] = ()  # they travel with it to workers
    identities: tuple[str, ...] = ()  # of the user's own functions
    reusable: bool = True  # a function of the user's program can change in ways that the id cannot see

    @property
    def problem(self) -> Problem:
        return Problem(self.config, self.dataset.splits["train"], _outputs(self.config, self.dataset))

    @property
    def name(self) -> str:
        return str(self.config.name)


class JobMaker:
    """Turns configs into jobs, loading each dataset once. By default, small checkpoints are kept."""

    def __init__(self, arrays: Arrays | None = None, keep_checkpoints: bool | None = None) -> None:
        self.arrays, self.keep_checkpoints = arrays, keep_checkpoints
        self.datasets: dict[tuple[object, ...], Dataset] = {}

    def __call__(self, config: Config) -> Job:
        check_methods(config)
        key = data_key(config)
        if key not in self.datasets:
            self.datasets[key] = load_dataset(config, self.arrays, task_of(config))
        dataset = self.datasets[key]
        name = config.name or ("run" if config.data == IN_MEMORY else Path(config.data).stem)
        left_to_data = tuple(
            key for key in ("model", *dataset.description.settled) if config.get(key) is None
        )
        config = config.replace(
            name=name,
            model=config.model or usual_model(dataset.description.task),
            **dataset.description.settled,
        )
        problem = resolve(config, dataset.splits["train"], _outputs(config, dataset))
        config = problem.config
        settings = {key: value for key, value in config.settings().items() if key not in NOT_IN_ID}
        own = own_functions(config)
        identities, reusable = tuple(map(identity, own)), all(map(plugin_of, own))
        reading = dataset.description.recipe.reading  # it decides how `predict` takes new input
        spelling = reading and (reading.decimal == "comma", reading.date_orders, reading.labels)
        id = digest(source_digest(*NUMERICAL_CODE), dataset.fingerprint, settings, identities, spelling)
        keep = self.keep_checkpoints
        if keep is None:
            keep = checkpoint_bytes(problem) < KEEP_CHECKPOINTS_BELOW_BYTES
        return Job(
            config, dataset, id[:ID_LENGTH], keep, left_to_data, plugins_of(config), identities, reusable
        )
