"""Filtering and sorting stored runs."""

import operator
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from sgdrun.config.document import Entry
from sgdrun.config.schema import KEYS, PATH_KEYS, NonNegative
from sgdrun.config.settings import canonical_key, read_value
from sgdrun.config.values import ValueReader
from sgdrun.errors import InputError, quoted
from sgdrun.store.catalog import all_runs
from sgdrun.store.run import Run

RESULTS = ("train_error", "test_error", "train_loss", "validation_error", "train_seconds")
FIELDS = (*KEYS, *RESULTS, "status", "finished_at")
ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def _field(run: Run, key: str) -> Any:
    value = run.config.get(key) if key in KEYS else getattr(run.record, key)
    return tuple(value) if isinstance(value, list) else value


def _condition(word: str) -> Callable[[Run], bool]:
    place = f"argument {quoted(word)}"
    match = re.fullmatch(r"(?s)([^<>=!]+)(<=|>=|!=|<|>|=)(.*)", word)
    if not match:
        return lambda run: run.dir.name.startswith(word) or run.record.id.startswith(word)
    key, sign, text = canonical_key(match[1], place, FIELDS), match[2], match[3]
    if sign in ORDERINGS or key in RESULTS:
        bound, compare = (
            ValueReader(key, NonNegative).read(Entry(text, place)),
            (ORDERINGS | {"=": operator.eq, "!=": operator.ne})[sign],
        )
        return lambda run: isinstance(_field(run, key), int | float) and compare(_field(run, key), bound)
    words = text.split(",")
    wanted = [read_value(key, Entry(each, place)) if key in KEYS else each.lower() for each in words]
    if any(each.lower() == "auto" for each in words):
        raise InputError(f"{place}: a stored run has the value that auto chose. Filter by that value.")

    def matches(run: Run) -> bool:
        value = _field(run, key)
        value = (
            "all" if "all" in wanted and key == "batch_size" and value == run.record.rows["train"] else value
        )
        return (value in wanted or (key in PATH_KEYS and Path(value or "").name in words)) == (sign == "=")

    return matches


def query(runs_dir: Path, conditions: Sequence[str], sort_key: str | None, reverse: bool) -> list[Run]:
    """The runs that meet all conditions. Those that lack the sort key come last."""
    tests = [_condition(word) for word in conditions]
    key = canonical_key(sort_key or "finished_at", "--sort", FIELDS)
    runs = [run for run in all_runs(runs_dir) if all(test(run) for test in tests)]
    having = sorted(
        (run for run in runs if _field(run, key) is not None),
        key=lambda run: _field(run, key),
        reverse=reverse,
    )
    return having + [run for run in runs if _field(run, key) is None]
