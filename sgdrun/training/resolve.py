"""Settling every default of a config against its data."""

from collections.abc import Mapping
from typing import Any

from sgdrun.config import Config
from sgdrun.config.schema import SINGLE_EXAMPLE_ALGORITHMS
from sgdrun.data.rows import Split
from sgdrun.engines.choice import LOADING_SECONDS, choose_engine
from sgdrun.errors import InputError, quoted, suggest
from sgdrun.methods.problem import Problem
from sgdrun.methods.schedules import SCHEDULES
from sgdrun.methods.step_rules import STEP_RULES
from sgdrun.methods.step_size import automatic_alpha
from sgdrun.training.trainer import CHECKPOINTS_PER_EPOCH, checkpoint_count

DEFAULT_BATCH_SIZE = 60
MAX_PARAMETERS = 1_000_000_000
MAX_CHECKPOINTS = 10_000_000
METHODS: dict[str, tuple[Mapping[str, Any], tuple[str, ...]]] = {
    "schedule": (SCHEDULES, ("decay", "step_every")),
    "optimizer": (STEP_RULES, ("beta", "beta2", "epsilon")),
}


def check_methods(config: Config) -> None:
    """Refuse an unknown schedule or optimizer, and settings that the chosen ones do not take."""
    for kind, (registry, keys) in METHODS.items():
        name = getattr(config, kind)
        if name not in registry:
            raise config.error(kind, f"unknown {kind} {quoted(name)}. {suggest(name, registry)}")
        for key in keys:
            if getattr(config, key) is not None and key not in registry[name].defaults:
                takers = " or ".join(other for other in registry if key in registry[other].defaults)
                raise config.error(
                    key, f"{key} does not apply to {kind} '{name}'. Remove it, or set {kind} to {takers}."
                )
    if config.schedule == "step" and (config.decay or 0) > 1:
        raise config.error(
            "decay", "with schedule 'step', decay multiplies alpha at each step. Set it to at most 1."
        )


def outside_functions(config: Config) -> list[Any]:
    """The run's schedule and step rule, as far as the user's own program registered them."""
    functions = [registry[getattr(config, kind)].function for kind, (registry, _) in METHODS.items()]
    return [function for function in functions if not function.__module__.startswith("sgdrun.")]


def resolve(
    config: Config, examples: Split, outputs: int, evaluates: bool = True, patience: float = LOADING_SECONDS
) -> Problem:
    """The problem, with a config that leaves nothing open. Its model and bias must be set already."""
    check_methods(config)
    n = len(examples)
    asked = config.batch_size or (1 if config.algorithm in SINGLE_EXAMPLE_ALGORITHMS else DEFAULT_BATCH_SIZE)
    config = config.replace(batch_size=n if asked == "all" else min(asked, n))
    problem = Problem(config, examples, outputs)
    per_epoch, total = problem.updates_per_epoch, problem.total_updates

    changes: dict[str, Any] = {}
    for kind, (registry, _) in METHODS.items():
        for key, default in registry[getattr(config, kind)].defaults.items():
            if getattr(config, key) is None:
                changes[key] = default(per_epoch, total) if callable(default) else default
    if config.iterate == "average":
        changes["average_from"] = config.average_from or 0
    if config.checkpoint_every is None and per_epoch % CHECKPOINTS_PER_EPOCH == 0:
        changes["checkpoint_every"] = per_epoch // CHECKPOINTS_PER_EPOCH
    problem = Problem(config.replace(**changes), examples, outputs)
    _check_limits(problem)

    changes["alpha"] = config.alpha or automatic_alpha(problem)
    changes["engine"] = config.engine or choose_engine(
        problem, checkpoint_count(problem) if evaluates else 0, patience
    )
    return Problem(config.replace(**changes), examples, outputs)


def _check_limits(problem: Problem) -> None:
    config, total = problem.config, problem.total_updates
    if problem.outputs * problem.features > MAX_PARAMETERS:
        raise InputError(
            f"{config.data}: {problem.outputs:,} classes × {problem.features:,} features is past the limit of"
            f" {MAX_PARAMETERS:,} weights. Use fewer of either."
        )
    if (count := checkpoint_count(problem)) > MAX_CHECKPOINTS:
        raise config.error(
            "epochs",
            f"{count:,} checkpoints are past the limit of {MAX_CHECKPOINTS:,}. Raise checkpoint_every or"
            " lower epochs.",
        )
    if config.average_from and config.average_from >= total > 0:
        raise config.error(
            "average_from",
            f"average_from is {config.average_from:,}, but the run has {total:,} updates. Lower it.",
        )
