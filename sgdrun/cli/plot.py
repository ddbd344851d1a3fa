"""`plot`."""

from pathlib import Path

import click

from sgdrun.cli.common import format_option, json_option, runs_dir_option, save_figures, say_json

METRICS = ("train_error", "test_error", "train_loss", "validation_error")


@click.command()
@click.argument("references", metavar="[RUN or SWEEP]...", nargs=-1)
@click.option(
    "--kind",
    "kinds",
    type=click.Choice(["curves", "alpha", "heatmap", "weights", "gap"]),
    multiple=True,
    help=(
        "Learning curves, final error against alpha, a map over B and alpha, the weights, or f − f*; may be"
        " repeated."
    ),
)
@click.option(
    "--metric",
    "metrics",
    type=click.Choice(METRICS),
    multiple=True,
    help="[default: training and test error]",
)
@click.option("--x", type=click.Choice(["epochs", "seconds", "updates"]), default="epochs", show_default=True)
@format_option
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path, file_okay=False),
    help="The folder.  [default: runs/figures]",
)
@runs_dir_option
@json_option
def plot(
    references: tuple[str, ...],
    kinds: tuple[str, ...],
    metrics: tuple[str, ...],
    x: str,
    formats: tuple[str, ...],
    output: Path | None,
    runs_dir: Path,
    as_json: bool,
) -> None:
    """Draw runs or a sweep; alone, the lab report's figures from what is stored."""
    from sgdrun.figures.selection import Request, select

    folder, figures = select(runs_dir, references, Request(kinds, metrics, x))
    paths = save_figures(figures, output or folder, formats, quiet=as_json)
    if as_json:
        say_json({"figures": paths})
