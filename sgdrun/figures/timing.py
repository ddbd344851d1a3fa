"""The figures of the wall-clock study."""

import numpy as np

from sgdrun.figures.style import COLOURS, Plot, legend_below, line_style, log_scale, styled
from sgdrun.studies.bench import ENGINES, Timings
from sgdrun.text import number

ENGINE_TITLES = {"numpy": "NumPy engine", "compiled": "compiled engine"}
UNRELIABLE = "† unreliable: the machine was busy"


@styled
def runtimes_figure(timings: Timings) -> Plot:
    figure = Plot(6.4, 0.95 + 0.16 * len(timings.runs))
    for index, (axes, engine) in enumerate(zip(figure.subplots(1, 2, sharey=True), ENGINES, strict=True)):
        runs = [timing for timing in timings.runs if timing.engine == engine][::-1]
        means, spreads = [run.mean for run in runs], [run.spread for run in runs]
        bars = axes.barh(range(len(runs)), means, xerr=spreads, color=COLOURS[index], capsize=2, height=0.65)
        axes.bar_label(bars, [run.marked(number(run.mean, 3)) for run in runs], padding=3, fontsize=8)
        axes.set_yticks(range(len(runs)), [f"{run.name} (B = {run.batch_size})" for run in runs])
        axes.set(title=ENGINE_TITLES[engine], xlabel="Seconds (mean ± standard deviation)")
        axes.margins(x=0.25)
        axes.locator_params(axis="x", nbins=4)
        axes.grid(False, axis="y")
    if not all(run.reliable for run in timings.runs):
        figure.supxlabel(UNRELIABLE, fontsize=8)
    return figure


@styled
def cost_figure(timings: Timings) -> Plot:
    figure = Plot(6.4, 2.9)
    axes, handles, labels = figure.subplots(), [], []
    for index, engine in enumerate(ENGINES):
        measured = [timing for timing in timings.batch_sizes if timing.engine == engine]
        sizes = np.geomspace(1, measured[-1].batch_size, 100)
        per_update, per_example = timings.cost_model(engine)
        (points,) = axes.plot(
            [t.batch_size for t in measured],
            [t.per_example for t in measured],
            **line_style(index, linestyle=""),
        )
        (line,) = axes.plot(sizes, per_update / sizes + per_example, **line_style(index, marker=""))
        handles.append((line, points))
        labels.append(f"{ENGINE_TITLES[engine]}: {' / B + '.join(timings.cost_texts(engine, 2))}")
    axes.set(xlabel="Batch size B", ylabel="Microseconds per example")
    log_scale(axes, "x")
    log_scale(axes, "y")
    caveat = "" if all(timing.reliable for timing in timings.batch_sizes) else f"; {UNRELIABLE}"
    legend_below(figure, handles, labels, f"points: measured; lines: fitted{caveat}")
    return figure
