"""Runs that differ only in their seed, and the words for how settings differ."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sgdrun.config.schema import KEYS, ONLY_AT_THE_END, PATH_KEYS
from sgdrun.data.rows import Array
from sgdrun.digits import with_margins
from sgdrun.objectives.metrics import METRICS
from sgdrun.store.run import Run

MAIN_KEYS = (
    "data",
    "algorithm",
    "optimizer",
    "schedule",
    "iterate",
    "alpha",
    "batch_size",
    "gamma",
    "l1",
    "epochs",
    "seed",
    "dtype",
)
ALGORITHM_TITLES = {
    "sgd": "Alg. 1: SGD, random",
    "sgd-sequential": "Alg. 2: SGD, sequential",
    "minibatch": "Alg. 3: minibatch, random",
    "minibatch-sequential": "Alg. 4: minibatch, sequential",
}
SYMBOLS = {"alpha": "α", "batch_size": "B", "gamma": "γ", "beta": "β", "beta2": "β₂", "epsilon": "ε"}


@dataclass(frozen=True)
class Replicates:
    runs: list[Run]
    label: str | None = None  # a name that stands in place of the settings

    @property
    def config(self) -> dict[str, Any]:
        return {key: value for key, value in self.runs[0].config.items() if key != "seed"}

    @property
    def finished(self) -> list[Run]:
        """The runs that have a model and final results, converged or not."""
        return [run for run in self.runs if run.has_model]

    @property
    def diverged(self) -> int:
        return len(self.runs) - len(self.finished)

    @property
    def unconverged(self) -> int:
        return sum(run.status == "unconverged" for run in self.runs)

    @property
    def remark(self) -> str:
        """Such as '2 diverged'; empty if all went well."""
        counts = Counter(run.status for run in self.runs if run.status != "finished")
        return ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))

    def has(self, metric: str) -> bool:
        curve = self.runs[0].curve
        return metric in curve and not np.isnan(curve[metric]).all()

    def values(self, metric: str, epoch: float | None = None) -> list[float]:
        """Each finished run's metric at the end, or at its last checkpoint up to `epoch`."""
        if epoch is None:
            return [value for run in self.finished if (value := run.result(metric)) is not None]
        values = [float(run.curve[metric][run.curve["epoch"] <= epoch][-1]) for run in self.finished]
        return [value for value in values if value == value]

    def mean(self, metric: str, epoch: float | None = None) -> float:
        values = self.values(metric, epoch)
        return statistics.mean(values) if values else math.nan

    def spread(self, metric: str, epoch: float | None = None) -> float:
        """The sample standard deviation; NaN for a single run."""
        values = self.values(metric, epoch)
        return statistics.stdev(values) if len(values) > 1 else math.nan

    def rank(self, metric: str, epoch: float | None = None) -> tuple[float, float]:
        """Sorts by the mean, but a setting at which some seed diverged comes after all at which none did."""
        return self.diverged / len(self.runs), self.mean(metric, epoch) if self.finished else math.inf

    def is_share(self, metric: str) -> bool:
        return metric in METRICS and METRICS[metric].is_share(self.runs[0].classifies)

    def summary(self, metric: str, epoch: float | None = None) -> str:
        mean, spread = self.mean(metric, epoch), self.spread(metric, epoch)
        return with_margins([mean], [spread], self.is_share(metric))[0]

    def curves(self, column: str) -> Array:
        """(runs, checkpoints), of the finished runs or, if there are none, as far as all the others came.

        A run that converged before the others keeps its last value.
        """
        curves = [run.curve[column] for run in self.finished or self.runs]
        length = (max if self.finished else min)(map(len, curves))
        return np.array([curve[np.minimum(np.arange(length), len(curve) - 1)] for curve in curves])


def setting_of(run: Run) -> str:
    settings = sorted(
        (key, value) for key, value in run.config.items() if key not in ("seed", "name", *PATH_KEYS)
    )
    return repr((run.record.data_fingerprint, settings))


def group_by_setting(runs: Iterable[Run]) -> list[Replicates]:
    """Of two runs with the same setting and seed, made by different releases, the later one counts."""
    groups: dict[str, dict[int, Run]] = defaultdict(dict)
    for run in runs:
        groups[setting_of(run)][run.config["seed"]] = run
    return [Replicates(list(by_seed.values())) for by_seed in groups.values()]


def differing_keys(configs: Sequence[Mapping[str, Any]]) -> list[str]:
    """The keys that tell these configs apart. A lesser key counts only where it tells more apart.

    Alpha does not stand in for a lesser key, since `alpha: auto` may merely have followed that.
    """
    keys: list[str] = []
    kinds = [0] * len(configs)
    of_plugins = sorted({key for config in configs for key in config} - set(KEYS))
    for key in dict.fromkeys((*MAIN_KEYS, *of_plugins, *KEYS)):
        values = [repr(config.get(key)) for config in configs]
        if key == "name" or len(set(values)) < 2:
            continue
        numbers: dict[tuple[int, str], int] = {}
        finer = [numbers.setdefault(pair, len(numbers)) for pair in zip(kinds, values, strict=True)]
        if key in (*MAIN_KEYS, *of_plugins) or len(numbers) > len(set(kinds)):
            keys.append(key)
            kinds = kinds if key == "alpha" else finer
    return keys


def value_text(key: str, value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, list):
        return ",".join(map(str, value))
    if isinstance(value, float):
        return f"{value:.10g}"
    if isinstance(value, bool):
        return str(value).lower()
    if key == "checkpoint_every" and value == ONLY_AT_THE_END:
        return "end"
    return Path(value).name if key in PATH_KEYS else str(value)


def describe(config: Mapping[str, Any], keys: Sequence[str]) -> str:
    """Such as 'Alg. 4: minibatch, sequential, α = 0.05, B = 60'."""
    words = []
    for key in keys:
        if key not in config:
            continue
        text = value_text(key, config[key])
        if key in ("data", "algorithm", "optimizer", "schedule", "model", "dtype"):
            words.append(ALGORITHM_TITLES.get(text, text) if key == "algorithm" else text)
        else:
            words.append(f"{SYMBOLS.get(key, key)} = {text}")
    return ", ".join(words)


def labels_for(settings: Sequence[Replicates]) -> list[str]:
    """A label for each setting that says how it differs from the others."""
    keys = differing_keys([setting.config for setting in settings])
    if not keys:
        has_step = "alpha" in settings[0].config
        keys = ["algorithm", "alpha", "batch_size"] if has_step else ["gamma"]
        if settings[0].config.get("optimizer", "sgd") != "sgd":
            keys.insert(0, "optimizer")
    labels = [setting.label or describe(setting.config, keys) or "default" for setting in settings]
    return [
        f"{label} ({setting.runs[0].dir.name})" if labels.count(label) > 1 else label
        for label, setting in zip(labels, settings, strict=True)
    ]
