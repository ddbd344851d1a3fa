"""Text in figures: fonts that have its characters, and lines short enough for their place."""

import functools
import logging
import re

from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text
from matplotlib.transforms import Bbox

FONT = "DejaVu Sans"
LONGEST_TEXT = 300
MEASURING_POINTS = 100
WIDEST_LETTER = 1.2  # times the font's size
HINTING = 1.04  # by so much a drawn line may be longer than its outlines
NARROWEST_LINE = 0.6  # inches
DECORATIONS = 0.6  # the inches that ticks and labels take beside or below the axes

log = logging.getLogger(__name__)


@functools.cache
def _characters_of(path: str) -> set[int]:
    try:
        return set(FT2Font(path).get_charmap())
    except (OSError, RuntimeError):
        return set()


@functools.cache
def _families_for(letters: frozenset[str]) -> list[str]:
    """The default font, then installed fonts that have the characters it lacks."""
    families, default = [FONT], font_manager.get_font(font_manager.findfont(FONT))
    missing = {
        ord(letter) for letter in letters if letter.isprintable() and not default.get_char_index(ord(letter))
    }
    for font in sorted(
        font_manager.fontManager.ttflist, key=lambda font: ("Sans" not in font.name, font.name)
    ):
        if missing and "Last Resort" not in font.name and missing & _characters_of(font.fname):
            families.append(font.name)
            missing -= _characters_of(font.fname)
    if missing:
        log.warning(
            "No installed font has '%s'. Install one, such as Noto, or use --format svg.",
            "".join(map(chr, sorted(missing))),
        )
    return families


def choose_fonts(text: Text) -> None:
    if letters := frozenset(letter for letter in text.get_text() if not letter.isascii()):
        text.set_fontfamily(_families_for(letters))


@functools.cache
def _letter_width(letter: str) -> float:
    """As a share of the font's size. A letter that the default font lacks is taken to be wide."""
    font = font_manager.get_font(font_manager.findfont(FONT))
    if not font.get_char_index(ord(letter)):
        return WIDEST_LETTER
    font.set_size(MEASURING_POINTS, 72)
    return font.load_char(ord(letter)).linearHoriAdvance / 65536 / MEASURING_POINTS


def width_of(line: str, points: float) -> float:
    """In inches."""
    return HINTING * sum(map(_letter_width, line)) * points / 72


def wrapped(text: str, inches: float, points: float) -> str:
    """Broken into lines of at most this width: between words, and within one only where it is too long."""
    if len(text) > LONGEST_TEXT:
        text = text[:LONGEST_TEXT] + "…"
    lines = []
    for paragraph in text.split("\n"):
        line = ""
        for word in re.findall(r"\s*\S+", paragraph):
            pieces = [word] if width_of(word, points) <= inches else list(word)
            for piece in pieces:
                if line and width_of(line + piece, points) > inches:
                    lines.append(line)
                    line, piece = "", piece.lstrip()
                line += piece
        lines.append(line)
    return "\n".join(lines)


def _fit(axes: Axes, labels: tuple[str, ...], width: float, height: float) -> None:
    for text, label, inches in zip(_texts(axes), labels, (width, width, height), strict=True):
        text.set_text(wrapped(label, max(inches, NARROWEST_LINE), float(text.get_fontsize())))


def _texts(axes: Axes) -> tuple[Text, Text, Text]:
    return axes.title, axes.xaxis.label, axes.yaxis.label


def fit_labels(figure: Figure, taken: float, exactly: bool) -> None:
    """Wrap each title and axis label to its axes. A legend and a title have `taken` inches of the height.

    The axes' size is estimated or, `exactly`, found by laying the figure out, which takes as long as drawing it.
    """
    width, height = figure.get_size_inches()
    labels = {axes: tuple(text.get_text() for text in _texts(axes)) for axes in figure.axes}
    whole = Bbox.union([axes.get_position(original=True) for axes in labels])
    for axes, own in labels.items():
        box = axes.get_position(original=True)
        across, upward = box.width / whole.width, box.height / whole.height
        _fit(axes, own, across * (width - DECORATIONS), upward * (height - taken - DECORATIONS))
    for _ in range(2 if exactly else 0):
        figure.draw_without_rendering()
        for axes, own in labels.items():
            box = axes.get_position(original=True)
            _fit(axes, own, box.width * width, box.height * height)
