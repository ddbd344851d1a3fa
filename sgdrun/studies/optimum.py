"""The optimum of a stored run's objective, computed once for each dataset, model and gamma."""

import logging
from contextlib import suppress

from sgdrun.data.load import Arrays
from sgdrun.errors import InputError
from sgdrun.files import NUMERICAL_CODE, digest, read_json, source_digest, write_json
from sgdrun.methods.problem import Problem
from sgdrun.objectives.loss import LOSSES
from sgdrun.runner.stored_data import config_of, dataset_of
from sgdrun.store.comparable import MODEL_KEYS
from sgdrun.store.run import Run
from sgdrun.threads import available_cores
from sgdrun.training.optimum import Optimum, find_optimum
from sgdrun.training.stopping import NO_MINIMUM

log = logging.getLogger(__name__)


def objective_of(run: Run) -> tuple[object, ...]:
    return run.record.data_fingerprint, *(run.config.get(key) for key in MODEL_KEYS)


def optimum_of(run: Run, arrays: Arrays | None = None) -> Optimum:
    if run.config["model"] not in LOSSES or LOSSES[run.config["model"]].function:
        raise InputError(f"{run.dir}: f* is known only for the built-in models. Plot train_loss instead.")
    path = run.dir.parent / "optima" / f"{digest(source_digest(*NUMERICAL_CODE), objective_of(run))}.json"
    if (stored := read_json(path, tuple[Optimum, str])) and stored[1] == digest(stored[0]):
        return stored[0]
    dataset = dataset_of(run, arrays)
    log.info("Computing the optimum for %s; it is stored for later.", run.record.name)
    optimum = find_optimum(
        Problem(config_of(run), dataset.splits["train"], run.record.outputs), available_cores()
    )
    with suppress(OSError):  # a read-only store still gets its answer
        write_json(path, (optimum, digest(optimum)))
    return optimum


def optimum_value(run: Run) -> float:
    if (loss := optimum_of(run).loss) is None:
        raise InputError(f"{run.dir}: {NO_MINIMUM}")
    return loss
