import bz2
import gzip
import io
import lzma
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from helpers import cli, idx_bytes, write, write_idx_folder
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_svmlight_file

import sgdrun
from sgdrun import InputError
from sgdrun.cli import cli as commands
from sgdrun.config import build_config, from_keywords
from sgdrun.data import libsvm
from sgdrun.data.load import load_dataset
from sgdrun.data.rows import SparseRows, as_matrix
from sgdrun.prediction import Predictions

LIBSVM = "+1 qid:3 1:0.5 4:2 # a comment\n-1\n1 2:1\n-1 1:-1 3:1\n"


def dataset(data, **settings):
    return load_dataset(build_config(from_keywords({"data": data, **settings})))


def test_idx_spellings_give_one_dataset():
    folders = [write_idx_folder("a"), write_idx_folder("b", zipped=True), write_idx_folder("c", joint=".")]
    assert len({dataset(folder).fingerprint for folder in folders}) == 1
    pixels = np.frombuffer(Path("a/train-images-idx3-ubyte").read_bytes()[16:], np.uint8)
    assert (dataset("a").splits["train"].X.ravel() == pixels / 255).all()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_an_idx_header_that_claims_too_much(pack):
    write(
        write_idx_folder("a") / "train-images-idx3-ubyte", pack(bytes([0, 0, 8, 3]) + b"\x7f\xff\xff\xff" * 3)
    )
    assert "train-images-idx3-ubyte, byte 4" in cli("train", "data=a", status=2).stderr


@settings(max_examples=200)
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
    result = CliRunner().invoke(commands, ["train", "data=tiny", "epochs=1"])
    assert result.exit_code == 0 or (result.exit_code == 2 and "tiny" in result.stderr), result.exception


@pytest.mark.parametrize(
    ("name", "pack"),
    [("a", bytes), ("a.t", gzip.compress), ("a.bz2", bz2.compress), ("a.svm.xz", lzma.compress)],
)
def test_libsvm(name, pack):
    train = dataset(write(name, pack(LIBSVM.encode())), test_fraction=0).splits["train"]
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
        ("1 3:x", "convert"),
        ("1 2:inf", "finite"),
        ("1 9000000000:1", "limit"),
        ("1 2000000000:1", "limit"),
        ("1 3:1 2:1", "sorted"),
    ],
)
def test_libsvm_faults_name_their_line(line, cause):
    with pytest.raises(InputError, match=f"bad, line 13: .*{cause}"):
        dataset(write("bad", LIBSVM * 3 + line + "\n" + LIBSVM))


@settings(max_examples=500)
@given(
    st.lists(
        st.sampled_from(
            [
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
        ),
        max_size=7,
    )
)
def test_the_quick_libsvm_parser_agrees_with_scikit_learn_or_steps_aside(pieces):
    block = "".join(["+1 0:2", *pieces]).encode()
    assert libsvm._parse_plain(b"+1 0:2 \n\n-1\n")
    if quick := libsvm._parse_plain(block):
        X, y = load_svmlight_file(io.BytesIO(block), zero_based=True)
        assert (quick[0].toarray().tolist(), quick[1].tolist()) == (X.toarray().tolist(), y.tolist())


def test_npz_layouts_and_no_pickles():
    images, labels = np.random.RandomState(0).randint(0, 256, (30, 4, 4), np.uint8), np.arange(30) % 3
    np.savez(
        "keras.npz", x_train=images[:20], y_train=labels[:20, None], x_test=images[20:], y_test=labels[20:]
    )
    keras = dataset("keras.npz")
    assert (images[20:].reshape(10, 16) / 255 == keras.splits["test"].X).all()
    assert sgdrun.train(data="keras.npz").predict(write("images", idx_bytes(images))).shape == (30,)
    np.savez_compressed("plain.npz", X=images[:, 0], y=labels + 0.5)
    assert dataset("plain.npz").description.task.classifies is False
    np.savez("objects.npz", X=np.array([[{}]]), y=[1])
    with pytest.raises(InputError, match="pickled"):
        dataset("objects.npz")


def test_written_predictions_read_back_exactly():
    run = sgdrun.train(np.eye(3), [1.0, 2.5, 4.0], model="least-squares", test_fraction=0)
    generator = np.random.default_rng(0)
    scores = generator.standard_normal((25_000, 1)) * 10.0 ** generator.integers(-300, 300, (25_000, 1))
    scores[-2:, 0] = -np.inf, np.nan
    text = b"".join(Predictions(sgdrun.load_run(run.dir), scores, [], None, 0).csv_blocks(False))
    np.testing.assert_array_equal(np.loadtxt(io.BytesIO(text), skiprows=1), scores[:, 0])
