"""The exceptions that reach users as a plain message, and help in wording them."""

import difflib
from collections.abc import Iterable

PLUGIN_HINT = "A plugin's own names need 'sgdrun --plugin FILE ...'."


class InputError(ValueError):
    """A bad config, file or argument. The message names the place and the remedy."""


class StudyFailed(RuntimeError):
    """A study that cannot reach its result, because runs failed or diverged."""


def suggest(word: str, known: Iterable[str], limit: int = 30) -> str:
    """A sentence that offers the nearest known word, or else lists the known words."""
    by_lower = {name.lower(): name for name in known}
    if close := difflib.get_close_matches(word.lower()[:100], by_lower, n=1):
        return f"Did you mean '{by_lower[close[0]]}'?"
    names = list(by_lower.values())
    if not names:
        return ""
    return f"Choose from: {', '.join(names[:limit])}{', ...' if len(names) > limit else '.'}"


def quoted(value: object, limit: int = 60) -> str:
    """A user's value, short and printable enough for a message."""
    text = str(value)
    return repr(text if len(text) <= limit else text[:limit] + "...")
