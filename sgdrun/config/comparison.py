"""Comparison files: shared settings, and the methods that differ from them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta

from sgdrun.config.document import Entry
from sgdrun.config.grid import CRITERIA, plain_settings, read_criterion, read_option, seed_axis, with_base
from sgdrun.config.look import LOOK_KEYS, X_AXES, Look, read_look
from sgdrun.config.schema import KEYS, Config, NonNegative
from sgdrun.config.search import Searched, keeping_sgd, read_search, search_words
from sgdrun.config.settings import Settings, build_config, collect, read_settings, read_value
from sgdrun.errors import InputError

METHOD_KEYS = (*KEYS, "search")
COMPARISON_KEYS = (
    *METHOD_KEYS,
    *("base", "methods", "metric", "reach", "select_by", "seeds", "search_seeds", "factor", "x"),
    *LOOK_KEYS,
)
MAX_METHODS = 100
DEFAULT_FACTOR = 2**0.25

Factor = Annotated[float, Meta(ge=1.05, le=100, description="a number from 1.05 to 100")]


class MethodSpec(NamedTuple):
    config: Config  # its `name` is the method's label, if it has one
    searched: list[Searched]


@dataclass(frozen=True)
class ComparisonSpec:
    name: str
    methods: list[MethodSpec]
    metric: str | None
    reach: float | None  # the target value of the metric
    by_speed: bool  # whether the best setting is the one that reaches the target first
    search_seeds: list[int]
    seeds: list[int]
    factor: float  # between neighbours on the lattice of step sizes
    x: str
    look: Look
    asked: dict[str, Any]  # all of this, as the content of one file


def _seeds(entry: Entry, first: int) -> list[int]:
    return list(dict.fromkeys(read_value("seed", each) or 0 for each in seed_axis(entry, first)))


def _take_seeds(settings: Settings, place: str) -> tuple[list[int], list[int]]:
    """Those of the search, and the fresh ones."""
    searching = _seeds(settings.pop("search_seeds", Entry(2, place)), 0)
    entry = settings.pop("seeds", Entry(5, place))
    fresh = _seeds(entry, max(searching) + 1)
    if len(fresh) < 2 or set(fresh) & set(searching):
        raise entry.error(
            f"give at least two seeds, none of them among the search's ({', '.join(map(str, searching))})."
        )
    return searching, fresh


def _method(settings: Settings) -> MethodSpec:
    searched = read_search(settings.pop("search", None))
    return MethodSpec(build_config(keeping_sgd(settings)), searched)


def _plain(settings: Settings) -> dict[str, Any]:
    plain = plain_settings({key: entry for key, entry in settings.items() if key != "search"})
    if "search" in settings:
        plain["search"] = search_words(read_search(settings["search"]))
    return plain


def load_comparison(path: Path, overrides: Settings) -> ComparisonSpec:
    return read_comparison(read_settings(path, COMPARISON_KEYS), overrides, str(path))


def read_comparison(stated: Settings, overrides: Settings, place: str) -> ComparisonSpec:
    """An override holds for every method, whatever that says itself; unless the methods come with it."""
    settings = stated | overrides
    overridden = set() if "methods" in overrides else overrides.keys() - {"name"}
    methods = settings.pop("methods", Entry([], place))
    if not 2 <= len(methods.members()) <= MAX_METHODS:
        raise methods.error(
            f"list from 2 to {MAX_METHODS} methods under 'methods:', each with its own settings."
        )
    metric = read_criterion(settings.pop("metric", None), (*CRITERIA, "gap"))
    reach = read_option(settings, "reach", NonNegative, None)
    select_by = read_option(settings, "select_by", Literal["final", "reach"], "final")
    if select_by == "reach" and reach is None:
        raise InputError(
            f"{place}: 'select_by: reach' needs a target. Add 'reach:' with a value of the metric."
        )
    factor = read_option(settings, "factor", Factor, DEFAULT_FACTOR)
    x, look = read_option(settings, "x", Literal[tuple(X_AXES)], "epochs"), read_look(settings)
    search_seeds, seeds = _take_seeds(settings, place)
    name = read_value("name", settings.get("name", Entry(None, place))) or "comparison"

    shared = {key: entry for key, entry in with_base(settings).items() if key != "name"}
    own = []
    for method in methods.members():
        its = collect(method.mapping("a method").items(), METHOD_KEYS)
        own.append({key: entry for key, entry in its.items() if key not in overridden})
    specs = [_method(shared | each) for each in own]

    options = {"metric": metric, "reach": reach, "select_by": select_by, "factor": factor}
    options |= {"search_seeds": search_seeds, "seeds": seeds, "x": x, **look.settings()}
    asked = {"name": name, **_plain(shared), **options, "methods": [_plain(each) for each in own]}
    return ComparisonSpec(
        name, specs, metric, reach, select_by == "reach", search_seeds, seeds, factor, x, look, asked
    )
