"""`tune` and `compare`."""

import shlex
from pathlib import Path

import click

from sgdrun.cli.common import (
    format_option,
    one_file,
    save_figures,
    say,
    say_json,
    scheduler_option,
    split_arguments,
    training_options,
)
from sgdrun.cli.plot import look_options, option_settings
from sgdrun.errors import InputError


@click.command()
@click.argument("arguments", metavar="[CONFIG] [KEY=VALUE]...", nargs=-1)
@click.option(
    "--search",
    metavar="KEY[=LOW:HIGH]",
    multiple=True,
    help="Also search a key such as batch_size, gamma or beta; or bound alpha.",
)
@click.option("--trials", type=click.IntRange(1, 10_000), help="The budget.  [default: 30]")
@click.option(
    "--select-by", metavar="METRIC", help="Or train_loss, or train_error.  [default: validation_error]"
)
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path, dir_okay=False),
    help="Also write the winning config here.",
)
@scheduler_option
@training_options
def tune(
    arguments: tuple[str, ...],
    search: tuple[str, ...],
    trials: int | None,
    select_by: str | None,
    output: Path | None,
    scheduler: str | None,
    runs_dir: Path,
    force: bool,
    workers: int | None,
    as_json: bool,
) -> None:
    """Search alpha, and on request more, and write the winner as a config."""
    from sgdrun.config import from_overrides
    from sgdrun.config.tuning import TUNING_KEYS, load_tuning
    from sgdrun.files import write_file
    from sgdrun.runner.pool import Pool
    from sgdrun.store.outputs import check_output
    from sgdrun.store.places import paths_in, portable_yaml
    from sgdrun.studies.tune import run_tuning

    paths, words = split_arguments(arguments)
    options = option_settings(search=search, trials=trials, select_by=select_by)
    spec = load_tuning(one_file(paths), from_overrides(words, TUNING_KEYS) | options)
    if output:
        check_output(output, [*paths, *map(Path, paths_in(spec.config.settings()).values())])
    tuning = run_tuning(spec, Pool(runs_dir, force, workers, scheduler))
    best, path = tuning.trials[0], tuning.dir / "best.yaml"
    if output:
        winner = portable_yaml(tuning.winner, output.parent)
        if output.exists() and output.read_bytes() != winner.encode():
            raise InputError(f"{output}: the file exists, and is kept. The winner is in {path}.")
        write_file(output, winner)
    if as_json:
        found = {"best": best.settings, tuning.rank_by: tuning.value(best), "run": best.run.dir.name}
        say_json({"dir": tuning.dir, "config": output or path} | found)
    else:
        say(f"{tuning.table()!r} To train it:")
        plugins = click.get_current_context().find_root().params["plugins"]
        words = ["sgdrun", *(f"--plugin={plugin}" for plugin in plugins), "train", str(output or path)]
        say(f"  {shlex.join(words)}")


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.argument("words", metavar="[KEY=VALUE]...", nargs=-1)
@look_options
@format_option
@scheduler_option
@training_options
def compare(
    file: Path,
    words: tuple[str, ...],
    formats: tuple[str, ...],
    scheduler: str | None,
    runs_dir: Path,
    force: bool,
    workers: int | None,
    as_json: bool,
    **look: str | None,
) -> None:
    """Compare the methods in FILE, each at its own best step size, on fresh shared seeds."""
    from sgdrun.config import from_overrides
    from sgdrun.config.comparison import COMPARISON_KEYS, load_comparison

    spec = load_comparison(file, from_overrides(words, COMPARISON_KEYS) | option_settings(**look))

    from sgdrun.figures.kinds import Request
    from sgdrun.figures.selection import figures_of_comparison
    from sgdrun.runner.pool import Pool
    from sgdrun.studies.compare import run_comparison

    result = run_comparison(spec, Pool(runs_dir, force, workers, scheduler))
    if as_json:
        for row in result.summary():
            say_json(row | {"dir": result.dir})
    else:
        say(repr(result.table()))
        say(str(result.dir / "summary.csv"))
    save_figures(figures_of_comparison(result, Request()), result.dir, formats, quiet=as_json)
