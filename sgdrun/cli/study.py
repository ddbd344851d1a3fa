"""`sweep`."""

import sys
from pathlib import Path

import click

from sgdrun.cli.common import (
    one_file,
    say,
    say_json,
    say_outcome_json,
    scheduler_option,
    split_arguments,
    training_options,
)
from sgdrun.text import counted, table_text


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

    from sgdrun.runner.pool import Pool
    from sgdrun.store.replicates import differing_keys, value_text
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
        say(repr(result.table()))
        reused = sum(run.cached for setting in result.settings for run in setting.runs)
        say(
            f"{counted(len(pool.made) - pool.failures, 'new run')}, {reused:,} reused, {pool.failures:,} failed."
        )
        say(f"{result.dir / 'summary.csv'}")
    sys.exit(1 if pool.failures else 0)
