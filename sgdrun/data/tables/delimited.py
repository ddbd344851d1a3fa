"""Delimited text as people save it: any common separator, titles above the header, empty rows."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from sgdrun.config import Config
from sgdrun.data.compressed import is_compressed, open_data
from sgdrun.data.tables.cells import Cells, folded, number_pattern
from sgdrun.data.tables.totals import rows_of_totals
from sgdrun.errors import InputError, quoted
from sgdrun.text import counted

SEPARATORS = "\t;|,"  # a tie goes to the first: decimal commas come with another separator
SAMPLE_LINES = 200
COMMON_MISSING = ["NA", "N/A", "n/a", "null", "NULL", "?"]
NUMBER = re.compile(f"{number_pattern('point')}|{number_pattern('comma')}", re.IGNORECASE)

Record = tuple[int, list[str]]  # the number of its last line, and its fields


def _records(lines: Iterator[str] | list[str], separator: str) -> Iterator[Record]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for fields in reader:
        yield reader.line_num, [field.strip() for field in fields]


def _filled(fields: list[str]) -> int:
    return sum(map(bool, fields))


def _usual(counts: list[int]) -> tuple[int, int]:
    """The commonest count, the larger one on a tie, and how often it comes."""
    return max(Counter(counts).items(), key=lambda pair: (pair[1], pair[0]), default=(0, 0))


def _choose_separator(sample: list[str]) -> str:
    def regularity(separator: str) -> tuple[int, int]:
        widths = [len(fields) for _, fields in _records(sample, separator) if fields]
        width, times = _usual([width for width in widths if width > 1])
        return (times, width if separator != "," else 0) if 4 * times > len(widths) or times > 1 else (0, 0)

    best = max(SEPARATORS, key=regularity)
    return best if regularity(best)[0] else ","


def _find_header(records: list[Record], wanted: set[str]) -> int:
    """The first row that names a wanted column and is about as full as the rows of data, or else is that full."""
    usual, _ = _usual([_filled(fields) for _, fields in records if _filled(fields) > 1])
    full = [number for number, (_, fields) in enumerate(records) if 2 * _filled(fields) > usual]
    full = full or list(range(len(records)))
    named = [
        n
        for n in range(len(records))
        if wanted & set(map(folded, records[n][1])) and _filled(records[n][1]) > (usual > 2)
    ]
    return max(named, key=lambda n: (n in full, _filled(records[n][1]) > 1, -n), default=full[0])


@dataclass
class _Text:
    path: Path
    content: Path | bytes  # UTF-8; a path lets Polars map the file into memory

    @classmethod
    def read(cls, path: Path, encoding: str | None) -> "_Text":
        if encoding is None and not is_compressed(path):
            return cls(path, path)
        with open_data(path) as file:
            return cls(path, file.read().decode(encoding).encode() if encoding else file.read())

    def lines(self) -> Iterator[str]:
        raw = self.content.open("rb") if isinstance(self.content, Path) else io.BytesIO(self.content)
        with io.TextIOWrapper(raw, "utf-8-sig") as file:
            yield from file


def read_delimited(path: Path, config: Config, wanted: set[str]) -> tuple[list[str], Cells]:
    """The header, and the cells under it. `wanted` holds folded names that the header is known to have."""
    try:
        return _read(_Text.read(path, config.encoding), config, wanted)
    except UnicodeError as error:
        near = (
            error.object[max(0, error.start - 20) : error.end + 10]
            if isinstance(error, UnicodeDecodeError)
            else b""
        )
        raise InputError(
            f"{path}: the text is not {config.encoding or 'UTF-8'} (near {str(near)[1:]}). Save it as CSV"
            " UTF-8, or name its encoding, such as encoding=cp1252 or encoding=utf-16."
        ) from None
    except csv.Error as error:
        raise InputError(
            f"{path}: this is not a table ({error}). Look for a quotation mark that is never closed."
        ) from None


def _read(text: _Text, config: Config, wanted: set[str]) -> tuple[list[str], Cells]:
    sample = list(itertools.islice(text.lines(), SAMPLE_LINES))
    if any("\0" in line for line in sample):
        raise InputError(
            f"{text.path}: it holds NUL bytes, so it is UTF-16, damaged or no text. Save it as CSV UTF-8, or"
            " add encoding=utf-16."
        )
    separator = _choose_separator(sample)
    records = [record for record in _records(sample, separator) if _filled(record[1])]
    if not records:
        raise InputError(f"{text.path}: the table is empty. Check that it was saved.")
    at = _find_header(records, wanted)
    (header_line, header), rows = records[at], [fields for _, fields in records[at + 1 :]]
    if not rows:
        raise InputError(
            f"{text.path}, line {header_line}: there are no rows under the header. Check the file."
        )
    if not wanted & set(map(folded, header)) and all(NUMBER.match(name) for name in header if name):
        raise InputError(f"{text.path}, line {header_line}: these are numbers, not names. Add a header row.")
    width, _ = _usual([len(fields) for fields in rows])
    if width == len(header) + 1 and _are_row_names(rows):  # R's write.table gives them no heading
        header = ["", *header]

    def data_records() -> Iterator[Record]:
        return (record for record in _records(text.lines(), separator) if record[0] > header_line)

    numeric = _plain_number_columns(header, rows, separator, config)
    frame = _parse_regular(text, separator, header_line, len(header), numeric, sample)
    if frame is None:
        frame = _parse_irregular(text, data_records(), len(header))
    is_data = frame.select(_is_data_row(frame, header)).to_series()
    notes = []
    if empty := (~is_data.head(len(is_data) - (is_data.reverse().arg_max() or 0))).sum():
        notes.append(f"skipped {counted(int(empty), 'empty or header row')}")
    for row, label in rows_of_totals(frame, is_data):
        is_data[row] = False
        notes.append(f"left out a closing row of totals{label and f' ({quoted(label)})'}")
    kept = is_data.arg_true()

    def locate(row: int) -> str:
        return f"line {next(itertools.islice(data_records(), kept[row], None))[0]}"

    frame = frame if is_data.all() else frame.filter(is_data)
    return header, Cells(frame, str(text.path), locate, config.decimal, separator != ";", notes)


def _are_row_names(rows: list[list[str]]) -> bool:
    firsts = [fields[0] for fields in rows]
    counts_up = all(first == str(number) for number, first in enumerate(firsts, 1))
    return all(fields[-1] for fields in rows) and counts_up


def _plain_number_columns(
    header: list[str], rows: list[list[str]], separator: str, config: Config
) -> set[int]:
    """The columns that Polars can turn into numbers as it reads, which is far lighter than keeping their text."""
    as_text = {folded(name) for name in (config.target or "", *config.categorical)}
    point, comma = (re.compile(number_pattern(mark), re.IGNORECASE) for mark in ("point", "comma"))
    numeric = set()
    for number, name in enumerate(header):
        cells = [
            cell
            for fields in rows
            for cell in fields[number : number + 1]
            if cell and cell not in COMMON_MISSING
        ]
        is_plain = all(point.match(cell) and not re.search(r"[,'’ ]|^0\d", cell) for cell in cells)
        is_clear = separator == "," or config.decimal or not all(map(comma.match, cells))
        if is_plain and is_clear and config.decimal != "comma" and folded(name) not in as_text:
            numeric.add(number)
    return numeric


def _parse_regular(
    text: _Text, separator: str, skip: int, width: int, numeric: set[int], sample: list[str]
) -> pl.DataFrame | None:
    """The fast way, for rows that follow the CSV standard."""
    if any(f'{separator} "' in line for line in sample):
        return None
    for as_numbers in (numeric, set()):
        try:
            frame = pl.read_csv(
                text.content,
                has_header=False,
                separator=separator,
                skip_lines=skip,
                schema={f"column_{n}": pl.Float64 if n in as_numbers else pl.String for n in range(width)},
                null_values=COMMON_MISSING,
                glob=False,
            )
        except pl.exceptions.PolarsError:
            continue
        return frame if frame.height else None
    return None


def _parse_irregular(text: _Text, records: Iterator[Record], width: int) -> pl.DataFrame:
    """The forgiving way, which can also name the line that is wrong."""

    def cells_of(line: int, fields: list[str]) -> list[str]:
        if any(fields[width:]):
            raise InputError(
                f"{text.path}, line {line}: {len(fields)} cells, but the header has {width}; the last is "
                f"{quoted(fields[-1])}. Put quotation marks around a cell that holds the separator."
            )
        if any(field.count("\n") > 1 and field.count(",") + field.count(";") > 2 * width for field in fields):
            raise csv.Error(f"a cell runs on to line {line}")
        return fields[:width] + [""] * (width - len(fields))

    schema = dict.fromkeys((f"column_{number}" for number in range(width)), pl.String)
    blocks = iter(lambda: [cells_of(*record) for record in itertools.islice(records, 20_000)], [])
    return pl.concat(pl.DataFrame(block, schema, orient="row") for block in blocks)


def _is_data_row(frame: pl.DataFrame, header: list[str]) -> pl.Expr:
    """Neither empty nor the header over again."""
    has_content = [
        (
            pl.col(name).str.strip_chars().ne("").fill_null(False)
            if kind == pl.String
            else pl.col(name).is_not_null()
        )
        for name, kind in frame.schema.items()
    ]
    repeats = [
        pl.col(name).str.strip_chars().fill_null("") == heading if kind == pl.String else pl.lit(False)
        for (name, kind), heading in zip(frame.schema.items(), header, strict=True)
    ]
    return pl.any_horizontal(has_content) & ~pl.all_horizontal(repeats)
