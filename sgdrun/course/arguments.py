"""The arguments of the course's functions, checked under the names that their callers use."""

import functools
from typing import Any

from sgdrun.config.document import entry_of
from sgdrun.config.schema import Count, Epochs, NonNegative, Seed, Share
from sgdrun.config.values import ValueReader

RANGES: dict[str, Any] = {
    **dict.fromkeys(("alpha", "lr", "gamma", "eps"), NonNegative),
    **dict.fromkeys(("beta", "rho1", "rho2"), Share),
    **dict.fromkeys(("B", "batch_size", "monitor_period"), Count),
    **dict.fromkeys(("num_epochs", "epochs"), Epochs),
    **dict.fromkeys(("seed", "shuffle_seed"), Seed),
}


@functools.cache
def _reader(name: str) -> ValueReader:
    return ValueReader(name, RANGES[name])


def checked(name: str, value: Any) -> Any:
    return _reader(name).read(entry_of(value, f"argument {name}"))
