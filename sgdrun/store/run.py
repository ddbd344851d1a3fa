"""A stored run."""

import functools
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from sgdrun.data.dataset import Recipe
from sgdrun.data.rows import Array
from sgdrun.errors import InputError
from sgdrun.files import file_digest
from sgdrun.objectives.loss import LOSSES, Loss
from sgdrun.objectives.losses import stored_loss
from sgdrun.store.places import located, paths_in
from sgdrun.store.record import (
    CHECKPOINTS,
    CURVE,
    MAIN_RESULTS,
    MODEL,
    RECIPE,
    TIMES,
    DamagedRun,
    read_record,
)

STILL_FALLING = 0.01  # the share by which the loss must fall over the last fifth of a run
LEAST_PROGRESS = 1e-4  # the share by which the loss must fall over a whole run
RECENT_LOSSES = 2000  # at most so many of that fifth are read, evenly spaced


def read_columns(path: Path) -> dict[str, Array]:
    header, *rows = (line.split(",") for line in path.read_text().splitlines())
    values = np.array([[float(cell or "nan") for cell in row] for row in rows]).reshape(-1, len(header))
    return dict(zip(header, values.T, strict=True))


def _same_name(path: str, other: str | None) -> bool:
    """A file under one of the data's earlier names may hold anything by now."""
    return os.path.basename(path) == os.path.basename(other or "")  # noqa: PTH119 (fast)


class Run:
    """A run's folder. Each file is checked against its digest in `run.json` when it is first read."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._opened_in = folder, os.getcwd()  # noqa: PTH109 (paths for thousands are slow)
        self.record = read_record(folder)
        self.status = self.record.status
        self.train_error, self.test_error = self.record.train_error, self.record.test_error
        self.train_loss, self.train_seconds = self.record.train_loss, self.record.train_seconds
        self.validation_error = self.record.validation_error
        self.cached = False  # whether it was found finished, not trained, by the call that returned it

    def __repr__(self) -> str:
        status = f"{self.status} no better than it began" if self.made_no_progress else self.status
        return f"<Run {self.dir}: {status}, train_error={self.train_error}, test_error={self.test_error}>"

    @property
    def dir(self) -> Path:
        """The folder as it was given or, once the working directory has changed, its whole path."""
        has_moved = os.getcwd() != self._opened_in  # noqa: PTH109
        return self._opened_in / self._folder if has_moved else self._folder

    @functools.cached_property
    def config(self) -> dict[str, Any]:
        """The resolved settings, with paths that work from anywhere."""
        stored = self.record.config
        for place in self.data_places():
            if all(os.path.exists(path) and _same_name(path, stored.get(key)) for key, path in place.items()):  # noqa: PTH110 (never raises)
                return stored | place
        return located(stored, self.dir)

    def data_places(self) -> Iterator[dict[str, str]]:
        """Where `data` and `test_data` may be, the likeliest first."""
        places = [paths_in(self.record.config), *self.record.other_places]
        yield from (located(place, self.dir) for place in places)
        # The folder may be reached through a link, or have left its project.
        for folder in (self.dir.resolve(), Path(self._opened_in, "runs", self.dir.name)):
            yield from (located(place, folder) for place in places)

    @functools.cached_property
    def loss(self) -> Loss:
        return stored_loss(self.record.config["model"], self.record.task)

    @property
    def classifies(self) -> bool:
        return self.loss.classifies

    def result(self, metric: str) -> float | None:
        """A metric's final value, if the run has one."""
        return (
            getattr(self.record, metric) if metric in MAIN_RESULTS else self.record.other_results.get(metric)
        )

    @property
    def has_model(self) -> bool:
        return self.status != "diverged"

    @property
    def has_built_in_loss(self) -> bool:
        return type(self.loss) is LOSSES.get(self.loss.name)

    @functools.cached_property
    def first_loss(self) -> float:
        stored = self.record.first_loss
        return self._first_and_recent_losses()[0] if stored is None else stored

    @property
    def made_no_progress(self) -> bool:
        """A run that was tested for convergence may have begun at the minimum, and has its own verdict."""
        if self.train_loss is None or self.record.convergence or not self.first_loss:
            return False
        return self.train_loss >= self.first_loss - LEAST_PROGRESS * abs(self.first_loss)

    @property
    def has_checkpoints(self) -> bool:
        return CHECKPOINTS in self.record.files

    def inputs(self) -> list[Path]:
        """What no output may overwrite: the run's folder and its data."""
        return [self.dir, *map(Path, paths_in(self.config).values())]

    def checked(self, name: str, thoroughly: bool = True) -> Path:
        path = self.dir / name
        if not self._is_as_recorded(path, thoroughly):
            self.record = read_record(self.dir)  # another command may just have trained it again
            if not self._is_as_recorded(path, thoroughly):
                raise DamagedRun(path, "the file is not as it was written")
        return path

    def _is_as_recorded(self, path: Path, thoroughly: bool) -> bool:
        stored = self.record.files.get(path.name)
        if stored is None:
            return False
        try:
            return any(
                path.stat().st_size == each.size and (not thoroughly or file_digest(path) == each.digest)
                for each in filter(None, (stored, stored.successor))
            )
        except OSError as error:
            raise DamagedRun(path, error.strerror) from None

    def verify(self, thoroughly: bool = True) -> "Run":
        for name in self.record.files:
            self.checked(name, thoroughly)
        return self

    @functools.cached_property
    def curve(self) -> dict[str, Array]:
        """The columns of `errors.csv`, and `seconds` of training so far. Without a test set, its error is NaN."""
        columns = read_columns(self.checked(CURVE)) | read_columns(self.checked(TIMES))
        older = {"passes": columns["epoch"], "test_loss": np.full(len(columns["epoch"]), np.nan)}  # format 1
        return older | columns | {"updates": columns["updates"].astype(np.int64)}

    @functools.cached_property
    def _model(self) -> dict[str, Array]:
        with np.load(self.checked(MODEL), allow_pickle=False) as archive:
            return dict(archive)

    @property
    def weights(self) -> Array:
        """(outputs, features), for the features as training saw them."""
        return self._model["weights"]

    @property
    def bias(self) -> Array:
        return self._model["bias"]

    @functools.cached_property
    def checkpoints(self) -> Array:
        """(checkpoints, outputs, features), mapped from disk. A bias is one more feature, the last."""
        if not self.has_checkpoints:
            raise InputError(
                f"{self.dir}: this run kept no checkpoints. Add them with: sgdrun train --keep-checkpoints"
                f" {self.dir / 'config.yaml'}"
            )
        return np.load(self.checked(CHECKPOINTS), mmap_mode="r", allow_pickle=False)

    @functools.cached_property
    def recipe(self) -> Recipe:
        return msgspec.json.decode(self.checked(RECIPE).read_bytes(), type=Recipe)

    def coefficients(self, most: int | None = None) -> dict[str, list[float]]:
        """By feature, a coefficient for each output in the data's own units; or only the `most` largest weights."""
        from_average = not self.config.get("l1")  # its zeros must stay zeros
        weights, bias = self.recipe.in_original_units(
            self.weights.astype(np.float64), self.bias, from_average
        )
        names = self.recipe.feature_names()
        chosen = np.sort(np.argsort(-np.abs(self.weights).max(axis=0), kind="stable")[:most])
        named = {names[feature]: weights[:, feature].tolist() for feature in chosen}
        return ({"(intercept)": bias.tolist()} if self.config.get("bias") else {}) | named

    def recent_fall(self) -> float:
        """The share by which the loss fell over the last fifth of the run; 0 if that is no more than noise."""
        first, recent = self._first_and_recent_losses()
        if len(recent) < 2 or recent[-1] <= 1e-9 * first:
            return 0.0
        half = len(recent) // 2
        earlier, later = np.median(recent[:half]), np.median(recent[-half:])
        if later >= recent[:half].min():
            return 0.0
        return float((1 - later / earlier) * (len(recent) - 1) / (len(recent) - half))

    def _first_and_recent_losses(self) -> tuple[float, Array]:
        """In memory that does not grow with the curve."""
        with self.checked(CURVE).open("rb") as file:
            column = file.readline().rstrip().split(b",").index(b"train_loss")
            beginning = file.tell()
            rows = sum(block.count(b"\n") for block in iter(lambda: file.read(1 << 16), b""))
            count = min(rows, max(2, rows // 5 + 1))
            stride = -(-count // RECENT_LOSSES)
            start = rows - 1 - (count - 1) // stride * stride  # so that the last row is among them
            file.seek(beginning)
            first = file.readline()
            file.seek(beginning)
            lines = [first, *itertools.islice(file, start, None, stride)]
        losses = [float(line.split(b",")[column]) for line in lines]
        return losses[0], np.array(losses[1:])
