"""`init` and `train`."""

import sys
from pathlib import Path

import click

from sgdrun.cli.common import say, say_outcome_json, split_arguments, training_options


@click.command()
@click.argument("folder", metavar="[DIR]", type=click.Path(path_type=Path, file_okay=False), default=".")
def init(folder: Path) -> None:
    """Write the shipped configs to DIR/configs/. Files that exist are kept."""
    from sgdrun.config.shipped import shipped_folder
    from sgdrun.files import write_file

    for shipped in sorted(shipped_folder().glob("*.yaml")):
        path = folder / "configs" / shipped.name
        if path.exists():
            say(f"{path} exists, and is kept")
        else:
            write_file(path, shipped.read_bytes())
            say(str(path))


@click.command()
@click.argument("arguments", metavar="[CONFIG]... [KEY=VALUE]...", nargs=-1)
@click.option(
    "--keep-checkpoints",
    is_flag=True,
    help="Store every checkpoint's weights, even if they total 100 MB or more.",
)
@training_options
def train(
    arguments: tuple[str, ...],
    keep_checkpoints: bool,
    runs_dir: Path,
    force: bool,
    workers: int | None,
    as_json: bool,
) -> None:
    """Train one run per config.

    \b
      sgdrun train configs/alg4.yaml alpha=0.3
      sgdrun train data=houses.csv target=price model=least-squares

    The main keys are data, target, model, algorithm, alpha, batch_size, gamma, epochs, seed, optimizer and
    schedule. docs/config.md has them all.
    """
    from sgdrun.config import from_overrides, load_config

    paths, words = split_arguments(arguments)
    overrides = from_overrides(words)
    configs = [load_config(path, overrides) for path in paths] or [load_config(None, overrides)]

    from sgdrun.cli.summary import summary_lines
    from sgdrun.methods.parts import check_methods
    from sgdrun.runner.job import JobMaker
    from sgdrun.runner.pool import Pool

    for config in configs:
        check_methods(config)
    pool, all_finished = Pool(runs_dir, force, workers), True
    for job in list(map(JobMaker(keep_checkpoints=keep_checkpoints or None), configs)):
        (outcome,) = pool.run([job], job.name)
        all_finished &= outcome.status == "finished"
        if as_json:
            say_outcome_json(outcome)
        elif outcome.run:
            say("\n".join(summary_lines(outcome.run, job)))
    sys.exit(0 if all_finished else 1)
