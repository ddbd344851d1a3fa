"""The report's numbers and verdicts on errors: the standard runs, and the search for better settings."""

from typing import Any

from sgdrun.figures.lab import ERRORS, setting_text
from sgdrun.store.replicates import ALGORITHM_TITLES, Replicates, value_text
from sgdrun.studies.evidence import Comparison
from sgdrun.studies.lab import Lab, Search, draws, rate
from sgdrun.text import metric_text, number

ALIKE = 0.05  # final errors this close, as a share of the lowest, are 'nearly the same'
PAIRS = {"batching": (("alg3", "alg1"), ("alg4", "alg2")), "order": (("alg2", "alg1"), ("alg4", "alg3"))}


def _amount(value: float, is_share: bool) -> str:
    return f"{100 * abs(value):.2f}" if is_share else number(abs(value), 3)


def _judged(found: Comparison) -> dict[str, Any]:
    is_share, seeds = found.setting.is_share(found.metric), found.by_seed
    return {
        "verdict": found.verdict,
        "difference": ("−" if found.difference < 0 else "+") + _amount(found.difference, is_share),
        "noise": _amount(found.noise, is_share),
        "holds": [seed for seed, holds in seeds.items() if holds],
        "fails": [seed for seed, holds in seeds.items() if not holds],
    }


def _compared(setting: Replicates, baseline: Replicates, epoch: float | None = None) -> dict[str, Any]:
    train, test = (_judged(Comparison(setting, baseline, metric, epoch)) for metric in ERRORS)
    return {"train": train, "test": test}


def _span(settings: list[Replicates], metric: str) -> list[str]:
    means = [setting.mean(metric) for setting in settings]
    return [metric_text(end(means), settings[0].is_share(metric)) for end in (min, max)]


def standard_runs(lab: Lab) -> dict[str, Any]:
    runs = lab.replicated
    rates = [rate(runs[name]) for name in ("alg1", "alg3")]
    finals = [setting.mean("train_error") for setting in runs.values()]
    pairs = {
        kind: [{"first": a[-1], "second": b[-1], **_compared(runs[a], runs[b])} for a, b in names]
        for kind, names in PAIRS.items()
    }
    return {
        "rows": [
            [
                ALGORITHM_TITLES.get(setting.config["algorithm"], name),
                *(value_text(key, setting.config[key]) for key in ("batch_size", "alpha")),
                f"{lab.standard[name].record.updates:,}",
                str(len(setting.finished)),
                setting.summary("train_error", 1),
                *(setting.summary(metric) for metric in ERRORS),
            ]
            for name, setting in runs.items()
        ],
        "train": _span(list(runs.values()), "train_error"),
        "test": _span(list(runs.values()), "test_error"),
        "alike": max(finals) - min(finals) <= ALIKE * abs(min(finals)),
        "batches_step_less": rates[1] < rates[0],
        "rates": [f"{each:.2g}" for each in rates],
        "rates_alike": 2 / 3 < rates[0] / rates[1] < 3 / 2,
        **pairs,
    }


def _claim(search: Search, setting: Replicates | None, epoch: float | None) -> dict[str, Any] | None:
    if setting is None:
        return None
    keys = ("batch_size", "alpha") if search.by_batch_size else ("alpha",)
    words = " ".join(f"{key}={value_text(key, setting.config[key])}" for key in keys)
    return {"setting": setting_text(setting), "words": words, **_compared(setting, search.baseline, epoch)}


def _edges(search: Search) -> list[str]:
    """Those of the grid on which its lowest error lies."""
    lowest, edges = min(search.tried, key=lambda setting: setting.rank("train_error")), []
    in_its_row = [s for s in search.tried if s.config["batch_size"] == lowest.config["batch_size"]]
    for key, title, among in (("alpha", "step size", in_its_row), ("batch_size", "batch size", search.tried)):
        values = {setting.config[key] for setting in among}
        for word, end in (("smallest", min), ("largest", max)):
            if len(values) > 1 and lowest.config[key] == end(values):
                edges.append(f"{word} {title}")
    return edges


def _ridge(search: Search) -> dict[str, Any] | None:
    ridge = search.ridge()
    if len(ridge) < 2:
        return None
    lowest = min(ridge, key=lambda setting: setting.rank("train_error"))
    return {
        "rate": f"{rate(lowest):.2g}",
        "sizes": [ridge[0].config["batch_size"], ridge[-1].config["batch_size"]],
        "errors": _span(ridge, "train_error"),
        "grid": _span([setting for setting in search.tried if not setting.diverged], "train_error"),
        "flat": all(Comparison(setting, lowest).verdict == "unclear" for setting in ridge),
    }


def search_results(search: Search) -> dict[str, Any]:
    explored = search.explored()
    can_stop_half_way = search.epochs % 2 == 0 and search.baseline.config["schedule"] == "constant"
    chosen = [search.baseline, search.quickest, *explored]
    shown = [s for s in search.tried if not search.by_batch_size or any(s is each for each in chosen)]
    return {
        "name": search.name,
        "standard": setting_text(search.baseline),
        "epochs": search.epochs,
        "half": f"{search.half:g}",
        "half_words": f" epochs={search.epochs // 2}" if can_stop_half_way else "",
        "draws": draws(search.baseline.config["algorithm"]),
        "count": len(search.tried),
        "seeds": max(len(setting.runs) for setting in search.others),
        "rows": [
            [
                setting_text(setting) + (" (standard)" if setting is search.baseline else ""),
                *(
                    "diverged" if setting.diverged else setting.summary(metric, epoch)
                    for epoch in (search.half, None)
                    for metric in ERRORS
                ),
            ]
            for setting in shown
        ],
        "best": _claim(search, search.best, None),
        "quickest": _claim(search, search.quickest, search.half),
        "edges": _edges(search),
        "ridge": _ridge(search),
        "explored": [setting_text(setting) for setting in explored],
    }
