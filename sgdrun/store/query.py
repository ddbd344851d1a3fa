"""Filtering and sorting stored runs."""

import operator
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from sgdrun.config.document import Entry
from sgdrun.config.schema import KEYS, PATH_KEYS
from sgdrun.config.settings import canonical_key, read_value
from sgdrun.config.values import BOOLEANS, ValueReader
from sgdrun.errors import InputError, quoted
from sgdrun.objectives.metrics import METRICS
from sgdrun.store.catalog import all_runs
from sgdrun.store.run import Run

RESULTS = (*METRICS, "train_seconds")
RECORD_FIELDS = (*RESULTS, "status", "finished_at")
ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}

Bound = Annotated[float, Meta(ge=-1e300, le=1e300, description="a number")]


def results_of(run: Run) -> dict[str, float | None]:
    return {name: _field(run, name) for name in RESULTS}


def _field(run: Run, key: str) -> Any:
    if key in METRICS:
        return run.result(key)
    value = getattr(run.record, key) if key in RECORD_FIELDS else run.config.get(key)
    return tuple(value) if isinstance(value, list) else value


def _key(word: str, place: str, runs: Sequence[Run]) -> str:
    """Stored runs may have keys from plugins that are not loaded."""
    stored = dict.fromkeys(key for run in runs for key in run.record.config)
    return word if word in stored else canonical_key(word, place, [*KEYS, *RECORD_FIELDS, *stored])


def _spells(text: str, value: Any) -> bool:
    """For a key whose type only its stored values tell."""
    if isinstance(value, bool):
        return BOOLEANS.get(text.lower()) is value
    if isinstance(value, int | float):
        with suppress(ValueError):
            return float(text) == value
    return text.lower() == ("null" if value is None else str(value).lower())


def _condition(word: str, runs: Sequence[Run]) -> Callable[[Run], bool]:
    place = f"argument {quoted(word)}"
    match = re.fullmatch(r"(?s)([^<>=!]+)(<=|>=|!=|<|>|=)(.*)", word)
    if not match:
        return lambda run: run.dir.name.startswith(word) or run.record.id.startswith(word)
    key, sign, text = _key(match[1], place, runs), match[2], match[3]
    if sign in ORDERINGS or key in RESULTS:
        bound = ValueReader(key, Bound).read(Entry(text, place))
        compare = (ORDERINGS | {"=": operator.eq, "!=": operator.ne})[sign]
        return lambda run: isinstance(_field(run, key), int | float) and compare(_field(run, key), bound)
    words = text.split(",")
    if key not in KEYS:
        return lambda run: any(_spells(each, _field(run, key)) for each in words) == (sign == "=")
    wanted = [read_value(key, Entry(each, place)) for each in words]
    if None in wanted:
        raise InputError(f"{place}: a stored run has the value that auto chose. Filter by that value.")

    def matches(run: Run) -> bool:
        value = _field(run, key)
        if key == "name":
            is_wanted = any(name in wanted for name in (value, *run.record.aliases))
        elif key == "batch_size":
            is_wanted = value in wanted or ("all" in wanted and value == run.record.rows["train"])
        else:
            is_wanted = value in wanted or (key in PATH_KEYS and Path(value or "").name in words)
        return is_wanted == (sign == "=")

    return matches


def _rank(value: Any) -> tuple[bool, Any]:
    """Numbers come before words, where a key has both."""
    return (False, value) if isinstance(value, int | float) else (True, str(value))


def query(runs_dir: Path, conditions: Sequence[str], sort_key: str | None, reverse: bool) -> list[Run]:
    """The runs that meet all conditions. Those that lack the sort key come last."""
    runs = all_runs(runs_dir)
    tests = [_condition(word, runs) for word in conditions]
    key = _key(sort_key or "finished_at", "--sort", runs)
    runs = [run for run in runs if all(test(run) for test in tests)]
    having = [run for run in runs if _field(run, key) is not None]
    having.sort(key=lambda run: _rank(_field(run, key)), reverse=reverse)
    return having + [run for run in runs if _field(run, key) is None]
