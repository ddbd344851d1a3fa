"""What `tune` is asked: a config, and how to search around it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from sgdrun.config.grid import plain_settings, read_criterion, read_option
from sgdrun.config.schema import KEYS, Config
from sgdrun.config.search import Searched, keeping_sgd, read_search, search_words
from sgdrun.config.settings import Settings, build_config, read_settings

TUNING_KEYS = (*KEYS, "search", "trials", "select_by")
Trials = Annotated[int, Meta(ge=1, le=10_000, description="a whole number from 1 to 10,000")]


@dataclass(frozen=True)
class TuningSpec:
    config: Config
    searched: list[Searched]
    trials: int
    criterion: str
    asked: dict[str, Any]  # all of this, as the content of one file


def load_tuning(path: Path | None, overrides: Settings) -> TuningSpec:
    settings = (read_settings(path, TUNING_KEYS) if path else {}) | overrides
    search = settings.pop("search", None)
    searched = read_search(search)
    if search and not searched:
        raise search.error("tune needs a key to search. To run the config as it is, use train.")
    trials = read_option(settings, "trials", Trials, 30)
    criterion = read_criterion(settings.pop("select_by", None)) or "validation_error"
    options = {"search": search_words(searched), "trials": trials, "select_by": criterion}
    config = build_config(keeping_sgd(settings))
    return TuningSpec(config, searched, trials, criterion, plain_settings(settings) | options)
