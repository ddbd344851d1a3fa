"""Settling every default of a config against its data."""

import functools
import logging
from typing import Any

from sgdrun.config import Config
from sgdrun.config.schema import SINGLE_EXAMPLE_ALGORITHMS
from sgdrun.data.rows import Split
from sgdrun.engines.choice import LOADING_SECONDS, choose_engine
from sgdrun.errors import InputError, quoted, suggest
from sgdrun.methods.optimizers import Automatic, choose_solver, optimizer_of
from sgdrun.methods.parts import check_methods, chosen_parts, own_functions
from sgdrun.methods.plugins import own_lines_shown
from sgdrun.methods.problem import Problem
from sgdrun.objectives.metrics import METRICS
from sgdrun.training.evaluation import stack_size_for
from sgdrun.training.trainer import CHECKPOINTS_PER_EPOCH, checkpoint_count

TOLERANCE = 1e-8
MAX_PARAMETERS = 1_000_000_000
MAX_CHECKPOINTS = 10_000_000

log = logging.getLogger(__name__)


def resolve(
    config: Config, examples: Split, outputs: int, evaluates: bool = True, patience: float = LOADING_SECONDS
) -> Problem:
    """The problem, with a config that leaves nothing open. Its model and bias must be set already."""
    check_methods(config)
    problem = _with_objective(Problem(config, examples, outputs))
    if outputs * problem.features > MAX_PARAMETERS:
        raise InputError(
            f"{config.data}: {outputs:,} classes × {problem.features:,} features is past the limit of"
            f" {MAX_PARAMETERS:,} weights. Use fewer of either."
        )
    if config.optimizer == Automatic.name:
        problem = problem.replace(optimizer=choose_solver(problem))
    problem = _with_defaults(_with_batch_size(problem))
    _check(problem)
    optimizer = optimizer_of(problem.config)
    if optimizer.takes_alpha and config.alpha is None:
        if (alpha := optimizer.automatic_alpha(problem)) is None:
            raise config.error(
                "optimizer",
                f"alpha: auto knows nothing of optimizer '{optimizer.name}'. Set alpha to a number.",
            )
        problem = problem.replace(alpha=min(float(f"{alpha:.2g}"), 1e30))
    count = checkpoint_count(problem) if evaluates or problem.stops_by_itself else 0
    return problem.replace(engine=choose_engine(problem, count, stack_size_for(problem, count), patience))


def _with_objective(problem: Problem) -> Problem:
    config, examples, gamma = problem.config, problem.examples, problem.config.gamma
    if gamma is None:
        asks_for_fit = config.optimizer == Automatic.name and problem.stops_by_itself
        total_weight = len(examples) if examples.weights is None else float(examples.weights.sum())
        gamma = 1 / total_weight if asks_for_fit and problem.loss.classifies else 0.0
    tolerance = (config.tolerance or TOLERANCE) if problem.stops_by_itself else None
    return problem.replace(gamma=gamma, l1=config.l1 or None, tolerance=tolerance)


def _with_batch_size(problem: Problem) -> Problem:
    config, n, optimizer = problem.config, len(problem.examples), optimizer_of(problem.config)
    usual = 1 if config.algorithm in SINGLE_EXAMPLE_ALGORITHMS else optimizer.usual_batch_size
    asked = config.batch_size or (n if optimizer.takes_all_rows else usual)
    return problem.replace(batch_size=n if asked == "all" else min(asked, n))


def _with_defaults(problem: Problem) -> Problem:
    config, per_epoch = problem.config, problem.updates_per_epoch
    changes: dict[str, Any] = {}
    for part in chosen_parts(config).values():
        for key, default in part.defaults.items():
            if config.get(key) is None:
                changes[key] = default(per_epoch, problem.total_updates) if callable(default) else default
    if config.iterate == "average":
        changes["average_from"] = config.average_from or 0
    if config.checkpoint_every is None and problem.stops_by_itself:
        changes["checkpoint_every"] = per_epoch
    elif config.checkpoint_every is None and per_epoch % CHECKPOINTS_PER_EPOCH == 0:
        changes["checkpoint_every"] = per_epoch // CHECKPOINTS_PER_EPOCH
    return problem.replace(**changes)


@functools.cache  # once for all runs of a study
def _warn_of_thresholding(name: str) -> None:
    log.warning(
        "With l1, the weights from '%s' are thresholded by alpha·l1. That minimises the stated objective only if"
        " its step is alpha times a gradient.",
        name,
    )


def _check(problem: Problem) -> None:
    config, total = problem.config, problem.total_updates
    if refusal := optimizer_of(config).refusal(problem):
        raise config.error(*refusal)
    if config.l1 and optimizer_of(config).function:
        _warn_of_thresholding(config.optimizer)
    with own_lines_shown(own_functions(config)):
        problem.loss.check(problem.examples.y)
    for name in config.track:
        if name not in METRICS:
            raise config.error("track", f"unknown metric {quoted(name)}. {suggest(name, METRICS)}")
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
