"""The classifier and the regressor: from the user's targets and weights to the trainer's, and back."""

from typing import Any, Self

import numpy as np
from scipy.special import log_softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array

from sgdrun.config import Config
from sgdrun.config.values import spelled_plainly
from sgdrun.data.rows import Array
from sgdrun.data.targets import AMOUNTS, CLASSES, TWO_CLASSES, Task
from sgdrun.errors import InputError, quoted
from sgdrun.objectives.loss import LOSSES
from sgdrun.objectives.losses import loss_of, usual_model
from sgdrun.sklearn.base import LinearModel


def _checked_weights(given: Any, count: int, name: str = "sample_weight") -> Array | None:
    if given is None:
        return None
    if np.isscalar(given):
        given = np.full(count, given)
    weights: Array = check_array(given, ensure_2d=False, dtype=np.float64, input_name=name)
    if weights.shape != (count,):
        raise InputError(f"{name} has the shape {weights.shape}. Give {count:,} weights in one dimension.")
    if weights.min() < 0:
        raise InputError(f"{name} holds {weights.min():g}. Give weights from 0 up.")
    return weights


def _not_all_zero(weights: Array | None) -> Array | None:
    if weights is not None and not weights.any():
        raise InputError("every row's weight is zero. Give at least one a weight above zero.")
    return weights


def _with_model(config: Config, task: Task) -> Config:
    config = config.replace(model=config.model or usual_model(task))
    if loss_of(config).classifies != task.classifies:
        other = "SGDRegressor" if task.classifies else "SGDClassifier"
        raise config.error("model", f"model '{config.model}' is for {other}. Use that, or another model.")
    return config


class SGDClassifier(ClassifierMixin, LinearModel):
    """Logistic regression for two classes and softmax regression for more, unless `model` names another."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = self._validated(X, y)
        check_classification_targets(y)
        classes, numbers = np.unique(y, return_inverse=True)
        config, outputs = self._config_for(classes)
        weights = _not_all_zero(self._weights(classes, numbers, sample_weight))
        self._fit(config, X, numbers.astype(np.int32), weights, outputs)
        self.classes_ = classes
        return self

    @available_if(LinearModel._can_go_on)
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """One more epoch, on these rows. The first call needs all `classes`."""
        known = getattr(self, "classes_", None)
        if classes is None and known is None:
            raise InputError("classes must be passed on the first call to partial_fit. List them all.")
        classes = known if classes is None else np.unique(classes)
        if known is not None and not np.array_equal(classes, known):
            raise InputError(f"classes is not the same as on the last call, which had {known}. Leave it out.")
        if self.class_weight == "balanced":
            raise InputError("class_weight='balanced' needs all rows at once. Give partial_fit a dict.")
        X, y = self._validated(X, y, reset=known is None)
        check_classification_targets(y)
        if (strangers := y[~np.isin(y, classes)]).size:
            raise InputError(
                f"y holds {quoted(strangers[0])}, which is not in classes. List them all at first."
            )
        numbers = np.searchsorted(classes, y).astype(np.int32)
        config, outputs = self._config_for(classes)
        self._fit_further(config, X, numbers, self._weights(classes, numbers, sample_weight), outputs)
        self.classes_ = classes
        return self

    def _config_for(self, classes: Array) -> tuple[Config, int]:
        if len(classes) < 2:
            raise InputError("y has one class. Give at least two.")
        config = _with_model(self._config(), TWO_CLASSES if len(classes) == 2 else CLASSES)
        if loss_of(config).task.binary and len(classes) > 2:
            raise config.error("model", f"this model needs two classes, not {len(classes):,}. Use softmax.")
        return config, loss_of(config).outputs(len(classes))

    def _weights(self, classes: Array, numbers: Array, sample_weight: Any) -> Array | None:
        weights = _checked_weights(sample_weight, len(numbers))
        if self.class_weight is None:
            return weights
        if self.class_weight == "balanced":
            totals = np.bincount(numbers, weights, len(classes))
            factors = np.divide(totals.mean(), totals, out=np.ones(len(classes)), where=totals > 0)
        else:
            factors = compute_class_weight(self.class_weight, classes=classes, y=classes)
            _checked_weights(factors, len(classes), "class_weight")
        return factors[numbers] if weights is None else factors[numbers] * weights

    def _has_probabilities(self) -> bool:
        kind = LOSSES.get(spelled_plainly(str(self.model)))
        return kind is None or kind.has_probabilities

    def decision_function(self, X: Any) -> Array:
        _, scores = self._scores(X)
        if scores.shape[1] == 2:
            return scores[:, 1] - scores[:, 0]
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Array:
        loss, scores = self._scores(X)
        return self.classes_[loss.predict(scores)[:, 0]]

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Array:
        loss, scores = self._scores(X)
        return loss.probabilities(scores)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> Array:
        """Finite even where the probability rounds to 0."""
        _, scores = self._scores(X)
        if scores.shape[1] == 1:
            scores = np.hstack([np.zeros_like(scores), scores])
        return log_softmax(scores, axis=1)


class SGDRegressor(RegressorMixin, LinearModel):
    """Least squares, unless `model` names another loss."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = self._validated(X, y, y_numeric=True)
        self._fit(self._config_for(y), X, y, _not_all_zero(_checked_weights(sample_weight, len(y))), 1)
        return self

    @available_if(LinearModel._can_go_on)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """One more epoch, on these rows."""
        X, y = self._validated(X, y, y_numeric=True, reset=not hasattr(self, "coef_"))
        self._fit_further(self._config_for(y), X, y, _checked_weights(sample_weight, len(y)), 1)
        return self

    def _config_for(self, y: Array) -> Config:
        if self.class_weight is not None:
            raise InputError("class_weight applies to classes. Remove it, or give fit a sample_weight.")
        config = _with_model(self._config(), AMOUNTS)
        if loss_of(config).task.non_negative and y.min() < 0:
            raise InputError(f"y holds {y.min():g}, but model '{config.model}' needs targets from 0 up.")
        return config

    def predict(self, X: Any) -> Array:
        loss, scores = self._scores(X)
        return loss.predict(scores)[:, 0]
