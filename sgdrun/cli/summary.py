"""A run in a few lines: what was done, what came of it, and what to doubt."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from sgdrun.config.schema import KEYS
from sgdrun.methods.optimizer import OPTIMIZERS
from sgdrun.objectives.metrics import METRICS
from sgdrun.runner.job import Job, checkpoint_bytes
from sgdrun.store import quality
from sgdrun.store.record import TrivialRule
from sgdrun.store.replicates import value_text
from sgdrun.store.run import STILL_FALLING, Run
from sgdrun.text import counted, metric_text, number

Line = tuple[str, str]  # a heading, which is empty where the last one goes on, and the text

# In the order in which they are shown, with the values that go without saying.
MODEL_KEYS = {"delta": None, "gamma": 0, "l1": 0, "weight": None, "class_weight": None}
METHOD_KEYS = {
    **dict.fromkeys(("alpha", "batch_size", "beta", "beta2", "weight_decay")),
    "last_batch": "equal",
    "schedule": "constant",
    "decay": None,
    "step_every": None,
    "warmup": 0,
    "iterate": "last",
    "average_from": 0,
}
MOST_NAMES = 12


def summary_lines(run: Run, job: Job | None = None, rule: TrivialRule | None = None) -> list[str]:
    """With a job, the data is described as that read it: a stored run may come from another copy."""
    config = job.config.settings() if job else run.config
    notes = job.dataset.description.notes if job else run.record.notes
    lines = [_data(run, config), *(("", note) for note in notes), _model(run, config), _method(config)]
    if run.has_model:
        rule = rule or run.record.trivial_rule
        lines += [*_fit(run), *_results(run, rule), *_warnings(run, rule), *_costs(run, job)]
    else:
        lines += _divergence(run)
    title = f"{run.dir}: {run.status}" + (" earlier; --force trains it again" if run.cached else "")
    return [title, *(f"  {heading:<8}{text}" for heading, text in lines)]


def _data(run: Run, config: dict[str, Any]) -> Line:
    rows = ", ".join(f"{count:,} {quality.rows_title(name)}" for name, count in run.record.rows.items())
    features = counted(run.record.features, "feature")
    if config.get("standardize"):
        features += " (standardised)"
    return "data", f"{value_text('data', config['data'])}: {rows} rows; {features}"


def _unusual(config: dict[str, Any], usual: dict[str, Any]) -> dict[str, str]:
    keys = [key for key, value in usual.items() if config.get(key, value) != value]
    return {key: f"{key} {value_text(key, config[key])}" for key in keys}


def _model(run: Run, config: dict[str, Any]) -> Line:
    settings, gamma = _unusual(config, MODEL_KEYS), config.get("gamma", 0)
    if run.record.convergence and run.classifies and math.isclose(gamma * run.record.rows["train"], 1):
        settings["gamma"] = f"gamma {gamma:.4g} (1/n, which is scikit-learn's C = 1)"
    return "model", ", ".join([config["model"], *settings.values()])


def _method(config: dict[str, Any]) -> Line:
    name = config.get("optimizer", "sgd")
    length = "until converged" if config["epochs"] == "auto" else f"epochs {config['epochs']}"
    own = _unusual(config, dict.fromkeys(key for key in config if key not in KEYS)).values()
    if name in OPTIMIZERS and OPTIMIZERS[name].takes_all_rows:
        return "method", ", ".join([f"optimizer {name}", *own, length])
    names = _unusual(config, {"optimizer": "sgd", "algorithm": None}).values()
    settings = _unusual(config, METHOD_KEYS).values()
    return "method", ", ".join([*names, *settings, *own, length, f"seed {config['seed']}"])


def _fit(run: Run) -> Iterator[Line]:
    record, facts = run.record, []
    if record.convergence:
        epochs = counted(round(record.epochs), "epoch")
        if record.convergence.converged:
            facts.append(f"converged in {epochs}: {record.convergence}")
        else:
            facts.append(f"NOT converged: stopped after {epochs}")
    if record.dependent:
        names = ", ".join(record.dependent[:MOST_NAMES])
        more = " and more" if len(record.dependent) > MOST_NAMES else ""
        facts.append(f"the data cannot tell apart the effects of these dependent columns: {names}{more}")
    if record.dependent and not run.config.get("l1"):
        facts.append("of all coefficients that fit equally well, these have the least norm")
    if run.config.get("l1"):
        zeros = run.weights.size - np.count_nonzero(run.weights)
        facts.append(f"l1 has left {zeros:,} of {counted(run.weights.size, 'weight')} at exactly 0")
    for place, fact in enumerate(facts):
        yield "" if place else "fit", fact


def _results(run: Run, rule: TrivialRule | None) -> Iterator[Line]:
    errors, others = list[str](), list[str]()
    for metric in METRICS.values():
        if (value := run.result(metric.name)) is not None:
            text = f"{metric.title} {metric_text(value, metric.is_share(run.classifies))}"
            (errors if metric.is_error else others).append(text)
    kinds = [] if run.classifies else ["mean squared"]
    if run.config.get("weight") or run.config.get("class_weight"):
        kinds.insert(0, "weighted")
    yield "result", ", ".join(errors) + (f" ({' '.join(kinds)})" if kinds else "")
    if rule and quality.beats(run, rule):  # otherwise a warning gives it
        yield "", f"it beats {quality.rule_text(run, rule)}"
    if not run.classifies:
        scores = quality.amount_scores(run, rule).items()
        yield "", "; ".join(_amount_text(split, each["rmse"], each["r2"]) for split, each in scores)
    yield "", ", ".join(others)


def _amount_text(split: str, rmse: float | None, r2: float | None) -> str:
    text = f"{quality.rows_title(split)} RMSE {number(rmse)}"
    return text if r2 is None else f"{text}, R² {number(round(r2, 4) + 0.0)}"


def _costs(run: Run, job: Job | None) -> Iterator[Line]:
    record = run.record
    times = f"{number(record.train_seconds, 2)} s training, {number(record.evaluate_seconds, 2)} s evaluating"
    yield "time", f"{times} ({record.engine} engine, {run.config.get('dtype')})"
    if job and not run.has_checkpoints:
        size = number(checkpoint_bytes(job.problem) / 1e6, 3)
        bound = "up to " if job.problem.stops_by_itself else ""
        more = f"--keep-checkpoints also stores the weights at every checkpoint ({bound}{size} MB)"
        yield "kept", f"the final model and the whole curve; {more}"


def _warnings(run: Run, rule: TrivialRule | None) -> Iterator[Line]:
    for doubt in quality.doubts(run, rule):
        yield "warning", doubt
    config, is_weak = run.config, rule and not quality.beats(run, rule)
    if run.made_no_progress and run.record.updates and "alpha" in config:
        has_risen = (run.train_loss or 0) > run.first_loss
        yield "advice", _lower_alpha(run) if has_risen else "try a larger alpha, or more epochs"
    elif not run.record.convergence and (fall := run.recent_fall()) > STILL_FALLING:
        falling = f"the loss is still falling (by {min(fall, 0.99):.0%} over the last fifth)"
        yield "advice", f"{falling}: try epochs={5 * config['epochs']}"
    elif is_weak and run.classifies and rule and rule.errors["train"] < 0.25:
        yield (
            "advice",
            "one class is most of the rows: see the recall in 'sgdrun show', and try class_weight=balanced",
        )


def _lower_alpha(run: Run) -> str:
    remedies = [f"alpha={run.config['alpha'] / 10:.3g}"]
    optimizer = OPTIMIZERS.get(run.config.get("optimizer", "sgd"))
    if optimizer and not optimizer.function and run.has_built_in_loss:
        remedies.append("alpha=auto")
    if not run.config.get("standardize"):
        remedies.append("standardize=true")
    return f"try {', or '.join(remedies)}"


def _divergence(run: Run) -> list[Line]:
    result = f"the loss blew up by epoch {run.record.epochs:.4g}; errors.csv has the curve until then"
    advice = _lower_alpha(run) if "alpha" in run.config else "try standardize=true, or a larger gamma"
    return [("result", result), ("advice", advice)]
