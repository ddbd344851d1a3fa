"""A stored run's data, loaded again."""

from collections.abc import Iterator
from pathlib import Path

from sgdrun.config import Config, build_config, from_keywords
from sgdrun.config.schema import IN_MEMORY, KEYS
from sgdrun.data.dataset import Dataset
from sgdrun.data.load import Arrays, load_dataset
from sgdrun.errors import InputError
from sgdrun.store.places import absolute, paths_in
from sgdrun.store.run import Run


def config_of(run: Run) -> Config:
    """Without the keys of plugins, which need not be loaded."""
    return build_config(from_keywords({key: value for key, value in run.config.items() if key in KEYS}))


def _places_to_try(run: Run) -> Iterator[dict[str, str]]:
    yield from run.data_places()
    if (
        run.record.format == 1
    ):  # its paths are absolute, but their ends still hold in a project that has moved
        project = absolute(run.dir).parent.parent
        parts = {key: Path(path).parts for key, path in paths_in(run.record.config).items()}
        for start in range(1, len(parts.get("data", ()))):
            yield {key: str(project.joinpath(*each[start:])) for key, each in parts.items()}


def _configs_to_try(run: Run) -> Iterator[Config]:
    """The cache holds the data under the settings as they were given, and reading it again may take long."""
    resolved = config_of(run)
    for place in _places_to_try(run):
        if all(Path(path).exists() for path in place.values()):
            if left_to_data := [key for key in run.record.left_to_data if key in KEYS]:
                yield resolved.replace(**place, **dict.fromkeys(left_to_data))
            yield resolved.replace(**place)


def dataset_of(run: Run, arrays: Arrays | None = None) -> Dataset:
    """The very examples that the run was trained on, from the first place that still has them."""
    if run.config["data"] == IN_MEMORY and arrays is None:
        raise InputError(
            f"{run.dir}: its data came from Python, and is not stored. Use the result that sgdrun.train returns."
        )
    complaint = None
    as_then = run.recipe if run.record.format == 1 else None  # its columns were read by other rules
    for config in _configs_to_try(run):
        try:
            dataset = load_dataset(config, arrays, run.loss.task if config.model else None, as_then)
        except InputError as error:
            complaint = complaint or f"{run.dir}: its data cannot be read as it was. {error}"
            continue
        if dataset.fingerprint == run.record.data_fingerprint:
            return dataset
        complaint = complaint or (
            f"{config.data}: the data has changed since {run.dir} was trained. Train again,"
            f" or name the old data with: sgdrun train {run.dir / 'config.yaml'} data=FILE"
        )
    missing = [f"{key}=FILE" for key, path in paths_in(run.config).items() if not Path(path).exists()]
    raise InputError(
        complaint
        or f"{run.dir}: its data is no longer at {' and '.join(paths_in(run.config).values())}. Put it back,"
        f" or name its new place with: sgdrun train {run.dir / 'config.yaml'} {' '.join(missing)}"
    )
