"""Options and output that several commands share."""

import json
import os
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sgdrun.errors import InputError, quoted
from sgdrun.text import printable

if TYPE_CHECKING:
    from sgdrun.runner.pool import Outcome

runs_dir_option = click.option(
    "--runs-dir",
    type=click.Path(path_type=Path, file_okay=False),
    default="runs",
    show_default=True,
    help="Where runs are stored.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers."
)
format_option = click.option(
    "--format",
    "formats",
    type=click.Choice(["png", "pdf", "svg"], case_sensitive=False),
    multiple=True,
    default=["png"],
    help="The figures' format; may be repeated.  [default: png]",
)


def training_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        json_option,
        click.option(
            "-j", "--jobs", "workers", type=click.IntRange(1, 4096), help="Cores to use.  [default: all]"
        ),
        click.option("--force", is_flag=True, help="Run again although finished."),
        runs_dir_option,
    ):
        command = option(command)
    return command


def say(text: str = "", err: bool = False) -> None:
    """Print a line without tearing a progress bar."""
    if bars := sys.modules.get("tqdm"):
        bars.tqdm.write(printable(text), file=sys.stderr if err else sys.stdout)
        sys.stdout.flush()
    else:
        click.echo(printable(text), err=err)


def say_json(value: Any) -> None:
    say(json.dumps(value, default=str))


def split_arguments(arguments: Sequence[str]) -> tuple[list[Path], list[str]]:
    """Config files, and `key=value` words."""
    words = [word for word in arguments if re.match(r"[^/\\]*=", word) and not os.path.isfile(word)]  # noqa: PTH113 (never raises)
    if unfinished := next((word for word in words if word.endswith(",")), None):
        raise InputError(f"argument {quoted(unfinished)}: the list breaks off. Write it without spaces.")
    return [Path(word) for word in arguments if word not in words], words


def one_file(paths: list[Path]) -> Path | None:
    if len(paths) > 1:
        raise InputError(
            f"{paths[1]}: this command takes one file. Write settings as key=value, without spaces."
        )
    return next(iter(paths), None)


def say_outcome_json(outcome: "Outcome") -> None:
    from sgdrun.store.quality import quality_json
    from sgdrun.store.query import RESULTS, results_of

    run = outcome.run
    say_json(
        {
            "dir": outcome.folder,
            "id": outcome.job.id,
            "status": outcome.status,
            "cached": bool(run and run.cached),
            "config": run.config if run else outcome.job.config.settings(),
            **(results_of(run) if run else dict.fromkeys(RESULTS)),
            **(quality_json(run, run.record.trivial_rule) if run else {}),
            "notes": outcome.job.dataset.description.notes,
            "error": outcome.failure,
        }
    )


def save_figures(figures: Any, folder: Path, formats: Sequence[str], quiet: bool = False) -> list[Path]:
    paths = []
    for name, figure in figures:
        for format in formats:
            paths.append(folder / f"{name}.{format}")
            figure.save(paths[-1])
            if not quiet:
                say(str(paths[-1]))
    return paths
