"""From an entry's text to a value of the type that its key asks for."""

import re
from decimal import Decimal, InvalidOperation
from typing import Any

import msgspec
import msgspec.inspect as kinds

from sgdrun.config.document import Entry
from sgdrun.errors import quoted, suggest

BOOLEANS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)


def spelled_plainly(word: str) -> str:
    return re.sub(r"[\s_-]+", "-", word.strip().lower())


class ValueReader:
    """Reads and checks the values of one key."""

    def __init__(self, key: str, annotation: Any) -> None:
        self.key, self.annotation = key, annotation
        whole = kinds.type_info(annotation)
        self.kinds: set[type] = set()
        self.words: list[str] = []
        self.expected: list[str] = []
        for kind in whole.types if isinstance(whole, kinds.UnionType) else [whole]:
            if isinstance(kind, kinds.Metadata):
                self.expected.append((kind.extra_json_schema or {})["description"])
                kind = kind.type
            self.kinds.add(type(kind))
            if isinstance(kind, kinds.LiteralType):
                self.words += map(str, kind.values)
        if kinds.BoolType in self.kinds:
            self.expected.append("true or false")
        if kinds.VarTupleType in self.kinds:
            self.expected.append("a list of names")

    @property
    def takes_whole_numbers(self) -> bool:
        return kinds.IntType in self.kinds

    def read(self, entry: Entry) -> Any:
        try:
            value = msgspec.convert(self._interpret(entry), self.annotation)
            msgspec.json.encode(value)  # refuses text that is not Unicode
        except (msgspec.ValidationError, UnicodeError, OverflowError):
            raise entry.error(self._complaint(entry.value)) from None
        return value

    def _interpret(self, entry: Entry) -> Any:
        value = entry.value
        if kinds.VarTupleType in self.kinds:
            if isinstance(value, str):
                return [name.strip() for name in value.strip("[]").split(",") if name.strip()]
            return [member.value for member in entry.members()]
        if kinds.StrType in self.kinds:
            return str(value) if type(value) is int else value
        if isinstance(value, float) and value.is_integer():
            value = str(value)
        if not isinstance(value, str):
            return value
        if kinds.BoolType in self.kinds:
            return BOOLEANS.get(spelled_plainly(value), value)
        if not self.expected or spelled_plainly(value) in self.words:
            return spelled_plainly(value)
        return _number(value)

    def _complaint(self, value: Any) -> str:
        if isinstance(value, list | dict):
            hint = " To try several values, use 'sgdrun sweep'." if isinstance(value, list) else ""
            return f"{self.key} must be {' or '.join(self.expected + self.words)}, not a collection.{hint}"
        if not self.expected:
            return f"unknown {self.key} {quoted(value)}. {suggest(str(value), self.words)}"
        message = f"{self.key} must be {' or '.join(self.expected + self.words)}, not {quoted(value)}."
        if "," in str(value):
            message += " Write a decimal point and no commas; to try several values, use 'sgdrun sweep'."
        return message


def _number(text: str) -> int | float | str:
    """The number that the text spells, or the text. `0,05` can only be a decimal comma."""
    try:
        number = Decimal(re.sub(r"^0,(?=\d+$)", "0.", text.strip()).replace("−", "-"))
        if number.is_finite() and number.adjusted() < 18 and number == number.to_integral_value():
            return int(number)
        return float(number)
    except (InvalidOperation, ValueError):
        return text
