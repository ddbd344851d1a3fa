"""`list` and `show`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from sgdrun.cli.common import json_option, runs_dir_option, say, say_json
from sgdrun.errors import InputError
from sgdrun.text import metric_text, number, table_text

if TYPE_CHECKING:
    from sgdrun.runner.confusion import Confusion
    from sgdrun.store.record import TrivialRule
    from sgdrun.store.run import Run

MAX_COEFFICIENTS = 60


@click.command("list")
@click.argument("conditions", metavar="[KEY=VALUE]...", nargs=-1)
@click.option(
    "--sort",
    "sort_key",
    metavar="KEY",
    help="A config key or a result, such as train_error.  [default: oldest first]",
)
@click.option("--reverse", is_flag=True, help="Turn the order round.")
@click.option("-n", "--limit", type=click.IntRange(1), help="Show only the first so many.")
@runs_dir_option
@json_option
def list_runs(
    conditions: tuple[str, ...],
    sort_key: str | None,
    reverse: bool,
    limit: int | None,
    runs_dir: Path,
    as_json: bool,
) -> None:
    """List runs, with the settings in which they differ.

    \b
      sgdrun list algorithm=4 batch_size=30,60 'alpha>0.1' status=finished --sort train_error
    """
    from sgdrun.objectives.metrics import METRICS
    from sgdrun.store.query import query, results_of
    from sgdrun.store.replicates import differing_keys, value_text

    runs = query(runs_dir, conditions, sort_key, reverse)[:limit]
    if as_json:
        for run in runs:
            identity = {"dir": run.dir, "id": run.record.id, "status": run.status, "config": run.config}
            say_json(identity | results_of(run))
        return
    if not runs:
        say(f"No runs in {runs_dir}{' match' if conditions else ''}.", err=True)
        return
    keys = differing_keys([run.config for run in runs])
    metrics = [each for each in METRICS.values() if any(run.result(each.name) is not None for run in runs)]
    rows = [
        [
            run.dir.name,
            run.status,
            *(value_text(key, run.config.get(key)) for key in keys),
            *(metric_text(run.result(metric.name), metric.is_share(run.classifies)) for metric in metrics),
            number(run.train_seconds, 2),
        ]
        for run in runs
    ]
    say(table_text(["run", "status", *keys, *(metric.name for metric in metrics), "seconds"], rows))


@click.command()
@click.argument("reference", metavar="RUN")
@click.option("--all", "show_all", is_flag=True, help="Print every coefficient and class, however many.")
@runs_dir_option
@json_option
def show(reference: str, show_all: bool, runs_dir: Path, as_json: bool) -> None:
    """Show a run: how good it is, its config and its coefficients.

    RUN is a folder, a name or the start of an id.
    """
    import msgspec

    from sgdrun.cli.details import class_lines, coefficient_lines, coefficients_caveat
    from sgdrun.cli.summary import summary_lines
    from sgdrun.store.catalog import find_run
    from sgdrun.store.quality import quality_json
    from sgdrun.store.query import results_of
    from sgdrun.store.replicates import value_text

    run = find_run(runs_dir, reference)
    rule, confusion = _measured(run)
    wanted = run.has_model and (
        show_all or run.recipe.kind == "table" or run.record.features <= MAX_COEFFICIENTS
    )
    coefficients = run.coefficients(None if show_all or as_json else MAX_COEFFICIENTS) if wanted else {}
    if as_json:
        say_json(
            {
                "dir": run.dir,
                **msgspec.to_builtins(run.record),
                "config": run.config,
                **results_of(run),
                **quality_json(run, rule),
                "classification": confusion and confusion.as_json(),
                "coefficients": coefficients,
                "coefficients_caveat": coefficients_caveat(run),
            }
        )
        return
    settings = [
        f"  {key}: {value if isinstance(value, str) else value_text(key, value)}"
        for key, value in run.config.items()
    ]
    sections = [summary_lines(run, rule=rule), ["Config", *settings]]
    if confusion:
        sections.append(class_lines(confusion, show_all))
    if coefficients:
        sections.append(coefficient_lines(run, coefficients, show_all))
    say("\n\n".join("\n".join(lines) for lines in sections))


def _measured(run: "Run") -> tuple["TrivialRule | None", "Confusion | None"]:
    """Training spends no time on these, so they take the run's data. Format 1 lacks the trivial rule too."""
    from sgdrun.runner.confusion import confusion_of
    from sgdrun.runner.stored_data import dataset_of
    from sgdrun.runner.trivial import trivial_rule

    rule = run.record.trivial_rule
    if not run.has_model or (rule and not run.classifies):
        return rule, None
    try:
        dataset = dataset_of(run)
    except (InputError, OSError) as error:
        missing = "confusion matrix" if run.classifies else "R²"
        say(f"No {missing} without the run's data. {error}", err=True)
        return rule, None
    return rule or trivial_rule(dataset), confusion_of(run, dataset) if run.classifies else None
