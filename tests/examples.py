"""Loading data as a command would, without training on it."""

import numpy as np
from helpers import write

from sgdrun.config import build_config, from_keywords
from sgdrun.data.load import load_dataset
from sgdrun.data.rows import SparseRows
from sgdrun.objectives.losses import task_of

QUICKLY = {"engine": "numpy", "epochs": 100}


def load(data, arrays=None, **settings):
    config = build_config(from_keywords({"data": data, **settings}))
    return load_dataset(config, arrays, task_of(config))


def table(content, name="t.csv", **settings):
    """All rows for training, as they are."""
    plain = {"target": "y", "test_fraction": 0, "standardize": False}
    return load(write(name, content), **plain | settings)


def features(dataset, split="train"):
    X = dataset.splits[split].X
    return X.to_scipy().toarray() if isinstance(X, SparseRows) else X


def notes(dataset):
    return "\n".join(dataset.description.notes)


def lines(*rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def assert_same_examples(one, other):
    assert one.splits.keys() == other.splits.keys()
    for name, split in one.splits.items():
        np.testing.assert_array_equal(features(other, name), features(one, name))
        np.testing.assert_array_equal(other.splits[name].y, split.y)
