"""Writing the report's files, around whatever the user has edited."""

import logging
from collections.abc import Sequence
from pathlib import Path

import msgspec
import typst
import xxhash

from sgdrun.errors import InputError
from sgdrun.figures.lab import lab_figures
from sgdrun.files import file_digest, read_json, write_file, write_json
from sgdrun.report.results import results_of
from sgdrun.runner.produce import locked
from sgdrun.studies.lab import Lab
from sgdrun.text import printable

SOURCE, RESULTS, COVER, WRITTEN = "report.typ", "results.json", "cover.json", ".written.json"
TEMPLATE = Path(__file__).with_name(SOURCE)

log = logging.getLogger(__name__)


def _write_unless_edited(folder: Path, files: dict[str, bytes]) -> None:
    written: dict[str, list[str]] = read_json(folder / WRITTEN, dict[str, list[str]]) or {}
    for name, content in files.items():
        written[name] = list({*written.get(name, []), xxhash.xxh3_128_hexdigest(content)})
    write_json(folder / WRITTEN, written)  # first, so that a kill cannot make our own file look edited
    for name, content in files.items():
        path = folder / name
        if path.exists() and file_digest(path) not in written[name]:
            edited, path = path, path.with_stem(f"{path.stem}.generated")
            log.warning(
                "%s was edited, so it is kept and used. %s is sgdrun's own; delete yours to use that.",
                edited,
                path,
            )
        write_file(path, content)


class Cover(msgspec.Struct):
    title: str = ""
    authors: list[str] = []


def _update_cover(path: Path, title: str | None, authors: Sequence[str]) -> None:
    """What is not given stays as it was; an empty text takes it away."""
    cover = read_json(path, Cover) or Cover()
    if title is not None:
        cover.title = printable(title)
    if authors:
        cover.authors = [printable(author) for author in authors if author]
    write_json(path, cover)


def write_report(lab: Lab, folder: Path, title: str | None, authors: Sequence[str]) -> Path:
    files = {f"figures/{name}.pdf": figure.render("pdf") for name, figure in lab_figures(lab)}
    with locked(folder.parent, "report"):
        _write_unless_edited(folder, files | {SOURCE: TEMPLATE.read_bytes()})
        write_json(folder / RESULTS, results_of(lab))
        _update_cover(folder / COVER, title, authors)
        try:
            pdf = typst.compile(str(folder / SOURCE), root=str(folder))
        except typst.TypstError as error:
            raise InputError(
                f"{folder / SOURCE}: {error.diagnostic.strip()}\nCorrect it, or delete the file to get a new one."
            ) from None
        write_file(folder / "report.pdf", pdf)
    return folder / "report.pdf"
