"""Training the settings that a search asks for. `tune` and `compare` share this."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from sgdrun.config import Config
from sgdrun.config.schema import ONLY_AT_THE_END, SINGLE_EXAMPLE_ALGORITHMS
from sgdrun.config.search import Searched
from sgdrun.data.load import Arrays
from sgdrun.errors import InputError, StudyFailed
from sgdrun.methods.optimizers import optimizer_of
from sgdrun.runner.job import Job, JobMaker
from sgdrun.runner.pool import Pool
from sgdrun.store.comparable import objective_keys
from sgdrun.store.replicates import Replicates
from sgdrun.studies.lattice import Axis, Lattice, Score, Values

ANY_VALUE = (1e-30, 1e30)
LIMITS = {"beta": (0.0, 0.9999), "beta2": (0.0, 0.999999), "gamma": (1e-12, 1e6), "l1": (1e-12, 1e6)}
MEMORIES = ("beta", "beta2")  # what matters is the length of the memory, 1 / (1 − beta)
PENALTIES = ("gamma", "l1", "weight_decay")  # they matter over many decades, so their lattice is wider
START_IN_PLACE_OF_ZERO = 1e-4
L1_START = 0.02
START_WITHOUT_AUTO = 1.0

Merit = Callable[[Replicates], tuple[float, ...]]


class Runner:
    """Turns settings into runs."""

    def __init__(self, pool: Pool, arrays: Arrays | None) -> None:
        self.pool, self.make = pool, JobMaker(arrays, keep_checkpoints=False)

    def startable(self, config: Config, searched: Sequence[Searched]) -> Config:
        """A search needs no `alpha: auto`, which knows nothing of a user's method or loss."""
        lacks_alpha = config.alpha is None and optimizer_of(config).takes_alpha
        try:
            self.make(config)
        except InputError:
            if not (searched and lacks_alpha):
                raise
            return config.replace(alpha=START_WITHOUT_AUTO)
        return config

    def uses_alpha(self, job: Job) -> bool:
        """A user's method may ignore alpha. It does if two that are very far apart end alike."""
        optimizer = optimizer_of(job.config)
        if not optimizer.function:
            return optimizer.takes_alpha
        config = job.config.replace(checkpoint_every=ONLY_AT_THE_END, track=())
        small, large = self.run([config.replace(alpha=alpha) for alpha in (1e-9, 1e3)], [0])
        return bool(small.diverged) or small.values("train_loss") != large.values("train_loss")

    def axes(self, searched: Sequence[Searched], job: Job, metric: str, factor: float) -> list[Axis]:
        """Alpha, unless it was asked for by name, is left out where the optimizer has no use for it."""
        wanted = [each for each in searched if each.place or self.uses_alpha(job)]
        return [_axis(each, job, metric, factor) for each in wanted]

    def run(self, configs: Sequence[Config], seeds: Sequence[int], title: str = "") -> list[Replicates]:
        jobs = [[self.make(config.replace(seed=seed)) for seed in seeds] for config in configs]
        outcomes = self.pool.run([job for group in jobs for job in group], title)
        if self.pool.failures:
            raise StudyFailed(
                "some runs failed, so no choice would be fair. Mend the cause and run it again."
            )
        runs = {outcome.job.id: outcome.run for outcome in outcomes if outcome.run}
        return [Replicates([runs[job.id] for job in group]) for group in jobs]


def _limits(key: str, job: Job) -> tuple[float, float]:
    if key == "batch_size":
        return 1, len(job.problem.examples)
    if key in ("warmup", "step_every"):
        return 1, max(1, job.problem.total_updates)
    if key == "decay" and job.config.schedule == "step":
        return 1e-6, 1.0
    return LIMITS.get(key, ANY_VALUE)


def _start_in_place_of_zero(key: str, job: Job) -> float:
    """For l1, a share of the value that would keep all weights at 0."""
    if key != "l1":
        return START_IN_PLACE_OF_ZERO
    gradient = job.problem.objective().gradient(np.zeros(job.problem.parameter_shape))
    largest = np.abs(gradient[:, : job.problem.features]).max()
    return float(f"{L1_START * largest:.1g}") or START_IN_PLACE_OF_ZERO


def _axis(searched: Searched, job: Job, metric: str, factor: float) -> Axis:
    key, config, place = searched.key, job.config, searched.place
    own = config.get(key)
    if own is None and key == "l1":
        own = 0.0
    if own is None:
        raise InputError(
            f"{place}: {key} does not apply to optimizer '{config.optimizer}' with schedule"
            f" '{config.schedule}' and model '{config.model}'. Search another key."
        )
    if isinstance(own, bool) or not isinstance(own, int | float) or own < 0:
        raise InputError(f"{place}: only a positive number can be searched, and {key} is {own}. Use sweep.")
    if key == "batch_size" and config.algorithm in SINGLE_EXAMPLE_ALGORITHMS:
        raise InputError(
            f"{place}: algorithm {config.algorithm} has no batch size. Choose a minibatch algorithm."
        )
    of_objective = key in objective_keys(config.settings())
    if of_objective and metric != "validation_error":
        raise InputError(
            f"{place}: {key} changes the objective, and on the training rows the smallest {key} always wins."
            " Select by validation_error."
        )
    whole, memory = isinstance(own, int), key in MEMORIES
    lowest, highest = _limits(key, job)
    low, high = searched.bounds or (max(lowest, 1) if whole else lowest, highest)
    if key == "batch_size":
        low, high = min(low, highest), min(high, highest)
    start = min(max(own if own or memory else _start_in_place_of_zero(key, job), low), high)
    spacing = factor**2 if key in PENALTIES else factor
    return Axis(key, start, low, high, spacing, whole=whole, memory=memory, of_objective=of_objective)


def centred(axis: Axis) -> Axis:
    """The axis with its start among its places."""
    return replace(axis, origin=axis.size(axis.start))


class Search:
    """One config's search: what it has tried, and what it wants to try next."""

    patience = 2

    def __init__(
        self, config: Config, axes: Sequence[Axis], factor: float, merit: Merit, reads_curves: bool = False
    ) -> None:
        self.config, self.axes, self.merit, self.reads_curves = config, axes, merit, reads_curves
        self.lattice = Lattice(axes, factor, self._score, self.patience)
        self.tried: dict[Values, Replicates] = {}
        self._found: Values = ()
        self._scores: dict[Values, Score] = {}

    def settings(self, values: Values) -> dict[str, float]:
        return {axis.key: value for axis, value in zip(self.axes, values, strict=True)}

    def config_at(self, values: Values) -> Config:
        return self.config.replace(**self.settings(values))

    def trial_config(self, values: Values) -> Config:
        """Evaluating checkpoints takes longer than training, so a trial has none that is not read."""
        config = self.config_at(values)
        if self.reads_curves or not isinstance(config.epochs, int):
            return config
        return config.replace(checkpoint_every=ONLY_AT_THE_END, track=())

    def record(self, values: Values, setting: Replicates) -> None:
        self.tried[values] = setting
        diverged, loss = setting.rank("train_loss")
        merit = self.merit(setting)
        if any(axis.of_objective for axis in self.axes):  # else a vanishing penalty would gain for ever
            merit = tuple(float(f"{part:.5g}") for part in merit)
        self._scores[values] = Score(diverged, merit, loss)

    def _score(self, values: Values) -> Score:
        return self._scores[values]

    def rounds(self) -> Iterator[list[Values]]:
        """The settings to try, a few at a time. At the end, `best` is known."""
        self._found = self.lattice.values((yield from self.lattice.descend()))

    @property
    def best(self) -> Values:
        """Where the descent ended. A setting that the first walk only passed depends on the start."""
        return self._found

    def at_edge(self) -> list[str]:
        """The keys whose best value has nothing tried beyond it, though the key allows more."""
        keys = []
        for index, (axis, best) in enumerate(zip(self.axes, self.best, strict=True)):
            tried = [values[index] for values in self.tried]
            is_natural_end = best == 0 or (axis.whole and best == 1)
            if axis.low < axis.high and best in (min(tried), max(tried)) and not is_natural_end:
                keys.append(axis.key)
        return keys


def final_merit(metric: str) -> Merit:
    return lambda setting: (setting.rank(metric)[1],)


def carry_out(
    searches: Sequence[Search], runner: Runner, seeds: Sequence[int], budget: float = math.inf
) -> None:
    """Carry the searches to their ends side by side, so that their runs share the cores."""
    active = {search: search.rounds() for search in searches}
    while active:
        wanted: list[tuple[Search, Values]] = []
        for search, rounds in list(active.items()):
            new: list[Values] = []
            while not new and (asked := next(rounds, None)) is not None:
                new = [values for values in dict.fromkeys(asked) if values not in search.tried]
            room = budget - len(search.tried)
            if not new or len(new) > room:
                del active[search]
            wanted += [(search, values) for values in new[: int(min(room, len(new)))]]
        configs = [search.trial_config(values) for search, values in wanted]
        for (search, values), setting in zip(wanted, runner.run(configs, seeds), strict=True):
            search.record(values, setting)


def carry_out_and_confirm(
    searches: Sequence[Search], runner: Runner, seeds: Sequence[int], budget: float = math.inf
) -> dict[Search, Replicates]:
    """Search, and return each winner's run on the first seed, with its whole curve.

    A run can blow up and come back, which its end does not show. Such a winner counts as diverged.
    """
    confirmed: dict[Search, Replicates] = {}
    while waiting := [search for search in searches if search not in confirmed]:
        carry_out(waiting, runner, seeds, budget)
        wholes = runner.run([search.config_at(search.best) for search in waiting], seeds[:1])
        for search, whole in zip(waiting, wholes, strict=True):
            if whole.diverged and search.tried[search.best].finished:
                search.record(search.best, whole)
            else:
                confirmed[search] = whole
    return confirmed
