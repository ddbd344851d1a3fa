"""Which results measure the same thing, and may therefore be ranked."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from sgdrun.objectives.loss import LOSSES
from sgdrun.objectives.metrics import METRICS
from sgdrun.store.replicates import Replicates

# What decides which rows are scored, against which targets, and how much each counts.
ROW_KEYS = (
    *("data", "test_fraction", "validation_fraction", "split", "header", "sheet"),
    *("target", "weight", "class_weight"),
)
# What else decides the function that training minimises.
OBJECTIVE_KEYS = ("model", "delta", "gamma", "l1", "bias", "standardize", "drop", "categorical", "decimal")


def objective_keys(config: Mapping[str, Any]) -> tuple[str, ...]:
    loss = LOSSES.get(config["model"])
    return (*OBJECTIVE_KEYS, *(loss.defaults if loss else ()))


def measured(config: Mapping[str, Any], classifies: bool, metric: str) -> dict[str, Any]:
    """All in a resolved config that decides what the metric means. An error does not depend on the objective."""
    is_error = metric in METRICS and METRICS[metric].is_error
    keys = ROW_KEYS if is_error else (*ROW_KEYS, *objective_keys(config))
    return {key: config[key] for key in keys if config.get(key)} | {"task": classifies}


def causes(meanings: Sequence[Mapping[str, Any]]) -> list[str]:
    """The keys in which these results of `measured` differ."""
    keys = dict.fromkeys(key for meaning in meanings for key in meaning)
    return [key for key in keys if any(meaning.get(key) != meanings[0].get(key) for meaning in meanings)]


def meanings_of(settings: Sequence[Replicates], metric: str) -> list[dict[str, Any]]:
    """Copies of one file under several names count as the same data."""
    names: dict[str, Any] = {}
    meanings = []
    for run in (setting.runs[0] for setting in settings):
        name = names.setdefault(run.record.data_fingerprint, run.config["data"])
        meanings.append(measured(run.config | {"data": name}, run.classifies, metric))
    return meanings


def rankings(settings: Sequence[Replicates], metric: str) -> list[list[Replicates]]:
    """Groups of settings whose metric means the same, each with its best first."""
    groups = defaultdict(list)
    for setting, meaning in zip(settings, meanings_of(settings, metric), strict=True):
        groups[repr(sorted(meaning.items()))].append(setting)
    return [sorted(group, key=lambda setting: setting.rank(metric)) for group in groups.values()]
