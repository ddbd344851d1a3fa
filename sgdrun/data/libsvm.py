"""LIBSVM files, a block of lines at a time. With a word on each line a block is a table, which Polars reads."""

import functools
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from sgdrun.data import forks, room
from sgdrun.data.assemble import from_pieces
from sgdrun.data.blocks import line_blocks, parsed_ahead
from sgdrun.data.dataset import Kind, Recipe
from sgdrun.data.matrix import Matrix, check_features, spreads_from_squares, within_range
from sgdrun.data.rows import MAX_FEATURES, Array, Items, Rows
from sgdrun.data.source import Source
from sgdrun.data.targets import Labels
from sgdrun.errors import InputError, quoted

SKIPPED = re.compile(rb"#[^\n]*|[ \t]qid:[^\s#]+")
WORD_PER_LINE = bytes.maketrans(b" \t", b"\n\n")
SCHEMA = {"index": pl.Int64, "value": pl.Float64, "label": pl.Float64}
BLOCKS_IN_HAND = 3


class _Block(NamedTuple):
    items: Items
    labels: Array
    lines: Array  # of the rows, counted from 0 within the block
    line_count: int


class _Fault(ValueError):
    pass


def _parse(text: bytes) -> _Block:
    """Each line starts with `::`, so that its label falls into a column of its own."""
    if b"#" in text or b"q" in text:
        text = SKIPPED.sub(b"", text)
    codes = np.frombuffer(text, np.uint8)
    starts = np.append(0, np.flatnonzero(codes == ord("\n"))[:-1] + 1)
    if np.isin(codes[starts], list(b" \t")).any():
        return _parse(re.sub(rb"(?m)^[ \t]+", b"", text))
    table = (b"index:value:label\n" + text).replace(b"\n", b"\n::").translate(WORD_PER_LINE)
    try:
        words = pl.read_csv(table, separator=":", quote_char=None, schema=SCHEMA)
    except pl.exceptions.PolarsError:
        raise _Fault("a word is neither a number nor index:value") from None
    is_item, has_value, is_label = (words[name].is_not_null() for name in SCHEMA)
    columns, values, labels = (words[name].drop_nulls().to_numpy() for name in SCHEMA)
    lines = np.flatnonzero(codes[starts] != ord("\n"))
    colons = np.count_nonzero(codes == ord(":"))
    if len(labels) != len(lines) or len(columns) != colons or not is_item.equals(has_value):
        raise _Fault("a word is neither a number nor index:value")
    if not (np.isfinite(values).all() and np.isfinite(labels).all()):
        raise _Fault("a value is not a finite number")
    if len(columns) and not 0 <= columns.min() <= columns.max() < MAX_FEATURES:
        raise _Fault(f"an index is negative, or past the limit of {MAX_FEATURES:,} features")
    # Before a label there are the earlier items, and words that are none: labels, and gaps.
    others = (~is_item).arg_true().to_numpy().astype(np.int64)
    firsts = (others - np.arange(len(others)))[is_label.gather(others).to_numpy()]
    columns = columns.astype(np.int32)
    if not np.isin(np.flatnonzero(columns[1:] <= columns[:-1]) + 1, firsts).all():
        raise _Fault("the indices are not sorted")
    return _Block(Items(np.diff(firsts, append=len(columns)), columns, values), labels, lines, len(starts))


def _error(path: Path, text: bytes, first_line: int) -> InputError:
    """The parser names no line, so find it by halving."""
    lines, cause = text.splitlines(keepends=True), ""
    while not cause or len(lines) > 1:
        half = max(1, len(lines) // 2)
        try:
            _parse(b"".join(lines[:half]))
            lines, first_line, cause = lines[half:], first_line + half, ""
        except _Fault as fault:
            lines, cause = lines[:half], str(fault)
    return InputError(
        f"{path}, line {first_line}: {quoted(lines[0].decode(errors='replace').strip())} cannot be read"
        f" ({cause}). Write 'label index:value ...' with rising indices."
    )


class SparseFile(Source):
    kind: Kind = "sparse"

    def __init__(self, path: Path) -> None:
        forks.before_reading(path)
        self.place, self.notes = str(path), list[str]()
        self.pieces, self.lines, self.bounds = list[Items](), list[Array](), [0]
        self.first_index, self.width = 1, 1  # until `read_libsvm` has seen all the files
        self.lowest, self.highest = 1, 0
        self._factors: Array | None = None
        shelf, labels, line = room.Shelf(), [np.zeros(0)], 1
        texts = line_blocks(path, "utf-8", errors="replace")  # a comment may hold anything
        for text, future in parsed_ahead(_parse, texts, BLOCKS_IN_HAND):
            try:
                block = future.result()
            except _Fault:
                raise _error(path, text, line) from None
            self.lowest = int(block.items.columns.min(initial=self.lowest))
            self.highest = int(block.items.columns.max(initial=self.highest))
            self.pieces.append(Items(*map(shelf.keep, block.items)))
            self.lines.append(shelf.keep(block.lines + line))
            self.bounds.append(self.bounds[-1] + len(block.labels))
            labels.append(shelf.keep(block.labels))
            line += block.line_count
        if not len(self):
            raise InputError(f"{path}: the file has no rows. Check that it was saved.")
        self.y = Labels(room.joined(labels))

    def __len__(self) -> int:
        return self.bounds[-1]

    def labels(self, as_classes: bool | None) -> Labels:
        return self.y

    def values_per_row(self, recipe: Recipe) -> float:
        is_made_dense = recipe.centre or recipe.image_shape
        return recipe.width if is_made_dense else sum(len(piece.values) for piece in self.pieces) / len(self)

    def where(self, row: int) -> str:
        number, (within,) = next(room.by_piece(self.bounds, np.array([row])))
        return f"{self.place}, line {self.lines[number][within]}"

    def _items(self, number: int, rows: Array, factors: Array | None = None) -> Items:
        """Of some rows of a piece, with the features counted from 0 and multiplied by their factors."""
        lengths, columns, values = self.pieces[number]
        is_chosen = np.zeros(len(lengths), bool)
        is_chosen[rows] = True
        wanted = np.repeat(is_chosen, lengths)
        if self._has_unknown_features:  # they have no weight
            wanted &= columns < self.width + self.first_index
            lengths = np.bincount(np.repeat(np.arange(len(lengths)), lengths)[wanted], minlength=len(lengths))
        columns, values = columns[wanted], values[wanted]
        columns -= self.first_index
        return Items(lengths[rows], columns, values if factors is None else values * factors[columns])

    @property
    def _has_unknown_features(self) -> bool:
        return self.highest >= self.width + self.first_index

    def learn(self, rows: Array, standardize: bool, centre: bool, notes: list[str]) -> Recipe:
        spreads = np.zeros(0)
        if standardize:
            squares = np.zeros(self.width)
            for number, within in room.by_piece(self.bounds, rows):
                items = self._items(number, within)
                with np.errstate(over="ignore"):
                    np.add.at(squares, items.columns, items.values**2 * (1 / len(rows)))
            spreads = spreads_from_squares(squares, self.place)
        scale = tuple(spreads.tolist())
        return Recipe(self.kind, self.width, scale=scale, divisor=1.0, first_index=self.first_index)

    def encode(self, recipe: Recipe, rows: Array, dtype: str, remarks: Counter[str]) -> Rows:
        check_features(recipe, self.width, self.place)
        shelf = room.Shelf()
        chosen = [(number, shelf.keep(within)) for number, within in room.by_piece(self.bounds, rows)]
        if recipe.centre or recipe.image_shape:  # the model was trained on an array
            dense = np.vstack([self._items(*some).dense(self.width) for some in chosen])
            return Matrix(dense, None, self.place).encode(recipe, np.arange(len(rows)), dtype, remarks)
        if recipe.scale and self._factors is None:  # kept for the next block of rows
            self._factors = 1 / np.array(recipe.scale)
        pieces = [functools.partial(self._items, *some, self._factors) for some in chosen]
        items = sum(int(self.pieces[number].lengths[within].sum()) for number, within in chosen)
        encoded = from_pieces(pieces, items, len(rows), self.width, dtype)
        return within_range(encoded, self.place) if dtype == "float32" else encoded


def read_libsvm(paths: list[Path], recipe: Recipe | None = None) -> list[SparseFile]:
    """The files with one width and one index base: the recipe's, if there is one."""
    files = [SparseFile(path) for path in paths]
    lowest = min(files, key=lambda file: file.lowest)
    first = lowest.lowest
    if recipe and recipe.first_index is not None:
        if first < recipe.first_index:
            raise InputError(
                f"{lowest.place}: it has the index 0, but the training data counts from 1. Renumber it."
            )
        first = recipe.first_index
    width = recipe.width if recipe else max(1, *(file.highest + 1 - first for file in files))
    for file in files:
        file.first_index, file.width = first, width
    return files
