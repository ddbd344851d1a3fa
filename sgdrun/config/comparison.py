"""Comparison files: shared settings, and the methods that differ from them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from sgdrun.config.document import Entry
from sgdrun.config.grid import read_criterion, read_option, seed_axis, with_base
from sgdrun.config.schema import KEYS, Config, NonNegative
from sgdrun.config.settings import Settings, build_config, collect, read_settings, read_value
from sgdrun.errors import InputError

COMPARISON_KEYS = (
    *KEYS,
    "base",
    "methods",
    "metric",
    "reach",
    "select_by",
    "seeds",
    "search_seeds",
    "factor",
)
MAX_METHODS = 100

Factor = Annotated[float, Meta(ge=1.05, le=100, description="a number from 1.05 to 100")]


@dataclass(frozen=True)
class ComparisonSpec:
    name: str
    methods: list[
        Config
    ]  # a method's `name` is its label, if it has one; its alpha is where the search starts
    metric: str | None
    reach: float | None  # the target value of the metric
    by_speed: bool  # whether the best alpha is the one that reaches the target first
    search_seeds: list[int]
    seeds: list[int]
    factor: float  # between neighbours on the grid of step sizes


def _seeds(entry: Entry, first: int) -> list[int]:
    return list(dict.fromkeys(read_value("seed", each) or 0 for each in seed_axis(entry, first)))


def load_comparison(path: Path, overrides: Settings) -> ComparisonSpec:
    settings = read_settings(path, COMPARISON_KEYS) | overrides
    methods = settings.pop("methods", Entry([], str(path)))
    if not 2 <= len(methods.members()) <= MAX_METHODS:
        raise methods.error(
            f"list from 2 to {MAX_METHODS} methods under 'methods:', each with its own settings."
        )
    metric, reach = (
        read_criterion(settings.pop("metric", None)),
        read_option(settings, "reach", NonNegative, None),
    )
    by_speed = read_option(settings, "select_by", Literal["final", "reach"], "final") == "reach"
    if by_speed and reach is None:
        raise InputError(
            f"{path}: 'select_by: reach' needs a target. Add 'reach:' with a value of the metric."
        )
    factor = read_option(settings, "factor", Factor, 2.0)
    search_seeds = _seeds(settings.pop("search_seeds", Entry(2, str(path))), 0)
    final = settings.pop("seeds", Entry(5, str(path)))
    seeds = _seeds(final, max(search_seeds) + 1)
    if len(seeds) < 2 or set(seeds) & set(search_seeds):
        raise final.error(
            f"give at least two seeds, none of them among the search's ({', '.join(map(str, search_seeds))})."
        )

    name = read_value("name", settings["name"]) or path.stem
    shared = {key: entry for key, entry in with_base(settings).items() if key != "name"}
    own = [collect(method.mapping("a method").items()) for method in methods.members()]
    configs = [build_config(shared | each) for each in own]
    return ComparisonSpec(name, configs, metric, reach, by_speed, search_seeds, seeds, factor)
