"""A run in a few lines."""

from sgdrun.config.schema import KEYS
from sgdrun.objectives.metrics import METRICS
from sgdrun.runner.job import Job, checkpoint_bytes
from sgdrun.store.replicates import value_text
from sgdrun.store.run import STILL_FALLING, Run
from sgdrun.text import counted, metric_text, number

USUAL = {"gamma": 0, "schedule": "constant", "warmup": 0, "optimizer": "sgd", "iterate": "last"}


def summary_lines(run: Run, job: Job | None = None) -> list[str]:
    """With a job, the data is described as that read it: a stored run may come from another copy."""
    config, record = job.config.settings() if job else run.config, run.record
    notes = job.dataset.description.notes if job else record.notes
    keys = [
        "alpha",
        "batch_size",
        *(key for key, usual in USUAL.items() if config.get(key, usual) != usual),
        *(key for key in config if key not in KEYS),
        "epochs",
        "seed",
    ]
    rows = ", ".join(f"{count:,} {name.replace('train', 'training')}" for name, count in record.rows.items())
    standardised = " (standardised)" if config.get("standardize") else ""
    lines = [
        f"{run.dir}: {run.status}" + (" earlier; --force trains it again" if run.cached else ""),
        f"  method  {config['model']}, {config['algorithm']}, "
        + ", ".join(f"{key} {value_text(key, config[key])}" for key in keys if key in config),
        (
            f"  data    {value_text('data', config['data'])}: {rows} rows;"
            f" {counted(record.features, 'feature')}{standardised}"
        ),
        *(f"          {note}" for note in notes),
    ]
    if run.status == "diverged":
        return [
            *lines,
            f"  result  the loss blew up by epoch {record.epochs:.4g}; errors.csv has the curve until then",
            f"  advice  try alpha={config.get('alpha', 1) / 10:.3g} or alpha=auto"
            + ("" if standardised else ", or standardize=true"),
        ]
    results = [
        f"{metric.title} {metric_text(value, metric.is_share(run.classifies))}"
        for metric in METRICS.values()
        if (value := run.result(metric.name)) is not None
    ]
    lines.append(f"  result  {', '.join(results)}" + ("" if run.classifies else " (errors are mean squared)"))
    lines.append(
        f"  time    {number(record.train_seconds, 2)} s training, {number(record.evaluate_seconds, 2)} s"
        f" evaluating ({record.engine} engine, {config.get('dtype')})"
    )
    if job and not run.has_checkpoints:
        lines.append(
            "  kept    the final model and the whole curve; --keep-checkpoints also stores the weights at every"
            f" checkpoint ({number(checkpoint_bytes(job.problem) / 1e6, 3)} MB)"
        )
    if record.convergence:
        lines.append(f"  fit     after {record.epochs:g} epochs, {record.convergence}")
        if record.dependent:
            lines.append(f"          dependent, so with the least norm: {', '.join(record.dependent)}")
    elif (fall := run.recent_fall()) > STILL_FALLING:
        lines.append(
            f"  advice  the loss is still falling (by {min(fall, 0.99):.0%} over the last fifth): try"
            f" epochs={5 * config['epochs']}"
        )
    return lines
