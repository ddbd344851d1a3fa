"""`plot`."""

import gc
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sgdrun.cli.common import format_option, json_option, runs_dir_option, save_figures, say_json

if TYPE_CHECKING:
    from sgdrun.config import Settings


def look_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--ylabel", metavar="TEXT"),
        click.option("--xlabel", metavar="TEXT"),
        click.option("--title", metavar="TEXT"),
        click.option("--size", metavar="WxH", help="In inches, such as 6x4."),
        click.option(
            "--x", type=click.Choice(["epochs", "passes", "seconds", "updates"]), help="[default: epochs]"
        ),
    ):
        command = option(command)
    return command


def option_settings(**options: object) -> "Settings":
    """The options that were given, as settings."""
    from sgdrun.config.document import entry_of

    given = {key: value for key, value in options.items() if value not in (None, ())}
    return {key: entry_of(value, f"--{key.replace('_', '-')}") for key, value in given.items()}


@click.command()
@click.argument("references", metavar="[RUN, SWEEP or COMPARISON]...", nargs=-1)
@click.option(
    "--kind",
    "kinds",
    metavar="KIND",
    multiple=True,
    help=(
        "curves, gap (f − f*), heatmap (over B and alpha), path (along gamma or l1), weights, or a key such as"
        " alpha for the final error against it; may be repeated."
    ),
)
@click.option(
    "--metric",
    "metrics",
    metavar="METRIC",
    multiple=True,
    help="A column of errors.csv, such as train_loss; may be repeated.  [default: training and test error]",
)
@look_options
@click.option("--label", "labels", metavar="TEXT", multiple=True, help="A curve's name; give one for each.")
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
    x: str | None,
    labels: tuple[str, ...],
    formats: tuple[str, ...],
    output: Path | None,
    runs_dir: Path,
    as_json: bool,
    **look: str | None,
) -> None:
    """Draw runs or a study; alone, the lab report's figures from what is stored."""
    gc.disable()  # Matplotlib's import makes no garbage, but so many objects that looking for some is slow
    from sgdrun.config.look import read_look
    from sgdrun.figures.kinds import Request
    from sgdrun.figures.selection import check_figure_path, select

    gc.freeze()
    gc.enable()

    selection = select(
        runs_dir, references, Request(kinds, metrics, x, labels, read_look(option_settings(**look)))
    )
    folder, paths = output or selection.folder, []
    for name, figure in selection.figures:
        for format in formats:
            check_figure_path(folder / f"{name}.{format}", selection.runs)
        paths += save_figures([(name, figure)], folder, formats, quiet=as_json)
    if as_json:
        say_json({"figures": paths})
