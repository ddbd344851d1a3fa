"""Sweep files: a base config, a grid, cases and seeds. A case is a little sweep file of its own."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from sgdrun.config.document import Entry
from sgdrun.config.schema import KEYS, PATH_KEYS, Config, Count, Positive, Text
from sgdrun.config.settings import READERS, Settings, build_config, collect, read_settings, read_value
from sgdrun.config.values import ValueReader, spelled_plainly
from sgdrun.errors import InputError, quoted, suggest

MAX_RUNS = 100_000
CASE_KEYS = (*KEYS, "base", "grid", "cases", "seeds")
OPTION_KEYS = ("rank_by", "keep_checkpoints")
SWEEP_KEYS = (*CASE_KEYS, *OPTION_KEYS)
LIST_KEYS = ("drop", "categorical", "track")
NAME_KEYS = ("name", "target", "weight", "sheet")  # a comma in these is a part of the name
CRITERIA = ("train_error", "train_loss", "validation_error")

Axes = dict[str, list[Entry]]
Points = Annotated[int, Meta(ge=2, le=MAX_RUNS, description=f"a whole number from 2 to {MAX_RUNS:,}")]


def read_criterion(entry: Entry | None, known: tuple[str, ...] = CRITERIA) -> str | None:
    if entry is None or entry.value is None:
        return None
    word = spelled_plainly(str(entry.value)).replace("-", "_")
    if word.startswith("test"):
        raise entry.error(
            "choosing by test error would bias it. Set validation_fraction, and use validation_error."
        )
    if word not in known:
        raise entry.error(f"unknown metric {quoted(entry.value)}. {suggest(word, known)}")
    return word


def read_option(settings: Settings, key: str, annotation: Any, default: Any) -> Any:
    """Take a key that is not a config's out of the settings."""
    entry = settings.pop(key, None)
    return default if entry is None or entry.value is None else ValueReader(key, annotation).read(entry)


def _plain_value(key: str, entry: Entry) -> Any:
    value = read_value(key, entry)
    return "auto" if value is None and entry.value is not None else value


def plain_settings(settings: Settings) -> dict[str, Any]:
    """The settings as data for a file that means the same."""
    return {key: _plain_value(key, entry) for key, entry in settings.items()}


def with_base(settings: Settings) -> Settings:
    """The settings on top of those of their `base`: a config file, or a mapping."""
    own = dict(settings)
    base = own.pop("base", None)
    if base is None:
        return own
    if not isinstance(base.value, str):
        return collect(base.mapping("base, unless it names a config file,").items()) | own
    path = base.folder / ValueReader("base", Text).read(base)
    if not path.is_file() and Path(base.value).is_file():
        path = Path(base.value)
    try:
        return read_settings(path) | own
    except InputError as error:
        raise base.error(f"base {error}") from None


def _log_range(key: str, entry: Entry) -> list[Entry]:
    parts = collect(entry.mapping("a range").items(), ("from", "to", "count"))
    if len(parts) < 3:
        raise entry.error("a log-spaced range needs three keys, as in {from: 0.001, to: 0.1, count: 5}.")
    low, high = (ValueReader(end, Positive).read(parts[end]) for end in ("from", "to"))
    count = ValueReader("count", Points).read(parts["count"])
    values = (
        math.exp(math.log(low) + (math.log(high) - math.log(low)) * k / (count - 1)) for k in range(count)
    )
    whole = key in KEYS and READERS[key].takes_whole_numbers
    rounded = (round(value) if whole else float(f"{value:.6g}") for value in values)
    return [entry.with_value(value) for value in dict.fromkeys(rounded)]


def _axis(key: str, entry: Entry) -> list[Entry]:
    values = _log_range(key, entry) if isinstance(entry.value, dict) else entry.members()
    if not values:
        raise entry.error(f"the list for {key} is empty. Give at least one value.")
    return values


def seed_axis(entry: Entry, first: int = 0) -> list[Entry]:
    """A list of seeds, or how many."""
    if isinstance(entry.value, list):
        return _axis("seed", entry)
    count = ValueReader("seeds, unless it is a list,", Count).read(entry)
    if count > MAX_RUNS:
        raise entry.error(f"{count:,} seeds are past the limit of {MAX_RUNS:,} runs. Use fewer.")
    return [entry.with_value(seed) for seed in range(first, first + count)]


def split_inline(overrides: Settings) -> Settings:
    """Read `a,b,c` as a list, and `from:to:count` as a log-spaced range."""

    def split(key: str, entry: Entry) -> Entry:
        if not isinstance(entry.value, str) or key in (*LIST_KEYS, *NAME_KEYS):
            return entry
        if entry.value.count(":") == 2 and key not in PATH_KEYS:
            ends = map(entry.with_value, entry.value.split(":"))
            return entry.with_value(dict(zip(("from", "to", "count"), ends, strict=True)))
        words = [word.strip() for word in entry.value.strip("[]").split(",")]
        return (
            entry.with_value([entry.with_value(None if w == "null" else w) for w in words])
            if words[1:]
            else entry
        )

    return {key: split(key, entry) for key, entry in overrides.items()}


def _own_axes(settings: Settings) -> Axes:
    """Every key as an axis: a plain value is an axis of one."""
    settings = with_base(settings)
    settings.pop("cases", None)
    grid, seeds = settings.pop("grid", None), settings.pop("seeds", None)
    axes = {key: [entry] if key in LIST_KEYS else _axis(key, entry) for key, entry in settings.items()}
    if grid:
        axes |= {key: _axis(key, entry) for key, entry in collect(grid.mapping("grid").items()).items()}
    return axes | ({"seed": seed_axis(seeds)} if seeds else {})


def _blocks(settings: Settings, outer: Axes, outer_grid: Axes) -> Iterator[Axes]:
    """The full grids that a file or case stands for. The outer grid also spans a case's own base."""
    own = _own_axes(settings)
    stated = _own_axes({key: entry for key, entry in settings.items() if key not in ("base", "name")})
    axes = outer | own | outer_grid | stated
    if "cases" not in settings:
        yield axes
        return
    for case in _axis("cases", settings["cases"].with_value(settings["cases"].members())):
        yield from _blocks(collect(case.mapping("a case").items(), CASE_KEYS), axes, outer_grid | stated)


@dataclass(frozen=True)
class SweepSpec:
    name: str
    configs: list[Config] = field(repr=False)
    rank_by: str | None
    keep_checkpoints: bool
    asked: dict[str, Any] = field(repr=False, default_factory=dict)  # all of this, as the content of one file


def _plain_case(axes: Axes) -> dict[str, Any]:
    case = {"name": None} | plain_settings({key: axis[0] for key, axis in axes.items() if len(axis) == 1})
    grid = {key: [_plain_value(key, entry) for entry in axis] for key, axis in axes.items() if len(axis) > 1}
    return case | {"grid": grid} if grid else case


def load_sweep(path: Path | None, overrides: Settings) -> SweepSpec:
    """A sweep file or a plain config, with overrides that may hold lists and ranges."""
    from_file = read_settings(path, SWEEP_KEYS) if path else {}
    options = from_file | overrides
    rank_by, keep = (
        read_criterion(options.get("rank_by")),
        read_option(options, "keep_checkpoints", bool, False),
    )
    name = (read_value("name", options["name"]) if "name" in options else None) or "inline"
    if path and "name" not in overrides and not from_file.keys() & {"base", "grid", "cases", "seeds"}:
        name += "-sweep"  # the runs have the config's name

    from_file, overrides = (
        {k: v for k, v in each.items() if k not in OPTION_KEYS} for each in (from_file, overrides)
    )
    layers = _blocks(overrides, {}, {})
    blocks = _within_limit(
        str(path or "sweep"), (b | top for top in layers for b in _blocks(from_file, {}, {}))
    )
    configs = []
    for axes in blocks:
        keys = sorted(axes, key=lambda key: key == "seed")
        configs += [
            build_config(dict(zip(keys, point, strict=True)))
            for point in itertools.product(*(axes[key] for key in keys))
        ]
    asked = {"name": name, "rank_by": rank_by, "keep_checkpoints": keep}
    return SweepSpec(name, configs, rank_by, keep, asked | {"cases": list(map(_plain_case, blocks))})


def _within_limit(place: str, blocks: Iterable[Axes]) -> list[Axes]:
    kept, count = [], 0
    for axes in blocks:
        count += math.prod(map(len, axes.values()))
        if count > MAX_RUNS:
            raise InputError(
                f"{place}: {count:,} runs or more, past the limit of {MAX_RUNS:,}. Thin the grid, or use"
                " 'sgdrun tune'."
            )
        kept.append(axes)
    return kept
