"""What all figures share: fonts, colours, axes and saving."""

import functools
import io
import logging
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, ParamSpec

import matplotlib
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from sgdrun.files import write_file
from sgdrun.objectives.metrics import METRICS
from sgdrun.store.replicates import Replicates

Arguments = ParamSpec("Arguments")

# Okabe and Ito's colours. Dashes and markers repeat what colour says, for print in grey.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#000000", "#D55E00", "#56B4E9", "#CC79A7", "#777777")
DASHES: tuple[Any, ...] = ("-", (0, (5, 1.5)), (0, (5, 1.5, 1, 1.5)), (0, (1, 1.2)))
MARKERS = "os^DvPX*h<>"
FONT = "DejaVu Sans"
STYLE: Any = {
    "font.family": FONT,
    "font.size": 9,
    "text.parse_math": False,  # a $ in a name is a dollar sign
    "text.usetex": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 10,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.6,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "legend.title_fontsize": 8,
    "legend.handlelength": 3.2,
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
    "savefig.dpi": 200,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "sgdrun",
}
NO_DATES: dict[str, Any] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}

log = logging.getLogger(__name__)


class Plot(Figure):
    """A Matplotlib figure that keeps its style when it is saved, and shows itself in a notebook."""

    def __init__(self, width: float = 6.4, height: float = 4.2) -> None:
        super().__init__(figsize=(width, height), layout="constrained")

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with matplotlib.rc_context(STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            for text in self.findobj(Text):
                if not text.get_text().isascii():
                    text.set_fontfamily(_families_for(text.get_text()))
            super().savefig(*arguments, **options)

    def render(self, format: str) -> bytes:
        output = io.BytesIO()
        self.savefig(output, format=format, metadata=NO_DATES.get(format))
        return output.getvalue()

    def save(self, path: Path) -> None:
        write_file(path, self.render(path.suffix.lower().lstrip(".")))

    def _repr_png_(self) -> bytes:
        return self.render("png")


def styled(draw: Callable[Arguments, Plot]) -> Callable[Arguments, Plot]:
    @functools.wraps(draw)
    def in_style(*arguments: Arguments.args, **options: Arguments.kwargs) -> Plot:
        with matplotlib.rc_context(STYLE):
            return draw(*arguments, **options)

    return in_style


@functools.cache
def _characters_of(path: str) -> set[int]:
    try:
        return set(FT2Font(path).get_charmap())
    except (OSError, RuntimeError):
        return set()


@functools.cache
def _families_for(text: str) -> list[str]:
    """The default font, then installed fonts that have the characters it lacks."""
    families = [FONT]
    missing = {ord(letter) for letter in text if letter.isprintable()} - _characters_of(
        font_manager.findfont(FONT)
    )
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


def line_style(number: int, **changes: Any) -> dict[str, Any]:
    return {
        "color": COLOURS[number % len(COLOURS)],
        "linestyle": DASHES[(number + number // len(COLOURS)) % len(DASHES)],
        "marker": MARKERS[number % len(MARKERS)],
        **changes,
    }


def metric_axis(setting: Replicates, metric: str) -> tuple[str, float]:
    """The axis title, and the factor on the values."""
    title = METRICS[metric].title.capitalize()
    if setting.is_share(metric):
        return f"{title} (%)", 100.0
    return (title if metric == "train_loss" else f"{title} (mean squared)"), 1.0


def log_scale(axes: Axes, which: str) -> None:
    """A log axis with plain numbers. Call it once the limits are known."""
    axis: Axis = getattr(axes, f"{which}axis")
    getattr(axes, f"set_{which}scale")("log")
    low, high = sorted(axis.get_view_interval())
    dense = high < 300 * low
    axis.set_major_locator(
        MaxNLocator(6) if high < 4 * low else LogLocator(subs=(1, 2, 5) if dense else (1,), numticks=10)
    )
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())


def legend_below(figure: Plot, handles: list[Any], labels: list[str], note: str = "") -> None:
    """Below the axes, where it hides nothing. The figure grows to hold it."""
    longest = max(map(len, labels))
    columns = max(1, min(len(labels), 4, int(figure.get_figwidth() * 17.5 // (longest + 9))))
    figure.legend(
        handles, labels, loc="outside lower center", ncols=columns, title=note or None, columnspacing=1.2
    )
    figure.set_figheight(figure.get_figheight() + 0.17 * (-(-len(labels) // columns) + bool(note)))
    figure.set_figwidth(max(figure.get_figwidth(), min(20, 0.8 + 0.07 * longest)))
