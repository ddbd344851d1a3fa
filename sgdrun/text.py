"""Numbers and tables as text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any

FORMULA = re.compile(r"\s*[=@]|[\t\r]|\s*[-+](?!([0-9.,]+(e[-+]?[0-9]+)?|[-+/]*)\Z)")


def number(value: float | None, digits: int = 4) -> str:
    if value is None or value != value:
        return "-"
    return f"{value:,.0f}" if 10**digits <= abs(value) + 0.5 < 1e12 else f"{value:.{digits}g}"


def metric_text(value: float | None, is_share: bool) -> str:
    return f"{100 * value:.2f}%" if is_share and value is not None and value == value else number(value, 5)


def counted(count: int, singular: str, plural: str = "") -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def spreadsheet_text(text: str) -> str:
    """An apostrophe in front keeps a spreadsheet from running text as a formula."""
    return f"'{text}" if FORMULA.match(text) else text


def csv_text(rows: Iterable[Sequence[Any]]) -> str:
    output = io.StringIO()
    safe = ([spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    csv.writer(output, lineterminator="\n").writerows(safe)
    return output.getvalue()


def records_csv(records: Sequence[dict[str, Any]]) -> str:
    return csv_text([list(records[0]), *(list(record.values()) for record in records)] if records else [])


def printable(text: str) -> str:
    """Without the control characters that would steer a terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", text)


def table_text(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Aligned columns: those of numbers to the right, the others to the left."""
    columns = []
    for title, *cells in zip(header, *rows, strict=True):
        width = max(map(len, (title, *cells)))
        align = str.rjust if all(re.match(r"[-+±]|[0-9][^a-df-z]*$|$", cell) for cell in cells) else str.ljust
        columns.append([align(cell, width) for cell in (title, *cells)])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))
