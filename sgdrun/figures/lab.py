"""The figures of the lab report, as far as the study is done."""

from collections.abc import Iterator

from matplotlib.patches import Rectangle

from sgdrun.figures.curves import curves_figure
from sgdrun.figures.search import alpha_figure, heat_map
from sgdrun.figures.style import Plot, styled
from sgdrun.figures.timing import cost_figure, runtimes_figure
from sgdrun.store.replicates import Replicates, describe
from sgdrun.studies.bench import Timings
from sgdrun.studies.lab import Lab, Search

ERRORS = ("train_error", "test_error")
HALF_WIDTH = (3.9, 2.8)


def setting_text(setting: Replicates) -> str:
    single = setting.config["algorithm"].startswith("sgd")
    return describe(setting.config, ["alpha"] if single else ["batch_size", "alpha"])


def timing_figures(timings: Timings) -> Iterator[tuple[str, Plot]]:
    yield "runtimes", runtimes_figure(timings)
    yield "cost_per_example", cost_figure(timings)


@styled
def _ridge_map(search: Search) -> Plot:
    """The heat map, with the cells of the best α/B outlined."""
    figure, ridge = heat_map(search.tried, "train_error"), search.ridge()
    alphas, sizes = (sorted({s.config[key] for s in search.tried}) for key in ("alpha", "batch_size"))
    for setting in ridge if len(ridge) > 1 else ():
        corner = alphas.index(setting.config["alpha"]) - 0.5, sizes.index(setting.config["batch_size"]) - 0.5
        outline = Rectangle(
            corner, 1, 1, fill=False, edgecolor="#C00000", linewidth=1.8, clip_on=False, zorder=3
        )
        figure.axes[0].add_patch(outline)
    return figure


def lab_figures(lab: Lab) -> Iterator[tuple[str, Plot]]:
    standard = [Replicates([run]) for run in lab.standard.values()]
    errors = [
        metric
        for metric in ERRORS
        if all(run.record.rows.get(metric.partition("_")[0]) for run in lab.standard.values())
    ]
    for metric in errors:
        yield metric, curves_figure(standard, metric)
    for search in lab.searches:
        overview = (
            _ridge_map(search) if search.by_batch_size else alpha_figure(search.tried, "train_error", 2.5)
        )
        yield f"{search.name}_search", overview
        for index, setting in enumerate(search.explored(), 1):
            labels = [f"standard: {setting_text(search.baseline)}", setting_text(setting)]
            for metric in errors:
                figure = curves_figure([search.baseline, setting], metric, labels=labels, size=HALF_WIDTH)
                yield f"{search.name}_setting{index}_{metric}", figure
    if lab.timings:
        yield from timing_figures(lab.timings)
