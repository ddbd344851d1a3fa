"""`predict`."""

import itertools
from pathlib import Path

import click

from sgdrun.cli.common import runs_dir_option, say
from sgdrun.errors import InputError
from sgdrun.text import counted, metric_text

OTHER_FORMATS = (
    ".xlsx",
    ".xlsm",
    ".xls",
    ".ods",
    ".parquet",
    ".json",
    ".npz",
    ".npy",
    ".gz",
    ".bz2",
    ".xz",
    ".zip",
)


@click.command()
@click.argument("reference", metavar="RUN")
@click.argument("file", type=click.Path(path_type=Path))
@click.argument("words", metavar="[KEY=VALUE]...", nargs=-1)
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path, dir_okay=False),
    help="Write here, not to standard output.",
)
@click.option(
    "-p", "--probabilities", "--proba", is_flag=True, help="Add a column of probabilities for each class."
)
@click.option(
    "--keep",
    metavar="COLUMN",
    multiple=True,
    help="Copy a column, such as an id, beside the predictions. Repeat it for more.",
)
@runs_dir_option
def predict(
    reference: str,
    file: Path,
    words: tuple[str, ...],
    output: Path | None,
    probabilities: bool,
    keep: tuple[str, ...],
    runs_dir: Path,
) -> None:
    """Write a run's predictions for FILE as CSV, one row for each of its rows.

    FILE is read as the training file was. The keys decimal, date_order, encoding, header and sheet say otherwise.
    """
    from sgdrun import prediction
    from sgdrun.config import from_overrides
    from sgdrun.files import replacing
    from sgdrun.store.catalog import find_run
    from sgdrun.store.outputs import check_output

    run = find_run(runs_dir, reference)
    if output and output.suffix.lower() in OTHER_FORMATS:
        raise InputError(f"{output}: predictions are written as CSV. End the name in .csv.")
    if output:
        check_output(output, [file, *run.inputs()])
    predictions = prediction.predict(run, file, from_overrides(words, prediction.READING_KEYS), keep)
    blocks = predictions.csv_blocks(probabilities)
    blocks = itertools.chain([next(blocks)], blocks)  # a fault in the input shows before any output is opened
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
