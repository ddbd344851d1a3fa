"""scikit-learn estimators on sgdrun's trainer: true multinomial and minibatch SGD.

The parameters are sgdrun's config keys. So `alpha` is the step size and `gamma` the L2 strength, unlike in
scikit-learn's own SGD estimators. Features are used as given, and nothing is stored.
"""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from sgdrun.config import build_config, from_keywords
from sgdrun.config.schema import ONLY_AT_THE_END
from sgdrun.data.matrix import is_sparse, sound_csr
from sgdrun.data.rows import Array, Split, as_rows
from sgdrun.errors import InputError
from sgdrun.methods.problem import weights_and_bias
from sgdrun.threads import available_cores
from sgdrun.training.evaluation import has_diverged
from sgdrun.training.resolve import resolve
from sgdrun.training.trainer import Trainer

FLOATS = [np.float64, np.float32]


class _LinearSGD(BaseEstimator):
    def __init__(
        self,
        *,
        alpha: float | str = "auto",
        batch_size: int | str | None = None,
        gamma: float = 0.0,
        epochs: int = 10,
        algorithm: str = "reshuffle",
        seed: int = 0,
        bias: bool = True,
        schedule: str = "constant",
        decay: float | None = None,
        step_every: int | None = None,
        warmup: int = 0,
        optimizer: str = "sgd",
        beta: float | None = None,
        beta2: float | None = None,
        epsilon: float | None = None,
        iterate: str = "last",
        average_from: int | None = None,
        engine: str = "compiled",
    ) -> None:
        self.alpha, self.batch_size, self.gamma, self.epochs = alpha, batch_size, gamma, epochs
        self.algorithm, self.seed, self.bias, self.engine = algorithm, seed, bias, engine
        self.schedule, self.decay, self.step_every, self.warmup = schedule, decay, step_every, warmup
        self.optimizer, self.beta, self.beta2, self.epsilon = optimizer, beta, beta2, epsilon
        self.iterate, self.average_from = iterate, average_from

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _validated(self, X: Any, y: Any = "no_validation", **options: Any) -> Any:
        X = sound_csr(X, "X") if is_sparse(X) and X.ndim == 2 else X
        return validate_data(self, X, y, accept_sparse="csr", dtype=FLOATS, **options)

    def _train(self, X: Any, y: Array, model: str, outputs: int) -> tuple[Array, Array]:
        config = build_config(from_keywords(self.get_params(deep=False)))
        config = config.replace(model=model, dtype=X.dtype.name, checkpoint_every=ONLY_AT_THE_END)
        problem = resolve(config, Split(as_rows(X, config.dtype), y), outputs, evaluates=False)
        weights, bias = weights_and_bias(Trainer(problem, threads=available_cores()).fit(), problem.features)
        with np.errstate(all="ignore"):
            sample = slice(None, None, 1 + len(y) // 1000)
            scores = X[sample] @ weights.T + bias
            if has_diverged(
                float(np.abs(scores).mean()) ** 2,
                1 + float(np.abs(y).max()) ** 2 if model == "least-squares" else np.inf,
            ):
                raise InputError(
                    f"training diverged at alpha={problem.config.alpha:g}. Lower alpha, or scale the features."
                )
        self._loss = problem.loss
        self.alpha_, self.n_iter_ = problem.config.alpha, config.epochs
        return weights, bias

    def _scores(self, X: Any) -> Array:
        check_is_fitted(self)
        return self._validated(X, reset=False) @ self.coef_.T + self.intercept_


class SGDClassifier(ClassifierMixin, _LinearSGD):
    """Logistic regression for two classes, softmax regression for more."""

    def fit(self, X: Any, y: Any) -> Self:
        X, y = self._validated(X, y)
        check_classification_targets(y)
        classes, numbers = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise InputError("y has one class. Give at least two.")
        model, outputs = ("logistic", 1) if len(classes) == 2 else ("softmax", len(classes))
        self.coef_, self.intercept_ = self._train(X, numbers.astype(np.int32), model, outputs)
        self.classes_ = classes
        return self

    def decision_function(self, X: Any) -> Array:
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Array:
        scores = self._scores(X)
        return self.classes_[self._loss.predict(scores)[:, 0]]

    def predict_proba(self, X: Any) -> Array:
        scores = self._scores(X)
        return self._loss.probabilities(scores)


class SGDRegressor(RegressorMixin, _LinearSGD):
    """Least squares."""

    def fit(self, X: Any, y: Any) -> Self:
        X, y = self._validated(X, y, y_numeric=True)
        (self.coef_,), self.intercept_ = self._train(X, y.astype(X.dtype), "least-squares", 1)
        return self

    def predict(self, X: Any) -> Array:
        return self._scores(X)
