"""Which keys `tune` and `compare` search, and within what bounds."""

from typing import NamedTuple

from sgdrun.config.document import Entry
from sgdrun.config.schema import KEYS, Positive
from sgdrun.config.settings import Settings, canonical_key, read_value
from sgdrun.config.values import ValueReader, spelled_plainly
from sgdrun.errors import InputError

SEARCHABLE = (
    *("alpha", "batch_size", "gamma", "l1", "delta"),
    *("beta", "beta2", "epsilon", "weight_decay", "decay", "step_every", "warmup"),
)
MAX_SEARCHED = 8


class Searched(NamedTuple):
    key: str
    bounds: tuple[float, float] | None = None
    place: str | None = None  # None: alpha, which is searched unasked

    @property
    def word(self) -> str:
        return self.key if self.bounds is None else f"{self.key}={self.bounds[0]!r}:{self.bounds[1]!r}"


def keeping_sgd(settings: Settings) -> Settings:
    """Name a training key, so that settings without one mean SGD, and not the fit."""
    return {"alpha": Entry("auto", "alpha")} | settings


def _bounds(key: str, entry: Entry) -> tuple[float, float] | None:
    if not entry.value:
        return None
    if isinstance(entry.value, dict):
        ends = [entry.value[end] for end in ("from", "to") if end in entry.value]
    elif isinstance(entry.value, list):
        ends = entry.value
    else:
        ends = [entry.with_value(end) for end in str(entry.value).split(":")]
    try:
        low, high = (ValueReader(key, Positive).read(end) for end in ends)
        if low <= high and all(read_value(key, end) is not None for end in ends):
            return low, high
    except (InputError, ValueError):
        pass
    raise entry.error(f"write {key}=LOW:HIGH with 0 < LOW ≤ HIGH, within the range of {key}.")


def _pairs(entry: Entry) -> list[tuple[str, Entry]]:
    """Each key with its bounds, from a mapping, or from words such as `beta=0.5:0.99`."""
    pairs: list[tuple[str, Entry]] = []
    for member in entry.members():
        if isinstance(member.value, dict):
            pairs += member.value.items()
            continue
        for word in str(member.value).strip("[]").split(","):
            name, _, ends = word.partition("=")
            pairs.append((name, member.with_value(ends)))
    return pairs


def read_search(entry: Entry | None) -> list[Searched]:
    """Alpha and the keys that the entry names; for `none`, no key at all."""
    found = {"alpha": Searched("alpha")}
    if entry is None or entry.value is None:
        return list(found.values())
    pairs = _pairs(entry)
    if [spelled_plainly(name) for name, _ in pairs] == ["none"]:
        return []
    for name, ends in pairs:
        key = canonical_key(name, ends.place)
        if key in KEYS and key not in SEARCHABLE:
            raise ends.error(f"{key} cannot be searched. Choose from: {', '.join(SEARCHABLE)}; or use sweep.")
        found[key] = Searched(key, _bounds(key, ends), ends.place)
    if len(found) > MAX_SEARCHED:
        raise entry.error(f"a search takes at most {MAX_SEARCHED} keys. Name fewer.")
    return list(found.values())


def search_words(searched: list[Searched]) -> list[str] | str:
    """What `read_search` reads as these keys."""
    return [each.word for each in searched if each.place] if searched else "none"
