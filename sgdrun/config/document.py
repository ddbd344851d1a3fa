"""YAML files as trees of text that remember their lines.

Scalars stay text until their key says what they are. That is why `1e-4` is a number, `010` is ten and a
column can be called `no`, and why no tag can run code.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from sgdrun.errors import InputError, quoted

MAX_BYTES = 200_000
MAX_VALUES = 100_000
MAX_DEPTH = 12


@dataclass(frozen=True)
class Entry:
    """A value and its origin. In a list or a dict, the members are entries too."""

    value: Any
    place: str
    folder: Path = Path()  # where a relative path starts

    def error(self, message: str) -> InputError:
        return InputError(f"{self.place}: {message}")

    def with_value(self, value: Any) -> "Entry":
        return Entry(value, self.place, self.folder)

    def members(self) -> list["Entry"]:
        """A list's entries; a single value counts as a list of one."""
        return self.value if isinstance(self.value, list) else [self]

    def mapping(self, what: str) -> dict[str, "Entry"]:
        if not isinstance(self.value, dict):
            raise self.error(f"{what} must be 'key: value' lines, with a space after each colon.")
        return self.value


def entry_of(value: Any, place: str) -> Entry:
    """Wrap a Python value, and its members, as if they had been read from a file."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return Entry({str(key): entry_of(member, place) for key, member in value.items()}, place)
    if isinstance(value, list | tuple | range):
        if len(value) > MAX_VALUES:
            raise InputError(f"{place}: a list holds more than {MAX_VALUES:,} values. Give fewer.")
        return Entry([entry_of(member, place) for member in value], place)
    return Entry(str(value) if isinstance(value, Path) else value, place)


def read_document(path: Path) -> Entry:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        hint = "" if Path("configs").is_dir() else " 'sgdrun init' writes the shipped configs."
        raise InputError(f"{path}: {error.strerror}. Check the config's path.{hint}") from None
    if len(content) > MAX_BYTES or path.suffix.lower() in (".csv", ".tsv", ".parquet", ".npz"):
        raise InputError(
            f"{path}: a config is a YAML file of at most {MAX_BYTES:,} bytes. If this is data, write data={path}."
        )
    try:
        root = yaml.compose(content, _Loader)
    except yaml.MarkedYAMLError as error:
        mark = error.context_mark if "simple key" in str(error.context) else error.problem_mark
        raise InputError(
            f"{path}, line {mark.line + 1 if mark else 1}: {error.problem}. "
            "Write one 'key: value' a line, with a space after the colon, and indent with spaces."
        ) from None
    except (yaml.YAMLError, ValueError, OverflowError):
        raise InputError(f"{path}: this is not plain text. Save the config as UTF-8.") from None
    if root is None:
        raise InputError(
            f"{path}: the file has no settings. Check that it was saved, or leave it out for the defaults."
        )
    return _TreeReader(path).read(root, 0)


class _Loader(yaml.BaseLoader):
    def peek(self, index: int = 0) -> str:
        """A tab or a no-break space counts as a space. PyYAML alone refuses one even after a colon."""
        return super().peek(index).replace("\t", " ").replace("\xa0", " ")

    def fetch_more_tokens(self) -> None:
        """Stop at deep nesting, which PyYAML scans in quadratic time and composes by recursion."""
        if self.flow_level + len(self.indents) > MAX_DEPTH:
            problem = f"more than {MAX_DEPTH} levels of nesting"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=self.get_mark())
        super().fetch_more_tokens()


class _TreeReader:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.values_read = 0

    def read(self, node: yaml.Node, depth: int) -> Entry:
        entry = Entry(None, f"{self.path}, line {node.start_mark.line + 1}", self.path.parent)
        self.values_read += 1
        if depth > MAX_DEPTH or self.values_read > MAX_VALUES:
            raise entry.error(
                f"the file expands past {MAX_VALUES:,} values or {MAX_DEPTH} levels. Remove its aliases (*name)."
            )
        if "python/" in node.tag:
            raise entry.error("a config holds plain values only. Remove the !!python tag.")
        if isinstance(node, yaml.SequenceNode):
            return entry.with_value([self.read(member, depth + 1) for member in node.value])
        if isinstance(node, yaml.MappingNode):
            return entry.with_value(self._read_mapping(node, depth + 1))
        is_null = (
            isinstance(node, yaml.ScalarNode) and not node.style and node.value.lower() in ("", "~", "null")
        )
        return entry.with_value(None if is_null else node.value)

    def _read_mapping(self, node: yaml.MappingNode, depth: int) -> dict[str, Entry]:
        merged: dict[str, Entry] = {}
        own: dict[str, Entry] = {}
        for key_node, value_node in node.value:
            key, value = self.read(key_node, depth), self.read(value_node, depth)
            if not isinstance(key.value, str):
                raise key.error("a key must be a word. Write one 'key: value' a line.")
            if key.value == "<<":
                for member in reversed(value.members()):
                    merged |= member.mapping("what '<<' merges")
            elif key.value in own:
                raise key.error(
                    f"{quoted(key.value)} is set twice (also at {own[key.value].place}). Keep one."
                )
            else:
                own[key.value] = key.with_value(value.value)
        return merged | own
