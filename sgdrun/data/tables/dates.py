"""Dates and times: which columns hold them, their seconds since 1970, and the features that they become.

A time counts as the clock showed it: a time zone is not applied.
"""

import datetime
import functools
import re
from collections.abc import Callable

import numpy as np
import polars as pl

from sgdrun.data.rows import Array
from sgdrun.data.tables.cells import Cells, Texts
from sgdrun.data.tables.numbers import Cell, is_filled
from sgdrun.errors import quoted

DAY = 86_400
YEAR = 365.2425 * DAY
EPOCH = datetime.date(1970, 1, 1)
ORDERS = ("day-first", "month-first")
MONTHS = "january february march april may june july august september october november december"
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
MONTH_NUMBERS = {name[:3]: number for number, name in enumerate(MONTHS.split(), 1)}

_NAME = "(?P<name>{}|sept|{})".format(MONTHS.replace(" ", "|"), "|".join(MONTH_NUMBERS)) + r"\.?"
_DAY = r"(?P<day>[0-9]{1,2})(?:st|nd|rd|th|\.)?"
_YEAR = "(?P<year>[0-9]{4}|[0-9]{2})"
SPELLINGS = (
    r"(?P<year>[0-9]{4})[-/.](?P<month>[0-9]{1,2})[-/.](?P<day>[0-9]{1,2})",
    rf"(?P<one>[0-9]{{1,2}})[-/](?P<other>[0-9]{{1,2}})[-/]{_YEAR}",
    r"(?P<one>[0-9]{1,2})\. ?(?P<other>[0-9]{1,2})\. ?(?P<year>[0-9]{4})",
    r"(?P<one>[0-9]{2})\.(?P<other>[0-9]{2})\.(?P<year>[0-9]{2})",
    rf"{_DAY}[-/ ]?{_NAME}[-/, ]*{_YEAR}",
    rf"{_NAME}[-/ ]{_DAY}[-/, ]+{_YEAR}",
    r"(?P<year>(?:19|20)[0-9]{2})[-/](?P<month>[0-9]{2})",
    r"(?P<month>[0-9]{1,2})/(?P<year>(?:19|20)[0-9]{2})",
    rf"{_NAME}[-/, ]+(?P<year>[0-9]{{4}})",
)
WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
CLOCK = (
    r"(?P<hour>[01]?[0-9]|2[0-4]):(?P<minute>[0-5][0-9])(?::(?P<second>[0-6][0-9](?:[.,][0-9]+)?))?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt)?(?:[-+][0-9]{2}(?::?[0-9]{2})?)?$"
)
_ANY_DAY = WEEKDAY + "(?:" + "|".join(SPELLINGS) + ")"
PATTERN = re.sub(r"\?P<\w+>", "?:", f"^(?:{_ANY_DAY}(?:$|[t, ]+{CLOCK})|{CLOCK})")


@functools.lru_cache(1 << 16)
def _days(text: str) -> tuple[float, ...]:
    """The days since 1970 under each of the `ORDERS`; NaN where there is no such day."""
    match = next(filter(None, (re.fullmatch(WEEKDAY + spelling, text) for spelling in SPELLINGS)))
    parts = match.groupdict()
    year = int(parts["year"])
    if len(parts["year"]) == 2:
        year += 2000 if year < 69 else 1900  # as POSIX has it
    month = MONTH_NUMBERS[parts["name"][:3]] if "name" in parts else parts.get("month") or parts["other"]
    day = parts.get("day") or parts.get("one") or 1
    swapped = (day, month) if "one" in parts else (month, day)
    return tuple(_day_number(year, int(month), int(day)) for month, day in ((month, day), swapped))


def _day_number(year: int, month: int, day: int) -> float:
    try:
        return (datetime.date(year, month, day) - EPOCH).days
    except ValueError:
        return np.nan


def _seconds(text: pl.Series) -> tuple[Array, pl.Series]:
    """For each text, its seconds under each of the `ORDERS`, or NaN; and whether it is a time without a day."""
    text = text.str.to_lowercase()
    text = text.set(~text.str.contains(PATTERN), None)
    clock = text.str.extract_groups(CLOCK).struct.unnest()
    hour, minute, second = (
        clock[name].str.replace(",", ".").cast(pl.Float64).fill_null(0).to_numpy()
        for name in ("hour", "minute", "second")
    )
    half = clock["half"].fill_null("")
    hour = np.where((half == "").to_numpy(), hour, hour % 12 + 12 * (half == "pm").to_numpy())
    day = text.str.replace("[t, ]*" + CLOCK, "")
    distinct = day.drop_nulls().unique()
    known = np.array([*(_days(each) if each else (0, 0) for each in distinct), (np.nan, np.nan)])
    places = day.replace_strict(
        distinct, np.arange(len(distinct)), default=-1, return_dtype=pl.Int64
    ).to_numpy()
    return known[places] * DAY + (3600 * hour + 60 * minute + second)[:, None], (day == "").fill_null(False)


def _is_date(piece: Texts) -> pl.Series:
    return piece.distinct.str.contains("(?i)" + PATTERN)


class Dates:
    """Reads columns as pieces of seconds since 1970, with NaN for what is missing."""

    def __init__(self, cells: Cells, order: str | None, usual: dict[str, str]) -> None:
        """`order` is the user's word. `usual` has the training file's orders, for where this file does not tell."""
        self.cells, self.order, self.usual = cells, order, usual
        self.orders: dict[str, str] = {}  # of the columns in which it mattered
        self.clocks: set[str] = set()  # the columns of times without a day
        self.notes: list[str] = []
        self._read: dict[str, list[Array]] = {}

    def read(self, name: str) -> list[Array] | None:
        """None unless most of the cells are dates or times."""
        kind = self.cells.types[name]
        if name in self._read or kind.is_temporal():
            return self.require(name)
        if kind != pl.String:
            return None
        dates = filled = 0
        for piece in self.cells.all_texts(name):
            if piece.distinct.str.contains("[0-9]{4}|[0-9][-/.:]|[0-9] [0-9a-zA-Z]|[0-9][a-zA-Z]{3}").any():
                dates += piece.count(_is_date(piece))
            filled += piece.count(is_filled(piece.distinct))
        remedy = f" If these are categories, add categorical={name}; to leave them out, drop={name}."
        return self.require(name, remedy) if 2 * dates > filled else None

    def require(self, name: str, remedy: str = "") -> list[Array]:
        if name not in self._read:
            is_parsed = self.cells.types[name].is_temporal()
            self._read[name] = self._convert(name) if is_parsed else self._parse(name, remedy)
        return self._read[name]

    def _convert(self, name: str) -> list[Array]:
        pieces = []
        for number in self.cells.piece_numbers:
            piece = self.cells.piece(name, number)
            if piece.dtype == pl.Time:
                self.clocks.add(name)
                seconds = piece.cast(pl.Int64).to_numpy() / 1e9
            else:
                piece = piece.dt.replace_time_zone(None) if piece.dtype == pl.Datetime else piece
                seconds = piece.dt.epoch("us").to_numpy() / 1e6
            pieces.append(self.cells.shelf.keep(seconds))
        return pieces

    def _parse(self, name: str, remedy: str) -> list[Array]:
        both, failures = [], dict.fromkeys(ORDERS, 0)
        first_failure: dict[str, Cell | None] = dict.fromkeys(ORDERS)
        unclear = only_clock = with_day = None
        for piece in self.cells.all_texts(name):
            (seconds, is_clock), filled = _seconds(piece.distinct), is_filled(piece.distinct)
            both.append(self.cells.shelf.keep(seconds))
            for order, read in zip(ORDERS, seconds.T, strict=True):
                fails = filled & pl.Series(np.isnan(read))
                failures[order] += piece.count(fails)
                first_failure[order] = first_failure[order] or piece.first(fails)
            unclear = unclear or piece.first(pl.Series(np.abs(seconds[:, 0] - seconds[:, 1]) > 0))
            only_clock = only_clock or piece.first(is_clock)
            with_day = with_day or piece.first(_is_date(piece) & ~is_clock)
        order = self.order or min(ORDERS, key=failures.__getitem__)
        if failure := first_failure[order] or (with_day and only_clock):
            kind = "a date" if failures[ORDERS[0]] == failures[ORDERS[1]] else f"a {order} date"
            message = f"{quoted(failure[1])} is not {kind}. Write it like 2024-01-31, or empty it.{remedy}"
            raise self.cells.error(name, failure[0], message)
        if unclear and not self.order and not any(failures.values()):
            order = self._settle(name, *unclear)
        if only_clock:
            self.clocks.add(name)
        if unclear or any(failures.values()):
            self.orders[name] = order
        pieces = zip(both, self.cells.all_texts(name), strict=True)
        return [
            self.cells.shelf.keep(seconds[piece.places, ORDERS.index(order)]) for seconds, piece in pieces
        ]

    def _settle(self, name: str, row: int, text: str) -> str:
        for trained_name, order in self.usual.items():
            if self.cells.find(trained_name) == name:
                self.notes.append(f"{name}: read {quoted(text)} {order}, as in the training file")
                return order
        raise self.cells.error(
            name,
            row,
            f"{quoted(text)} could have the day or the month first, and no other cell of the column tells."
            " Add date_order=day-first or date_order=month-first.",
        )


def _wave(function: Callable[[Array], Array], period: float) -> Callable[[Array], Array]:
    """Rounded, so that what is 0 at all the times of a column is plainly constant."""
    return lambda seconds: np.round(function(2 * np.pi * (seconds % period / period)), 12)


TREND, DAY_OF_WEEK = "days", "weekday"
YEARLY = {"year sine": _wave(np.sin, YEAR), "year cosine": _wave(np.cos, YEAR)}
DAILY = {
    "day sine": _wave(np.sin, DAY),
    "day cosine": _wave(np.cos, DAY),
    "half-day sine": _wave(np.sin, DAY / 2),
    "half-day cosine": _wave(np.cos, DAY / 2),
}
PARTS: dict[str, Callable[[Array], Array]] = {
    TREND: lambda seconds: seconds / DAY,
    **YEARLY,
    DAY_OF_WEEK: lambda seconds: (seconds // DAY + EPOCH.weekday()) % 7,
    **DAILY,
}


def useful_parts(days: Array, has_clock: bool) -> list[str]:
    """For these different days. A cycle that they do not go through would only be mistaken for the trend."""
    parts, span = [TREND], days[-1] - days[0]
    if span >= 330 and np.median(np.diff(days)) < 330:  # twelve months do; one date a year does not
        parts += YEARLY
    if span >= 13 and np.diff(days).min() < 28:
        parts.append(DAY_OF_WEEK)
    if has_clock and (span >= 1 or days[0] == 0):  # times without a day all fall on day 0
        parts += DAILY
    return parts


def described(parts: list[str]) -> str:
    names = {
        "the trend": [TREND],
        "the time of year": YEARLY,
        "the weekday": [DAY_OF_WEEK],
        "the hour": DAILY,
    }
    return "dates or times, taken as " + ", ".join(
        name for name, own in names.items() if set(own) & set(parts)
    )
