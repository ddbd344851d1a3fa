"""How good a stored run's model is, as far as its record tells: no data is needed."""

import math
from typing import Any

from sgdrun.objectives.metrics import METRICS
from sgdrun.store.record import TrivialRule
from sgdrun.store.run import Run
from sgdrun.text import metric_text, number

ROUNDING = 1e-6  # two errors that differ by a smaller share are the same
UNREPEATABLE = (
    "it cannot be repeated or resumed exactly, since the plugin changed a global variable while training. Keep"
    " such values in a method's state."
)


def judged_split(run: Run) -> str:
    return "test" if "test" in run.record.rows else "train"


def rows_title(split: str) -> str:
    return "training" if split == "train" else split


def errors_by_split(run: Run) -> dict[str, float]:
    errors = {metric.split: run.result(metric.name) for metric in METRICS.values() if metric.is_error}
    return {split: error for split, error in errors.items() if error is not None}


def beats(run: Run, rule: TrivialRule) -> bool:
    split = judged_split(run)
    return errors_by_split(run).get(split, math.inf) < (1 - ROUNDING) * rule.errors[split]


def amount_scores(run: Run, rule: TrivialRule | None) -> dict[str, dict[str, float | None]]:
    """RMSE and R² by split. R² is None where the targets do not vary, or their variance is unknown."""
    scores = {}
    for split, error in errors_by_split(run).items():
        variance = rule.variances[split] if rule else 0
        scores[split] = {"rmse": math.sqrt(error), "r2": 1 - error / variance if variance else None}
    return scores


def rule_text(run: Run, rule: TrivialRule) -> str:
    split = judged_split(run)
    answer = f"the commonest class, {rule.answer}" if run.classifies else f"the mean, {rule.answer:.5g}"
    error = metric_text(rule.errors[split], run.classifies)
    return f"the trivial rule (always {answer}), whose {rows_title(split)} error is {error}"


def doubts(run: Run, rule: TrivialRule | None) -> list[str]:
    """Each reason not to trust the model, as a sentence."""
    if not run.has_model:
        return [f"it diverged by epoch {run.record.epochs:.4g}."]
    found = []
    if run.status == "unconverged":
        found.append(f"it did not converge: {run.record.convergence}")
    if not run.record.repeatable:
        found.append(UNREPEATABLE)
    if run.made_no_progress:
        losses = f"from {number(run.first_loss, 5)} to {number(run.train_loss, 5)}"
        found.append(f"it ended no better than it began: the loss went {losses}.")
    if rule and not beats(run, rule):
        found.append(f"it does not beat {rule_text(run, rule)}.")
    return found


def quality_json(run: Run, rule: TrivialRule | None) -> dict[str, Any]:
    return {
        "trivial_rule": rule and {"answer": rule.answer, "errors": rule.errors},
        "beats_trivial_rule": beats(run, rule) if rule and run.has_model else None,
        "amounts": amount_scores(run, rule) if run.has_model and not run.classifies else None,
        "warnings": doubts(run, rule),
    }
