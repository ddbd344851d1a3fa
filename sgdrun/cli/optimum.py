"""`optimum`."""

from pathlib import Path

import click

from sgdrun.cli.common import (
    json_option,
    runs_dir_option,
    say,
    say_json,
)
from sgdrun.text import metric_text, number


@click.command()
@click.argument("reference", metavar="RUN")
@runs_dir_option
@json_option
def optimum(reference: str, runs_dir: Path, as_json: bool) -> None:
    """Compute the minimum f* of a run's objective. `plot --kind gap` draws f − f*."""
    from sgdrun.store.catalog import find_run, find_runs
    from sgdrun.studies.optimum import objective_of, optimum_of
    from sgdrun.training.stopping import NO_MINIMUM

    runs = find_runs(runs_dir, reference)
    run = runs[-1] if len(set(map(objective_of, runs))) == 1 else find_run(runs_dir, reference)
    found = optimum_of(run)
    gap = None if found.loss is None or run.train_loss is None else run.train_loss - found.loss
    if as_json:
        say_json(found._asdict() | {"gap": gap})
    elif found.loss is None:
        say(f"{run.dir}: {NO_MINIMUM}")
    else:
        check = "proved by the duality gap" if found.is_bound else "by the solver's own estimate"
        say(f"f* = {found.loss:.10g}, to within {found.accuracy:.0e} ({check})")
        say(f"training error at the optimum: {metric_text(found.train_error, run.classifies)}")
        say(f"f − f* at the end of {run.dir}: {number(gap)}")
