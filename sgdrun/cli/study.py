"""`sweep`, `bench` and `report`."""

import sys
from pathlib import Path

import click

from sgdrun.cli.common import (
    format_option,
    one_file,
    save_figures,
    say,
    say_json,
    say_outcome_json,
    scheduler_option,
    split_arguments,
    training_options,
)
from sgdrun.text import counted, number, table_text


@click.command()
@click.argument("arguments", metavar="[FILE] [KEY=A,B,C]...", nargs=-1)
@click.option("--dry-run", is_flag=True, help="List the runs, and train none.")
@scheduler_option
@training_options
def sweep(
    arguments: tuple[str, ...],
    dry_run: bool,
    scheduler: str | None,
    runs_dir: Path,
    force: bool,
    workers: int | None,
    as_json: bool,
) -> None:
    """Train many runs and rank their settings; alone, configs/sweep.yaml.

    \b
      sgdrun sweep configs/alg4.yaml alpha=0.1,0.3 batch_size=30,60 seed=0,1,2
      sgdrun sweep configs/alg4.yaml alpha=0.01:1:9 rank_by=train_loss

    FROM:TO:COUNT is a log-spaced range. keep_checkpoints=true stores every run's checkpoints.
    """
    from sgdrun.config import from_overrides
    from sgdrun.config.grid import SWEEP_KEYS, load_sweep, split_inline
    from sgdrun.config.shipped import config_path

    paths, words = split_arguments(arguments)
    overrides = split_inline(from_overrides(words, SWEEP_KEYS))
    spec = load_sweep(one_file(paths) or (None if words else config_path("sweep")), overrides)

    from sgdrun.store.replicates import METRIC_TITLES, differing_keys, value_text
    from sgdrun.studies.pool import Pool
    from sgdrun.studies.sweep import plan_sweep, run_sweep

    pool = Pool(runs_dir, force, workers, scheduler, say_outcome_json if as_json else None)
    if dry_run:
        planned = [
            (o.folder, o.job.config.settings(), o.run is not None) for o in pool.look_up(plan_sweep(spec))
        ]
        if as_json:
            for folder, config, stored in planned:
                say_json({"dir": folder, "cached": stored, "config": config})
            return
        keys = differing_keys([config for _, config, _ in planned])
        rows = [
            [
                folder.name,
                *(value_text(key, config.get(key)) for key in keys),
                "stored" if stored else "to run",
            ]
            for folder, config, stored in planned
        ]
        say(table_text(["run", *keys, "state"], rows))
        say(f"\n{counted(len(rows), 'run')}, {sum(not stored for *_, stored in planned):,} of them to run.")
        return

    result = run_sweep(spec, pool)
    if result.settings and not as_json:
        keys, metrics = result.keys, result.metrics
        rows = [
            [
                str(rank),
                *(value_text(key, setting.config.get(key)) for key in keys),
                *(setting.summary(metric) for metric in metrics),
                str(len(setting.runs)),
                f"{setting.diverged} diverged" if setting.diverged else "",
            ]
            for rank, setting in enumerate(result.settings, 1)
        ]
        say(table_text(["rank", *keys, *metrics, "seeds", ""], rows))
        if not result.settings[0].finished:
            say("\nEvery run diverged. Try smaller step sizes, or alpha=auto.")
        reused = sum(run.cached for setting in result.settings for run in setting.runs)
        say(f"\nRanked by mean {METRIC_TITLES[result.rank_by]}; ± is the standard deviation over seeds.")
        say(
            f"{counted(len(pool.made) - pool.failures, 'new run')}, {reused:,} reused, {pool.failures:,} failed."
        )
        say(f"{result.dir / 'summary.csv'}")
    sys.exit(1 if pool.failures else 0)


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
    from sgdrun.studies.bench import ACCESSES, ENGINES, FOLDER, REPEATS, as_record, run_bench
    from sgdrun.training.threads import available_cores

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
            [t.name, t.engine, str(t.batch_size), f"{number(t.mean, 3)} ± {t.spread:.2g}"]
            for t in timings.runs
        ]
        say(table_text(["run", "engine", "B", "seconds"], rows))
        say("\nMicroseconds, fitted to the time per example against B")
        rows = [[engine, *(number(cost, 3) for cost in timings.cost_model(engine))] for engine in ENGINES]
        say(table_text(["engine", "per update", "per example"], rows))
        say("\nMicroseconds per example, by the way examples are reached")
        cases = dict.fromkeys((timing.engine, timing.batch_size) for timing in timings.accesses)
        rows = [
            [e, str(B), *(f"{t.per_example:.3f}" for t in timings.access(e, B).values())] for e, B in cases
        ]
        say(table_text(["engine", "B", *ACCESSES], rows))
        say(f"\n{runs_dir / FOLDER / 'bench.csv'}")
    save_figures(timing_figures(timings), runs_dir / FOLDER, formats, quiet=as_json)


@click.command()
@scheduler_option
@training_options
def report(scheduler: str | None, runs_dir: Path, force: bool, workers: int | None, as_json: bool) -> None:
    """Write the lab report to runs/report/report.pdf, running whatever is missing."""
    from sgdrun.report.write import write_report
    from sgdrun.studies.lab import carry_out
    from sgdrun.studies.pool import Pool

    path = write_report(carry_out(Pool(runs_dir, force, workers, scheduler)), runs_dir / "report")
    say_json({"report": path}) if as_json else say(str(path))
