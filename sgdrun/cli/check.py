"""`check`."""

import sys
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sgdrun.cli.common import json_option, say, say_json
from sgdrun.errors import InputError
from sgdrun.text import counted, csv_text, table_text

if TYPE_CHECKING:
    from sgdrun.course.verdict import Grade


@click.command()
@click.argument(
    "files",
    metavar="FILE...",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
)
@click.option(
    "--timeout", type=click.IntRange(1, 86_400), default=20, show_default=True, help="Seconds for each file."
)
@click.option(
    "-j", "--jobs", "workers", type=click.IntRange(1, 4096), help="Files at a time.  [default: one a core]"
)
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, with a row for each function.")
def check(files: tuple[Path, ...], timeout: int, workers: int | None, as_json: bool, as_csv: bool) -> None:
    """Check solutions of the course's assignments, and name their bugs.

    This runs the code in each FILE with your rights. The exit status is 0 if all is right, and 1 if not.
    """
    import msgspec

    from sgdrun.course.grade import grade_files
    from sgdrun.progress import progress_bar
    from sgdrun.threads import available_cores

    if as_json and as_csv:
        raise InputError("--json and --csv both print the results. Choose one.")
    grades = []
    with progress_bar("checking", len(files)) as show:
        for grade in grade_files(files, timeout, workers or available_cores()):
            grades.append(grade)
            show("files", len(grades))
            if as_json:
                say_json(msgspec.to_builtins(grade))
    if as_csv:
        say(_csv(grades).removesuffix("\n"))
    elif not as_json:
        say(_in_full(grades[0]) if len(grades) == 1 else _class_table(grades))
    sys.exit(0 if all(grade.status == "right" for grade in grades) else 1)


def _score(grade: "Grade") -> str:
    return f"{sum(verdict.status == 'right' for verdict in grade.functions)} of {len(grade.functions)}"


def _in_full(grade: "Grade") -> str:
    if grade.problem:
        return f"{grade.file}: {grade.problem}."
    lines, width = [], max(len(verdict.function) for verdict in grade.functions)
    for verdict in grade.functions:
        lines.append(f"{verdict.function:{width}}  {verdict.status}")
        if verdict.difference:
            lines.append(f"  found   {verdict.difference}")
        lines += [f"  cause   {bug}" for bug in verdict.bugs]
        if verdict.call:
            lines.append(f"  repeat  {textwrap.indent(verdict.call, ' ' * 10).lstrip()}")
        lines += [f"  note    {note}" for note in verdict.notes]
    return "\n".join([*lines, "", f"{grade.file}: {_score(grade)} right."])


def _class_table(grades: list["Grade"]) -> str:
    rows = []
    for grade in grades:
        first = next((verdict for verdict in grade.functions if verdict.status != "right"), None)
        finding = f"{first.function}: {'; '.join(first.bugs) or first.difference}" if first else ""
        rows.append([grade.file, grade.status, _score(grade), " ".join((grade.problem or finding).split())])
    right = sum(grade.status == "right" for grade in grades)
    advice = " Check one file alone to see all its findings." if right < len(grades) else ""
    table = table_text(["file", "result", "right", "first finding"], rows)
    return f"{table}\n\n{right} of {counted(len(grades), 'file')} all right.{advice}"


def _csv(grades: list["Grade"]) -> str:
    rows = [["file", "function", "status", "difference", "bugs", "notes"]]
    for grade in grades:
        if grade.problem:
            rows.append([grade.file, "", grade.status, grade.problem, "", ""])
        for v in grade.functions:
            rows.append(
                [grade.file, v.function, v.status, v.difference, "; ".join(v.bugs), "; ".join(v.notes)]
            )
    return csv_text(rows)
