"""What a user may choose about a figure."""

import re
from dataclasses import dataclass
from typing import Annotated, Any

from msgspec import Meta

from sgdrun.config.document import Entry
from sgdrun.config.grid import read_option
from sgdrun.config.schema import Text
from sgdrun.config.settings import Settings
from sgdrun.config.values import ValueReader

LOOK_KEYS = ("size", "title", "xlabel", "ylabel")
X_AXES = {  # the curve's column, and the axis title
    "epochs": ("epoch", "Epochs"),
    "updates": ("updates", "Updates"),
    "passes": ("passes", "Passes over the data"),
    "seconds": ("seconds", "Training time (s)"),
}

Inches = Annotated[float, Meta(ge=2, le=30, description="a number of inches from 2 to 30")]


@dataclass(frozen=True)
class Look:
    size: tuple[float, float] | None = None  # width and height in inches
    title: str | None = None
    xlabel: str | None = None
    ylabel: str | None = None

    def settings(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value is not None}


def _read_size(entry: Entry | None) -> tuple[float, float] | None:
    if entry is None or entry.value is None:
        return None
    sides = entry.members()
    if isinstance(entry.value, str):
        sides = [entry.with_value(side) for side in re.split("[x×]", entry.value)]
    if len(sides) != 2:
        raise entry.error("a size is a width and a height in inches, such as 6x4.")
    width, height = (ValueReader("each side of a figure", Inches).read(side) for side in sides)
    return width, height


def read_look(settings: Settings) -> Look:
    """Take the figure's keys out of the settings."""
    title, xlabel, ylabel = (read_option(settings, key, Text, None) for key in LOOK_KEYS[1:])
    return Look(_read_size(settings.pop("size", None)), title, xlabel, ylabel)
