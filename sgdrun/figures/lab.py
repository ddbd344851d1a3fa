"""The figures of the lab report, as far as the study is done."""

from collections.abc import Iterator

from sgdrun.figures.curves import curves_figure
from sgdrun.figures.search import alpha_figure, heat_map
from sgdrun.figures.style import Plot
from sgdrun.figures.timing import cost_figure, runtimes_figure
from sgdrun.store.replicates import Replicates, describe
from sgdrun.studies.bench import Timings
from sgdrun.studies.lab import Lab

ERRORS = ("train_error", "test_error")
HALF_WIDTH = (3.9, 2.8)


def setting_text(setting: Replicates) -> str:
    single = setting.config["algorithm"].startswith("sgd")
    return describe(setting.config, ["alpha"] if single else ["batch_size", "alpha"])


def timing_figures(timings: Timings) -> Iterator[tuple[str, Plot]]:
    yield "runtimes", runtimes_figure(timings)
    yield "cost_per_example", cost_figure(timings)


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
        by_batch_size = len({setting.config["batch_size"] for setting in search.tried}) > 1
        overview = (
            heat_map(search.tried, "train_error")
            if by_batch_size
            else alpha_figure(search.tried, "train_error", 2.5)
        )
        yield f"{search.name}_search", overview
        for index, setting in enumerate(search.explored(), 1):
            labels = [f"standard: {setting_text(search.baseline)}", setting_text(setting)]
            for metric in errors:
                figure = curves_figure([search.baseline, setting], metric, labels=labels, size=HALF_WIDTH)
                yield f"{search.name}_setting{index}_{metric}", figure
    if lab.timings:
        yield from timing_figures(lab.timings)
