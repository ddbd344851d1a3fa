"""Which results measure the same thing, and may therefore be ranked."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sgdrun.config.schema import KEYS
from sgdrun.objectives.loss import LOSSES
from sgdrun.objectives.metrics import METRICS
from sgdrun.store.replicates import Replicates

# What decides which rows are scored, against which targets, and how much each counts.
ROW_KEYS = (
    *("data", "test_fraction", "validation_fraction", "split", "header", "sheet"),
    *("target", "weight", "class_weight"),
)
# What else decides the features, and then the function that training minimises.
FEATURE_KEYS = ("standardize", "drop", "categorical", "decimal", "date_order")
MODEL_KEYS = ("model", "delta", "gamma", "l1", "bias")


class Subject(NamedTuple):
    """What a run, or a job, is trained on and for."""

    config: Mapping[str, Any]
    fingerprint: str
    classifies: bool


def objective_keys(config: Mapping[str, Any]) -> tuple[str, ...]:
    """Where the loss is that of a plugin which is not loaded, any unknown key may be its own."""
    loss = LOSSES.get(config["model"])
    own = loss.defaults if loss else [key for key in config if key not in KEYS]
    return (*FEATURE_KEYS, *MODEL_KEYS, *own)


def meanings(subjects: Sequence[Subject], metric: str) -> list[dict[str, Any]]:
    """For each, the settings that decide what the metric means. An error does not depend on the objective."""
    is_error = metric in METRICS and METRICS[metric].is_error
    by_content: dict[str, dict[str, Any]] = {}  # the same examples are the same, however they were asked for
    found = []
    for config, fingerprint, classifies in subjects:
        of_data = {key: config.get(key) for key in (*ROW_KEYS, *FEATURE_KEYS)}
        settings = {**config, **by_content.setdefault(fingerprint, of_data)}
        keys = ROW_KEYS if is_error else (*ROW_KEYS, *objective_keys(config))
        found.append({key: settings[key] for key in keys if settings.get(key)} | {"task": classifies})
    return found


def causes(subjects: Sequence[Subject], metric: str) -> list[str]:
    """The keys that keep these from being ranked by the metric."""
    found = meanings(subjects, metric)
    keys = dict.fromkeys(key for meaning in found for key in meaning)
    return [key for key in keys if any(meaning.get(key) != found[0].get(key) for meaning in found)]


def subjects_of(settings: Sequence[Replicates]) -> list[Subject]:
    runs = [setting.runs[0] for setting in settings]
    return [Subject(run.config, run.record.data_fingerprint, run.classifies) for run in runs]


def rankings(settings: Sequence[Replicates], metric: str) -> list[list[Replicates]]:
    """Groups of settings whose metric means the same, each with its best first."""
    groups = defaultdict(list)
    for setting, meaning in zip(settings, meanings(subjects_of(settings), metric), strict=True):
        groups[repr(sorted(meaning.items()))].append(setting)
    return [sorted(group, key=lambda setting: setting.rank(metric)) for group in groups.values()]
