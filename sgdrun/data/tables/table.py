"""A table as a source of examples: the roles of its columns."""

from collections import Counter

import numpy as np
import polars as pl

from sgdrun.data import room
from sgdrun.data.dataset import Kind, Reading, Recipe
from sgdrun.data.rows import Array, Rows
from sgdrun.data.source import Request, Source
from sgdrun.data.tables import texts
from sgdrun.data.tables.cells import Cells, as_text
from sgdrun.data.tables.dates import Dates
from sgdrun.data.tables.encoding import Encoder
from sgdrun.data.tables.features import Learner
from sgdrun.data.tables.numbers import Numbers
from sgdrun.data.targets import Labels
from sgdrun.errors import InputError, quoted


class Table(Source):
    kind: Kind = "table"

    def __init__(self, cells: Cells, request: Request, y: Labels | None = None) -> None:
        config, usual = request.config, request.trained.reading if request.trained else Reading()
        self.cells, self.config, self.y = cells, config, y
        self.place, self.notes = cells.place, cells.notes
        self.numbers = Numbers(cells, config.decimal, usual.decimal)
        self.dates = Dates(cells, config.date_order, usual.date_orders)
        self.target = cells.find(config.target) if config.target and y is None else None
        self.as_typed = {found for name in config.categorical if (found := cells.find(name))}
        self.weight = config.weight and cells.find(config.weight)
        classes = request.trained.classes if request.trained else ()
        self.had_text_labels = any(isinstance(label, str) for label in classes)
        self._encoder: Encoder | None = None

    def __len__(self) -> int:
        return len(self.cells)

    def where(self, row: int) -> str:
        return self.cells.where(row)

    def no_target(self) -> InputError:
        name = self.config.target
        cause = (
            f"there is no target column {quoted(name)}" if name else "add target=NAME, the column to predict"
        )
        return InputError(f"{self.place}: {cause}. {self.cells.advice(name or '')}")

    def labels(self, as_classes: bool | None) -> Labels | None:
        name, cells = self.target, self.cells
        if name is None:
            return self.y
        kind = cells.types[name]
        if kind == pl.Boolean and (labels := self._as_stored(name)):
            return labels
        is_text = name in self.as_typed or (self.had_text_labels and not kind.is_numeric())
        if not is_text and (pieces := self.numbers.read(name)):
            labels = Labels(room.joined(pieces, np.float64))
            if as_classes is None:
                as_classes = _has_at_most_two(labels.values)
            if not as_classes or kind.is_float():
                return labels
            if (typed := texts.typed_classes(cells, name, labels.values, self.notes)) is not None:
                return Labels(labels.values, typed=typed)
            if kind in (pl.Int64, pl.UInt64) and (whole := self._as_stored(name)):  # too large for floats
                return whole
        return texts.text_labels(cells, name, name in self.as_typed, self.notes)

    def _as_stored(self, name: str) -> Labels | None:
        """None if a cell is missing, which only floats can show."""
        if any(self.cells.piece(name, number).null_count() for number in self.cells.piece_numbers):
            return None
        return Labels(room.joined([self.cells.piece(name, n).to_numpy() for n in self.cells.piece_numbers]))

    def values_per_row(self, recipe: Recipe) -> float:
        return len(recipe.columns)

    def weights(self) -> Array | None:
        return (
            room.joined(self.numbers.require(self.weight), np.float64) if self.weight else self.given_weights
        )

    def copied(self, name: str, rows: Array) -> list[str]:
        name = self.cells.require(name, "to keep; give --keep once for each" if "," in name else "to keep")
        pieces = (
            self.cells.piece(name, n).gather(some) for n, some in room.by_piece(self.cells.bounds, rows)
        )
        return [cell for piece in pieces for cell in as_text(piece).str.strip_chars().to_list()]

    def _feature_names(self) -> list[str]:
        config, cells = self.config, self.cells
        dropped = {cells.require(name, "in drop") for name in config.drop}
        if self.target in dropped:
            raise config.error(
                "drop", f"{quoted(self.target)} is the target, so it cannot be dropped. Take it out of drop."
            )
        for name in config.categorical:
            cells.require(name, "in categorical")
        if config.weight and cells.require(config.weight, "the weight") == self.target:
            raise config.error("weight", f"{quoted(self.target)} is the target. Choose another column.")
        return [
            name for name in cells.names if name not in dropped and name not in (self.target, self.weight)
        ]

    def times(self) -> tuple[str, Array] | None:
        first = None
        for name in self._feature_names():
            if (
                name not in self.as_typed
                and not self.numbers.is_plain(name)
                and (pieces := self.dates.read(name))
            ):
                seconds = room.joined(pieces)
                known = room.selected(seconds == seconds, seconds)
                if len(known) and np.ptp(known) > 0 and name not in self.dates.clocks:
                    if not (known[1:] < known[:-1]).any():
                        return None
                    first = first or (name, seconds)
        return first

    def learn(self, rows: Array, standardize: bool, centre: bool, notes: list[str]) -> Recipe:
        learner = Learner(self.numbers, self.dates, rows, standardize, centre)
        columns = learner.columns(self._feature_names(), self.as_typed)
        notes += learner.notes
        reading = Reading(
            decimal=self.numbers.mark,
            date_orders=self.dates.orders,
            headerless_columns=len(self.cells.names) if self.cells.is_headerless else None,
            sheet=self.cells.sheet,
        )
        return Recipe("table", sum(column.size for column in columns), tuple(columns), reading=reading)

    def encode(self, recipe: Recipe, rows: Array, dtype: str, remarks: Counter[str]) -> Rows:
        if self._encoder is None or self._encoder.recipe is not recipe:
            self._encoder = Encoder(recipe, self.numbers, self.dates)
        encoded = self._encoder.encode(rows, dtype, remarks)
        remarks.update(dict.fromkeys(self.numbers.notes + self.dates.notes, 0))
        return encoded


def _has_at_most_two(values: Array) -> bool:
    seen = np.zeros(0)
    for span in room.spans(len(values), 10_000):
        seen = np.union1d(seen, values[span][values[span] == values[span]])
        if len(seen) > 2:
            return False
    return True
