"""The benchmarks' data: seeded, and made on the spot."""

import functools
import os
from pathlib import Path

import numpy as np
from scipy import sparse

FASHION = Path(
    os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist")
)  # Debian's dataset-fashion-mnist


def _targets(X, outputs, generator):
    scores = X @ generator.standard_normal((X.shape[1], outputs), np.float32)
    noise = generator.standard_normal(scores.shape)
    return (
        (scores + noise)[:, 0].astype(X.dtype)
        if outputs == 1
        else (3 * scores + noise).argmax(axis=1).astype(np.int32)
    )


def gaussian(n, features, outputs, dtype="float64"):
    """Rows of length about 1."""
    generator = np.random.default_rng(0)
    X = generator.standard_normal((n, features), dtype)
    X *= features**-0.5
    return X, _targets(X, outputs, generator)


@functools.lru_cache(1)
def _words(n, features, per_row):
    generator = np.random.default_rng(1)
    ranks = (
        np.sort(((features - per_row) ** generator.random((n, per_row))).astype(np.int32), axis=1)
        + np.arange(per_row)
        - 1
    )
    return np.sort(generator.permutation(features).astype(np.int32)[ranks], axis=1)


def text_like(n, outputs, dtype="float64", features=1_000_000, per_row=50):
    """Word frequencies follow Zipf's law, and the words are scattered over the features."""
    generator = np.random.default_rng(0)
    values = (0.5 + generator.random(n * per_row, dtype)) * per_row**-0.5
    starts = np.arange(0, len(values) + 1, per_row, dtype=np.int32)
    X = sparse.csr_array((values, _words(n, features, per_row).ravel(), starts), (n, features))
    return X, _targets(X, outputs, generator)
