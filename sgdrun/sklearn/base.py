"""What both estimators share: their parameters, and the way from arrays to coefficients."""

import functools
import inspect
from collections.abc import Hashable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from sgdrun.config import Config, build_config, from_keywords
from sgdrun.config.schema import ONLY_AT_THE_END
from sgdrun.data.matrix import is_sparse, sound_csr
from sgdrun.data.rows import Array, Split, as_rows
from sgdrun.methods.optimizers import Automatic, optimizer_of
from sgdrun.methods.problem import Problem, weights_and_bias
from sgdrun.objectives.loss import Loss
from sgdrun.objectives.losses import loss_of, stored_loss
from sgdrun.sklearn.checks import check_result, warn_unconverged
from sgdrun.sklearn.penalty import fairer_gamma
from sgdrun.sklearn.stream import Stream
from sgdrun.threads import available_cores
from sgdrun.training.resolve import resolve
from sgdrun.training.trainer import Trainer

FLOATS = [np.float64, np.float32]


class LinearModel(BaseEstimator):
    coef_: Array
    intercept_: Array
    _stream: Stream | None = None

    def __init__(
        self,
        *,
        model: str | None = None,
        gamma: float | None = None,
        l1: float | None = None,
        bias: bool = True,
        optimizer: str | None = None,
        epochs: int | str | None = None,
        tolerance: float | None = None,
        alpha: float | str | None = None,
        batch_size: int | str | None = None,
        last_batch: str | None = None,
        algorithm: str | None = None,
        seed: int = 0,
        schedule: str | None = None,
        decay: float | None = None,
        step_every: int | None = None,
        warmup: int = 0,
        beta: float | None = None,
        beta2: float | None = None,
        epsilon: float | None = None,
        weight_decay: float | None = None,
        iterate: str | None = None,
        average_from: int | None = None,
        engine: str | None = None,
        delta: float | None = None,
        class_weight: dict[Any, float] | str | None = None,
        own_keys: dict[str, Any] | None = None,
    ) -> None:
        self.model, self.gamma, self.l1, self.bias = model, gamma, l1, bias
        self.optimizer, self.epochs, self.tolerance, self.alpha = optimizer, epochs, tolerance, alpha
        self.batch_size, self.last_batch, self.algorithm, self.seed = batch_size, last_batch, algorithm, seed
        self.schedule, self.decay, self.step_every, self.warmup = schedule, decay, step_every, warmup
        self.beta, self.beta2, self.epsilon, self.weight_decay = beta, beta2, epsilon, weight_decay
        self.iterate, self.average_from, self.engine = iterate, average_from, engine
        self.delta, self.class_weight, self.own_keys = delta, class_weight, own_keys

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _validated(self, X: Any, y: Any = "no_validation", **options: Any) -> Any:
        if options.get("reset", True) and _are_plain(X, y) and not hasattr(self, "feature_names_in_"):
            self.n_features_in_ = X.shape[1]
            return X, y
        X = sound_csr(X, "X") if is_sparse(X) and X.ndim == 2 else X
        return validate_data(self, X, y, accept_sparse="csr", dtype=FLOATS, **options)

    def _config(self) -> Config:
        values = {key: value for key in _config_keys() if (value := getattr(self, key)) is not None}
        if self.own_keys or not all(isinstance(value, Hashable) for value in values.values()):
            return build_config(from_keywords(values | (self.own_keys or {})))
        return _config_of(**values)

    def _can_go_on(self) -> bool:
        """Whether there is a `partial_fit`."""
        try:
            optimizer = optimizer_of(self._config())
        except ValueError:  # the call will say what is wrong
            return True
        if optimizer.converges and not isinstance(optimizer, Automatic):
            raise AttributeError(f"optimizer '{optimizer.name}' needs all rows at once. Use fit.")
        return True

    def _fit(self, config: Config, X: Any, y: Array, weights: Array | None, outputs: int) -> None:
        if config.optimizer == Automatic.name and config.engine == "compiled":
            config = config.replace(engine=None)  # Newton's method has no kernel, and needs none
        config = config.replace(dtype=X.dtype.name, checkpoint_every=ONLY_AT_THE_END)
        offset = _offset(config, y, weights)
        examples = _examples(config, X, y, weights, offset)
        trainer, parameters = _trained(config, examples, outputs)
        has_default_gamma = config.gamma is None and trainer.problem.penalty.gamma > 0
        if has_default_gamma and not config.l1 and (gamma := fairer_gamma(trainer.problem, X, parameters)):
            trainer, parameters = _trained(config.replace(gamma=gamma), examples, outputs)
        problem = trainer.problem
        if trainer.convergence:
            warn_unconverged(trainer.convergence)
        else:
            check_result(problem, X, parameters, warns=True)
        self._keep(problem, parameters, offset)
        self.n_iter_, self._stream = round(problem.epoch_at(trainer.done)), None

    def _fit_further(self, config: Config, X: Any, y: Array, weights: Array | None, outputs: int) -> None:
        dtype = self.coef_.dtype if hasattr(self, "coef_") else X.dtype
        config = Stream.one_pass(config.replace(dtype=dtype.name))
        stream = self._stream
        if stream is None or not stream.suits(config):
            stream = self._new_stream(config, y, weights)
        problem, parameters, stream = stream.after(
            config, _examples(config, X, y, weights, stream.offset), outputs
        )
        check_result(problem, X, parameters, warns=False)
        self._keep(problem, parameters, stream.offset)
        self.n_iter_, self._stream = 1, stream

    def _new_stream(self, config: Config, y: Array, weights: Array | None) -> Stream:
        if not hasattr(self, "coef_"):
            return Stream(offset=_offset(config, y, weights))
        coefficients = np.atleast_2d(self.coef_)
        return Stream(w=np.column_stack([coefficients, self.intercept_]) if config.bias else coefficients)

    def _keep(self, problem: Problem, parameters: Array, offset: float) -> None:
        coefficients, intercept = weights_and_bias(parameters, problem.features)
        self.coef_ = coefficients if problem.loss.classifies else coefficients[0]
        self.intercept_ = intercept + offset
        self.alpha_, self.gamma_ = problem.config.alpha, problem.config.gamma
        self.model_, self.optimizer_ = problem.loss.name, problem.config.optimizer
        self._task = problem.loss.task

    def _scores(self, X: Any) -> tuple[Loss, Array]:
        check_is_fitted(self, "coef_")
        scores = self._validated(X, reset=False) @ np.atleast_2d(self.coef_).T + self.intercept_
        return stored_loss(self.model_, self._task), scores


@functools.cache
def _config_keys() -> list[str]:
    return [
        key for key in inspect.signature(LinearModel).parameters if key not in ("class_weight", "own_keys")
    ]


@functools.lru_cache(64, typed=True)
def _config_of(**values: Any) -> Config:
    return build_config(from_keywords(values))


def _are_plain(X: Any, y: Any) -> bool:
    """Arrays that scikit-learn's checks would pass unchanged. On small data those take as long as training."""
    if type(X) is not np.ndarray or type(y) is not np.ndarray or not X.size:
        return False
    if X.ndim != 2 or y.shape != X.shape[:1] or X.dtype not in FLOATS or y.dtype.kind not in "fi":
        return False
    with np.errstate(all="ignore"):
        return bool(np.isfinite(X.sum() + y.sum()))


def _trained(config: Config, examples: Split, outputs: int) -> tuple[Trainer, Array]:
    problem = resolve(config, examples, outputs, evaluates=False, patience=0)
    trainer = Trainer(problem, threads=available_cores())
    return trainer, trainer.fit()


def _offset(config: Config, y: Array, weights: Array | None) -> float:
    """Where the intercept starts. A step size that is chosen for the noise would take long to get it there."""
    if (
        config.bias
        and config.alpha is None
        and loss_of(config).task.centres
        and (weights is None or weights.any())
    ):
        return float(np.average(y.astype(np.float64), weights=weights))
    return 0.0


def _examples(config: Config, X: Any, y: Array, weights: Array | None, offset: float) -> Split:
    if not loss_of(config).classifies:
        y = np.subtract(y, offset, dtype=np.float64).astype(config.dtype, copy=False)
    return Split(as_rows(X, config.dtype), y, weights)
