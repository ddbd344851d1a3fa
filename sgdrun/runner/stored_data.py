"""A stored run's data, loaded again."""

from collections.abc import Iterator
from pathlib import Path

from sgdrun.config import Config, build_config, from_keywords
from sgdrun.config.schema import KEYS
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


def dataset_of(run: Run, arrays: Arrays | None = None) -> Dataset:
    """The very examples that the run was trained on, from the first place that still has them."""
    config = config_of(run)
    complaint = None
    for place in _places_to_try(run):
        if not all(Path(path).exists() for path in place.values()):
            continue
        try:
            dataset = load_dataset(config.replace(**place), arrays, run.loss.task)
        except InputError as error:
            complaint = complaint or f"{run.dir}: its data cannot be read as it was. {error}"
            continue
        if dataset.fingerprint == run.record.data_fingerprint:
            return dataset
        complaint = complaint or (
            f"{place.get('data', config.data)}: the data has changed since {run.dir} was trained. Train again,"
            f" or name the old data with: sgdrun train {run.dir / 'config.yaml'} data=FILE"
        )
    missing = [f"{key}=FILE" for key, path in paths_in(run.config).items() if not Path(path).exists()]
    raise InputError(
        complaint
        or f"{run.dir}: its data is no longer at {' and '.join(paths_in(run.config).values())}. Put it back,"
        f" or name its new place with: sgdrun train {run.dir / 'config.yaml'} {' '.join(missing)}"
    )
