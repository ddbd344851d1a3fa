"""Settings from files, `key=value` words and keywords, and the checked `Config` that they add up to."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from sgdrun.config.document import Entry, entry_of, read_document
from sgdrun.config.schema import (
    BUILT_IN_DATA,
    IN_MEMORY,
    KEYS,
    NUMBERED_ALGORITHMS,
    PATH_KEYS,
    SINGLE_EXAMPLE_ALGORITHMS,
    TRAINING_KEYS,
    Config,
    Text,
)
from sgdrun.config.values import ValueReader, spelled_plainly
from sgdrun.errors import InputError, quoted, suggest

Settings = dict[str, Entry]

KEY_ALIASES = {"α": "alpha", "γ": "gamma", "b": "batch_size", "standardise": "standardize"}
KEY_HINTS = {"lr": "alpha", "learning_rate": "alpha", "step_size": "alpha", "momentum": "beta", "l2": "gamma"}
ALGORITHM_ALIASES = {
    f"{prefix}{number}": name
    for number, name in enumerate(NUMBERED_ALGORITHMS, 1)
    for prefix in ("", "alg", "alg-", "algorithm-")
}
AUTOMATIC_KEYS = (
    "alpha",
    "batch_size",
    "checkpoint_every",
    "engine",
    "model",
    "decimal",
    "date_order",
    "header",
)
NAME_KEYS = ("algorithm", "schedule", "optimizer", "model")
READERS = {
    field.name: ValueReader(field.name, field.type)
    for field in msgspec.structs.fields(Config)
    if field.name in KEYS
}
Number = Annotated[float, Meta(ge=-1e300, le=1e300, description="a finite number")]
Whole = Annotated[int, Meta(description="a whole number")]


def declare_key(key: str, default: Any) -> None:
    """Let configs hold a key of a user's method. It takes values of its default's kind."""
    kinds: dict[type, Any] = {bool: bool, int: Whole | Number, str: Text}
    READERS[key] = ValueReader(key, kinds.get(type(default), Number))


def canonical_key(word: str, place: str, known: Iterable[str] = KEYS) -> str:
    key = spelled_plainly(word).replace("-", "_")
    key = KEY_ALIASES.get(key, key)
    if "optimizer" in known:
        known = [*known, *(own for own in READERS if own not in KEYS)]
    if key not in known:
        raise InputError(
            f"{place}: unknown key {quoted(word)}. {suggest(KEY_HINTS.get(key, key), known, 40)}"
        )
    return key


def collect(entries: Iterable[tuple[str, Entry]], known: Iterable[str] = KEYS) -> Settings:
    """Entries under their keys' standard spellings. A key may come once."""
    settings: Settings = {}
    for word, entry in entries:
        key = canonical_key(word, entry.place, known)
        if key in settings:
            raise entry.error(f"'{key}' is set twice (also at {settings[key].place}). Keep one.")
        settings[key] = entry
    return settings


def read_settings(path: Path, known: Iterable[str] = KEYS) -> Settings:
    """A file's settings. Unless it gives a name, it is named after the file."""
    settings = collect(read_document(path).mapping("a config").items(), known)
    return {"name": Entry(path.stem, str(path))} | settings


def from_overrides(words: Iterable[str], known: Iterable[str] = KEYS) -> Settings:
    entries = []
    for word in words:
        key, _, text = word.partition("=")
        entry = Entry(None if text == "null" else text, f"argument {quoted(word)}")
        if not text:
            raise entry.error(
                "the value is missing. Write key=value without spaces, or key=null for the default."
            )
        entries.append((key, entry))
    return collect(entries, known)


def from_keywords(keywords: Mapping[str, Any], known: Iterable[str] = KEYS) -> Settings:
    return collect(((key, entry_of(value, f"argument {key}")) for key, value in keywords.items()), known)


def read_value(key: str, entry: Entry) -> Any:
    """The checked value of one setting; `None` asks for the default."""
    word = spelled_plainly(str(entry.value)) if isinstance(entry.value, str | int) else None
    if entry.value is None or (key in AUTOMATIC_KEYS and word == "auto"):
        return None
    if key == "algorithm" and word in ALGORITHM_ALIASES:
        return ALGORITHM_ALIASES[word]
    value = READERS[key].read(entry)
    if key in NAME_KEYS:
        return word
    if key == "track":
        return tuple(spelled_plainly(name).replace("-", "_") for name in value)
    if key == "data" and word in BUILT_IN_DATA:
        return word
    if key in PATH_KEYS and value != IN_MEMORY:
        return os.path.abspath(entry.folder / os.path.expanduser(value))  # noqa: PTH100, PTH111 (never raise)
    return value


def build_config(settings: Settings) -> Config:
    values = {key: read_value(key, entry) for key, entry in settings.items()}
    values = {key: value for key, value in values.items() if value is not None}
    places = {key: settings[key].place for key in values}
    if all(settings[key].value is None for key in TRAINING_KEYS if key in settings):
        values["optimizer"] = "auto"
    if values.get("optimizer") == "auto":
        values.setdefault("epochs", "auto")
    config = Config(places=places).replace(**values)
    if config.algorithm in SINGLE_EXAMPLE_ALGORITHMS and config.batch_size not in (None, 1):
        batched = config.algorithm.replace("sgd", "minibatch")
        raise config.error(
            "batch_size",
            f"algorithm {config.algorithm} takes one example per update, but batch_size is "
            f"{config.batch_size}. Set batch_size to 1, or algorithm to {batched}.",
        )
    if config.average_from is not None and config.iterate != "average":
        raise config.error(
            "average_from",
            f"average_from does not apply to iterate '{config.iterate}'. Remove it, or set iterate to average.",
        )
    return config


def load_config(path: Path | None, overrides: Settings | None = None) -> Config:
    return build_config((read_settings(path) if path else {}) | (overrides or {}))
