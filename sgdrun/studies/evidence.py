"""The report's one standard of evidence: a difference counts only if it exceeds the noise of both sides."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sgdrun.store.replicates import Replicates
from sgdrun.store.run import Run

RECENT = 0.2  # the share of a curve, up to the point in question, over which its wobble is taken

Verdict = Literal["lower", "higher", "unclear"]


def verdict_on(difference: float, noise: float) -> Verdict:
    return "unclear" if abs(difference) <= noise else "lower" if difference < 0 else "higher"


def _wobble(run: Run, metric: str, epoch: float | None) -> float:
    """The scatter of the last checkpoints about their trend: how much it matters just where a run stops."""
    epochs, values = run.curve["epoch"][1:], run.curve[metric][1:]
    count = int(np.sum(epochs <= (math.inf if epoch is None else epoch)))
    recent = slice(max(0, count - max(4, round(RECENT * count))), count)
    x, y = epochs[recent], values[recent]
    if len(x) < 3:
        return 0.0
    residuals = y - np.polynomial.Polynomial.fit(x, y, 1)(x)
    return math.sqrt(np.sum(residuals**2) / (len(x) - 2))


def noise_of(setting: Replicates, metric: str, epoch: float | None = None) -> float:
    """The largest of the spread over seeds, the curves' wobble, and the share of one example."""
    wobble = np.mean([_wobble(run, metric, epoch) for run in setting.finished])
    one_example = 1 / setting.runs[0].record.rows[metric.partition("_")[0]] if setting.is_share(metric) else 0
    return float(np.nanmax([setting.spread(metric, epoch), wobble, one_example]))


@dataclass(frozen=True)
class Comparison:
    """A setting at `epoch`, or at its end, against a baseline at its end."""

    setting: Replicates
    baseline: Replicates
    metric: str = "train_error"
    epoch: float | None = None

    @property
    def difference(self) -> float:
        return self.setting.mean(self.metric, self.epoch) - self.baseline.mean(self.metric)

    @property
    def noise(self) -> float:
        return math.hypot(
            noise_of(self.setting, self.metric, self.epoch), noise_of(self.baseline, self.metric)
        )

    @property
    def verdict(self) -> Verdict:
        return verdict_on(self.difference, self.noise)

    @property
    def by_seed(self) -> dict[int, bool]:
        """For each of the setting's seeds, whether it is no higher than the baseline with that seed.

        A baseline in stored order has just one run, which stands for every seed.
        """
        own, other = self._by_seed(self.setting, self.epoch), self._by_seed(self.baseline, None)
        usual = self.baseline.mean(self.metric)
        return {seed: bool(own[seed] <= other.get(seed, usual)) for seed in sorted(own)}

    def _by_seed(self, setting: Replicates, epoch: float | None) -> dict[int, float]:
        seeds = [run.config["seed"] for run in setting.finished]
        return dict(zip(seeds, setting.values(self.metric, epoch), strict=True))
