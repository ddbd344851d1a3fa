import bz2
import gzip
import io
import lzma
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from commands import invoke
from examples import QUICKLY, features, load
from helpers import idx_bytes, write, write_idx_folder
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import load_svmlight_file

import sgdrun
from sgdrun import InputError
from sgdrun.cli import cli as commands
from sgdrun.config.schema import IN_MEMORY
from sgdrun.data import libsvm
from sgdrun.data.load import Arrays
from sgdrun.data.rows import SparseRows, as_matrix
from sgdrun.figures.weights import weights_figure

LIBSVM = "+1 qid:3 1:0.5 4:2 # a comment\n-1\n1 2:1\n-1 1:-1 3:1\n"


def test_idx_spellings_give_one_dataset():
    folders = [write_idx_folder("a"), write_idx_folder("b", zipped=True), write_idx_folder("c", joint=".")]
    assert len({load(folder).fingerprint for folder in folders}) == 1
    pixels = np.frombuffer(Path("a/train-images-idx3-ubyte").read_bytes()[16:], np.uint8)
    assert (load("a").splits["train"].X.ravel() == pixels / 255).all()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_an_idx_header_that_claims_too_much(pack):
    write(
        write_idx_folder("a") / "train-images-idx3-ubyte", pack(bytes([0, 0, 8, 3]) + b"\x7f\xff\xff\xff" * 3)
    )
    assert "train-images-idx3-ubyte, byte 4" in invoke("train", "data=a", status=2).stderr


@settings(max_examples=60)
@given(
    st.sampled_from(["train-images-idx3", "train-labels-idx1", "t10k-images-idx3", "t10k-labels-idx1"]),
    st.integers(0, 24),
    st.binary(max_size=4) | st.sampled_from([b"\x0d", b"\x0e", b"\x09", b"\x01", b"\x02"]),
    st.none() | st.integers(0, 60),
    st.booleans(),
)
def test_any_idx_file_trains_or_exits_with_2(name, at, junk, length, zipped):
    path = write_idx_folder("tiny", 12) / f"{name}-ubyte"
    content = gzip.compress(path.read_bytes(), mtime=0) if zipped else path.read_bytes()
    path.write_bytes((content[:at] + junk + content[at + len(junk) :])[:length])
    result = CliRunner().invoke(commands, ["train", "data=tiny", "epochs=1", "engine=numpy"])
    assert result.exit_code == 0 or (result.exit_code == 2 and "tiny" in result.stderr), result.exception


@pytest.mark.parametrize(
    ("name", "pack"),
    [("a", bytes), ("a.t", gzip.compress), ("a.bz2", bz2.compress), ("a.svm.xz", lzma.compress)],
)
def test_libsvm(name, pack):
    train = load(write(name, pack(LIBSVM.encode())), test_fraction=0).splits["train"]
    assert isinstance(train.X, SparseRows)
    assert as_matrix(train.X).tolist() == [[0.5, 0, 0, 2], [0, 0, 0, 0], [0, 1, 0, 0], [-1, 0, 1, 0]]
    assert train.y.tolist() == [1, 0, 1, 0]


def test_libsvm_files_share_width_base_and_labels():
    run = sgdrun.train(data=write("train", LIBSVM), test_data=write("test", "1.0 0:1 2:1\n7 6:1\n"), alpha=1)
    assert run.weights.shape == (1, 7)
    assert run.test_error == 0.5
    assert "class that the training rows lack" in " ".join(run.record.notes)
    assert run.predict(write("new", "0 2:1 99:5\n0 3:1\n")).tolist() == [1, -1]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 3:x", "neither a number"),
        ("1 3", "neither a number"),
        ("1:3 4:1", "neither a number"),
        ("1 -2:1", "negative"),
        ("1 2:inf", "finite"),
        ("1 9000000000:1", "limit"),
        ("1 2000000000:1", "limit"),
        ("1 3:1 2:1", "sorted"),
    ],
)
def test_libsvm_faults_name_their_line(line, cause):
    with pytest.raises(InputError, match=f"bad, line 13: .*{cause}"):
        load(write("bad", LIBSVM * 3 + line + "\n" + LIBSVM))


WORDS = [
    "\n1",
    "\n-1.5",
    "\n",
    " ",
    " 0:1",
    " 2:.5",
    " 7:1e3",
    " 9:",
    " :4",
    ":",
    " 3",
    "#",
    "\t",
    " 1.5:1",
    "x",
]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(WORDS), max_size=7))
def test_the_libsvm_parser_agrees_with_scikit_learn(words):
    text = "".join(["+1 0:2", *words, "\n"]).encode()
    try:
        X, y = load_svmlight_file(io.BytesIO(text), zero_based=True)
    except ValueError:
        with pytest.raises(ValueError):
            libsvm._parse(text)
    else:
        block = libsvm._parse(text)
        assert (block.items.dense(X.shape[1]).tolist(), block.labels.tolist()) == (
            X.toarray().tolist(),
            y.tolist(),
        )


def test_npz_layouts_and_no_pickles():
    images, labels = np.random.RandomState(0).randint(0, 256, (30, 4, 4), np.uint8), np.arange(30) % 3
    np.savez(
        "keras.npz", x_train=images[:20], y_train=labels[:20, None], x_test=images[20:], y_test=labels[20:]
    )
    keras = load("keras.npz")
    assert (images[20:].reshape(10, 16) / 255 == keras.splits["test"].X).all()
    assert sgdrun.train(data="keras.npz").predict(write("images", idx_bytes(images))).shape == (30,)
    np.savez_compressed("plain.npz", X=images[:, 0], y=labels + 0.5)
    assert load("plain.npz").description.task.classifies is False
    np.savez("objects.npz", X=np.array([[{}]]), y=[1])
    with pytest.raises(InputError, match="pickled"):
        load("objects.npz")


def test_masked_targets_are_missing_and_any_kind_of_text_is_a_label():
    X, mask = np.arange(6.0)[:, None], [0, 0, 1, 0, 0, 0]
    for y in (np.array([0.5, 1, 999, 3, 4, 5]), np.array(list("abzaba"))):
        prepared = load(IN_MEMORY, Arrays(X, np.ma.array(y, mask=mask)), test_fraction=0, standardize=False)
        assert features(prepared)[:, 0].tolist() == [0, 1, 3, 4, 5]
    labels = np.array(list("ababab"), np.dtypes.StringDType())
    assert load(IN_MEMORY, Arrays(X, labels)).description.recipe.classes == ("a", "b")


@pytest.mark.parametrize("kind", [sparse.dok_array, sparse.dok_matrix, sparse.lil_array, sparse.dia_array])
def test_any_sparse_format(kind):
    prepared = load(IN_MEMORY, Arrays(kind(np.eye(6)), np.arange(6) % 2), test_fraction=0)
    np.testing.assert_array_equal(features(prepared), np.eye(6))


@pytest.mark.parametrize("channel_axis", [1, 3])
def test_weights_are_drawn_as_images_wherever_the_channels_are(channel_axis):
    images = np.zeros((20, 3, 6, 8))
    images[1::2, :, :, 2] = 1
    images = np.moveaxis(images, 1, channel_axis)
    run = sgdrun.train(images, np.arange(20) % 2, **QUICKLY)
    picture = weights_figure(run).axes[0].images[0].get_array()
    assert (picture != 0).tolist() == [[column == 2 for column in range(8)]] * 6
    with pytest.raises(InputError, match="same order"):
        run.predict(np.moveaxis(images, channel_axis, 4 - channel_axis))
