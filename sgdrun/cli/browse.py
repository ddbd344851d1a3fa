"""`list` and `show`."""

from pathlib import Path

import click

from sgdrun.cli.common import json_option, runs_dir_option, say, say_json
from sgdrun.text import metric_text, number, table_text

METRICS = ("train_error", "test_error", "train_loss", "validation_error")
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
    from sgdrun.config.schema import KEYS
    from sgdrun.store.query import RESULTS, query
    from sgdrun.store.replicates import differing_keys, value_text

    runs = query(runs_dir, conditions, sort_key, reverse)[:limit]
    if as_json:
        for run in runs:
            results = {name: getattr(run.record, name) for name in ("id", "status", "config", *RESULTS)}
            say_json({"dir": run.dir, **results, "config": run.config})
        return
    if not runs:
        say(f"No runs in {runs_dir}{' match' if conditions else ''}.", err=True)
        return
    keys = differing_keys([run.config for run in runs])
    for key in dict.fromkeys(key for run in runs for key in run.config if key not in (*KEYS, *keys)):
        if len({repr(run.config.get(key)) for run in runs}) > 1:
            keys.append(key)
    metrics = [metric for metric in METRICS if any(getattr(run, metric) is not None for run in runs)]
    rows = [
        [
            run.dir.name,
            run.status,
            *(value_text(key, run.config.get(key)) for key in keys),
            *(
                metric_text(getattr(run, metric), run.classifies and metric != "train_loss")
                for metric in metrics
            ),
            number(run.train_seconds, 2),
        ]
        for run in runs
    ]
    say(table_text(["run", "status", *keys, *metrics, "seconds"], rows))


@click.command()
@click.argument("reference", metavar="RUN")
@click.option("--all", "show_all", is_flag=True, help="Print every coefficient, however many.")
@runs_dir_option
@json_option
def show(reference: str, show_all: bool, runs_dir: Path, as_json: bool) -> None:
    """Show a run: its result, its config and its coefficients. RUN is a folder, a name or the start of an id."""
    import msgspec

    from sgdrun.cli.summary import summary_lines
    from sgdrun.store.catalog import find_run
    from sgdrun.store.replicates import value_text

    run = find_run(runs_dir, reference)
    wanted = run.has_model and (
        show_all or run.recipe.kind == "table" or run.record.features <= MAX_COEFFICIENTS
    )
    coefficients = run.coefficients(None if show_all or as_json else MAX_COEFFICIENTS) if wanted else {}
    if as_json:
        record = msgspec.to_builtins(run.record) | {"config": run.config}
        return say_json({"dir": run.dir, **record, "coefficients": coefficients})
    say("\n".join(summary_lines(run)))
    say("\nConfig")
    for key, value in run.config.items():
        say(f"  {key}: {value if isinstance(value, str) else value_text(key, value)}")
    if coefficients:
        part = (
            ""
            if show_all or run.record.features <= MAX_COEFFICIENTS
            else f" (the {MAX_COEFFICIENTS} with most effect; --all prints all)"
        )
        say(f"\nCoefficients, in the data's own units{part}")
        titles = [str(label) for label in run.recipe.classes[-run.record.outputs :]] or [
            run.recipe.target or "y"
        ]
        rows = [[name, *(number(value, 6) for value in values)] for name, values in coefficients.items()]
        say(table_text(["feature", *titles], rows))
    return None
