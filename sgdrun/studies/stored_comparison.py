"""A comparison's folder: writing it, and opening it again."""

import csv
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from sgdrun.config.look import Look
from sgdrun.errors import InputError
from sgdrun.files import write_file, write_json
from sgdrun.store.catalog import find_runs
from sgdrun.store.replicates import Replicates, group_by_setting
from sgdrun.studies.comparison import Comparison, Method, Yardstick
from sgdrun.studies.folder import (
    find_folder,
    known,
    read_index,
    runs_beside,
    write_asked,
    write_curves,
    write_table,
)
from sgdrun.text import records_csv

COMPARISONS, INDEX, SEARCH = "comparisons", "comparison.json", "search.csv"


class _StoredMethod(msgspec.Struct):
    label: str
    searched: list[str]
    tried: list[list[str]]
    final: list[str]


class _Index(msgspec.Struct):
    methods: list[_StoredMethod]
    yardstick: Yardstick
    target: float
    by_speed: bool
    x: str
    look: Look


def _search_rows(comparison: Comparison) -> list[dict[str, Any]]:
    rows, yardstick = [], comparison.yardstick
    for method in comparison.methods:
        for setting in method.tried:
            row = {"method": method.label} | {key: setting.config.get(key) for key in comparison.keys}
            row[yardstick.metric] = known(setting.mean(yardstick.column) - (yardstick.optimum or 0))
            ids = " ".join(run.record.id for run in setting.runs)
            rows.append(row | {"diverged": setting.diverged, "runs": ids})
    return rows


def _names(setting: Replicates) -> list[str]:
    return [run.dir.name for run in setting.runs]


def store_comparison(comparison: Comparison, asked: Mapping[str, Any]) -> None:
    folder, methods = comparison.dir, comparison.methods
    write_asked(folder, "compare", asked)
    write_file(folder / "summary.csv", records_csv(comparison.summary()))
    write_table(folder, comparison.table())
    finals = [({"method": method.label}, run) for method in methods for run in method.final.runs]
    write_curves(folder, finals, comparison.yardstick.optimum)
    stored = [
        _StoredMethod(m.label, m.searched, list(map(_names, m.tried)), _names(m.final)) for m in methods
    ]
    shown = comparison.yardstick, comparison.target, comparison.by_speed, comparison.x, comparison.look
    write_json(folder / INDEX, _Index(stored, *shown))
    write_file(folder / SEARCH, records_csv(_search_rows(comparison)) or "method,alpha,diverged,runs\n")


def _from_index(folder: Path) -> Comparison:
    index, methods = read_index(folder / INDEX, _Index), []
    for method in index.methods:
        final = runs_beside(folder, method.final)
        if len(final) < len(method.final):
            raise InputError(
                f"{folder}: some of its runs are gone. Run it again: sgdrun compare {folder}/study.yaml"
            )
        tried = [Replicates(runs) for names in method.tried if (runs := runs_beside(folder, names))]
        methods.append(Method(method.label, method.searched, tried, Replicates(final)))
    return Comparison(folder, methods, index.yardstick, index.target, index.by_speed, index.x, index.look)


def _with_mean(
    settings: list[Replicates], row: Mapping[str, str], metric: str, mean: str
) -> list[Replicates]:
    """The stretches of seeds, at the row's alpha, that have this mean."""
    found = []
    for setting in settings:
        if setting.config.get("alpha") == float(row["alpha"]):
            runs = sorted(setting.runs, key=lambda run: run.config["seed"])
            stretches = [Replicates(runs[a:b]) for b in range(len(runs) + 1) for a in range(b)]
            found += [
                s for s in stretches if math.isclose(s.mean(metric), float(mean or "nan"), rel_tol=1e-13)
            ]
    return found


def _from_tables(folder: Path) -> Comparison | None:
    """Format 1 names no runs. They are found by the alphas and the means in its tables."""
    summary, search = (
        list(csv.DictReader((folder / name).read_text(encoding="utf-8").splitlines()))
        for name in ("summary.csv", SEARCH)
    )
    settings = group_by_setting(find_runs(folder.resolve().parent.parent, folder.name.rpartition("-")[0]))
    metric, methods = summary[0]["metric"], []
    for row in summary:
        finals = [
            s for s in _with_mean(settings, row, metric, row["mean"]) if len(s.runs) == int(row["seeds"])
        ]
        if not finals:
            return None
        own = [each for each in search if each["method"] == row["method"]]
        tried = [found[0] for each in own if (found := _with_mean(settings, each, metric, each[metric]))]
        methods.append(Method(row["method"].removeprefix("'"), ["alpha"], tried, finals[-1]))
    last = summary[-1]  # a difference in updates is not that of the means
    of_means = float(last["mean"]) - float(summary[0]["mean"])
    by_speed = not math.isclose(float(last["difference"] or "nan"), of_means, rel_tol=1e-3, abs_tol=1e-12)
    return Comparison(folder, methods, Yardstick(metric), float(last["target"]), by_speed, "epochs", Look())


def find_comparison(runs_dir: Path, reference: str) -> Comparison | None:
    """The comparison in this folder, or the latest with this name or start of an id."""
    folder = find_folder(runs_dir / COMPARISONS, SEARCH, reference)
    if folder is None:
        return None
    if (folder / INDEX).exists():
        return _from_index(folder)
    try:
        return _from_tables(folder)
    except (OSError, LookupError, TypeError, ValueError, csv.Error):
        return None  # its runs still answer to its name
