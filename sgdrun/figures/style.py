"""What all figures share: fonts, colours, axes and saving."""

import functools
import io
import math
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple, ParamSpec, cast

import matplotlib
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, NullLocator

from sgdrun.config.look import Look
from sgdrun.errors import InputError
from sgdrun.figures.lettering import FONT, choose_fonts, fit_labels, width_of, wrapped
from sgdrun.files import write_file
from sgdrun.objectives.metrics import METRICS
from sgdrun.store.replicates import Replicates

Arguments = ParamSpec("Arguments")

# Okabe and Ito's colours. Dashes and markers repeat what colour says, for print in grey.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#000000", "#D55E00", "#56B4E9", "#CC79A7", "#777777")
DASHES: tuple[Any, ...] = ("-", (0, (5, 1.5)), (0, (5, 1.5, 1, 1.5)), (0, (1, 1.2)))
MARKERS = "os^DvPX*h<>"
STYLE: Any = {
    "font.family": FONT,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 10,
    "axes.titley": 1.0,  # nothing lies above the axes, and searching for a free place is slow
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
NOT_STYLE = ("backend", "backend_fallback", "interactive")
SAVING: dict[str, Any] = {
    "pdf": {"metadata": {"CreationDate": None}},
    "svg": {"metadata": {"Date": None}},
    "png": {"pil_kwargs": {"compress_level": 3}},  # 2% larger than by default, in two thirds of the time
}
TITLE_POINTS = 11
HANDLE_INCHES, LINE_INCHES = 0.6, 0.17  # in a legend
LEAST_HEIGHT = 1.3  # for the axes and their labels


class Legend(NamedTuple):
    handles: list[Any]
    labels: list[str]
    note: str = ""


@contextmanager
def own_style(**changes: Any) -> Iterator[None]:
    """Matplotlib's defaults and `STYLE`, whatever a matplotlibrc or the user's program has set."""
    defaults, current = matplotlib.rcParamsDefault, matplotlib.rcParams
    keys = (key for key in dict.keys(defaults) if key not in NOT_STYLE)
    changed = {key: defaults[key] for key in keys if current[key] != defaults[key]}
    with matplotlib.rc_context(changed | STYLE | changes), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def names_as_text() -> AbstractContextManager[None]:
    """For making text in which a $ is a dollar sign."""
    return own_style(**{"text.parse_math": False})


class Plot(Figure):
    """A Matplotlib figure that keeps its style, and its text within its edges."""

    def __init__(self, width: float = 6.4, height: float = 4.2) -> None:
        super().__init__(figsize=(width, height), layout="constrained")
        self.pending_legend: Legend | None = None
        self._is_finished = False

    def finish(self, look: Look | None = None) -> "Plot":
        """Add the legend and the user's choices, and fit all text to the size. Only the first call counts."""
        if self._is_finished:
            return self
        self._is_finished, look = True, look or Look()
        with names_as_text():
            if look.size:
                self.set_size_inches(look.size)
            taken = self._add_legend() + self._add_title(look.title)
            if not look.size:
                self.set_figheight(self.get_figheight() + taken)
            elif self.get_figheight() - taken < LEAST_HEIGHT:
                raise InputError(
                    f"a figure of {look.size[0]:g} × {look.size[1]:g} inches has no room beside its legend and"
                    " title. Choose a larger size, or shorter labels."
                )
            set_axis_labels(self.axes[0], look)
            fit_labels(self, taken, exactly=look != Look())
            for text in self.findobj(Text):
                choose_fonts(text)
                text.set_parse_math("$" not in text.get_text())  # what the user sets later may be a formula
        return self

    def _add_legend(self) -> float:
        """Below the axes, where it hides nothing. Returns the inches of height that it takes."""
        if self.pending_legend is None:
            return 0.0
        handles, labels, note = self.pending_legend
        room, size = self.get_figwidth() - 0.2, STYLE["legend.fontsize"]
        labels = [wrapped(label, room - HANDLE_INCHES, size) for label in labels]
        note = wrapped(note, room, size)
        widest = max(width_of(line, size) for label in labels for line in label.split("\n"))
        columns = max(1, min(len(labels), 4, int(room // (widest + HANDLE_INCHES))))
        rows = math.ceil(len(labels) / columns)
        columns = math.ceil(len(labels) / rows)
        self.legend(
            handles, labels, loc="outside lower center", ncols=columns, title=note or None, columnspacing=1.2
        )
        more_lines = sum(label.count("\n") for label in labels) + len(note.splitlines())
        return LINE_INCHES * (rows + more_lines)

    def _add_title(self, title: str | None) -> float:
        if title is None:
            return 0.0
        title = wrapped(title, self.get_figwidth() - 0.2, TITLE_POINTS)
        self.suptitle(title, fontsize=TITLE_POINTS)
        return 0.22 * len(title.splitlines())

    def draw(self, renderer: Any) -> None:
        with own_style():  # ticks are made only now
            super().draw(renderer)

    def savefig(self, *arguments: Any, **options: Any) -> None:
        self.finish()
        with own_style():
            super().savefig(*arguments, **options)

    def render(self, format: str) -> bytes:
        output = io.BytesIO()
        with self._laid_out():
            self.savefig(output, format=format, **SAVING.get(format, {}))
        return output.getvalue()

    @contextmanager
    def _laid_out(self) -> Iterator[None]:
        """Lay the figure out now, at the file's resolution. `savefig` would draw all of it once more for that."""
        engine, dpi = self.finish().get_layout_engine(), self.dpi
        try:
            self.dpi = STYLE["savefig.dpi"]
            with own_style():
                if engine:
                    engine.execute(self)
                self.set_layout_engine(None)
            yield
        finally:
            self.dpi = dpi
            self.set_layout_engine(engine)

    def save(self, path: Path) -> None:
        format = path.suffix.lower().lstrip(".")
        if format not in self.canvas.get_supported_filetypes():
            raise InputError(f"{path}: a figure's name must end in its format, such as .png, .pdf or .svg.")
        write_file(path, self.render(format))

    def join_pyplot(self) -> None:
        """Become pyplot's current figure, for `plt.show()` and its like."""
        from matplotlib import pyplot

        if self.canvas.manager is None:
            pyplot.figure(FigureClass=cast(Any, lambda **_: self.finish()))

    def show(self, warn: bool = True) -> None:
        self.join_pyplot()
        if "inline" in matplotlib.get_backend():
            self._ipython_display_()
        else:
            super().show(warn)

    def _repr_png_(self) -> bytes:
        return self.render("png")

    def _ipython_display_(self) -> None:
        """Once: a notebook would show a cell's last value, and then pyplot's open figures again."""
        display = sys.modules["IPython.display"]
        if self.canvas.manager is not None:
            if "inline" not in matplotlib.get_backend():
                return display.display(self.canvas)  # an interactive one
            sys.modules["matplotlib.pyplot"].close(self)
        return display.display(display.Image(self._repr_png_(), retina=True))


def styled(draw: Callable[Arguments, Plot]) -> Callable[Arguments, Plot]:
    @functools.wraps(draw)
    def in_style(*arguments: Arguments.args, **options: Arguments.kwargs) -> Plot:
        with names_as_text():
            return draw(*arguments, **options)

    return in_style


def set_axis_labels(axes: Axes, look: Look) -> None:
    if look.xlabel is not None:
        axes.set_xlabel(look.xlabel, parse_math=False)
    if look.ylabel is not None:
        axes.set_ylabel(look.ylabel, parse_math=False)


def line_style(number: int, **changes: Any) -> dict[str, Any]:
    return {
        "color": COLOURS[number % len(COLOURS)],
        "linestyle": DASHES[(number + number // len(COLOURS)) % len(DASHES)],
        "marker": MARKERS[number % len(MARKERS)],
        **changes,
    }


def metric_axis(setting: Replicates, metric: str) -> tuple[str, float]:
    """The axis title, and the factor on the values."""
    title, unit = METRICS[metric].title.capitalize(), METRICS[metric].unit(setting.runs[0].classifies)
    return f"{title} ({unit})" if unit else title, 100.0 if setting.is_share(metric) else 1.0


def _power_of_ten(value: float, _: object) -> str:
    exponent = str(round(math.log10(value))) if value > 0 else ""
    return "10" + exponent.translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))


def log_scale(axes: Axes, which: str, ticks: int = 10) -> None:
    """A log axis with plain numbers, or powers of ten over a wide range. Call it once the limits are known."""
    axis: Axis = getattr(axes, f"{which}axis")
    getattr(axes, f"set_{which}scale")("log")
    low, high = sorted(axis.get_view_interval())
    dense = high < 10 ** (ticks / 4) * low
    axis.set_major_locator(
        MaxNLocator(min(6, ticks - 1))
        if high < 4 * low
        else LogLocator(subs=(1, 2, 5) if dense else (1,), numticks=ticks)
    )
    is_plain = dense or (low > 1e-4 and high < 1e5)
    axis.set_major_formatter("{x:g}" if is_plain else _power_of_ten)
    axis.set_minor_formatter(NullFormatter())
    if high > 1e4 * low:
        axis.set_minor_locator(NullLocator())


def legend_below(figure: Plot, handles: list[Any], labels: list[str], note: str = "") -> None:
    """It is made once the figure's size is known. Unless that was chosen, the figure grows to hold it."""
    figure.pending_legend = Legend(handles, labels, note)
