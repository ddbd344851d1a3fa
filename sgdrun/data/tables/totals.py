"""Rows at the foot of a spreadsheet that sum up the others. As an example, one would wreck a fit."""

import re
from collections.abc import Iterator

import polars as pl

WORD = re.compile(r"(grand |sub)?(totals?|totale|sum|summe|gesamt|average|mean)\b", re.IGNORECASE)
FOOT_ROWS = 5


def _loosely_as_numbers(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String:
        return column
    plain = column.cast(pl.Float64, strict=False)
    if plain.null_count() <= column.null_count() + FOOT_ROWS:
        return plain
    # Only the last mark can be a decimal one, and only if it is not followed by a group of three.
    digits = column.str.replace_all(r"[\s\p{Sc}'’]", "").str.replace_all(r"[.,](\d{3})\b", "${1}")
    return digits.str.replace(",", ".").cast(pl.Float64, strict=False)


def rows_of_totals(frame: pl.DataFrame, is_data: pl.Series) -> Iterator[tuple[int, str]]:
    """Each such row with its label: it holds the sums of the rows above, and says so or holds nothing else."""
    foot = is_data.arg_true().tail(FOOT_ROWS).to_list()
    first = None
    for row in (row for row in foot if row >= 2):
        cells = [str("" if cell is None else cell).strip() for cell in frame.row(row)]
        label = next((cell for cell in cells if WORD.match(cell)), "")
        if not label and cells[0]:
            continue
        numbers = sums = 0
        for column in map(_loosely_as_numbers, frame.head(row + 1).iter_columns()):
            above = column.head(first or row).drop_nulls().to_numpy()
            if column[row] and len(above) > 1:
                numbers += 1
                expected = above.mean() if label.lower().startswith(("average", "mean")) else above.sum()
                sums += abs(column[row] - expected) <= 1e-3 * abs(expected)
        if (sums and label) or (sums == numbers == sum(map(bool, cells)) > 1 and row >= 10):
            first = first or row
            yield row, label
