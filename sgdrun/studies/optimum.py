"""The optimum of a stored run's objective, computed once for each dataset, model and gamma."""

import logging
from typing import TYPE_CHECKING

from sgdrun.config import build_config, from_keywords
from sgdrun.data.load import Arrays, load_dataset
from sgdrun.errors import InputError
from sgdrun.files import NUMERICAL_CODE, digest, read_json, source_digest, write_json
from sgdrun.methods.problem import Problem
from sgdrun.store.run import Run

if TYPE_CHECKING:
    from sgdrun.training.optimum import Optimum

NO_MINIMUM = (
    "the objective has no minimum: gamma is 0 and the training data is separable, wholly or in part, so the "
    "loss falls for ever as the weights grow. Train with gamma above 0."
)

log = logging.getLogger(__name__)


def optimum_of(run: Run, arrays: Arrays | None = None) -> "Optimum":
    from sgdrun.training.optimum import Optimum, find_optimum

    objective = [run.record.data_fingerprint, *(run.config[key] for key in ("model", "gamma", "bias"))]
    path = run.dir.parent / "optima" / f"{digest(source_digest(*NUMERICAL_CODE), objective)}.json"
    if (stored := read_json(path, tuple[Optimum, str])) and stored[1] == digest(stored[0]):
        return stored[0]
    config = build_config(from_keywords(run.config))
    dataset = load_dataset(config, arrays, run.loss.task)
    if dataset.fingerprint != run.record.data_fingerprint:
        raise InputError(
            f"{config.data}: the data has changed since {run.dir} was trained. Train again first."
        )
    log.info("Computing the optimum for %s; it is stored for later.", run.record.name)
    optimum = find_optimum(Problem(config, dataset.splits["train"], run.record.outputs))
    write_json(path, (optimum, digest(optimum)))
    return optimum


def optimum_value(run: Run) -> float:
    if (loss := optimum_of(run).loss) is None:
        raise InputError(f"{run.dir}: {NO_MINIMUM}")
    return loss
