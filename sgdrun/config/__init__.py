"""Configs: what the keys are, and how files, overrides and keywords become a checked `Config`."""

from sgdrun.config.schema import Config
from sgdrun.config.settings import (
    Settings,
    build_config,
    from_keywords,
    from_overrides,
    load_config,
    read_settings,
)

__all__ = [
    "Config",
    "Settings",
    "build_config",
    "from_keywords",
    "from_overrides",
    "load_config",
    "read_settings",
]
