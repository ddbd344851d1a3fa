"""The configs that come with sgdrun."""

from pathlib import Path

from sgdrun.files import PACKAGE

STANDARD_RUNS = ("alg1", "alg2", "alg3", "alg4")


def shipped_folder() -> Path:
    """Inside the package when it came from a wheel, beside it in a checkout."""
    return PACKAGE / "configs" if (PACKAGE / "configs").is_dir() else PACKAGE.parent / "configs"


def config_path(name: str) -> Path:
    """The user's `configs/<name>.yaml` where there is one, else the shipped file."""
    own = Path("configs", f"{name}.yaml")
    return own if own.exists() else shipped_folder() / own.name
