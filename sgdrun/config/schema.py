"""The keys of a config, with their defaults and ranges."""

from typing import Annotated, Any, Literal

import msgspec
import yaml
from msgspec import Meta

from sgdrun.errors import InputError

BUILT_IN_DATA = ("mnist", "meter-readings")
IN_MEMORY = "(in memory)"
SINGLE_EXAMPLE_ALGORITHMS = ("sgd", "sgd-sequential")
NUMBERED_ALGORITHMS = (*SINGLE_EXAMPLE_ALGORITHMS, "minibatch", "minibatch-sequential")
ONLY_AT_THE_END = 10**15  # a checkpoint_every that no run reaches
PATH_KEYS = ("data", "test_data")
# A config that names none of these asks for the fit itself.
TRAINING_KEYS = ("algorithm", "optimizer", "alpha", "batch_size", "epochs", "schedule", "iterate")

Positive = Annotated[float, Meta(gt=0, le=1e30, description="a number above 0, at most 1e30")]
NonNegative = Annotated[float, Meta(ge=0, le=1e30, description="a number from 0 to 1e30")]
Share = Annotated[float, Meta(ge=0, lt=1, description="a number from 0 to below 1")]
Tolerance = Annotated[float, Meta(ge=1e-14, lt=1, description="a number from 1e-14 to below 1")]
Count = Annotated[int, Meta(ge=1, le=10**15, description="a whole number from 1 to 1e15")]
Updates = Annotated[int, Meta(ge=0, le=10**15, description="a whole number of updates from 0 to 1e15")]
Epochs = Annotated[int, Meta(ge=0, le=10**8, description="a whole number from 0 to 100,000,000")]
Seed = Annotated[int, Meta(ge=0, le=2**32 - 1, description="a whole number from 0 to 4294967295")]
Text = Annotated[str, Meta(min_length=1, max_length=4096, pattern=r"^[^\x00]*$", description="some text")]


class Config(msgspec.Struct, frozen=True, kw_only=True):
    """One run's settings. `None` is a default that depends on the data or on another key."""

    name: Text | None = None

    algorithm: Text = "reshuffle"
    alpha: Positive | None = None
    batch_size: Count | Literal["all"] | None = None
    last_batch: Literal["equal", "mean", "drop"] = "equal"
    gamma: NonNegative | None = None
    l1: NonNegative | None = None
    epochs: Epochs | Literal["auto"] = 10
    tolerance: Tolerance | None = None
    seed: Seed = 0
    checkpoint_every: Count | None = None
    track: tuple[Text, ...] = ()
    dtype: Literal["float64", "float32"] = "float64"
    engine: Literal["numpy", "compiled"] | None = None

    data: Text = "mnist"
    test_data: Text | None = None
    test_fraction: Share | None = None
    validation_fraction: Share = 0.0
    split: Literal["random", "last"] | None = None
    shuffle_seed: Seed | None = None
    target: Text | None = None
    weight: Text | None = None
    class_weight: Literal["balanced"] | None = None
    drop: tuple[Text, ...] = ()
    categorical: tuple[Text, ...] = ()
    decimal: Literal["point", "comma"] | None = None
    date_order: Literal["day-first", "month-first"] | None = None
    encoding: Text | None = None
    header: bool | None = None
    sheet: Text | None = None
    model: Text | None = None
    delta: Positive | None = None
    bias: bool | None = None
    standardize: bool | None = None

    schedule: Text = "constant"
    decay: NonNegative | None = None
    step_every: Count | None = None
    warmup: Updates = 0
    optimizer: Text = "sgd"
    beta: Share | None = None
    beta2: Share | None = None
    epsilon: Positive | None = None
    weight_decay: NonNegative | None = None
    iterate: Literal["last", "average", "random"] = "last"
    average_from: Updates | None = None

    own: dict[str, Any] = {}  # the keys that the user's own methods brought
    places: dict[str, str] = {}

    def settings(self) -> dict[str, Any]:
        """The keys that have a value, as plain data."""
        values = {key: getattr(self, key) for key in KEYS} | dict(sorted(self.own.items()))
        return {
            key: list(value) if isinstance(value, tuple) else value
            for key, value in values.items()
            if value is not None and value != ()
        }

    def get(self, key: str) -> Any:
        return getattr(self, key) if key in KEYS else self.own.get(key)

    def as_yaml(self) -> str:
        return yaml.safe_dump(self.settings(), sort_keys=False, allow_unicode=True)

    def replace(self, **changes: Any) -> "Config":
        if own := {key: changes.pop(key) for key in changes.keys() - set(self.__struct_fields__)}:
            changes["own"] = self.own | own
        return msgspec.structs.replace(self, **changes)

    def error(self, key: str, message: str) -> InputError:
        """An error that starts with the place where `key` was set."""
        return InputError(f"{self.places[key]}: {message}" if key in self.places else message)


KEYS = tuple(key for key in Config.__struct_fields__ if key not in ("own", "places"))
