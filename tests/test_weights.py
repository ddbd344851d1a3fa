"""The weights of examples, their stored order, and targets that a model cannot take."""

import numpy as np
import pytest
from examples import features, lines, load, notes, table
from helpers import write
from sklearn.utils.class_weight import compute_class_weight, compute_sample_weight

from sgdrun import InputError
from sgdrun.config.schema import IN_MEMORY
from sgdrun.data.load import Arrays

ROWS = [[i, i % 4, "aaabbc"[i % 6]] for i in range(60)]
CONTENT = lines(["x", "w", "y"], *ROWS)


def test_weights_follow_their_rows_into_every_split_and_through_the_cache():
    for _ in range(2):
        prepared = table(CONTENT, weight="w", test_fraction=0.2, validation_fraction=0.2, shuffle_seed=3)
        assert prepared.description.recipe.feature_names() == ["x"]
        for split in prepared.splits.values():
            np.testing.assert_array_equal(split.weights, split.X[:, 0] % 4, strict=True)
    assert table(CONTENT, weight="w").fingerprint != table(CONTENT, drop="w").fingerprint


def test_balanced_is_scikit_learns():
    train = table(CONTENT, class_weight="balanced").splits["train"]
    assert train.weights == pytest.approx(compute_sample_weight("balanced", train.y))
    prepared = table(CONTENT, class_weight="balanced", weight="w", test_fraction=0.2)
    train, test = prepared.splits["train"], prepared.splits["test"]
    factors = compute_class_weight(
        "balanced", classes=np.arange(3), y=train.y, sample_weight=train.X[:, 0] % 4
    )
    for split in (train, test):
        assert split.weights == pytest.approx(factors[split.y] * (split.X[:, 0] % 4))


def test_weights_from_python_and_a_test_file_without_them():
    X, y = np.arange(10.0)[:, None], np.arange(10) + 0.5
    prepared = load(IN_MEMORY, Arrays(X, y, weights=np.arange(10)), test_fraction=0)
    assert prepared.splits["train"].weights.tolist() == list(range(10))
    assert prepared.description.recipe.target_mean == pytest.approx(np.average(y, weights=np.arange(10)))
    with pytest.raises(InputError, match=r"10 examples, but the weights have shape \(9,\)"):
        load(IN_MEMORY, Arrays(X, y, weights=np.ones(9)))
    assert "all count alike" in notes(table(CONTENT, weight="w", test_data=write("test.csv", "x,y\n1,a\n")))


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        (CONTENT + "1,-2,a\n", {"weight": "w"}, "line 62: the weight is -2"),
        (CONTENT + "1,,a\n", {"weight": "w"}, "line 62: the weight is missing"),
        (CONTENT + "1,heavy,a\n", {"weight": "w"}, "line 62, column 'w': 'heavy' is not a number"),
        ("x,w,y\n1,0,a\n2,0,b\n", {"weight": "w"}, "all training rows have the weight 0"),
        (CONTENT, {"weight": "v"}, "no column 'v'"),
        (CONTENT, {"weight": "y"}, "is the target"),
        (
            CONTENT,
            {"target": "x", "model": "least-squares", "class_weight": "balanced"},
            "applies to classes",
        ),
        (CONTENT + "-3,1,a\n", {"target": "x", "model": "poisson"}, "line 62: the target is -3"),
        (
            "1 1:1\n# remark\n-2 2:1\n",
            {"name": "t.svm", "target": None, "model": "poisson"},
            "line 3: the target is -2",
        ),
    ],
)
def test_faults_are_named(content, settings, message):
    with pytest.raises(InputError, match=message):
        table(content, **settings)


@pytest.mark.parametrize("name", ["t.csv", "t.svm"])
def test_shuffle_seed_gives_numpys_permutation(name):
    sparse = "".join(f"{i % 2} {i + 1}:1" + " 99:0.5" * (i % 3 == 0) + "\n" for i in range(60))
    content, settings = (CONTENT, {}) if name == "t.csv" else (sparse, {"target": None})
    stored, moved = (table(content, name, shuffle_seed=seed, **settings) for seed in (None, 0))
    order = np.random.RandomState(0).permutation(60)
    np.testing.assert_array_equal(features(moved), features(stored)[order])
    np.testing.assert_array_equal(moved.splits["train"].y, stored.splits["train"].y[order])
