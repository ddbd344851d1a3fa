"""scikit-learn estimators on sgdrun's trainer. Unless told how to train, they run until they have converged.

The parameters are sgdrun's config keys. So `alpha` is the step size and `gamma` the L2 strength, unlike in
scikit-learn's own SGD estimators. Features are used as given, and nothing is stored.
"""

from sgdrun.sklearn.estimators import SGDClassifier, SGDRegressor

__all__ = ["SGDClassifier", "SGDRegressor"]
