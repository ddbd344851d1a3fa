"""The four parts that a config chooses by name, and the keys that each of them takes."""

from typing import Any

from sgdrun.config import Config
from sgdrun.errors import PLUGIN_HINT, quoted, suggest
from sgdrun.methods import optimizers
from sgdrun.methods.optimizer import OPTIMIZERS
from sgdrun.methods.plugins import Plugin, plugin_of
from sgdrun.methods.samplers import SAMPLERS
from sgdrun.methods.schedules import SCHEDULES
from sgdrun.objectives.loss import LOSSES

REGISTERS: dict[str, dict[str, Any]] = {
    "optimizer": OPTIMIZERS,
    "schedule": SCHEDULES,
    "algorithm": SAMPLERS,
    "model": LOSSES,
}
BUILT_IN_KEYS = {
    key for register in REGISTERS.values() for part in register.values() for key in part.defaults
}


def chosen_parts(config: Config) -> dict[str, Any]:
    """By config key. A model that the data has yet to decide is left out."""
    parts = {}
    for kind, register in REGISTERS.items():
        if (name := config.get(kind)) is None:
            continue
        if name not in register:
            raise config.error(
                kind, f"unknown {kind} {quoted(name)}. {suggest(name, register)} {PLUGIN_HINT}"
            )
        parts[kind] = register[name]
    return parts


def own_functions(config: Config) -> list[Any]:
    """The user's own functions that this config uses."""
    return [part.function for part in chosen_parts(config).values() if part.function]


def plugins_of(config: Config) -> tuple[Plugin, ...]:
    return tuple(dict.fromkeys(filter(None, map(plugin_of, own_functions(config)))))


def keys_for_step(config: Config) -> dict[str, Any]:
    """The attributes that a method finds on its `step`. Three are always there, as 0 if it does not take them."""
    keys = optimizers.optimizer_of(config).defaults
    return dict.fromkeys(("beta", "beta2", "epsilon"), 0.0) | {key: config.get(key) for key in keys}


def check_methods(config: Config) -> None:
    """Refuse unknown names, and settings that the chosen parts do not take."""
    parts = chosen_parts(config)
    taken = {key for part in parts.values() for key in part.defaults}
    for key in sorted({*BUILT_IN_KEYS, *config.own} - taken):
        if config.get(key) is not None:
            raise config.error(key, _misplaced(config, key))
    optimizer = parts["optimizer"]
    if not optimizer.takes_alpha:
        for key in ("alpha", "schedule", "warmup"):
            if config.get(key) != Config().get(key):
                raise config.error(
                    key,
                    f"{key} does not apply to optimizer '{optimizer.name}', which chooses its own steps. Write"
                    f" {key}=null, or name another optimizer, such as optimizer=sgd.",
                )
    if config.epochs == "auto" and not optimizer.converges:
        able = ", ".join(name for name, each in OPTIMIZERS.items() if each.converges)
        raise config.error(
            "epochs",
            f"epochs: auto runs until the minimum is reached, which optimizer '{optimizer.name}' cannot show."
            f" Give a number of epochs, or set optimizer to one of: {able}.",
        )
    if config.tolerance is not None and config.epochs != "auto":
        raise config.error("tolerance", "tolerance applies only to epochs: auto. Remove one of the two.")
    if config.schedule == "step" and (config.decay or 0) > 1:
        raise config.error(
            "decay", "with schedule 'step', decay multiplies alpha at each step. Set it to at most 1."
        )


def _misplaced(config: Config, key: str) -> str:
    for kind, register in REGISTERS.items():
        if takers := [name for name, part in register.items() if key in part.defaults]:
            chosen = f"{kind} '{config.get(kind)}'" if config.get(kind) else f"the default {kind}"
            return f"{key} does not apply to {chosen}. Remove it, or set {kind} to {' or '.join(takers)}."
    return f"no method takes the key {key}. Remove it."
