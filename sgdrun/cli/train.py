"""`init`, `train` and `predict`."""

import sys
from pathlib import Path

import click

from sgdrun.cli.common import runs_dir_option, say, say_outcome_json, split_arguments, training_options
from sgdrun.errors import InputError
from sgdrun.text import counted, metric_text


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
@training_options
def train(
    arguments: tuple[str, ...], runs_dir: Path, force: bool, workers: int | None, as_json: bool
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
    from sgdrun.store.job import JobMaker
    from sgdrun.studies.pool import Pool
    from sgdrun.training.resolve import check_methods

    for config in configs:
        check_methods(config)
    pool, all_finished = Pool(runs_dir, force, workers), True
    for job in list(map(JobMaker(), configs)):
        (outcome,) = pool.run([job], job.name)
        all_finished &= outcome.status == "finished"
        if as_json:
            say_outcome_json(outcome)
        elif outcome.run:
            say("\n".join(summary_lines(outcome.run, job)))
    sys.exit(0 if all_finished else 1)


@click.command()
@click.argument("reference", metavar="RUN")
@click.argument("file", type=click.Path(path_type=Path))
@click.argument("words", metavar="[decimal=...] [encoding=...]", nargs=-1)
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path, dir_okay=False),
    help="Write here, not to standard output.",
)
@click.option(
    "-p", "--probabilities", "--proba", is_flag=True, help="Add a column of probabilities for each class."
)
@runs_dir_option
def predict(
    reference: str,
    file: Path,
    words: tuple[str, ...],
    output: Path | None,
    probabilities: bool,
    runs_dir: Path,
) -> None:
    """Write a run's predictions for FILE as CSV, one row for each of its rows."""
    from sgdrun.config import from_overrides
    from sgdrun.files import replacing
    from sgdrun.store import predict as prediction
    from sgdrun.store.catalog import find_run

    if output and output.exists() and file.exists() and output.samefile(file):
        raise InputError(f"{output}: the predictions would replace the input. Choose another file for -o.")
    run = find_run(runs_dir, reference)
    predictions = prediction.predict(run, file, from_overrides(words, prediction.READING_KEYS))
    blocks = predictions.csv_blocks(probabilities)
    if output and (output.is_file() or not output.exists()) and not output.is_symlink():
        with replacing(output) as draft, draft.open("wb") as stream:
            stream.writelines(blocks)
    else:  # a device, a pipe or a link must be written to, not replaced
        with click.open_file(output or "-", "wb") as stream:
            stream.writelines(blocks)
    for note in predictions.notes:
        say(f"{file}: {note}", err=True)
    if predictions.error is not None:
        kind = "error" if run.classifies else "mean squared error"
        rows = counted(predictions.rows_with_target, "row")
        say(
            f"{file}: {kind} {metric_text(predictions.error, run.classifies)} on {rows} with a target",
            err=True,
        )
