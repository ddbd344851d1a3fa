"""`bench` and `report`."""

from pathlib import Path

import click

from sgdrun.cli.common import (
    format_option,
    save_figures,
    say,
    say_json,
    scheduler_option,
    split_arguments,
    training_options,
)
from sgdrun.text import counted, number, table_text


@click.command()
@click.argument("arguments", metavar="[CONFIG]... [KEY=VALUE]...", nargs=-1)
@format_option
@training_options
def bench(
    arguments: tuple[str, ...],
    formats: tuple[str, ...],
    runs_dir: Path,
    force: bool,
    workers: int | None,
    as_json: bool,
) -> None:
    """Time runs on both engines, and measure why they differ; alone, the four algorithms."""
    from sgdrun.config import from_overrides, load_config
    from sgdrun.config.shipped import STANDARD_RUNS, config_path
    from sgdrun.figures.lab import timing_figures
    from sgdrun.studies.bench import ACCESSES, ENGINES, FOLDER, as_record, run_bench
    from sgdrun.studies.stopwatch import REPEATS
    from sgdrun.threads import available_cores

    paths, words = split_arguments(arguments)
    configs = [load_config(path, from_overrides(words)) for path in paths or map(config_path, STANDARD_RUNS)]
    timings, reused = run_bench(configs, runs_dir, force, workers or available_cores())
    if as_json:
        for timing in timings.runs:
            say_json(as_record(timing) | {"cached": reused})
    else:
        say(
            f"Seconds for all epochs, mean ± standard deviation of {REPEATS} runs"
            + (" (stored; --force times them again)" * reused)
        )
        rows = [
            [
                t.name,
                t.engine,
                str(t.batch_size),
                t.marked(f"{number(t.mean, 3)} ± {t.spread:.2g}"),
                f"scaled up from {counted(t.epochs_timed, 'epoch')}" if t.epochs_timed else "",
            ]
            for t in timings.runs
        ]
        say(table_text(["run", "engine", "B", "seconds", ""], rows))
        say("\nMicroseconds, fitted to the time per example against B")
        rows = [[engine, *timings.cost_texts(engine, 3)] for engine in ENGINES]
        say(table_text(["engine", "per update", "per example"], rows))
        say("\nMicroseconds per example, by the way examples are reached")
        say(table_text(["engine", "B", *ACCESSES], timings.access_rows()))
        say("\nMicroseconds per example or value, in plain NumPy")
        rows = [[t.name, str(t.batch_size), t.marked(number(t.per_example, 3))] for t in timings.probes]
        say(table_text(["experiment", "B", "time"], rows))
        say(f"\n{runs_dir / FOLDER / 'bench.csv'}")
    save_figures(timing_figures(timings), runs_dir / FOLDER, formats, quiet=as_json)


@click.command()
@click.option("--title", help="The report's title. It is remembered.")
@click.option("--author", "authors", multiple=True, help="May be repeated, and is remembered.")
@scheduler_option
@training_options
def report(
    title: str | None,
    authors: tuple[str, ...],
    scheduler: str | None,
    runs_dir: Path,
    force: bool,
    workers: int | None,
    as_json: bool,
) -> None:
    """Write the lab report to runs/report/report.pdf, running whatever is missing."""
    from sgdrun.report.write import write_report
    from sgdrun.runner.pool import Pool
    from sgdrun.studies.lab import carry_out

    lab = carry_out(Pool(runs_dir, force, workers, scheduler))
    path = write_report(lab, runs_dir / "report", title, authors)
    say_json({"report": path}) if as_json else say(str(path))
